"""`backtranslate`."""

from pathlib import Path
from typing import Annotated

import typer

from creole_mt.cli.options import (
    BatchSize,
    Beam,
    Device,
    Encoding,
    ModelPath,
    Precision,
    Target,
    arguments_of,
    option,
)
from creole_mt.cli.prepare import print_corpus


def backtranslate(
    context: typer.Context,
    data: Annotated[Path, option("The corpus to add to. It is not changed.", "CORPUS")],
    out: Annotated[Path, option("The corpus folder to make.", "CORPUS")],
    model: ModelPath = None,
    input: Annotated[Path | None, option("Text in one language, a sentence a line.", "FILE")] = None,
    dataset: Annotated[str | None, option("Open text instead: kreolmorisien or mit-haiti.", "NAME")] = None,
    src: Annotated[str | None, option("The language of --input.", "CODE")] = None,
    tgt: Target = None,
    licence: Annotated[str | None, option("The licence of --input, for the record.", "TEXT")] = None,
    exclude: Annotated[
        list[Path] | None, option("Drop lines that are, or are close to, these. Repeatable.", "FILE")
    ] = None,
    beam: Beam = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Add text in one language to a corpus, beside a model's translations of it.

    Training on the new corpus teaches a model to write that language.

    \b
    creole-mt backtranslate --model runs/hat-eng --data data/hat --dataset mit-haiti --out data/hat-more
    creole-mt backtranslate --model runs/jam --data data/jam --input news.jam --src jam --out data/jam-more
    """
    from creole_mt.api.backtranslate import backtranslate

    print_corpus(lambda: backtranslate(**arguments_of(context)))
