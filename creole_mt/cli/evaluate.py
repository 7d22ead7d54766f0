"""`evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from creole_mt.cli.options import (
    BatchSize,
    Beam,
    Device,
    Encoding,
    Ensemble,
    GlossaryFile,
    Json,
    Layout,
    LengthPenalty,
    Mbr,
    MemoryFile,
    NoRepeatNgram,
    Precision,
    Raw,
    Tags,
    arguments_of,
    option,
)


def evaluate(
    context: typer.Context,
    model: Annotated[
        list[str] | None, option("As for decode. Repeatable.  [default: decode's, if no --hyp]", "MODEL")
    ] = None,
    hyp: Annotated[
        list[Path] | None,
        option("Translations to score: a file, or a folder from --outputs. Repeatable.", "PATH"),
    ] = None,
    suite: Annotated[
        list[str] | None,
        option("bible, mit-haiti, kreolmorisien, flores, tatoeba or apics. Repeatable.", "NAME"),
    ] = None,
    data: Annotated[Path | None, option("Score on this corpus's own held-out set.", "CORPUS")] = None,
    src_file: Annotated[Path | None, option("Your own test set's source, a sentence a line.", "FILE")] = None,
    ref: Annotated[Path | None, option("Its reference, line for line.", "FILE")] = None,
    pair: Annotated[list[str] | None, option("Repeatable.  [default: all of the models']", "SRC-TGT")] = None,
    split: Annotated[str, option("test, or dev to tune on.", "NAME")] = "test",
    train_data: Annotated[
        list[Path] | None,
        option("Look for test text here. Repeatable.  [default: each run's corpus]", "CORPUS"),
    ] = None,
    no_overlap: Annotated[
        bool, option("Do not look for test text in training.", None, "--no-overlap")
    ] = False,
    outputs: Annotated[
        Path | None, option("Keep the sources, translations and references here.", "FOLDER")
    ] = None,
    report: Annotated[
        list[Path] | None, option("Write a report (.html), or the tables (.md or .tex). Repeatable.", "FILE")
    ] = None,
    as_json: Json = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    no_repeat_ngram: NoRepeatNgram = None,
    mbr: Mbr = None,
    raw: Raw = False,
    glossary: GlossaryFile = None,
    memory: MemoryFile = None,
    ensemble: Ensemble = None,
    layout: Layout = None,
    tag: Tags = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Score models, or other systems' translations, on test sets.

    \b
    creole-mt evaluate --model runs/hat-eng --suite bible --suite mit-haiti --report report.html
    creole-mt evaluate --model runs/seed-1 --model runs/seed-2 --suite bible --report table.tex
    creole-mt evaluate --pair hat-eng --src-file test.hat --ref test.eng --hyp ours.txt --hyp theirs.txt
    """
    from creole_mt.api.evaluate import evaluate

    result = evaluate(**arguments_of(context, "as_json"))
    print(json.dumps(result.to_dict()) if as_json else result)
