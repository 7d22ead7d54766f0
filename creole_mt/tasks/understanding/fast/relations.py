"""Relation classification by ridge regression, on features that carry from English to a Creole."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from creole_mt.tasks.understanding.examples import Example, labels_of, with_entities
from creole_mt.tasks.understanding.fast.matching import Embed, sentence_encoder
from creole_mt.tasks.understanding.fast.ngrams import Matrix, NgramFeatures, State, ridge_weights
from creole_mt.utils.words import bare_letters

# Creoles respell their lexifier's words by sound, and change vowels, R and H most.
_SOUNDS = [
    ("ph|f", "p"), ("[cs]h|[zj]|c(?=[ei])|ti(?=[oa]n)", "s"), ("[cq]", "k"), ("x", "ks"), ("v", "b"),
    ("[aeiouyhwr]", ""), (r"(.)\1+", r"\1"),
]  # fmt: skip


def phonetic_key(word: str) -> str:
    """`capital` and `kapitol` are both `kptl`."""
    for pattern, sound in _SOUNDS:
        word = re.sub(pattern, sound, word)
    return word


def _spelling(text: str) -> str:
    words = list(map(bare_letters, text.split()))
    return " ".join([*words, "|", *map(phonetic_key, words)])


def _texts(examples: Sequence[Example]) -> list[list[str]]:
    """The spellings of the contexts, and of the objects."""
    contexts = [_spelling(with_entities(one, "1", "2")) for one in examples]
    return [contexts, [_spelling(one.texts[2]) for one in examples]]


def _rows(examples: Sequence[Example], features: Sequence[NgramFeatures], embed: Embed) -> Any:
    contexts = [with_entities(one, "X", "Y") for one in examples]
    subjects, objects = ([one.texts[side] for one in examples] for side in (1, 2))
    meanings = [normalize(embed(contexts)), normalize(embed(objects)), normalize(embed(subjects)) / 2]
    flags = [(one.spans[0] < one.spans[1], one.texts[2][:1].isupper()) for one in examples]
    spellings = [one(texts) for one, texts in zip(features, _texts(examples), strict=True)]
    return sparse.hstack([*spellings, np.hstack([*meanings, np.array(flags) / 4])], "csr")


@dataclass
class RelationClassifier:
    labels: list[str]
    features: list[NgramFeatures]
    weights: Matrix
    embed: Embed

    @classmethod
    def fit(cls, train: Sequence[Example], embed: Embed) -> "RelationClassifier":
        features = list(map(NgramFeatures.fit, _texts(train)))
        return cls(
            labels_of(train), features, ridge_weights(_rows(train, features, embed), train, True), embed
        )

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        scores = _rows(examples, self.features, self.embed) @ self.weights[:-1] + self.weights[-1]
        by_label = (dict(zip(self.labels, row, strict=True)) for row in scores)
        return [
            max(one.options, key=lambda label: row.get(label, -np.inf))
            for one, row in zip(examples, by_label, strict=True)
        ]

    def state(self) -> State:
        fields = {"labels": self.labels, "ngrams": [one.vocabularies for one in self.features]}
        return fields, {
            "weights": self.weights,
            **{f"idf{n}": one.idf for n, one in enumerate(self.features)},
        }

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Mapping[str, Matrix], device: str | None) -> Any:
        features = [NgramFeatures(one, arrays[f"idf{n}"]) for n, one in enumerate(fields["ngrams"])]
        return cls(fields["labels"], features, arrays["weights"], sentence_encoder(device))
