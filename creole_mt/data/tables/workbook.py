"""Excel's xlsx."""

import datetime
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
from lxml.etree import SerialisationError
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils.escape import unescape
from openpyxl.writer.excel import ExcelWriter

from creole_mt.data.tables.columns import ColumnSpec, Row
from creole_mt.data.tables.sheet import Additions, Sheet, TableFile, find_sheets
from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import write_bytes
from creole_mt.utils.text import MAX_LINE_CHARACTERS

log = logging.getLogger(__name__)

_MAX_ROWS, _MAX_CELL_CHARACTERS = 1_048_576, 32_767  # Excel's own limits


class Workbook(TableFile):
    def __init__(self, path: Path, wanted: Sequence[ColumnSpec]) -> None:
        self._path = path
        self._values = self._load(read_only=True, data_only=True)
        self._titles: dict[str, str] = {}
        for sheet in self._values.worksheets:
            name = f"{path}, sheet {sheet.title}"
            if sheet.sheet_state == "visible":
                self._titles[name] = sheet.title
            else:
                log.warning("%s is left out: it is hidden.", name)
        if not self._titles:
            raise CreoleMTError(f"{path} has no visible sheet of cells.")
        self.sheets = find_sheets({name: partial(self._rows, name) for name in self._titles}, wanted)

    def _load(self, **options: bool) -> Any:
        # openpyxl warns of each style and extension that it does not know.
        warnings.filterwarnings("ignore", module="openpyxl")
        content = io.BytesIO(self._path.read_bytes())  # a read-only workbook would keep its file open
        with self._reading():
            return openpyxl.load_workbook(content, **options)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except CreoleMTError:
            raise
        except Exception as error:  # a damaged workbook may raise any kind
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise CreoleMTError(f"{self._path} cannot be read as an xlsx workbook: {cause}") from None

    def _rows(self, name: str) -> Iterator[Row]:
        with self._reading():
            sheet = self._values[self._titles[name]]
            sheet.reset_dimensions()  # many programs state them wrongly
            for number, cells in enumerate(sheet.iter_rows(), 1):
                if number > _MAX_ROWS:
                    raise CreoleMTError(f"{name} has over {_MAX_ROWS:,} rows, which is the limit.")
                texts = list(map(_text, cells))
                if max(map(len, texts), default=0) > MAX_LINE_CHARACTERS:
                    raise CreoleMTError(
                        f"{name}, row {number}: over the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                while texts and not texts[-1]:
                    texts.pop()
                yield Row(number, texts)

    def write(self, output: Path | None, additions: Additions) -> None:
        assert output
        book = self._load(rich_text=True)
        for sheet in self.sheets:
            cells = book[self._titles[sheet.name]]
            first = _first_free_column(cells, sheet)
            for row, added in additions(sheet):
                for column, text in enumerate(added, first):
                    if len(text) > _MAX_CELL_CHARACTERS:
                        raise CreoleMTError(
                            f"{sheet.name}, row {row.number}: the translation is too long for a cell."
                        )
                    cell = cells.cell(row.number, column, ILLEGAL_CHARACTERS_RE.sub("", text))
                    cell.data_type = "s"  # even if it starts with "="
        write_bytes(output, _serialized(book, output))


def _serialized(book: Any, output: Path) -> bytes:
    """Into our own zip, since `book.save` leaves one open when a write fails. Sheets take temporary files."""
    try:
        with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).save()
    except (OSError, SerialisationError) as error:
        raise CreoleMTError(
            f"Could not write {output}: {error}. Its sheets need room in {tempfile.gettempdir()} too."
        ) from None
    return content.getvalue()


def _first_free_column(cells: Any, sheet: Sheet) -> int:
    merged = (one.max_col for one in cells.merged_cells.ranges if one.max_row >= sheet.columns.header.number)
    column = 1 + max([*merged, *(len(row.cells) for row in sheet.rows())])
    # A formula that has never been worked out has no text, but takes a column.
    while any(cell.value is not None for (cell,) in cells.iter_rows(min_col=column, max_col=column)):
        column += 1
    return column


def _text(cell: Any) -> str:
    """As the cell shows it, bar its number format. An error such as #N/A is no text."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, str):
        return unescape(value).encode(errors="replace").decode()
    return str(value).removesuffix(".0")
