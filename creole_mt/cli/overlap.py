"""`overlap`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from creole_mt.cli.options import Encoding, Json, arguments_of, option


def overlap(
    context: typer.Context,
    data: Annotated[Path, option("The corpus whose training text to search.", "CORPUS")],
    test: Annotated[list[Path] | None, option("Test text, a sentence a line. Repeatable.", "FILE")] = None,
    suite: Annotated[
        list[str] | None,
        option("bible, mit-haiti, kreolmorisien, flores, tatoeba or apics. Repeatable.", "NAME"),
    ] = None,
    pair: Annotated[list[str] | None, option("Repeatable.  [default: the corpus's]", "SRC-TGT")] = None,
    split: Annotated[str, option("test or dev.", "NAME")] = "test",
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Find test lines that are in the training text, or nearly.

    With no --test or --suite, it checks the corpus's own test set.

    \b
    creole-mt overlap --data data/hat --test test.hat
    creole-mt overlap --data data/hat --suite mit-haiti
    """
    from creole_mt.api.overlap import find_overlap

    result = find_overlap(**arguments_of(context, "as_json"))
    print(json.dumps(result.to_dict(), ensure_ascii=False) if as_json else result)
