"""Corpus cleaning: length-ratio and duplicate filters, and warnings of swapped or misaligned sides.

Text is never changed.
"""

import hashlib
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from statistics import correlation, median, pstdev

from creole_mt.data.corpus import Example
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import in_blocks

_LENGTH_SMOOTHING = 10  # bytes added to each side, so that a short word may have a long translation

_COMMON_WORDS = {
    "eng": "the of and to that is was with his their they this have which are were",
    "fra": "le les des et est une du que qui dans pour il au aux sont avec",
    "ind": "yang dan itu dengan untuk tidak ini dari akan kepada mereka",
    "nld": "het een van dat niet zijn voor met hij maar ook naar",
    "por": "os que não uma do da em para com é dos ao",
    "spa": "el los las del y una por es al se lo sus",
}
_WINDOW, _SHIFTS = 50, (-3, -2, -1, 1, 2, 3)  # pairs
_MIN_CORRELATION = 0.3  # correlation of lengths: translated sentences have about 0.9, and unrelated ones 0
_OUTLIERS = 2  # at each end of a window's lengths, which do not count in their spread
_MIN_WORDS = 30


class Cleaner:
    def __init__(self, length_ratio: float) -> None:
        self._length_ratio = length_ratio or math.inf
        self._seen: set[int] = set()

    def drop_reason(self, example: Example) -> str | None:
        """Why this pair should not be kept, given those that came before it."""
        src, tgt = example.src.encode(), example.tgt.encode()
        shorter, longer = sorted((len(src) + _LENGTH_SMOOTHING, len(tgt) + _LENGTH_SMOOTHING))
        if longer > self._length_ratio * shorter:
            return f"one side over {self._length_ratio:g} times as long"
        key = int.from_bytes(hashlib.blake2b(src + b"\n" + tgt, digest_size=8).digest(), "big")
        if key in self._seen:
            return "duplicate"
        self._seen.add(key)
        return None


def quality_warnings(examples: Iterable[Example], pair: Pair, name: str, unit: str) -> list[str]:
    """Warn of misaligned or swapped sides in one source, whose pairs must be in the file's order."""
    sample: list[Example] = []
    misaligned, first = 0, ""
    for number, window in enumerate(in_blocks(examples, _WINDOW)):
        if number % (1 + number // 20) == 0 and len(sample) < 10_000:
            sample += window
        if (finding := _misalignment(window)) is not None:
            misaligned += len(window)
            first = first or f"from about {unit} {window[0].id}{finding}"
    notes = [
        f"{name} seems misaligned {first}. In about {misaligned:,} pairs, the sides' lengths are unrelated."
    ]
    return [*notes[: bool(misaligned)], *_swap_warnings(sample, pair, name)]


def _misalignment(window: Sequence[Example]) -> str | None:
    src, tgt = [math.log(len(one.src)) for one in window], [math.log(len(one.tgt)) for one in window]
    # Words, and lines sorted by length, say nothing either way.
    if (
        len(window) < _WINDOW
        or len(set(src)) == 1
        or len(set(tgt)) == 1
        or correlation(src, tgt) > _MIN_CORRELATION
        or correlation(_ranks(src), _ranks(tgt)) > _MIN_CORRELATION  # which one bad pair cannot spoil
    ):
        return None
    spreads = [pstdev(sorted(side)[_OUTLIERS:-_OUTLIERS]) for side in (src, tgt)]
    if min(map(median, (src, tgt))) < math.log(20) or min(spreads) < 0.22:
        return None
    for shift in _SHIFTS:
        sides = src[3:-3], tgt[3 + shift : _WINDOW - 3 + shift]
        if min(map(pstdev, sides)) and correlation(*sides) > 2 * _MIN_CORRELATION:
            return f", where each translation seems to be {abs(shift)} {'late' if shift > 0 else 'early'}"
    return ""


def _ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the mean of their ranks."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in values]


def _swap_warnings(sample: Sequence[Example], pair: Pair, name: str) -> list[str]:
    sides = [re.findall(r"\w+", " ".join(str(one[side])[:500] for one in sample).lower()) for side in (1, 2)]
    if pair.src == pair.tgt or min(map(len, sides)) < _MIN_WORDS:
        return []
    for code, other, (own, opposite) in ((*pair, sides), (*pair.reverse, sides[::-1])):
        common = set(_COMMON_WORDS.get(code, "").split())
        own_rate, opposite_rate = (
            sum(word in common for word in words) / len(words) for words in (own, opposite)
        )
        if opposite_rate > max(0.08, 2 * own_rate):
            return [f"The sides of {name} seem swapped: the text given as {other} looks like {code}."]
    return []
