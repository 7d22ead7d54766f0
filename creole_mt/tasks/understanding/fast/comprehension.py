"""Reading comprehension by word overlap. No feature names a word, so weights fitted on English carry over."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.fast.ngrams import Matrix, State
from creole_mt.utils.words import bare_letters

_STEM_LETTERS = 5
_DECAYS = (3, 12)  # in words: how near to an option's word the question's words must be
# The exception to the rule above: of English, and of French- and English-based Creoles.
_NEGATION = re.compile(r"\b(not|pa|no|never|neva|except)\b|n['’]t\b", re.IGNORECASE)


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def sentences_of(story: str) -> list[str]:
    return re.split(r"(?:(?<=[.!?])|(?<=[.!?][\"”»]))\s+", story)


def stems_of(text: str) -> list[str]:
    return [bare_letters(word)[:_STEM_LETTERS] for word in words_of(text)]


def sliding_window(story: Sequence[str], wanted: Collection[str], size: int | None = None) -> float:
    """The best window's matches, each worth more the rarer it is in the story."""
    counts = Counter(story)
    gains = [math.log1p(1 / counts[word]) if word in wanted else 0.0 for word in story]
    return float(np.convolve(gains or [0.0], np.ones(size or len(wanted) or 1)).max())


def best_options(example: Example, scores: Sequence[float]) -> set[str]:
    return {label for label, score in zip(example.options, scores, strict=True) if score > max(scores) - 1e-9}


def _features(example: Example) -> Matrix:
    """[options, features], each less its mean over the options."""
    sentences = [stems_of(sentence) for sentence in sentences_of(example.texts[0])]
    story, question = [word for one in sentences for word in one], set(stems_of(example.texts[1]))
    options = [stems_of(option) for option in example.options.values()]
    places: dict[str, list[int]] = {}
    for at, word in enumerate(story):
        places.setdefault(word, []).append(at)
    shared, bigrams = Counter(word for option in options for word in set(option)), set(pairwise(story))

    def rarity(word: str) -> float:
        """Short words are mostly function words, in every language here."""
        return math.log1p(1 / len(places.get(word, "."))) * min(len(word), 4) / 4

    def overlap(words: set[str], reach: int) -> Matrix:
        """With each sentence and the `reach` before it."""
        passages = (set().union(*sentences[max(at - reach, 0) : at + 1]) for at in range(len(sentences)))
        return np.array([sum(map(rarity, sorted(words & passage))) for passage in passages])

    distances = {
        word: np.abs(np.arange(len(story))[:, None] - places[word]).min(1)
        for word in question & places.keys()
    }
    nearness = [
        sum(
            (rarity(word) * np.exp(-distances[word] / decay) for word in sorted(distances)),
            np.zeros(len(story)),
        )
        for decay in _DECAYS
    ]
    rows = []
    for option in options:
        own = {word for word in option if word not in question and shared[word] < len(options)} or set(option)
        weights = {word: min(len(word), 4) / shared[word] for word in sorted(own)}
        total, found = sum(weights.values()) or 1, [word for word in weights if word in places]
        row = [
            sliding_window(story, question | set(option)),
            sliding_window(story, question | set(option), 20),
            sum(weights[word] for word in found) / total,
            len(found) == len(own),
            sum(pair in bigrams for pair in pairwise(option)) / max(len(option) - 1, 1),
            math.log1p(sum(len(places[word]) for word in found) / max(len(own), 1)),
            math.log1p(len(option)),
            set(option) <= question,
        ]
        for near in nearness:
            row.append(sum(weights[word] * near[places[word]].max() for word in found) / total)
        for reach in (0, 1):
            asked, answered = overlap(question, reach), overlap(own, reach) / (sum(map(rarity, weights)) or 1)
            row += [(asked * answered).max() / (asked.max() or 1), answered.max()]
        rows.append(row)
    matrix = np.array(rows, np.float64)
    matrix -= matrix.mean(0)
    # "Which did she not buy?" wants the option that the story supports least.
    return np.hstack([matrix, matrix[:, [0, 2]] * bool(_NEGATION.search(example.texts[1]))])


@dataclass
class OverlapRanker:
    weights: Matrix

    @classmethod
    def fit(cls, train: Sequence[Example]) -> "OverlapRanker":
        rows = np.concatenate(list(map(_features, train)))
        is_right = [label == one.label for one in train for label in one.options]
        scale = np.maximum(rows.std(0), 0.05)
        return cls(LogisticRegression(C=0.1).fit(rows / scale, is_right).coef_[0] / scale)

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        return [best_options(one, (_features(one) @ self.weights).tolist()) for one in examples]

    def state(self) -> State:
        return {}, {"weights": self.weights}

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Mapping[str, Matrix], device: str | None) -> Any:
        return cls(arrays["weights"])
