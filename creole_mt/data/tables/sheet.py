"""The interface that every table format implements."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from creole_mt.data.tables.columns import (
    Columns,
    ColumnSpec,
    Row,
    by_header,
    by_position,
    in_one_direction,
    labels_of,
)
from creole_mt.errors import CreoleMTError

log = logging.getLogger(__name__)

SAMPLE_ROWS = 200


class Sheet(NamedTuple):
    name: str
    columns: Columns
    rows: Callable[[], Iterator[Row]]  # all of them, from the top


# For a sheet, each of its rows and the cells to add: headings, translations, or none.
Additions = Callable[[Sheet], Iterator[tuple[Row, list[str]]]]


class TableFile(ABC):
    """A CSV, JSON Lines or xlsx file whose text columns have been found."""

    sheets: list[Sheet]

    @abstractmethod
    def write(self, output: Path | None, additions: Additions) -> None:
        """The same table with more columns; to standard output for None."""


def find_sheets(readers: dict[str, Callable[[], Iterator[Row]]], wanted: Sequence[ColumnSpec]) -> list[Sheet]:
    """Those whose header names the columns; if none does, the only one with text."""
    samples = {
        name: list(islice((row for row in rows() if row.filled), SAMPLE_ROWS))
        for name, rows in readers.items()
    }
    samples = {name: sample for name, sample in samples.items() if sample} or samples
    found = {name: columns for name, rows in samples.items() if (columns := by_header(rows, wanted, name))}
    for name in samples:
        if found and name not in found:
            log.warning("%s is left out: no header there names the columns.", name)
    if not found:
        name, *others = samples
        found[name] = by_position(samples[name], wanted, name)
        if others:
            raise CreoleMTError(f"{name} has no header, and other sheets have text too. Add a header.")
        header, indices, _ = found[name]
        first = max(samples[name], key=lambda row: row is not header and all(map(row.text, indices)))
        texts = " | ".join(first.text(index)[:40] for index in indices)
        log.warning("%s has no header that names these columns, so its text starts at: %s", name, texts)
    for name, columns in found.items():
        log.info("%s: %s.", name, columns.describe(wanted))
    labels = {name: labels_of(columns.header, samples[name], wanted) for name, columns in found.items()}

    def rows_of(name: str) -> Iterator[Row]:
        return in_one_direction(readers[name](), found[name], labels[name], wanted, name)

    return [Sheet(name, columns, partial(rows_of, name)) for name, columns in found.items()]
