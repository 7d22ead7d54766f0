"""Scoring a predictor beside chance, a simple baseline and the published figure, in a table."""

import logging
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from creole_mt.evaluation.significance import RESAMPLES, SEED
from creole_mt.evaluation.tables import TextTable
from creole_mt.tasks.understanding import baselines
from creole_mt.tasks.understanding.examples import Example, Predictor, labels_of
from creole_mt.tasks.understanding.loading import Data
from creole_mt.tasks.understanding.metrics import Counts
from creole_mt.tasks.understanding.tasks import Task

log = logging.getLogger(__name__)

Score = dict[str, Any]  # a row of the table

_BASELINES = {
    "mctest": ("a sliding window", baselines.word_overlap),
    "relations": ("the commonest relation", baselines.commonest_label),
    **dict.fromkeys(["pos", "ner"], ("each word's commonest tag", baselines.commonest_tag)),
    **dict.fromkeys(["sentiment", "nli", "topics"], ("an SVM on character n-grams", baselines.character_svm)),
    "matching": ("shared character n-grams", baselines.nearest_spelling),
}


def score_tests(task: Task, method: str, predictor: Predictor, data: Data) -> list[Score]:
    rows, resampled = list[Score](), []
    labels = labels_of(data.train or [one for examples in data.tests.values() for one in examples])
    for test, examples in data.tests.items():
        if task.name != "mctest" and data.train and (new := set(labels_of(examples)) - set(labels)):
            log.warning("%s has labels that training lacks: %s.", test.name, ", ".join(sorted(new)[:8]))
        guesses = predictor.predict(examples)
        can_learn = bool(data.train) or task.head not in ("sequence", "token")
        simple = _BASELINES[task.name][1](data.train, examples) if can_learn else None
        for suffix, indices in _subsets(task, data.train, examples):
            gold, guessed = [examples[n] for n in indices], [guesses[n] for n in indices]
            # Each language has its own draws, so that their mean varies as that of independent sets does.
            resampled.append(task.metric.resampled(gold, guessed, SEED + sum(map(ord, test.language or ""))))
            published = None if suffix else test.published
            rows.append({
                "task": task.name, "dataset": test.name + suffix, "language": test.language, "method": method,
                "metric": task.metric.name, "examples": len(gold), "score": task.metric.score(gold, guessed),
                "interval": _interval(resampled[-1]), "chance": task.metric.chance(gold, labels),
                "baseline": simple and task.metric.score(gold, [simple[n] for n in indices]),
                "published": published and published.score, "published_by": published and published.system,
            })  # fmt: skip
    if task.name == "relations" and len(rows) > 1:
        figures = {name: [row[name] for row in rows] for name in ("score", "chance", "baseline", "published")}
        mean: Score = {name: None if None in values else fmean(values) for name, values in figures.items()}
        mean |= {
            "dataset": f"mean of {len(rows)}",
            "language": None,
            "interval": _interval(np.mean(resampled, 0)),
        }
        rows.append(rows[0] | mean | {"examples": sum(row["examples"] for row in rows)})
    return rows


def _subsets(
    task: Task, train: Sequence[Example], test: Sequence[Example]
) -> Iterator[tuple[str, Sequence[int]]]:
    """A classifier is also scored without the texts that it was trained on."""
    yield "", range(len(test))
    if task.head == "token":  # short sentences recur in any speech
        return
    seen = {tuple(map(str.casefold, one.texts)) for one in train}
    unseen = [index for index, one in enumerate(test) if tuple(map(str.casefold, one.texts)) not in seen]
    if not unseen:
        log.warning("Every test example is in the training set, so the score says nothing of new text.")
    elif len(unseen) < len(test):
        yield ", not in training", unseen


def _interval(resampled: Counts) -> list[float]:
    return np.percentile(resampled, [2.5, 97.5]).tolist()


def table(scores: Sequence[Score], split: str, left_out: Sequence[str]) -> TextTable:
    def figure(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    rows = [
        [
            *(row[name] or "" for name in ("task", "dataset", "language", "method", "metric")),
            f"{row['examples']:,}", figure(row["score"]), " to ".join(map(figure, row["interval"])),
            figure(row["chance"]), figure(row["baseline"]),
            figure(row["published"]) + (f" ({row['published_by']})" if row["published"] else ""),
        ]
        for row in scores
    ]  # fmt: skip
    header = ["task", "data set", "language", "method", "metric", "examples", "score", "95% interval"]
    simple = (f"{task}, {_BASELINES[task][0]}" for task in dict.fromkeys(row["task"] for row in scores))
    notes = [
        f"Scores are percentages. Intervals come from {RESAMPLES:,} bootstrap samples of the examples.",
        f"Baselines: {'; '.join(simple)}.",
    ]
    if any(row["published"] for row in scores):
        notes.append("Published figures come from other models and protocols: see docs/understanding.md.")
    notes += [f"Not scored: {reason}" for reason in left_out]
    return TextTable(
        f"Understanding, on {split}", [*header, "chance", "baseline", "published"], rows, 5, notes
    )
