"""Training on sets of accepted translations: which of a prompt's translations an epoch shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from creole_mt.data.staple_files import Prompt

DRAWS = 4  # an epoch shows a set this often, or as often as it has translations
_LEAST_SHARE = 1e-9


@dataclass(frozen=True)
class Sets:
    """For each line, its prompt's number and its share of that prompt's draws. Prompts are unbroken runs."""

    prompts: NDArray[np.int64]
    shares: NDArray[np.float64]

    @classmethod
    def weigh(cls, prompts: Sequence[Prompt], sampling: str, top_k: int) -> "Sets":
        shares = []
        for prompt in prompts:
            weights = np.array([weight for _, weight in prompt.translations])
            ranks = np.argsort(np.argsort(-weights, kind="stable"))
            by_weight = np.maximum(weights / (weights.sum() or 1), _LEAST_SHARE)
            chances = {"weight": by_weight, "best": ranks < 1, "top-k": ranks < top_k, "uniform": ranks >= 0}
            shares.append(chances[sampling] / chances[sampling].sum())
        return cls(np.repeat(np.arange(len(shares)), list(map(len, shares))), np.concatenate(shares))

    @classmethod
    def of_single_lines(cls, count: int) -> "Sets":
        return cls(np.arange(count), np.ones(count))

    @classmethod
    def join(cls, parts: Sequence["Sets"]) -> "Sets":
        offsets = np.cumsum([0, *(part.prompts.max(initial=-1) + 1 for part in parts)])
        prompts = [part.prompts + offset for part, offset in zip(parts, offsets, strict=False)]
        return cls(np.concatenate(prompts), np.concatenate([part.shares for part in parts]))

    def keep(self, lines: NDArray[np.bool_]) -> "Sets":
        return Sets(self.prompts[lines], self.shares[lines])

    def draw(self, chance: np.random.Generator) -> NDArray[np.int64]:
        """One epoch's lines, in order of prompt. Every epoch has as many."""
        _, firsts, sizes = np.unique(self.prompts, return_index=True, return_counts=True)
        first, end = (np.repeat(places, np.minimum(sizes, DRAWS)) for places in (firsts, firsts + sizes))
        edges = np.concatenate([[0], np.cumsum(self.shares)])
        points = chance.uniform(edges[first], edges[end])
        return np.clip(np.searchsorted(edges, points, side="right") - 1, first, end - 1)
