"""`--shard`: one of several contiguous parts of a file, whose outputs join end to end."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from creole_mt.errors import CreoleMTError

_Item = TypeVar("_Item")


class Shard(NamedTuple):
    number: int  # from 1
    parts: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise CreoleMTError(f"--shard must be like 2/8, counting from 1/8 to 8/8, not {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def of(self, count: int) -> range:
        return range((self.number - 1) * count // self.parts, self.number * count // self.parts)

    def cut(self, items: list[_Item]) -> list[_Item]:
        span = self.of(len(items))
        return items[span.start : span.stop]


WHOLE = Shard(1, 1)


def lines_in(span: range, blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    first = 0
    for block in blocks:
        if first >= span.stop:
            return
        if kept := block[max(span.start - first, 0) : span.stop - first]:
            yield kept
        first += len(block)
