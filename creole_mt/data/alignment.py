"""Word alignment: IBM Model 1 in both directions, trained to agree (Liang et al. 2006)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_ITERATIONS = 5
_TENSION = 4.0  # how much a link prefers the diagonal (Dyer et al. 2013)
_NULL_WEIGHT = 1e-3  # the weight of a word's having no partner
_MIN_POSTERIOR = 0.5
_MAX_CELLS = 12_000_000  # Aligning takes 100 bytes for each.

Indices = NDArray[np.int64]


def align(sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]) -> list[tuple[int, int, int]]:
    """Sure links, one to a word at most, as (sentence, position in its source, position in its target)."""
    lengths = np.array([[len(words) for words in side] for side in (sources, targets)], np.int64)
    sizes = lengths.prod(axis=0)
    if not sizes.sum():
        return []
    # A cell is one source word beside one target word of its sentence. These are [C], or [2, C] by side.
    sentence = np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(len(sentence)) - (sizes.cumsum() - sizes)[sentence]
    positions = np.array(np.divmod(within, lengths[1, sentence]))
    tokens = (lengths.cumsum(axis=1) - lengths)[:, sentence] + positions
    diagonal_prior = np.exp(-_TENSION * np.abs(np.subtract(*((positions + 0.5) / lengths[:, sentence]))))

    source_words, target_words = _word_ids(sources)[tokens[0]], _word_ids(targets)[tokens[1]]
    stride = target_words.max() + 1
    pairs, pair_of = np.unique(source_words * stride + target_words, return_inverse=True)
    counts: NDArray[np.floating] = np.ones(len(pairs))
    for iteration in range(_ITERATIONS):
        posteriors = np.ones(len(sentence))
        for given, generated in zip(np.divmod(pairs, stride), tokens[::-1], strict=True):
            weights = (counts / np.bincount(given, counts)[given])[pair_of]
            if iteration:  # at first it would outweigh all evidence of another word order
                weights *= diagonal_prior
            posteriors *= weights / (np.bincount(generated, weights)[generated] + _NULL_WEIGHT)
        counts = np.bincount(pair_of, posteriors) + 1e-9
    sure = posteriors > _MIN_POSTERIOR
    return list(zip(sentence[sure].tolist(), *positions[:, sure].tolist(), strict=True))  # type: ignore[arg-type]


def align_shortest(
    sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
) -> list[tuple[int, int, int]]:
    """`align` in about a gigabyte. A larger corpus gives its shortest sentences, whose links cost least."""
    sizes = np.array([len(one) * len(other) for one, other in zip(sources, targets, strict=True)], np.int64)
    order = np.argsort(sizes, kind="stable")
    kept = np.sort(order[sizes[order].cumsum() <= _MAX_CELLS]).tolist()
    links = align([sources[line] for line in kept], [targets[line] for line in kept])
    return [(kept[line], src, tgt) for line, src, tgt in links]


def _word_ids(sentences: Sequence[Sequence[str]]) -> Indices:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word.lower(), len(numbers)) for word in chain(*sentences)], np.int64)
