"""A disk-backed list, for rows that may not fit in memory."""

import marshal
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Generic, TypeVar

_Row = TypeVar("_Row", bound=tuple[Any, ...])
_BLOCK_ROWS = 10_000


class Spool(Generic[_Row]):
    """Tuples of text and numbers, in order. All but the last few wait in a temporary file."""

    def __init__(self, make: Callable[[Any], _Row], rows: Iterable[_Row] = ()) -> None:
        self._make = make
        self._file: IO[bytes] | None = None
        self._block_bytes: list[int] = []
        self._latest: list[_Row] = []
        for row in rows:
            self.append(row)

    def append(self, row: _Row) -> None:
        self._latest.append(row)
        if len(self._latest) < _BLOCK_ROWS:
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(0, 2)
        self._block_bytes.append(self._file.write(marshal.dumps(list(map(tuple, self._latest)))))
        self._latest = []

    def __len__(self) -> int:
        return len(self._block_bytes) * _BLOCK_ROWS + len(self._latest)

    def __iter__(self) -> Iterator[_Row]:
        offset = 0
        for size in self._block_bytes:
            assert self._file
            self._file.seek(offset)  # another reader may have moved it
            offset += size
            yield from map(self._make, marshal.loads(self._file.read(size)))
        yield from self._latest
