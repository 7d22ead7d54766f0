"""`decode`, when its input is a table."""

from collections.abc import Callable
from pathlib import Path

import typer

from creole_mt.cli.options import refuse_options
from creole_mt.cli.output import Lister, refuse_overwriting
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import check_table, open_table
from creole_mt.data.tables.translating import add_translations, check_output
from creole_mt.errors import CreoleMTError
from creole_mt.utils.file_kinds import is_table
from creole_mt.utils.languages import Pair


def choose_table(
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
    return table


def translate_table(
    path: Path,
    column: str | None,
    output: Path | None,
    encoding: str,
    each: int,
    start: Callable[[], tuple[Pair, Lister]],
) -> None:
    output = None if output == Path("-") else output
    check_table(path, encoding)
    check_output(path, output)
    refuse_overwriting(output, "--output", [path])
    pair, lister = start()

    def translate(texts: list[str], first_row: int) -> list[list[str]]:
        return [[one.text for one in found] for found in lister(texts, first_row)]

    table = open_table(path, [ColumnSpec(pair.src, "src", "--column", column)], encoding)
    add_translations(table, output, pair.tgt, each, translate)
