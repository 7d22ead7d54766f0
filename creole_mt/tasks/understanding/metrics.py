"""Each metric is a function of counts that add up over examples, so resampling them is cheap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from creole_mt.evaluation.significance import RESAMPLES, SEED
from creole_mt.tasks.understanding.examples import Example, each_label

Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    name: str
    count: Callable[[Sequence[Any], Sequence[Any], Sequence[str]], Counts]  # gold, guesses, labels -> [N, C]
    of_totals: Callable[[Counts], float]  # [C] -> a percentage

    def score(self, examples: Sequence[Example], guesses: Sequence[Any]) -> float:
        return self.of_totals(self._counts(examples, guesses).sum(0))

    def _counts(self, examples: Sequence[Example], guesses: Sequence[Any]) -> Counts:
        gold = [one.label for one in examples]
        return self.count(gold, guesses, sorted({one for one in (*gold, *guesses) if isinstance(one, str)}))

    def resampled(self, examples: Sequence[Example], guesses: Sequence[Any], seed: int = SEED) -> Counts:
        """The scores of bootstrap samples of the examples."""
        counts, rng, size = self._counts(examples, guesses), np.random.default_rng(seed), len(examples)
        draws = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(RESAMPLES))
        return np.array([self.of_totals(multiplicity @ counts) for multiplicity in draws])

    def chance(self, examples: Sequence[Example], labels: Sequence[str]) -> float:
        """The score of the counts that a uniform guess expects. `labels` are for examples without options."""
        if self.count is _right_and_all:
            sizes = [len(each_label(one)) for one in examples]
            return 100 * float(
                np.average([1 / len(one.options or labels) for one in examples], weights=sizes)
            )
        gold, choices = [one.label for one in examples], list(examples[0].options or labels)
        if isinstance(gold[0], tuple):  # a span's odds depend on its length, so one guess is drawn
            rng = np.random.default_rng(SEED)
            return self.score(examples, [tuple(map(str, rng.choice(choices, len(tags)))) for tags in gold])
        every = sorted({*gold, *choices})
        return self.of_totals(
            np.mean([self.count(gold, [one] * len(gold), every).sum(0) for one in choices], 0)
        )


def _right_and_all(gold: Sequence[Any], guesses: Sequence[Any], labels: Sequence[str]) -> Counts:
    def count(label: Any, guess: Any) -> tuple[float, int]:
        if isinstance(label, tuple):
            return sum(a == b for a, b in zip(label, guess, strict=True)), len(label)
        return ((label in guess) / len(guess) if isinstance(guess, set) else label == guess), 1

    return np.array([count(*pair) for pair in zip(gold, guesses, strict=True)], np.float64)


def _spans(gold: Sequence[Any], guesses: Sequence[Any], labels: Sequence[str]) -> Counts:
    """Each sentence's entities that are right, gold and guessed. They are found as conlleval finds them."""
    from seqeval.metrics.sequence_labeling import get_entities

    pairs = ([set(get_entities(list(tags))) for tags in pair] for pair in zip(gold, guesses, strict=True))
    return np.array([(len(a & b), len(a), len(b)) for a, b in pairs], np.float64)


def _classes(gold: Sequence[Any], guesses: Sequence[Any], labels: Sequence[str]) -> Counts:
    is_gold, is_guess = (np.array(side)[:, None] == np.array(labels) for side in (gold, guesses))
    return np.hstack([is_gold & is_guess, is_gold, is_guess]).astype(np.float64)


def _mean_f1(totals: Counts) -> float:
    """Over the classes that are gold or guessed at least once, as scikit-learn has it."""
    right, gold, guessed = totals.reshape(3, -1)
    occurs = gold + guessed > 0
    return 200 * float(np.mean(right[occurs] / (gold + guessed)[occurs])) if occurs.any() else 0.0


ACCURACY = Metric("accuracy", _right_and_all, lambda totals: 100 * float(totals[0] / totals[1]))
SPAN_F1 = Metric("span F1", _spans, _mean_f1)
MACRO_F1 = Metric("macro F1", _classes, _mean_f1)
