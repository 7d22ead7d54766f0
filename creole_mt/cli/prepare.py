"""`prepare`."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from creole_mt.cli.options import Encoding, Versification, option, refuse_options
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair

if TYPE_CHECKING:
    from creole_mt.data.corpus import PreparedPair
    from creole_mt.data.own_text import Files

log = logging.getLogger(__name__)

_SIZE_HELP = "Pairs or prompts to hold out of your files; 0 for none.  [default: a tenth, up to {}]"
_BIBLE_HELP = "Your own {} Bible: a Paratext or USFM folder, or a USFM, PBC or eBible file."
_COLUMN_HELP = "The {} side's heading, number or TMX tag.  [default: by its language]"


def prepare(
    context: typer.Context,
    pair: Annotated[list[str], option("Languages, such as hat-eng. Repeatable, but for files.", "SRC-TGT")],
    out: Annotated[Path, option("The corpus folder to make.", "CORPUS")],
    table: Annotated[
        list[Path] | None, option("CSV, TSV, xlsx, JSON Lines or TMX. Repeatable.", "FILE")
    ] = None,
    src_column: Annotated[str | None, option(_COLUMN_HELP.format("source"), "NAME")] = None,
    tgt_column: Annotated[str | None, option(_COLUMN_HELP.format("target"), "NAME")] = None,
    src_file: Annotated[
        list[Path] | None, option("Source text, a sentence a line. Repeatable.", "FILE")
    ] = None,
    tgt_file: Annotated[list[Path] | None, option("Its translation, line for line.", "FILE")] = None,
    src_bible: Annotated[Path | None, option(_BIBLE_HELP.format("source"), "PATH")] = None,
    tgt_bible: Annotated[Path | None, option(_BIBLE_HELP.format("target"), "PATH")] = None,
    versification: Versification = None,
    dataset: Annotated[
        list[str] | None,
        option(
            "bible, kreolmorisien, gatitos or ebible/engbsb. Repeatable.  [default: bible, if no other text]",
            "NAME",
        ),
    ] = None,
    corpus: Annotated[
        list[Path] | None, option("Take text from this corpus or CreoleM2M folder. Repeatable.", "CORPUS")
    ] = None,
    weight: Annotated[
        list[str] | None, option("How often an epoch shows a source's lines. Repeatable.", "SOURCE=X")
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
    creole-mt prepare --pair mfe-eng --dataset kreolmorisien --dataset gatitos --out data/mfe
    creole-mt prepare --pair eng-por --gold train.gold.txt --out data/por
    """
    from creole_mt.data import mixing
    from creole_mt.data.accepted_sets import read_accepted_sets
    from creole_mt.data.corpus import UNKNOWN_LICENCE, Corpus
    from creole_mt.data.gathering import OwnBibles, gather
    from creole_mt.data.own_text import Reading, read_own_text
    from creole_mt.data.splits import drop_from_training
    from creole_mt.utils.text import read_aligned

    pairs = list(dict.fromkeys(map(Pair.parse, pair)))
    sizes, weights = {"dev": dev_size, "test": test_size}, mixing.parse_weights(weight or [])
    reading = Reading(licence or UNKNOWN_LICENCE, encoding, max_length_ratio, src_column, tgt_column)
    by_split = {
        "train": _files("--", table or [], src_file or [], tgt_file or []),
        "dev": _files("--dev-", [dev_table], [dev_src_file], [dev_tgt_file]),
        "test": _files("--test-", [test_table], [test_src_file], [test_tgt_file]),
    }
    files = {split: sources for split, sources in by_split.items() if sources}
    golds = {split: [path] for split, path in (("dev", dev_gold), ("test", test_gold)) if path}
    if not (table or dev_table or test_table):
        refuse_options(context, ("src_column", "tgt_column"), "is for a --table")
    if not (src_bible or tgt_bible):
        refuse_options(context, ("versification",), "is for --src-bible or --tgt-bible")
    if 0 < max_length_ratio <= 1:
        raise CreoleMTError("--max-length-ratio must be above 1, or 0 for no limit.")
    if (files or gold or src_bible or tgt_bible) and len(pairs) > 1:
        raise CreoleMTError("Your own files are for one --pair, but several were given.")
    if clash := next((split for split in [*files, *golds] if sizes.get(split) is not None), None):
        raise CreoleMTError(f"Give --{clash}-size or files for the {clash} set, not both.")
    if not (gold or "train" in files):
        refuse_options(
            context, ("dev_size", "test_size"), "is for tables and line files: other text has fixed splits"
        )

    groups, has_others = [], dataset or corpus or src_bible or tgt_bible
    if gold or golds:
        if not gold or files or weight or has_others:
            raise CreoleMTError(
                "Give --gold, with any --dev-gold and --test-gold, and no other kind of text."
            )
        groups = [[read_accepted_sets(pairs[0], {"train": gold, **golds}, sizes, reading.licence, encoding)]]
    elif has_others or "train" not in files:
        folders = [Corpus(folder, encoding) for folder in dict.fromkeys(corpus or [])]
        bibles = OwnBibles(src_bible, tgt_bible, reading.licence, encoding, versification)
        groups = gather(pairs, folders, dataset or [], bibles)
    if files:
        # Beside text that has a dev or test set, all of the user's lines train unless they say otherwise.
        for split, size in sizes.items():
            if size is None and any(part.splits[split] for group in groups for part in group):
                sizes[split] = 0
        groups.insert(0, [read_own_text(pairs[0], files, sizes, reading)])

    prepared = sorted(mixing.mix(groups, no_gospels), key=lambda one: pairs.index(one.pair))
    mixing.weigh(prepared, weights)
    excluded = [line for path in exclude or [] for line in read_aligned([path], encoding)[0]]
    for one in prepared:
        drop_from_training(one, excluded, "same text as a line in --exclude")
    report_and_write(out, prepared)


