"""Warnings about translations, and their summary. The command line imports this without torch."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

log = logging.getLogger(__name__)

WarningKind = Literal["negation", "unit", "language", "forced", "loop", "length", "unknown-words"]
KINDS: tuple[WarningKind, ...] = get_args(WarningKind)  # the gravest first


class TranslationWarning(NamedTuple):
    """A reason to distrust a translation. `kind` is stable, and `message` is for people."""

    kind: WarningKind
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def opening_words(segment: str) -> str:
    """A document's segment in brief, so that a reader can search for it."""
    text = " ".join(re.sub(r"</?g\d+>|<x\d+/>", "", segment).split())
    return f"“{text}”" if len(text) <= 40 else f"“{text[:40].rsplit(' ', 1)[0]}…”"


class WarningSummary:
    """Counts warnings as they come, to log them once at the end. `unit` is line, row or segment."""

    def __init__(self, unit: str = "line") -> None:
        self._unit, self._total, self._flagged = unit, 0, 0
        self._shown = 3 if unit == "segment" else 8
        self._counts = Counter[WarningKind]()
        self._names: dict[WarningKind, list[str]] = {}
        self._first: dict[WarningKind, str] = {}

    def add(self, name: int | str, text: str, warnings: Sequence[TranslationWarning]) -> None:
        self._total += bool(text)
        self._flagged += bool(warnings)
        for kind, message in dict(reversed(warnings)).items():
            self._counts[kind] += 1
            self._first.setdefault(kind, message)
            if self._counts[kind] <= self._shown:
                self._names.setdefault(kind, []).append(str(name))

    def log(self, advice: str = "") -> None:
        if not self._flagged:
            return
        share = f"{self._flagged:,} of {self._total:,} {self._unit}(s)"
        rows = [f"{share} have warnings{'; the others may be wrong too' * (self._flagged < self._total)}."]
        for kind in filter(self._counts.get, KINDS):
            names, count = self._names[kind], self._counts[kind]
            listed = ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")
            first = ". In the first," if count > 1 else ":"
            rows.append(f"  {kind}, {self._unit}{'s' * (count > 1)} {listed}{first} {self._first[kind]}.")
        log.warning("%s", "\n".join(filter(None, [*rows, advice])))
