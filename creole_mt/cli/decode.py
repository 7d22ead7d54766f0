"""`decode` and `paraphrase`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from creole_mt.cli.options import (
    Anchors,
    BatchSize,
    Beam,
    Device,
    Diversity,
    Encoding,
    Ensemble,
    Groups,
    Layout,
    LengthPenalty,
    Mbr,
    Methods,
    ModelPath,
    NoRepeatNgram,
    Precision,
    Seed,
    Source,
    Tags,
    Target,
    Temperature,
    option,
    refuse_options,
)
from creole_mt.cli.output import Lister, open_channel, refuse_overwriting
from creole_mt.cli.shards import Shard
from creole_mt.cli.staple import select_sets
from creole_mt.cli.tables import choose_table, translate_table
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import DEFAULT_PIVOTS, check_paraphrase_options, check_range, plan_searches
from creole_mt.utils.file_kinds import is_table
from creole_mt.utils.languages import Pair, parse_tags

if TYPE_CHECKING:
    from creole_mt.inference.pipeline import Engine
    from creole_mt.search.beam import Hypothesis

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
    input: Input = None,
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
    min_length: Annotated[int, option("Fewest pieces in a translation.", "N")] = 1,
    max_length: Annotated[int | None, option("Most pieces.  [default: by the source's length]", "N")] = None,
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
    """Translate lines of text, or list their n best translations.

    With --nbest above 1, text output is: line number TAB score TAB translation.

    \b
    echo "Bondye renmen tout moun." | creole-mt decode --nbest 50
    creole-mt decode --table lessons.xlsx --split-sentences --output translated.xlsx
    creole-mt decode --format staple --selector runs/selector --input prompts.txt
    """
    if selector:
        refuse_options(context, _SEARCH_OPTIONS, "cannot go with --selector, which searches as it was fitted")
        if format.lower() != "staple":
            raise CreoleMTError("--selector writes sets of translations: give --format staple.")
    else:
        refuse_options(context, ("anchors", "keep"), "needs a --selector, from `creole-mt fit-selector`")
    if mbr:
        refuse_options(context, ("threshold",), "cannot go with --mbr, which chooses one translation")
    check_range("threshold", threshold, 0, 1e30)
    searches = plan_searches(
        method or [], nbest, beam, groups, diversity, temperature, seed,
        length_penalty, min_length, max_length, no_repeat_ngram, mbr,
    )  # fmt: skip
    with_steps, tags = format.lower() == "fairseq", parse_tags(tag or [])
    searches = [
        replace(search, token_scores=with_steps, split_sentences=split_sentences) for search in searches
    ]

    def load() -> "Engine":
        from creole_mt.inference.pipeline import Engine

        return Engine.load(model, device, precision, batch_size, layout, tags, ensemble or ())

    def start() -> tuple[Pair, Lister]:
        engine = load()
        pair = engine.direction(src, tgt)

        def lister(lines: list[str], first_line: int) -> list[list["Hypothesis"]]:
            lists = engine.pooled(lines, pair, searches, first_line)
            if threshold is None:
                return lists
            return [[one for one in found if found[0].score - one.score <= threshold] for found in lists]

        return pair, lister

    if table := choose_table(context, table, input, column):
        translate_table(table, column, output, encoding, nbest * len(searches), start)
        return
    refuse_overwriting(output, "--output", anchors or [])
    with open_channel(input, output, format, encoding, Shard.parse(shard)) as channel:
        if selector:
            select_sets(context, channel, selector, anchors or [], keep.lower(), load, (src, tgt), encoding)
        else:
            channel.answer(start()[1], nbest * len(searches) == 1, nbest if threshold is None else 1)


def paraphrase(
    model: ModelPath = None,
    lang: Annotated[str | None, option("The text's language.  [default: the model's source]", "CODE")] = None,
    input: Input = None,
    output: Output = None,
    nbest: Annotated[int, option("Paraphrases a line.", "N")] = 5,
    via: Annotated[str | None, option("The pivot language.  [default: all that lead back]", "CODE")] = None,
    pivots: Annotated[int, option("Translations to come back from, in each language.", "N")] = DEFAULT_PIVOTS,
    format: Annotated[str, option("text, jsonl or staple.", "NAME")] = "text",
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
    if input and is_table(input):
        raise CreoleMTError(f"{input} is a table, and `paraphrase` takes a sentence a line.")
    tags = parse_tags(tag or [])
    with open_channel(input, output, format, encoding) as channel:
        from creole_mt.inference.paraphrase import Paraphraser
        from creole_mt.inference.pipeline import Engine

        paraphraser = Paraphraser(
            Engine.load(model, device, precision, batch_size, layout, tags), lang, via, pivots
        )
        channel.answer(lambda lines, first_line: paraphraser(lines, nbest, first_line), nbest == 1, nbest)
