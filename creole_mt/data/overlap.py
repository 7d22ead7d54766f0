"""Finding held-out text, or nearly that text, in a stream of training lines.

The held-out lines are indexed by rare runs of letters, so each training line is compared only with the few
that share several. Runs of letters, unlike words, survive the spacing and spelling that vary in Creoles.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.data.splits import text_key
from creole_mt.errors import CreoleMTError
from creole_mt.utils.text import in_blocks

NEAR = 0.85  # the share of two lines' letters that they have in common, in order
FEWEST_LETTERS = 25  # below this, one letter makes another word, so only an exact match counts
_RUN = 6  # letters
_STRIDE = 3  # of so many neighbouring runs the rarest is indexed, which spreads them over the line
_SHARE_OF_RUNS = 0.15  # that a line must have to be compared
_LINES_AT_ONCE = 2_000
_MOST_HITS = 2_000_000  # held at once; repetitive text has many
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Match(NamedTuple):
    line: int  # its place in the block
    held_out: int  # its place among the held-out lines
    similarity: float  # from NEAR to 1
    exact: bool  # the same but for case, spacing and punctuation


class HeldOut:
    """Dev or test lines, ready to be looked for. A blank line matches nothing."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._places: dict[str, list[int]] = {}
        for place, line in enumerate(lines):
            if line:
                self._places.setdefault(text_key(line), []).append(place)
        self._long = [key for key in self._places if len(key) >= FEWEST_LETTERS]
        self._index = _RunIndex(self._long) if self._long else None

    def matches(self, lines: Sequence[str]) -> Iterable[Match]:
        """Every pair of one of these lines and a held-out line that are the same or nearly, in order."""
        for number, block in enumerate(in_blocks(lines, _LINES_AT_ONCE)):
            keys = [text_key(line) for line in block]
            found = [(line, key, 1.0) for line, key in enumerate(keys) if key in self._places]
            yield from sorted(
                Match(number * _LINES_AT_ONCE + line, place, similarity, key == keys[line])
                for line, key, similarity in (*found, *self._near(keys))
                for place in self._places[key]
            )

    def _near(self, keys: Sequence[str]) -> Iterator[tuple[int, str, float]]:
        if self._index is None:
            return
        try:
            from rapidfuzz.distance.Indel import distance
        except ImportError:
            raise CreoleMTError("Finding near-duplicates needs rapidfuzz: pip install rapidfuzz") from None
        lines = [line for line, key in enumerate(keys) if len(key) >= FEWEST_LETTERS]
        for row, candidate in self._index.candidates([keys[line] for line in lines]):
            key, other = keys[lines[row]], self._long[candidate]
            letters = len(key) + len(other)
            similarity = (letters - distance(key, other)) / letters
            if NEAR <= similarity < 1:
                yield lines[row], other, similarity


class _RunIndex:
    """A hash table from a run of letters to the keys that have it. A collision only adds a candidate."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._lengths = _lengths(keys)
        hashes = _hash_runs(keys)
        _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        frequency, chosen, start = counts[kinds], [], 0
        for key in keys:
            windows = (len(key) - _RUN + 1) // _STRIDE
            rarest = frequency[start : start + windows * _STRIDE].reshape(windows, _STRIDE).argmin(1)
            chosen.append(np.unique(hashes[start + _STRIDE * np.arange(windows) + rarest]))
            start += len(key)
        sizes = np.array([len(runs) for runs in chosen])
        self._needed = np.maximum(1, (_SHARE_OF_RUNS * sizes).astype(np.int64))
        self._bits = (8 * int(sizes.sum())).bit_length()
        buckets = self._buckets(np.concatenate(chosen))
        self._owners = np.repeat(np.arange(len(keys)), sizes)[np.argsort(buckets)]
        self._sizes = np.bincount(buckets, minlength=1 << self._bits).astype(np.int32)
        self._ends = np.cumsum(self._sizes, dtype=np.int32)

    def _buckets(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(64 - self._bits)).astype(np.int64)

    def candidates(self, keys: Sequence[str], first: int = 0) -> Iterator[tuple[int, int]]:
        """The places of a key and of an indexed key that share enough runs and are of like length."""
        lengths, buckets = _lengths(keys), self._buckets(_hash_runs(keys))
        sizes = self._sizes[buckets]
        if sizes.sum() > _MOST_HITS and len(keys) > 1:
            half = len(keys) // 2
            yield from self.candidates(keys[:half], first)
            yield from self.candidates(keys[half:], first + half)
            return
        hit = np.flatnonzero(sizes)
        sizes = sizes[hit]
        rows = np.repeat(np.repeat(np.arange(len(keys)), lengths)[hit], sizes)
        entries = np.arange(len(rows)) + np.repeat(self._ends[buckets[hit]] - np.cumsum(sizes), sizes)
        pairs, shared = np.unique(rows * len(self._lengths) + self._owners[entries], return_counts=True)
        rows, owners = np.divmod(pairs, len(self._lengths))
        ours, theirs = lengths[rows], self._lengths[owners]
        kept = (shared >= self._needed[owners]) & (2 * np.minimum(ours, theirs) / (ours + theirs) >= NEAR)
        yield from zip((rows[kept] + first).tolist(), owners[kept].tolist(), strict=True)


def _lengths(keys: Sequence[str]) -> NDArray[np.int64]:
    return np.array([len(key) for key in keys], dtype=np.int64)


def _hash_runs(keys: Sequence[str]) -> NDArray[np.uint64]:
    """A hash of the run that starts at each letter. A key's last few reach harmlessly into the next."""
    text = "".join(keys)
    letters = np.frombuffer((text + " " * _RUN).encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(text), np.uint64)
    for offset in range(_RUN):
        hashes += letters[offset : offset + len(text)]
        hashes *= _ODD
    return hashes
