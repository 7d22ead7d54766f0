"""`decode` and `paraphrase`: they check their flags before torch or a model loads, and call `Translator`."""

import logging
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

import creole_mt
from creole_mt.cli.documents import choose_document
from creole_mt.cli.options import (
    Anchors,
    BatchSize,
    Beam,
    Device,
    Diversity,
    Encoding,
    Ensemble,
    GlossaryFile,
    Groups,
    Layout,
    LengthPenalty,
    Mbr,
    MemoryFile,
    Methods,
    ModelPath,
    NoRepeatNgram,
    Precision,
    Raw,
    Seed,
    Source,
    Tags,
    Target,
    Temperature,
    option,
    refuse_options,
)
from creole_mt.cli.output import open_streams
from creole_mt.cli.shards import Shard
from creole_mt.cli.staple import write_selected_sets
from creole_mt.data.tables.opening import check_table
from creole_mt.data.tables.translating import check_output
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import (
    DEFAULT_PIVOTS,
    check_paraphrase_options,
    check_threshold,
    plan_searches,
    refuse_with_raw,
)
from creole_mt.utils.file_kinds import is_table, refuse_document
from creole_mt.utils.languages import parse_tags
from creole_mt.utils.storage import refuse_overwriting

log = logging.getLogger(__name__)

Input = Annotated[
    Path | None, option("A sentence a line, or STAPLE prompts.  [default: standard input]", "FILE")
]
Output = Annotated[Path | None, option("Written once whole.  [default: standard output]", "FILE")]

_SEARCH_OPTIONS = (
    "nbest", "method", "beam", "groups", "diversity", "temperature", "seed", "threshold", "length_penalty",
    "min_length", "max_length", "no_repeat_ngram", "mbr", "ensemble", "split_sentences",
)  # fmt: skip


