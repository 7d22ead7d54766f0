"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode

from creole_mt.data.tables.columns import ColumnSpec, Row, by_header
from creole_mt.data.tables.sheet import SAMPLE_ROWS, Additions, TableFile, find_sheets
from creole_mt.errors import CreoleMTError
from creole_mt.utils.file_kinds import suffix_of
from creole_mt.utils.storage import text_output
from creole_mt.utils.text import MAX_LINE_CHARACTERS, each_raw_line

SEPARATORS = "\t;,|"
_AGREEMENT = 0.8  # of rows in their number of cells, for a separator that no header confirms
# A spreadsheet runs what starts so, unless an apostrophe comes first.
_FORMULA = re.compile(r"\s*(?![-+][\d.,]*$)[-+=@]")
_BARE_QUOTE = re.compile(r'(?:^|\t) *[^"\t ][^"\t]*"')


class Delimited(TableFile):
    def __init__(self, path: Path, wanted: Sequence[ColumnSpec], encoding: str) -> None:
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        self._path, self._encoding = path, encoding
        self._separator = self._choose_separator(wanted)
        self._quoted = self._separator != "\t" or self._quotes_are_syntax()
        (sheet,) = find_sheets({str(path): self._rows}, wanted)
        self.sheets = [sheet._replace(rows=lambda: self._checked(sheet.rows()))]

    def _lines(self) -> Iterator[str]:
        for line in each_raw_line(self._path, self._encoding):
            yield line.lstrip("\ufeff").rstrip("\r").replace("\r", " ") + "\n"

    def _choose_separator(self, wanted: Sequence[ColumnSpec]) -> str:
        """The one that reveals the fullest header; failing that, the one that gives rows of one width."""
        lines = list(islice((line for line in self._lines() if line.strip()), SAMPLE_ROWS))
        header_scores, regularity, header_error = {}, {}, None
        for separator in SEPARATORS:
            try:
                rows = [
                    Row(0, cells) for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True)
                ]
                widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
                regularity[separator] = max(widths.values(), default=0) / max(len(rows), 1)
                if columns := by_header(rows, wanted, str(self._path)):
                    too_wide = sum(any(row.cells[columns.width :]) for row in rows)
                    header_scores[separator] = columns.header.filled, -too_wide
            except csv.Error:
                continue
            except CreoleMTError as error:  # it may be the wrong separator's doing
                header_error = header_error if header_error and not widths else error
        if header_error and max(header_scores.values(), default=(0,))[0] < 2:
            raise header_error
        if header_scores:
            return max(header_scores, key=header_scores.__getitem__)
        best = max(regularity.values(), default=0)
        if best < _AGREEMENT or 2 * sum("\t" in line.strip() for line in lines) > len(lines):
            return "\t"
        first, *others = (separator for separator, share in regularity.items() if share == best)
        if others:
            raise CreoleMTError(
                f"{self._path} could be separated by {first!r} or by {others[0]!r}. Add a header."
            )
        return first

    def _quotes_are_syntax(self) -> bool:
        """Spreadsheets quote a TSV's cells as they do a CSV's. Most other programs leave quotes as text."""
        record: list[str] = []

        def remembered() -> Iterator[str]:
            for line in self._lines():
                record.append(line)
                yield line

        try:
            width = 0
            for cells in csv.reader(remembered(), delimiter="\t", strict=True):
                width = max(width, len(cells))
                # A quote that opens in one cell and closes in another takes the tabs between them.
                if any("\t" in cell for cell in cells) and (len(record) > 1 or len(cells) < max(width, 2)):
                    return False
                if len(record) == 1 and _BARE_QUOTE.search(record[0]):
                    return False
                record.clear()
        except csv.Error:
            return False
        return True

    def _rows(self) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(),
            delimiter=self._separator,
            quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
            strict=True,
            skipinitialspace=True,
        )
        line = 1
        try:
            for number, cells in enumerate(reader, 1):
                yield Row(number, [unescaped(cell) for cell in cells])
                line = reader.line_num + 1
        except csv.Error as error:
            raise CreoleMTError(
                f"{self._path}, line {line}: {error}.\n"
                'A cell that starts with " must end with one, and any inside it must be doubled.'
            ) from None

    def _checked(self, rows: Iterator[Row]) -> Iterator[Row]:
        header, indices, width = self.sheets[0].columns
        usual = mode(islice((len(row.cells) for row in self._rows() if row.filled), SAMPLE_ROWS))
        has_others = self._separator != "\t" and max(indices) < width - 1
        for row in rows:
            # A stray separator may push text into an empty last column, and only that cell past the end.
            pushed = has_others and len(row.cells) > max(width, usual) and row.text(width - 1)
            if row.number > header.number and (pushed or any(map(str.strip, row.cells[width:]))):
                raise CreoleMTError(
                    f"{self._path}, row {row.number}: {len(row.cells)} cells, where the table has {width}. "
                    f"Put quotes around text that has {self._separator!r} in it."
                )
            yield row

    def write(self, output: Path | None, additions: Additions) -> None:
        (sheet,), first_line = self.sheets, next(each_raw_line(self._path, self._encoding))
        ending = "\r\n" if first_line.endswith("\r") else "\n"
        # One column shows no separator, so the file's name decides.
        commas = sheet.columns.width == 1 and suffix_of(self._path) == ".csv"
        with text_output(output) as sink:
            # Excel takes a file for UTF-8 only if it has this mark.
            if output and (
                first_line.startswith("\ufeff") or self._encoding.lower() not in ("utf-8", "utf8")
            ):
                sink.write("\ufeff")
            writer = csv.writer(sink, delimiter="," if commas else self._separator, lineterminator=ending)
            for row, added in additions(sheet):
                cells = list(row.cells)
                if added:
                    cells = (cells + [""] * sheet.columns.width)[: sheet.columns.width] + added
                cells = [escaped(cell) for cell in cells]
                if self._quoted or commas:
                    writer.writerow(cells)
                else:
                    sink.write(self._separator.join(cells) + ending)


def escaped(cell: str) -> str:
    """Apostrophes that the text itself has before a formula get one more, so that reading restores them."""
    return f"'{cell}" if _FORMULA.match(cell.lstrip("'")) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")) else cell
