"""Giving a table a column of translations."""

import logging
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from creole_mt.data.tables.columns import Row
from creole_mt.data.tables.names import names_language
from creole_mt.data.tables.sheet import Sheet, TableFile
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.file_kinds import is_table, is_workbook, suffix_of
from creole_mt.utils.storage import refuse_overwriting
from creole_mt.utils.text import clean, in_blocks

log = logging.getLogger(__name__)

_BLOCK_ROWS = 2_000


def check_output(table: Path, output: Path | None) -> None:
    """None is standard output."""
    if is_workbook(table) and not (output and output.suffix.lower() == ".xlsx"):
        raise CreoleMTError(f"A workbook needs an {argument('output')} that ends in .xlsx.")
    if output and not is_workbook(table) and is_table(output) and output.suffix.lower() != suffix_of(table):
        raise CreoleMTError(
            f"The table is written back as it came, so {argument('output')} must end as {table.name} does."
        )
    refuse_overwriting(output, argument("output"), [table])


def source_blocks(table: TableFile) -> Iterator[tuple[int, list[str]]]:
    """The text of every row of every sheet, in blocks, each with the number of its first row."""
    for sheet in table.sheets:
        for rows in in_blocks(sheet.rows(), _BLOCK_ROWS):
            log.info("Translating rows %d to %d.", max(rows[0].number, 1), rows[-1].number)
            texts, header = [_source_text(sheet, row) for row in rows], sheet.columns.header.number
            skipped = sum(
                not text and row.number > header and any(map(clean, row.cells))
                for row, text in zip(rows, texts, strict=True)
            )
            if skipped:
                message = "%d row(s) have nothing in the column to translate. %s chooses another language."
                log.warning(message, skipped, argument("src"))
            yield rows[0].number, texts


def write_translations(
    table: TableFile,
    output: Path | None,
    language: str,
    nbest: int,
    translations: Iterator[tuple[list[str], list[str]]],
    notes: Sequence[str] = (),
) -> None:
    """Write the table with `nbest` more columns, and then one for each heading of `notes`.

    `translations` has the cells of both kinds for each row of `source_blocks`.
    """

    def additions(sheet: Sheet) -> Iterator[tuple[Row, list[str]]]:
        header = sheet.columns.header
        for row in sheet.rows():
            texts, cells = next(translations)
            if row.number == header.number:
                extra = [_headings(header, note, 1, is_language=False)[0] for note in notes]
                yield row, [*_headings(header, language, nbest), *extra]
            else:
                yield row, (texts + [""] * nbest)[:nbest] + cells if _source_text(sheet, row) else []

    table.write(output, additions)


def _source_text(sheet: Sheet, row: Row) -> str:
    """The header, and any row above it, has none."""
    header, (column,), _ = sheet.columns
    return row.text(column) if row.number > header.number else ""


def _headings(header: Row, language: str, nbest: int, is_language: bool = True) -> list[str]:
    """Never one that the table has, or that would pass for its own translations."""
    taken = {clean(cell).casefold() for cell in header.cells}
    stem = (
        f"{language} (model)"
        if is_language and any(names_language(cell, language) for cell in taken)
        else language
    )
    if nbest == 1 and stem not in taken:
        return [stem]
    free = (name for number in count(1 if nbest > 1 else 2) if (name := f"{stem} {number}") not in taken)
    return [next(free) for _ in range(nbest)]
