"""Sentences as words, and edits to them. In a script without spaces, each character is a word."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from creole_mt.metrics.weighted_f1 import is_punctuation
from creole_mt.utils.text import clean

Words = tuple[str, ...]

# A word never has a space, so these cannot be mistaken for one.
START, END = " <", " >"
# Thai, Lao, Myanmar, Khmer, kana, Han and their full-width forms.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


class Edit(NamedTuple):
    """Put `words` in place of those from `start` to `end`."""

    start: int
    end: int
    words: Words

    def overlaps(self, other: "Edit") -> bool:
        return (self.start < other.end and other.start < self.end) or self[:2] == other[:2]

    def apply(self, words: Words) -> Words:
        return words[: self.start] + self.words + words[self.end :]


def difference(old: Words, new: Words) -> Edit:
    """The shortest single edit that turns `old` into `new`."""
    start, tail, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        start += 1
    while tail < shorter - start and old[~tail] == new[~tail]:
        tail += 1
    return Edit(start, len(old) - tail, new[start : len(new) - tail])


def is_unspaced(word: str) -> bool:
    return _UNSPACED_CHARACTER.match(word) is not None


class Sentence:
    """Text as lower-case words between START and END. It remembers its case and punctuation."""

    def __init__(self, text: str) -> None:
        self.text = text = clean(text)
        self._cased, self._gaps = [""], [""]  # each word as written, and what stands before it
        position = 0
        for token in _TOKEN.finditer(text):
            start, end = token.span()
            while start < end and is_punctuation(text[start]):
                start += 1
            while start < end and is_punctuation(text[end - 1]):
                end -= 1
            if start < end:
                self._cased.append(text[start:end])
                self._gaps.append(text[position:start])
                position = end
        self.words: Words = (START, *(word.lower() for word in self._cased[1:]), END)
        self._gaps.append(text[position:])

    def edited(self, edits: Iterable[Edit], truecase: Mapping[str, str]) -> str:
        """The text after edits that do not overlap. Punctuation inside an edit goes.

        `truecase` has the case of words that are new, or no longer first.
        """
        gaps = ["", "", *self._gaps[2:-1], ""]
        row: list[tuple[str, int | None, str]] = []  # a word, its index if it had one, and its gap
        position, last, gap = 1, len(self.words) - 1, ""
        for edit in [*sorted(edits), Edit(last, last, ())]:
            for index in range(position, edit.start):
                row.append((self.words[index], index, max(gap, gaps[index], key=len)))
                gap = ""
            gap, gaps[edit.start] = max(gap, gaps[edit.start], key=len), ""
            for word in edit.words:
                row.append((word, None, gap))
                gap = ""
            position = edit.end
        return self._detokenize(row, truecase)

    @cached_property
    def inner_casing(self) -> dict[str, str]:
        """How its words are written, but for the first, whose capital says nothing."""
        return dict(zip(self.words[2:], self._cased[2:], strict=False))

    def _detokenize(self, row: Sequence[tuple[str, int | None, str]], truecase: Mapping[str, str]) -> str:
        parts: list[str] = []
        for number, (word, index, gap) in enumerate(row):
            keeps_case = index and (index > 1 or not number)
            cased = (
                self._cased[index or 0]
                if keeps_case
                else self.inner_casing.get(word) or truecase.get(word, word)
            )
            if not number:
                gap = self._gaps[1]
                # Some letters, such as ß, do not come back from upper case.
                if "".join(self._cased)[:1].isupper() and word.capitalize().lower() == word:
                    cased = cased[0].upper() + cased[1:]
            elif not (index and row[number - 1][1] == index - 1) and " " not in gap:
                gap += "" if is_unspaced(row[number - 1][0]) or is_unspaced(word) else " "
            parts += [gap, cased]
        return "".join(parts) + self._gaps[-1]
