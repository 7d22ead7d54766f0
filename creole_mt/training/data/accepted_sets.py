"""Training on sets of accepted translations: which of a prompt's translations an epoch samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from creole_mt.data.staple_files import Prompt

_DRAWS = 4  # an epoch samples a set this often, or as often as it has translations
_MIN_PROBABILITY = 1e-9


@dataclass(frozen=True)
class AcceptedSets:
    """For each line, its prompt's number and its probability in that prompt, whose lines are adjacent."""

    prompts: NDArray[np.int64]
    probabilities: NDArray[np.float64]

    @classmethod
    def from_prompts(cls, prompts: Sequence[Prompt], sampling: str, top_k: int) -> "AcceptedSets":
        probabilities = []
        for prompt in prompts:
            weights = np.array([weight for _, weight in prompt.translations])
            ranks = np.argsort(np.argsort(-weights, kind="stable"))
            by_weight = np.maximum(weights / (weights.sum() or 1), _MIN_PROBABILITY)
            options = {"weight": by_weight, "best": ranks < 1, "top-k": ranks < top_k, "uniform": ranks >= 0}
            probabilities.append(options[sampling] / options[sampling].sum())
        return cls(
            np.repeat(np.arange(len(probabilities)), list(map(len, probabilities))),
            np.concatenate(probabilities),
        )

    @classmethod
    def of_single_lines(cls, count: int) -> "AcceptedSets":
        return cls(np.arange(count), np.ones(count))

    @classmethod
    def concatenate(cls, parts: Sequence["AcceptedSets"]) -> "AcceptedSets":
        offsets = np.cumsum([0, *(part.prompts.max(initial=-1) + 1 for part in parts)])
        prompts = [part.prompts + offset for part, offset in zip(parts, offsets, strict=False)]
        return cls(np.concatenate(prompts), np.concatenate([part.probabilities for part in parts]))

    def keep(self, lines: NDArray[np.bool_]) -> "AcceptedSets":
        return AcceptedSets(self.prompts[lines], self.probabilities[lines])

    def draw(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """One epoch's lines, in order of prompt. Every epoch has as many."""
        _, firsts, sizes = np.unique(self.prompts, return_index=True, return_counts=True)
        first, end = (np.repeat(bounds, np.minimum(sizes, _DRAWS)) for bounds in (firsts, firsts + sizes))
        edges = np.concatenate([[0], np.cumsum(self.probabilities)])
        points = rng.uniform(edges[first], edges[end])
        return np.clip(np.searchsorted(edges, points, side="right") - 1, first, end - 1)
