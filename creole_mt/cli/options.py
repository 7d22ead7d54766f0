"""Options that several commands share."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from creole_mt.errors import CreoleMTError
from creole_mt.search.options import DEFAULT_DIVERSITY, DEFAULT_TEMPERATURE

_PLACES = ("CORPUS", "DIR", "FILE", "FOLDER", "PATH", "RUN")


def option(help: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


class Command(TyperCommand):
    """Refuses a second input or output where one is taken. Of settings the last wins, as recipes need."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            names_data = parameter.metavar in _PLACES or parameter.name in (
                "model",
                "teacher",
                "dataset",
                "pair",
            )
            if count > 1 and names_data and not (parameter.multiple or ctx.resilient_parsing):
                raise CreoleMTError(f"{ctx.info_name} takes one {parameter.opts[0]}, and was given {count}.")
        return super().parse_args(ctx, args)


def arguments_of(context: typer.Context, *but: str) -> dict[str, Any]:
    """A command's options, as the keyword arguments of its function in `creole_mt.api`.

    Paths are still strings here. A repeatable option that was not given is left out.
    """
    return {name: value for name, value in context.params.items() if name not in but and value != ()}


def refuse_options(context: typer.Context, names: Iterable[str], reason: str) -> None:
    """An option that would have no effect is refused, never ignored."""
    for parameter in context.command.params:
        value = context.params.get(str(parameter.name))
        if parameter.name in names and value not in (None, (), [], parameter.default):
            raise CreoleMTError(f"{(parameter.secondary_opts or parameter.opts)[0]} {reason}.")


Encoding = Annotated[str, option("Encoding of your text files, such as cp1252 or utf-16.", "NAME")]
Json = Annotated[bool, option("Print JSON.", None, "--json")]
Versification = Annotated[
    str | None, option("Its verse numbering, such as original.  [default: Paratext's, or english]", "NAME")
]
ModelPath = Annotated[
    str | None,
    option(
        "A run or model folder, or a transformers folder or name.  "
        "[default: $CREOLE_MT_MODEL, else the newest under ./runs]",
        "MODEL",
    ),
]
Ensemble = Annotated[
    list[str] | None, option("Average this model's probabilities with those of --model. Repeatable.", "MODEL")
]
Layout = Annotated[
    str | None, option("Where a transformers model has its tags: mbart, yanmtt-mbart or yanmtt.", "NAME")
]
Tags = Annotated[
    list[str] | None,
    option("Put a language under one of the model's tags: hat=fr_XX. Repeatable.", "CODE=TAG"),
]
Device = Annotated[str | None, option("cpu, cuda or cuda:N.  [default: cuda if there is one]", "NAME")]
Precision = Annotated[
    str | None, option("fp32, bf16, fp16 or int8.  [default: the fastest that suits]", "NAME")
]
TrainingPrecision = Annotated[str | None, option("fp32, bf16 or fp16.  [default: by the hardware]", "NAME")]
BatchSize = Annotated[int | None, option("Sentences a batch.  [default: by length and beam]", "N", min=1)]
Beam = Annotated[
    int | None, option("Beam size; 1 is greedy search.  [default: 4, or the list's length]", "N")
]
LengthPenalty = Annotated[
    float | None, option("Scores are log-probability / length ** this.  [default: the model's]", "X")
]
NoRepeatNgram = Annotated[
    int | None,
    option("Never repeat a run of this many pieces; 0 is off.  [default: only in lines that loop]", "N"),
]
Mbr = Annotated[int | None, option("Of N candidates, take the one most like the others by chrF.", "N")]
Raw = Annotated[
    bool, option("The model's own output: no normalising, protecting or restoring.", None, "--raw")
]
GlossaryFile = Annotated[Path | None, option("A table of terms whose translations must be used.", "FILE")]
MemoryFile = Annotated[Path | None, option("A table or TMX file of segments already translated.", "FILE")]
Source = Annotated[str | None, option("Source language.  [default: the first pair trained]", "CODE")]
Target = Annotated[str | None, option("Target language.", "CODE")]
Methods = Annotated[
    list[str] | None, option("beam, diverse or sample. Repeat it to pool their lists.", "NAME")
]
Groups = Annotated[int | None, option("Diverse beam groups; 1 is plain beam search.", "N")]
Diversity = Annotated[
    float | None, option(f"Cost of a piece that an earlier group took.  [default: {DEFAULT_DIVERSITY}]", "X")
]
Temperature = Annotated[float | None, option(f"For sampling.  [default: {DEFAULT_TEMPERATURE}]", "X")]
Seed = Annotated[int, option("For sampling.", "N")]
Anchors = Annotated[list[Path] | None, option("One good translation of each prompt. Repeatable.", "FILE")]
