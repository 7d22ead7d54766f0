"""`prepare`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from creole_mt.cli.options import Encoding, Versification, arguments_of, option
from creole_mt.errors import CreoleMTError

if TYPE_CHECKING:
    from creole_mt.api.prepare import PrepareResult

log = logging.getLogger(__name__)

_SIZE_HELP = "Pairs or prompts to hold out of your files; 0 for none.  [default: a tenth, up to {}]"
_BIBLE_HELP = "Your own {} Bible: a Paratext or USFM folder, or a USFM, PBC or eBible file."
_COLUMN_HELP = "The {} side's heading, number or TMX tag.  [default: by its language]"


def prepare(
    context: typer.Context,
    pair: Annotated[list[str], option("Languages, such as hat-eng. Repeatable, but for files.", "SRC-TGT")],
    out: Annotated[Path, option("The corpus folder to make.", "CORPUS")],
    table: Annotated[
        list[Path] | None, option("CSV, TSV, xlsx, JSON Lines, TMX, PO or XLIFF. Repeatable.", "FILE")
    ] = None,
    train_table: Annotated[
        list[Path] | None,
        option("A table, such as a glossary, of which nothing is held out. Repeatable.", "FILE"),
    ] = None,
    src_column: Annotated[str | None, option(_COLUMN_HELP.format("source"), "NAME")] = None,
    tgt_column: Annotated[str | None, option(_COLUMN_HELP.format("target"), "NAME")] = None,
    src_file: Annotated[
        list[Path] | None, option("Source text, a sentence a line, or subtitles. Repeatable.", "FILE")
    ] = None,
    tgt_file: Annotated[list[Path] | None, option("Its translation, line for line.", "FILE")] = None,
    src_bible: Annotated[Path | None, option(_BIBLE_HELP.format("source"), "PATH")] = None,
    tgt_bible: Annotated[Path | None, option(_BIBLE_HELP.format("target"), "PATH")] = None,
    versification: Versification = None,
    dataset: Annotated[
        list[str] | None,
        option(
            "bible, everyday, a set that `creole-mt download` lists, hf:OWNER/NAME[:CONFIG] or opus:CORPUS. "
            "Repeatable.  [default: bible, if no other text]",
            "NAME",
        ),
    ] = None,
    exclude_dataset: Annotated[
        list[str] | None, option("Leave this set out of everyday. Repeatable.", "NAME")
    ] = None,
    corpus: Annotated[
        list[Path] | None, option("Take text from this corpus or CreoleM2M folder. Repeatable.", "CORPUS")
    ] = None,
    weight: Annotated[
        list[str] | None, option("How often an epoch shows a source's lines. Repeatable.", "SOURCE=X")
    ] = None,
    lexifier: Annotated[
        bool,
        option("Add synthetic pairs: French or English text, respelt as the Creole.", None, "--lexifier"),
    ] = False,
    lexifier_text: Annotated[
        list[Path] | None, option("English to respell, a sentence a line.  [default: Tatoeba's]", "FILE")
    ] = None,
    no_gospels: Annotated[
        bool, option("Leave the Gospels out.  [default: beside kreolmorisien]", None, "--no-gospels")
    ] = False,
    dev_table: Annotated[Path | None, option("An official dev set.", "FILE")] = None,
    dev_src_file: Annotated[Path | None, option("Or its source.", "FILE")] = None,
    dev_tgt_file: Annotated[Path | None, option("And its translation.", "FILE")] = None,
    test_table: Annotated[Path | None, option("An official test set.", "FILE")] = None,
    test_src_file: Annotated[Path | None, option("Or its source.", "FILE")] = None,
    test_tgt_file: Annotated[Path | None, option("And its translation.", "FILE")] = None,
    gold: Annotated[
        list[Path] | None, option("Accepted sets in STAPLE's format. Repeatable.", "FILE")
    ] = None,
    dev_gold: Annotated[Path | None, option("An official dev set of them.", "FILE")] = None,
    test_gold: Annotated[Path | None, option("An official test set of them.", "FILE")] = None,
    dev_size: Annotated[int | None, option(_SIZE_HELP.format("1,000"), "N", min=0)] = None,
    test_size: Annotated[int | None, option(_SIZE_HELP.format("2,000"), "N", min=0)] = None,
    max_length_ratio: Annotated[
        float, option("Drop your pairs with one side this many times as long; 0 keeps them.", "X", min=0)
    ] = 5,
    exclude: Annotated[
        list[Path] | None, option("Keep these lines out of training. Repeatable.", "FILE")
    ] = None,
    licence: Annotated[str | None, option("Your files' licence, for the record.", "TEXT")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Make a corpus from your own files, open data or both.

    \b
    creole-mt prepare --pair jam-eng --table my.xlsx --out data/jam
    creole-mt prepare --pair jam-eng --src-file my.jam --tgt-file my.eng --out data/jam
    creole-mt prepare --pair jam-eng --src-bible MyProject --table words.csv --out data/jam
    creole-mt prepare --pair hat-eng --dataset bible --dataset everyday --out data/hat
    creole-mt prepare --pair mfe-eng --dataset kreolmorisien --dataset gatitos --out data/mfe
    creole-mt prepare --pair eng-por --gold train.gold.txt --out data/por
    """
    from creole_mt.api.prepare import prepare

    print_corpus(lambda: prepare(**arguments_of(context)))


def print_corpus(make: Callable[[], "PrepareResult"]) -> None:
    """Make a corpus, and print what was kept and dropped, even if nothing was kept."""
    from creole_mt.api.prepare import NoTrainingDataError

    try:
        result = make()
    except NoTrainingDataError as error:
        print(*error.pairs, sep="\n")
        raise CreoleMTError(
            f"No {error.pairs[-1].pair} pair is left for training; see above for what was dropped."
        ) from None
    print(result, flush=True)
    log.info("Wrote %s." if result.written else "%s already holds this corpus.", result.path)
    if result.dropped_file:
        log.info("The dropped text is in %s.", result.dropped_file)
