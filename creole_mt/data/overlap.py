"""Near-duplicate detection: finding held-out text, or nearly that text, in a stream of training lines.

The held-out lines are indexed by rare character n-grams, so each training line is compared only with the few
that share several. Character n-grams, unlike words, survive the spacing and spelling that vary in Creoles.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.data.splits import text_key
from creole_mt.errors import CreoleMTError
from creole_mt.utils.text import in_blocks

NEAR_THRESHOLD = 0.85  # the share of two lines' letters that they have in common, in order
MIN_LETTERS = 25  # below this, one letter makes another word, so only an exact match counts
_NGRAM = 6  # letters
_STRIDE = 3  # of so many neighbouring n-grams the rarest is indexed, which spreads them over the line
_MIN_SHARED_NGRAMS = 0.15  # the share of a held-out line's n-grams that makes a line a candidate
_BLOCK_LINES = 2_000
_MAX_HITS = 2_000_000  # held at once; repetitive text has many
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class OverlapMatch(NamedTuple):
    line: int  # its index in the block
    held_out: int  # its index among the held-out lines
    similarity: float  # from NEAR_THRESHOLD to 1
    exact: bool  # the same but for case, spacing and punctuation


class HeldOutIndex:
    """A near-duplicate index of dev or test lines. A blank line matches nothing."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._indices: dict[str, list[int]] = {}
        for index, line in enumerate(lines):
            if line:
                self._indices.setdefault(text_key(line), []).append(index)
        self._long = [key for key in self._indices if len(key) >= MIN_LETTERS]
        self._index = _NgramIndex(self._long) if self._long else None

    def matches(self, lines: Sequence[str]) -> Iterable[OverlapMatch]:
        """Every pair of one of these lines and a held-out line that are the same or nearly, in order."""
        for number, block in enumerate(in_blocks(lines, _BLOCK_LINES)):
            keys = [text_key(line) for line in block]
            found = [(line, key, 1.0) for line, key in enumerate(keys) if key in self._indices]
            yield from sorted(
                OverlapMatch(number * _BLOCK_LINES + line, index, similarity, key == keys[line])
                for line, key, similarity in (*found, *self._near(keys))
                for index in self._indices[key]
            )

    def _near(self, keys: Sequence[str]) -> Iterator[tuple[int, str, float]]:
        if self._index is None:
            return
        try:
            from rapidfuzz.distance.Indel import distance
        except ImportError:
            raise CreoleMTError("Finding near-duplicates needs rapidfuzz: pip install rapidfuzz") from None
        lines = [line for line, key in enumerate(keys) if len(key) >= MIN_LETTERS]
        for row, candidate in self._index.candidates([keys[line] for line in lines]):
            key, other = keys[lines[row]], self._long[candidate]
            letters = len(key) + len(other)
            similarity = (letters - distance(key, other)) / letters
            if NEAR_THRESHOLD <= similarity < 1:
                yield lines[row], other, similarity


class _NgramIndex:
    """An inverted index from hashed n-grams to the keys that have them. A collision only adds a candidate."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._lengths = _lengths(keys)
        hashes = _hash_ngrams(keys)
        _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        frequency, chosen, start = counts[inverse], [], 0
        for key in keys:
            windows = (len(key) - _NGRAM + 1) // _STRIDE
            rarest = frequency[start : start + windows * _STRIDE].reshape(windows, _STRIDE).argmin(1)
            chosen.append(np.unique(hashes[start + _STRIDE * np.arange(windows) + rarest]))
            start += len(key)
        sizes = np.array([len(ngrams) for ngrams in chosen])
        self._needed = np.maximum(1, (_MIN_SHARED_NGRAMS * sizes).astype(np.int64))
        self._bits = (8 * int(sizes.sum())).bit_length()
        buckets = self._buckets(np.concatenate(chosen))
        self._owners = np.repeat(np.arange(len(keys)), sizes)[np.argsort(buckets)]
        self._sizes = np.bincount(buckets, minlength=1 << self._bits).astype(np.int32)
        self._ends = np.cumsum(self._sizes, dtype=np.int32)

    def _buckets(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(64 - self._bits)).astype(np.int64)

    def candidates(self, keys: Sequence[str], first: int = 0) -> Iterator[tuple[int, int]]:
        """The indices of each key and indexed key that share enough n-grams and are of similar length."""
        lengths, buckets = _lengths(keys), self._buckets(_hash_ngrams(keys))
        sizes = self._sizes[buckets]
        if sizes.sum() > _MAX_HITS and len(keys) > 1:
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
        best_similarity = 2 * np.minimum(ours, theirs) / (ours + theirs)  # that these lengths allow
        kept = (shared >= self._needed[owners]) & (best_similarity >= NEAR_THRESHOLD)
        yield from zip((rows[kept] + first).tolist(), owners[kept].tolist(), strict=True)


def _lengths(keys: Sequence[str]) -> NDArray[np.int64]:
    return np.array([len(key) for key in keys], dtype=np.int64)


def _hash_ngrams(keys: Sequence[str]) -> NDArray[np.uint64]:
    """A hash of the n-gram at each letter. A key's last few reach harmlessly into the next key."""
    text = "".join(keys)
    padded = (text + " " * _NGRAM).encode("utf-32-le", "surrogatepass")
    letters = np.frombuffer(padded, "<u4").astype(np.uint64)
    hashes = np.zeros(len(text), np.uint64)
    for offset in range(_NGRAM):
        hashes += letters[offset : offset + len(text)]
        hashes *= _HASH_MULTIPLIER
    return hashes
