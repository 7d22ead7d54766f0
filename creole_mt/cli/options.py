"""Options that several commands share."""

from typing import Annotated, Any

import typer


def option(help: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


Encoding = Annotated[str, option("Encoding of your text files, such as cp1252 or utf-16.", "NAME")]
Json = Annotated[bool, option("Print JSON.", None, "--json")]
ModelPath = Annotated[
    str | None,
    option("A run or model folder.  [default: $CREOLE_MT_MODEL, else the newest under ./runs]", "FOLDER"),
]
Device = Annotated[str | None, option("cpu, cuda or cuda:N.  [default: cuda if there is one]", "NAME")]
Precision = Annotated[str | None, option("fp32 or bf16.  [default: bf16 if the hardware has it]", "NAME")]
BatchSize = Annotated[int | None, option("Sentences a batch.  [default: by length and beam]", "N", min=1)]
Beam = Annotated[
    int | None, option("Beam size; 1 is greedy search.  [default: 4, or enough for --nbest]", "N")
]
LengthPenalty = Annotated[
    float | None, option("Scores are log-probability / length ** this.  [default: the model's]", "X")
]
NoRepeatNgram = Annotated[int, option("Never repeat a run of this many pieces; 0 is off.", "N")]
