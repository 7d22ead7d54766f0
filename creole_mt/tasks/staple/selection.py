"""Subset selection: maximising expected F1, and the top-k and threshold baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

RULES = ("expected-f1", "top-k", "threshold", "all")
# What one more right answer is worth to precision, in units of weight.
_TRADE_OFFS = np.concatenate([[0], np.geomspace(1e-4, 10, 21)])


def _prefix_f1(correct: Floats, weight: Floats) -> Floats:
    """The weighted F1 of keeping the first 1, 2, 3, ... along the last axis."""
    precision = correct.cumsum(axis=-1) / np.arange(1, correct.shape[-1] + 1)
    recall = np.minimum(weight.cumsum(axis=-1), 1)
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def by_expected_f1(probabilities: Floats, weights: Floats) -> Indices:
    """The set whose expected precision and expected recall have the highest F1, heaviest first.

    `weights` are each candidate's share of the prompt's weight if it is accepted. Both expectations
    are sums over the set, so the best sets of each size lead some ranking by a mix of the two.
    Averaging F1 over independent outcomes would be further off: a pool mostly stands or falls together.
    """
    expected = probabilities * weights
    orders = np.argsort(-(expected + _TRADE_OFFS[:, None] * probabilities), axis=1, kind="stable")
    f1s = _prefix_f1(probabilities[orders], expected[orders])
    order, last = np.unravel_index(f1s.argmax(), f1s.shape)
    kept = orders[order, : last + 1]
    return kept[np.argsort(-expected[kept], kind="stable")]


@dataclass(frozen=True)
class Baselines:
    top_k: int
    threshold: float  # how far below a pool's best a score may be

    @classmethod
    def fit(
        cls, scores: Sequence[Floats], correct: Sequence[Floats], weights: Sequence[Floats]
    ) -> "Baselines":
        """The values with the best mean F1 over pools whose answers are known."""
        sizes = np.arange(1, max(map(len, scores)) + 1)
        thresholds = np.concatenate([[0], np.geomspace(0.01, 20, 100)])
        by_size, by_threshold = np.zeros(len(sizes)), np.zeros(len(thresholds))
        for pool_scores, hits, shares in zip(scores, correct, weights, strict=True):
            order = np.argsort(-pool_scores, kind="stable")
            f1s = _prefix_f1(hits[order], shares[order])
            by_size += f1s[np.minimum(sizes, len(pool_scores)) - 1]
            by_threshold += f1s[
                np.searchsorted(pool_scores.max() - pool_scores[order], thresholds, side="right") - 1
            ]
        return cls(int(sizes[by_size.argmax()]), float(thresholds[by_threshold.argmax()]))

    def keep(self, scores: Floats, rule: str) -> Indices:
        order = np.argsort(-scores, kind="stable")
        if rule == "threshold":
            return order[scores.max() - scores[order] <= self.threshold]
        return order[: self.top_k] if rule == "top-k" else order
