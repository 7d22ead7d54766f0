"""Training a classifier once for each seed, and scoring it."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Protocol

import numpy as np
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, precision_recall_fscore_support

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import TOPICS, Benchmark, Verse
from creole_mt.tasks.understanding.examples import Example, Predictor
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_PAPER_MAX_SHOTS = 860


class Learner(Protocol):
    pretrains_on_test_bible: bool  # then each test needs a training of its own

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        """Learn from their text, without labels, in place of any that it was given before."""

    def fit(self, train: Sequence[Example], dev: Sequence[Example], seed: int) -> Predictor: ...


def examples_of(verses: Sequence[Verse]) -> list[Example]:
    return [Example((verse.text,), verse.topic) for verse in verses]


@dataclass(frozen=True)
class Experiment:
    training: Benchmark | None  # None: each test trains on its own verses
    tests: Mapping[str, Benchmark]
    split: str
    shots: int | None
    seeds: int

    def __post_init__(self) -> None:
        for name, test in self.tests.items():
            train = (self.training or test).splits["train"]
            train_ids = {verse.id for verse in train}
            if both := train_ids.intersection(verse.id for verse in test.splits[self.split]):
                raise CreoleMTError(f"{argument('train')} trains on {name}'s {self.split} verse {min(both)}.")
            # A Bible that lacks a few verses still takes the paper's largest size.
            if self.shots and self.shots > max(_PAPER_MAX_SHOTS, len(train_ids)):
                raise CreoleMTError(
                    f"{argument('shots')} is {self.shots}, but there are {len(train_ids)} training verses."
                )
            if self.shots and self.shots > len(train_ids):
                log.warning(
                    "%s gets %d training verses, not %d: there are no more.", name, len(train_ids), self.shots
                )
            if unknown := {one.topic for one in test.splits[self.split]} - {one.topic for one in train}:
                log.warning("%s has topics that no training verse has: %s.", name, ", ".join(sorted(unknown)))

    def run(self, learner: Learner) -> dict[str, Any]:
        """The mean over the tests, and each one's results."""
        bibles = [test.unlabelled for test in self.tests.values()]
        together = self.training and (
            not learner.pretrains_on_test_bible or bibles.count(bibles[0]) == len(bibles)
        )
        groups = [list(self.tests)] if together else [[name] for name in self.tests]
        results = [result for names in groups for result in self._train_for(learner, names)]
        by_seed = zip(*(result["macro_f1_by_seed"] for result in results), strict=True)
        return {**over_seeds([fmean(scores) for scores in by_seed]), "split": self.split, "results": results}

    def _train_for(self, learner: Learner, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        log.info("Training for %s.", ", ".join(names))
        training = self.training or self.tests[names[0]]
        learner.pretrain(training, self.tests[names[0]])
        tests = {name: examples_of(self.tests[name].splits[self.split]) for name in names}
        by_seed: dict[str, list[list[str]]] = {name: [] for name in names}
        for seed in range(1, self.seeds + 1):
            train = examples_of(draw_shots(training.splits["train"], self.shots, seed))
            classifier = learner.fit(train, examples_of(training.splits["dev"]), seed)
            for name, examples in tests.items():
                by_seed[name].append(classifier.predict(examples))
        for name, examples in tests.items():
            yield {"test": name, "shots": len(train), **score([one.label for one in examples], by_seed[name])}


def draw_shots(verses: Sequence[Verse], shots: int | None, seed: int) -> Sequence[Verse]:
    """Every topic, in its proportion. With one seed, a larger sample holds a smaller."""
    sizes, taken, ranked = Counter(verse.topic for verse in verses), Counter[str](), []
    for verse in random.Random(seed).sample(sorted(verses), len(verses)):
        ranked.append((taken[verse.topic] / sizes[verse.topic], verse))
        taken[verse.topic] += 1
    return sorted(verse for _, verse in sorted(ranked)[:shots])


def score(gold: Sequence[str], by_seed: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Means over the seeds, whose predictions are a list each."""
    topics = sorted(set(gold).union(*by_seed))
    tables = [precision_recall_fscore_support(gold, one, labels=topics, zero_division=0) for one in by_seed]
    means = np.mean(tables, axis=0).T.tolist()  # [topics, 4]
    return {
        "verses": len(gold),
        **over_seeds([float(f1_score(gold, one, average="macro")) for one in by_seed]),
        "accuracy": fmean(accuracy_score(gold, one) for one in by_seed),
        # A row for each true topic, and a column for each guess, in the order of TOPICS.
        "confusion": np.mean([confusion_matrix(gold, one, labels=TOPICS) for one in by_seed], 0).tolist(),
        "per_class": {
            topic: {"precision": precision, "recall": recall, "f1": f1, "verses": round(verses)}
            for topic, (precision, recall, f1, verses) in zip(topics, means, strict=True)
        },
    }


def over_seeds(scores: Sequence[float]) -> dict[str, Any]:
    std = stdev(scores) if len(scores) > 1 else None
    return {"macro_f1": fmean(scores), "macro_f1_sd": std, "macro_f1_by_seed": list(scores)}
