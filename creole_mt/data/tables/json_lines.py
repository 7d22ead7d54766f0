"""JSON Lines: flat objects, or Hugging Face's, with the text under `translation`."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from creole_mt.data.tables.columns import (
    LABEL_ROWS,
    Columns,
    ColumnSpec,
    Row,
    by_header,
    in_one_direction,
    labels_of,
)
from creole_mt.data.tables.sheet import Additions, Sheet, TableFile
from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import text_output
from creole_mt.utils.text import clean, each_raw_line

MAX_KEYS = 1_000
_NESTED = "translation"


class JsonLines(TableFile):
    """Its keys make a header row, numbered 0."""

    def __init__(self, path: Path, wanted: Sequence[ColumnSpec], encoding: str) -> None:
        self._path, self._encoding = path, encoding
        keys: dict[str, None] = {}
        for record in self._records():
            keys.update(dict.fromkeys(flat(record)))
            if len(keys) > MAX_KEYS:
                raise CreoleMTError(f"{path} has over {MAX_KEYS:,} different keys, which is the limit.")
        name, header = str(path), Row(0, list(keys))
        records = map(flat, islice(filter(None, self._records()), LABEL_ROWS))
        sample = [
            Row(1, [value if isinstance(value := one.get(key), str) else "" for key in keys])
            for one in records
        ]
        columns = key_columns(header, wanted, name, sample)
        self._labels = labels = labels_of(header, sample, wanted)
        self.sheets = [
            Sheet(name, columns, lambda: in_one_direction(self._rows(), columns, labels, wanted, name))
        ]

    def _records(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(each_raw_line(self._path, self._encoding), 1):
            try:
                record = json.loads(line.strip("\ufeff").strip() or "{}", strict=False)
                if "\\ud" in line.lower():
                    json.dumps(record, ensure_ascii=False).encode()  # fails on half of a surrogate pair
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise CreoleMTError(
                    f"{self._path}, line {number}: expected one whole JSON object on each line."
                )
            yield record

    def _rows(self) -> Iterator[Row]:
        header, indices, width = self.sheets[0].columns
        yield header
        for number, record in enumerate(map(flat, self._records()), 1):
            cells = [""] * width
            for index in (*indices, *self._labels.of_text.values()):
                value = record.get(header.cells[index])
                if isinstance(value, (list, dict)):
                    raise CreoleMTError(f"{self._path}, line {number}: {header.text(index)} is not text.")
                # pandas writes a missing value as NaN, which differs from itself.
                if value is not None and value == value:
                    cells[index] = value if isinstance(value, str) else json.dumps(value)
            yield Row(number, cells)

    def write(self, output: Path | None, additions: Additions) -> None:
        rows = additions(self.sheets[0])
        _, keys = next(rows)
        with text_output(output) as sink:
            for record, (_, added) in zip(self._records(), rows, strict=True):
                if record:
                    inner = record[_NESTED] if isinstance(record.get(_NESTED), dict) else record
                    inner.update(zip(keys, added or [""] * len(keys), strict=True))
                sink.write((json.dumps(record, ensure_ascii=False) if record else "") + "\n")


def key_columns(header: Row, wanted: Sequence[ColumnSpec], name: str, below: Sequence[Row] = ()) -> Columns:
    """Which of a record's keys hold the text. The records may say which language each has."""
    keys = header.cells
    indices = [one.given_index for one in wanted if one.given_index is not None]
    columns = by_header([header, *below], wanted, name, header_rows=1)
    if columns is None and len(set(indices)) == len(wanted) and max(indices) < len(keys):
        columns = Columns(header, indices, len(keys))
    if columns is None:
        raise CreoleMTError(
            f"{name}: no keys name {' and '.join(one.given or one.language for one in wanted)}. "
            f"It has: {clean(', '.join(keys))[:200] or 'none'}.\n"
            f"Name them with {' and '.join(one.option for one in wanted)}."
        )
    return columns


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """The record with what it has under `translation` beside its other keys."""
    if not isinstance(record.get(_NESTED), dict):
        return record
    return {key: value for key, value in record.items() if key != _NESTED} | record[_NESTED]