def decode(
    context: typer.Context,
    model: ModelPath = None,
    ensemble: Ensemble = None,
    src: Source = None,
    tgt: Target = None,
    input: Annotated[
        Path | None,
        option(
            "Lines, STAPLE prompts, or docx, md, html, srt, vtt, po, xlf or json.  [default: standard input]",
            "FILE",
        ),
    ] = None,
    output: Output = None,
    table: Annotated[
        Path | None, option("A CSV, TSV, xlsx or JSON Lines file, to write back with a new column.", "FILE")
    ] = None,
    column: Annotated[
        str | None, option("Its text's heading or number.  [default: by --src]", "NAME")
    ] = None,
    split_sentences: Annotated[
        bool, option("Translate each sentence of a line or cell alone.", None, "--split-sentences")
    ] = False,
    glossary: GlossaryFile = None,
    memory: MemoryFile = None,
    warnings: Annotated[
        bool,
        option("Add warnings and confidence to a table; list a document's warnings.", None, "--warnings"),
    ] = False,
    raw: Raw = False,
    shard: Annotated[str, option("Only this part of --input: 2/8 is the second eighth.", "I/N")] = "1/1",
    nbest: Annotated[int, option("Distinct translations a line; 10 or more uses diverse beam.", "N")] = 1,
    mbr: Mbr = None,
    method: Methods = None,
    beam: Beam = None,
    groups: Groups = None,
    diversity: Diversity = None,
    temperature: Temperature = None,
    seed: Seed = 1,
    threshold: Annotated[float | None, option("Drop what scores this far below a line's best.", "X")] = None,
    length_penalty: LengthPenalty = None,
    min_length: Annotated[int, option("Fewest pieces for a line, or each part of a split one.", "N")] = 1,
    max_length: Annotated[
        int | None, option("Most pieces for a line, or each part.  [default: by the source's length]", "N")
    ] = None,
    no_repeat_ngram: NoRepeatNgram = None,
    format: Annotated[str, option("text, jsonl, staple or fairseq.", "NAME")] = "text",
    selector: Annotated[
        Path | None, option("From `fit-selector`: it proposes and selects.", "FOLDER")
    ] = None,
    anchors: Anchors = None,
    keep: Annotated[str, option("The selector's rule: expected-f1, top-k, threshold or all.", "NAME")] = (
        "expected-f1"
    ),
    layout: Layout = None,
    tag: Tags = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Translate lines of text or a document, or list each line's n best translations.

    Numbers, addresses, placeholders and tags come through unchanged, and lines to distrust are listed at the
    end. With --nbest above 1, text output is: line number TAB score TAB translation.

    \b
    echo "Bondye renmen tout moun." | creole-mt decode --nbest 50
    creole-mt decode --input leaflet.docx --output translated.docx
    creole-mt decode --table lessons.xlsx --split-sentences --output translated.xlsx
    creole-mt decode --format staple --selector runs/selector --input prompts.txt
    """
    if selector:
        refuse_options(context, _SEARCH_OPTIONS, "cannot go with --selector, which searches as it was fitted")
        if format.lower() != "staple":
            raise CreoleMTError("--selector writes sets of translations: give --format staple.")
    else:
        refuse_options(context, ("anchors", "keep"), "needs a --selector, from `creole-mt fit-selector`")
    check_threshold(threshold, mbr)
    raw = _is_raw(context, raw, format, output, glossary=glossary, memory=memory)
    options: dict[str, Any] = {
        "method": method, "beam": beam, "groups": groups, "diversity": diversity, "temperature": temperature,
        "seed": seed, "length_penalty": length_penalty, "min_length": min_length, "max_length": max_length,
        "no_repeat_ngram": no_repeat_ngram, "mbr": mbr,
    }  # fmt: skip
    searches = plan_searches(nbest=nbest, **options)
    if beam and any(search.beam != beam for search in searches):
        log.info("Diverse search takes a beam of %d, as %d makes no equal groups.", beam + 1, beam)
    if all(search.groups == 1 for search in searches):
        options["diversity"] = None  # It has no effect, and one warning of that is enough.
    options |= {"threshold": threshold, "split_sentences": split_sentences}
    options |= {"raw": raw, "glossary": glossary, "memory": memory, "encoding": encoding}
    loading: dict[str, Any] = {
        "device": device, "precision": precision, "batch_size": batch_size, "layout": layout,
        "tags": parse_tags(tag or []), "ensemble": ensemble or (),
    }  # fmt: skip

    @cache
    def load() -> "creole_mt.Translator":
        translator = creole_mt.Translator.load(model, **loading)
        if not (src and tgt):
            log.info("Translating from %s into %s.", *translator.direction(src, tgt))
        return translator

    if document := choose_document(context, input, output, encoding, lambda: load().direction(src, tgt).src):
        del options["threshold"], options["split_sentences"]
        load().translate_document(document, output or "-", src, tgt, warnings=warnings, **options)
        return

    if table := _choose_table(context, table, input, column):
        check_table(table, encoding)
        check_output(table, None if output == Path("-") else output)
        load().translate_table(
            table, output or "-", src, tgt, column=column, n=nbest, warnings=warnings, **options
        )
        return

    refuse_overwriting(output, "--output", anchors or [])
    with open_streams(input, output, format, encoding, Shard.parse(shard)) as (reader, writer):
        if selector:
            write_selected_sets(
                reader, writer, selector, anchors or [], keep, model, loading, src, tgt, encoding
            )
            return
        translator = load()
        src, tgt = translator.direction(src, tgt)
        options["token_scores"] = writer.format == "fairseq"
        translator.nbest([], nbest, src, tgt, **options)  # A bad glossary is refused before any line is read.
        for block in reader.blocks():
            results = translator.translate_checked(
                block.lines, src, tgt, n=nbest, first_line=block.first_line, **options
            )
            best_only = nbest * len(searches) == 1
            writer.write(block, results, best_only, expected=nbest if threshold is None else 1)
    if not raw:
        writer.log_warnings()


def _is_raw(
    context: typer.Context, raw: bool, format: str, output: Path | None, **tables: Path | None
) -> bool:
    """Two formats exist for comparison with other systems, so they have the model's own output."""
    if format.lower() in ("fairseq", "staple"):
        refuse_options(context, tables, f"cannot go with --format {format}, which is the model's own output")
        return True
    if raw:
        refuse_with_raw(**tables)
    refuse_overwriting(output, "--output", tables.values())
    return raw


def _choose_table(
    context: typer.Context, table: Path | None, input: Path | None, column: str | None
) -> Path | None:
    """--table, or an --input that is named like one or has a --column."""
    if table and input:
        raise CreoleMTError("Give --table or --input, not both.")
    if input and (column or is_table(input)):
        table = input
    if table:
        reason = f"is for lines of text, and {table} is a table. Save its column as a .txt file"
        refuse_options(context, ("format", "shard", "selector"), reason)
    else:
        refuse_options(context, ("column",), "needs a --table")
        refuse_options(
            context, ("warnings",), "needs a table or a document. For lines, --format jsonl has the warnings"
        )
    return table


def paraphrase(
    context: typer.Context,
    model: ModelPath = None,
    lang: Annotated[str | None, option("The text's language.  [default: the model's source]", "CODE")] = None,
    input: Input = None,
    output: Output = None,
    nbest: Annotated[int, option("Paraphrases a line.", "N")] = 5,
    via: Annotated[str | None, option("The pivot language.  [default: all that lead back]", "CODE")] = None,
    pivots: Annotated[int, option("Translations to come back from, in each language.", "N")] = DEFAULT_PIVOTS,
    format: Annotated[str, option("text, jsonl or staple.", "NAME")] = "text",
    glossary: GlossaryFile = None,
    raw: Raw = False,
    layout: Layout = None,
    tag: Tags = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Say lines of text in other words, best first.

    It takes a model trained in both directions, or on paraphrases. Output is as for `decode`.

    \b
    echo "Bondye renmen tout moun." | creole-mt paraphrase --lang hat --nbest 5
    """
    check_paraphrase_options(nbest, pivots)
    if format.lower() == "fairseq":
        raise CreoleMTError("--format fairseq is for `decode`: a paraphrase has no score for each token.")
    if input:
        refuse_document(input)
    if input and is_table(input):
        raise CreoleMTError(f"{input} is a table, and `paraphrase` takes a sentence a line.")
    tags, raw = parse_tags(tag or []), _is_raw(context, raw, format, output, glossary=glossary)
    options: dict[str, Any] = {
        "via": via,
        "pivots": pivots,
        "raw": raw,
        "glossary": glossary,
        "encoding": encoding,
    }
    with open_streams(input, output, format, encoding) as (reader, writer):
        translator = creole_mt.Translator.load(
            model, device=device, precision=precision, batch_size=batch_size, layout=layout, tags=tags
        )
        translator.paraphrase(
            [], nbest, lang, **options
        )  # A wrong language is refused before any line is read.
        for block in reader.blocks():
            results = translator.paraphrase_checked(
                block.lines, lang, n=nbest, first_line=block.first_line, **options
            )
            writer.write(block, results, best_only=nbest == 1, expected=nbest)
    if not raw:
        writer.log_warnings()
