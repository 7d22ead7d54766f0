"""Minimum-Bayes-risk decoding: of a line's candidates, the one with the best expected chrF.

Shapes: N candidates, C characters in all of them, G distinct n-grams of one order.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from creole_mt.search.beam import Hypothesis

# sacreBLEU's defaults.
_ORDERS = 6
_BETA = 2


def mbr_select(candidates: Sequence[Hypothesis]) -> Hypothesis:
    """The candidate with the best mean chrF, each one being the reference in turn. Ties go to the first."""
    expected = pairwise_chrf([one.text for one in candidates]) @ np.full(len(candidates), 1 / len(candidates))
    return candidates[int(expected.round(9).argmax())]  # rounded, or the order of a sum would break ties


def pairwise_chrf(texts: Sequence[str]) -> NDArray[np.float64]:
    """[N, N] the sentence chrF, from 0 to 100, of each row's text with each column's as its reference."""
    precision, orders = np.zeros((2, len(texts), len(texts)))
    for counts in _ngram_counts(texts):
        totals = counts.sum(axis=1)
        precision += _matches(counts) / np.maximum(totals, 1)[:, None]
        orders += np.outer(totals, totals) > 0  # an order counts only if both texts are that long
    precision /= np.maximum(orders, 1)
    recall = precision.T
    denominator = _BETA**2 * precision + recall
    return 100 * (1 + _BETA**2) * precision * recall / np.where(denominator > 0, denominator, 1)


def _ngram_counts(texts: Sequence[str]) -> Iterator[NDArray[np.intp]]:
    """[N, G] for each order, with white space left out."""
    unspaced = ["".join(text.split()) for text in texts]
    lengths = [len(text) for text in unspaced]
    characters = np.frombuffer("".join(unspaced).encode("utf-32-le", "surrogatepass"), "<u4")  # [C]
    text_ids, ends = np.repeat(np.arange(len(unspaced)), lengths), np.cumsum(lengths)
    last_chars, ngrams = np.arange(len(characters)), np.zeros(len(characters), np.int64)
    for _ in range(_ORDERS):
        # An n-gram is known by the number of its first n - 1 characters, and the 21 bits of its last.
        distinct, ngrams = np.unique(ngrams << 21 | characters[last_chars], return_inverse=True)
        cells = np.bincount(text_ids * len(distinct) + ngrams, minlength=len(unspaced) * len(distinct))
        yield cells.reshape(len(unspaced), len(distinct))
        can_grow = last_chars + 1 < ends[text_ids]
        last_chars, text_ids, ngrams = last_chars[can_grow] + 1, text_ids[can_grow], ngrams[can_grow]


def _matches(counts: NDArray[np.intp]) -> NDArray[np.float32]:
    """[N, N] how many n-grams each two texts share.

    With a column for each occurrence of an n-gram, the sum of the smaller counts is a product of matrices.
    """
    most = counts.max(axis=0)
    ngrams = np.repeat(np.arange(len(most)), most)
    occurrences = np.arange(len(ngrams)) - (most.cumsum() - most)[ngrams]
    present = (counts[:, ngrams] > occurrences).astype(np.float32)
    return present @ present.T
