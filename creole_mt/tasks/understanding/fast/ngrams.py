"""Ridge regression from word and character n-grams to classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.utils.words import lower_words

Matrix = NDArray[np.floating[Any]]
State = tuple[dict[str, Any], dict[str, Matrix]]  # a fitted model, as JSON fields and arrays

_WORD = r"\w+(?:['’]\w+)*|[^\w\s]"
_PARTS: list[tuple[dict[str, Any], float]] = [  # each vectorizer's options and weight
    ({"token_pattern": _WORD}, 0.7),
    ({"token_pattern": _WORD, "ngram_range": (1, 2)}, 1.0),
    ({"analyzer": "char_wb", "ngram_range": (3, 5)}, 0.7),
]
_RIDGE_ALPHA = 1.5


class NgramFeatures:
    """From texts to sparse TF-IDF rows of length 1."""

    def __init__(self, vocabularies: Sequence[Sequence[str]], idf: Matrix) -> None:
        self.vocabularies, self.idf, self._vectorizers = vocabularies, idf, []
        weights = np.split(idf, np.cumsum(list(map(len, vocabularies)))[:-1])
        for (options, _), vocabulary, part in zip(_PARTS, vocabularies, weights, strict=True):
            vectorizer = TfidfVectorizer(
                vocabulary=vocabulary, sublinear_tf=True, dtype=np.float32, **options
            )
            vectorizer.idf_ = part
            self._vectorizers.append(vectorizer)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "NgramFeatures":
        fitted = [TfidfVectorizer(dtype=np.float32, **options).fit(texts) for options, _ in _PARTS]
        vocabularies = [one.get_feature_names_out().tolist() for one in fitted]
        return cls(vocabularies, np.concatenate([one.idf_ for one in fitted]))

    def __call__(self, texts: Sequence[str]) -> Any:
        parts = zip(self._vectorizers, _PARTS, strict=True)
        return normalize(sparse.hstack([weight * one.transform(texts) for one, (_, weight) in parts], "csr"))


def ridge_weights(rows: Any, examples: Sequence[Example], balanced: bool) -> Matrix:
    """[features + 1, classes], with the intercept last. Macro F1 wants every class to weigh the same."""
    labels = np.array([one.label for one in examples])
    targets = (labels[:, None] == np.array(labels_of(examples))).astype(np.float64)
    inputs = sparse.hstack([rows, np.ones((len(labels), 1))], "csr", np.float64)
    ridge = Ridge(_RIDGE_ALPHA, fit_intercept=False, solver="sparse_cg", tol=1e-6)
    ridge.fit(inputs, targets, compute_sample_weight("balanced", labels) if balanced else None)
    return np.ascontiguousarray(ridge.coef_.reshape(targets.shape[1], -1).T, np.float32)


def _text_of(example: Example) -> str:
    """A premise and a hypothesis become the hypothesis, and words that tell how it differs."""
    if len(example.texts) == 1:
        return example.texts[0]
    premise, hypothesis = (set(lower_words(text)) for text in example.texts)
    overlap = round(4 * len(premise & hypothesis) / max(len(hypothesis), 1))
    changes = [f"added_{word}" for word in sorted(hypothesis - premise)]
    return " ".join([example.texts[1], *changes, *[f"overlap{overlap}"] * 3])


@dataclass
class NgramClassifier:
    labels: list[str]
    features: NgramFeatures
    weights: Matrix

    @classmethod
    def fit(cls, train: Sequence[Example], balanced: bool = False) -> "NgramClassifier":
        features = NgramFeatures.fit(texts := list(map(_text_of, train)))
        return cls(labels_of(train), features, ridge_weights(features(texts), train, balanced))

    def scores(self, examples: Sequence[Example]) -> Matrix:
        return self.features(list(map(_text_of, examples))) @ self.weights[:-1] + self.weights[-1]

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        return [self.labels[index] for index in self.scores(examples).argmax(1)]

    def state(self) -> State:
        fields = {"labels": self.labels, "ngrams": self.features.vocabularies}
        return fields, {"idf": self.features.idf, "weights": self.weights}

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Mapping[str, Matrix], device: str | None) -> Any:
        return cls(fields["labels"], NgramFeatures(fields["ngrams"], arrays["idf"]), arrays["weights"])