def _files(
    prefix: str, tables: Sequence[Path | None], src: Sequence[Path | None], tgt: Sequence[Path | None]
) -> list["Files"]:
    sources, targets = ([path for path in side if path] for side in (src, tgt))
    if len(sources) != len(targets):
        raise CreoleMTError(f"{prefix}src-file and {prefix}tgt-file go together: give one of each.")
    return [*((path,) for path in tables if path), *zip(sources, targets, strict=True)]


def report_and_write(out: Path, prepared: list["PreparedPair"]) -> None:
    from creole_mt.data.corpus_writer import DROPPED, write_corpus

    for one in prepared:
        _report(one)
        if not one.splits["train"]:
            raise CreoleMTError(f"No {one.pair} pair is left for training; see above for what was dropped.")
    log.info("Wrote %s." if write_corpus(out, prepared) else "%s already holds this corpus.", out)
    if any(one.left_out for one in prepared):
        log.info("The dropped text is in %s.", out / DROPPED)


def _report(prepared: "PreparedPair") -> None:
    kept = ", ".join(f"{len(examples):,} {split}" for split, examples in prepared.splits.items())
    print(f"{prepared.pair}: kept {kept}")
    if prepared.accepted_sets:
        counts = (f"{len({example.id for example in examples}):,}" for examples in prepared.splits.values())
        print(f"  of {', '.join(counts)} prompts")
    origins = Counter(example.origin for example in prepared.splits["train"])
    for origin, count in origins.items() if len(origins) > 1 else ():
        print(f"  {count:,} training pairs from {origin}")
    for reason, count in (+prepared.dropped).items():
        print(f"  dropped {count:,}: {reason}")
    for source in prepared.sources:
        print(f"  licence of {source.name}: {source.licence} ({source.credit})", flush=True)
    for note in prepared.notes:
        log.warning("%s", note)
