"""Reading Lexique's table, from the publisher's zip or from a gzipped copy of the table alone."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

_DECIMAL_COMMA = re.compile(r"\d+,\d+")


def read_lexique(path: Path) -> Iterator[dict[str, str]]:
    """Each word form's row, by headings such as ortho, phon, lemme and cgram. Decimals have a point."""
    rows = _rows(path)
    # Some copies number the headings, as in 1_ortho.
    headings = [re.sub(r"^\d+_", "", heading) for heading in next(rows)]
    for row in rows:
        cells = (
            cell.replace(",", ".") if "," in cell and _DECIMAL_COMMA.fullmatch(cell) else cell for cell in row
        )
        yield dict(zip(headings, cells, strict=True))


def count_rows(path: Path) -> int:
    return sum(1 for _ in _rows(path)) - 1


def _rows(path: Path) -> Iterator[list[str]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = archive.read(
                next(name for name in archive.namelist() if Path(name).name == "Lexique383.tsv")
            )
    else:
        content = gzip.decompress(path.read_bytes())
    return filter(
        None, csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), delimiter="\t")
    )
