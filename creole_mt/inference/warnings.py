"""Warnings about translations, and their summary. The command line imports this without torch."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

log = logging.getLogger(__name__)

WarningKind = Literal["negation", "language", "forced", "loop", "length", "unknown-words"]
KINDS: tuple[WarningKind, ...] = get_args(WarningKind)  # the gravest first
_SHOWN = 8


class TranslationWarning(NamedTuple):
    """A reason to distrust a translation. `kind` is stable, and `message` is for people."""

    kind: WarningKind
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class WarningSummary:
    """Counts warnings as they come, to log them once at the end. `unit` is line, row or segment."""

    def __init__(self, unit: str = "line") -> None:
        self._unit, self._total, self._flagged = unit, 0, 0
        self._counts = Counter[WarningKind]()
        self._numbers: dict[WarningKind, list[int]] = {}
        self._first: dict[WarningKind, str] = {}

    def add(self, number: int, text: str, warnings: Sequence[TranslationWarning]) -> None:
        self._total += bool(text)
        self._flagged += bool(warnings)
        for kind, message in dict(reversed(warnings)).items():
            self._counts[kind] += 1
            self._first.setdefault(kind, message)
            if self._counts[kind] <= _SHOWN:
                self._numbers.setdefault(kind, []).append(number)

    def log(self, advice: str = "") -> None:
        if not self._flagged:
            return
        share = f"{self._flagged:,} of {self._total:,} {self._unit}(s)"
        rows = [f"{share} have warnings; the others may be wrong too."]
        for kind in filter(self._counts.get, KINDS):
            numbers, count = self._numbers[kind], self._counts[kind]
            listed = ", ".join(map(str, numbers)) + (
                f" and {count - _SHOWN:,} more" if count > _SHOWN else ""
            )
            first = f". In {numbers[0]}," if count > 1 else ":"
            rows.append(f"  {kind}, {self._unit}{'s' * (count > 1)} {listed}{first} {self._first[kind]}.")
        log.warning("%s", "\n".join(filter(None, [*rows, advice])))
