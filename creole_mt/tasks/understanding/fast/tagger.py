"""A linear-chain conditional random field (CRF), for parts of speech and named entities.

CRFsuite fits it. Its weights are then plain arrays, so that no saved file is ever parsed by C code.
"""

import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite

from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.tasks.understanding.fast.ngrams import Matrix, State
from creole_mt.utils.words import lower

_TRAINING = {"c1": 0.02, "c2": 0.05, "max_iterations": 80, "feature.possible_transitions": True}
_REACH = 2  # words to each side


def _shape(word: str) -> str:
    kinds = ("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else "." for c in word)
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


def features_of(sentence: Sequence[str]) -> list[list[str]]:
    """The names of each word's features."""
    edge = [""] * _REACH
    words, shapes = ([*edge, *map(function, sentence), *edge] for function in (lower, _shape))
    rows = []
    for at, written in enumerate(sentence, _REACH):
        word, before, after = words[at], words[at - 1], words[at + 1]
        row = ["bias", f"written {written}", f"shapes {shapes[at - 1 : at + 2]}"]
        row += [f"with before {before} {word}", f"with after {word} {after}", f"around {before} {after}"]
        row += [f"ending before {before[-3:]}", f"ending after {after[-3:]}"]
        for offset in range(-_REACH, _REACH + 1):
            row += [f"word {offset} {words[at + offset]}", f"shape {offset} {shapes[at + offset]}"]
        for size in range(1, min(len(word), 5)):
            row += [f"prefix {word[:size]}", f"suffix {word[-size:]}"]
        rows.append(row)
    return rows


def viterbi(emissions: Matrix, transitions: Matrix) -> list[int]:
    """The best path, from scores [words, tags] and [previous tag, tag]."""
    best, pointers = emissions[0], []
    for scores in emissions[1:]:
        totals = best[:, None] + transitions
        pointers.append(totals.argmax(0))
        best = totals.max(0) + scores
    path = [int(best.argmax())]
    for previous in reversed(pointers):
        path.append(int(previous[path[-1]]))
    return path[::-1]


@dataclass
class Tagger:
    labels: list[str]
    rows: dict[str, int]  # of `weights`, by feature
    weights: Matrix  # [features, tags]
    transitions: Matrix

    @classmethod
    def fit(cls, train: Sequence[Example]) -> "Tagger":
        # CRFsuite reports its weights as text, which only numbers are sure to get through.
        labels, ids = labels_of(train), defaultdict[str, int](count().__next__)
        trainer = pycrfsuite.Trainer("lbfgs", _TRAINING, verbose=False)
        for one in train:
            words = [[str(ids[name]) for name in row] for row in features_of(one.texts)]
            trainer.append(words, [str(labels.index(tag)) for tag in one.label])
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "model")))
            with (tagger := pycrfsuite.Tagger()).open(path):
                fitted = tagger.info()
        names, used = list(ids), sorted({int(feature) for feature, _ in fitted.state_features})
        rows = {names[feature]: row for row, feature in enumerate(used)}
        weights, transitions = (
            np.zeros((size, len(labels)), np.float32) for size in (len(rows), len(labels))
        )
        for (feature, tag), weight in fitted.state_features.items():
            weights[rows[names[int(feature)]], int(tag)] = weight
        for (previous, tag), weight in fitted.transitions.items():
            transitions[int(previous), int(tag)] = weight
        return cls(labels, rows, weights, transitions)

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        return [self._tag(one.texts) for one in examples]

    def _tag(self, words: Sequence[str]) -> tuple[str, ...]:
        active = ([self.rows[name] for name in row if name in self.rows] for row in features_of(words))
        emissions = np.array([self.weights[rows].sum(0) for rows in active])
        return tuple(self.labels[tag] for tag in viterbi(emissions, self.transitions))

    def state(self) -> State:
        fields = {"labels": self.labels, "features": list(self.rows)}
        return fields, {"weights": self.weights, "transitions": self.transitions}

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Mapping[str, Matrix], device: str | None) -> Any:
        rows = {name: row for row, name in enumerate(fields["features"])}
        return cls(fields["labels"], rows, arrays["weights"], arrays["transitions"])
