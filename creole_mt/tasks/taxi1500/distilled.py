"""N-grams, and a sentence encoder for the language that is distilled from an English one.

A Bible's verses teach a linear map from n-grams to the vectors of the same verses in English: a linear
form of Reimers and Gurevych 2020.
"""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

from creole_mt.data import catalogue, download, verses
from creole_mt.data.bible import RANGE
from creole_mt.data.corpus import SPLITS
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import Benchmark
from creole_mt.tasks.understanding.examples import Example, Predictor, labels_of
from creole_mt.tasks.understanding.fast.matching import Embed
from creole_mt.tasks.understanding.fast.ngrams import Matrix, NgramClassifier, NgramFeatures
from creole_mt.utils.arguments import argument
from creole_mt.utils.storage import replacing
from creole_mt.utils.text import read_lines

log = logging.getLogger(__name__)

TEACHER = "intfloat/e5-small-v2"
_EDITION = "ebible/engbsb"  # its plainer English tells topics better than the World English Bible's
_DISTILLATION_ALPHA, _RBF_GAMMA, _RIDGE_ALPHA, _NGRAM_WEIGHT = 0.7, 1.5, 1.0, 0.5


def english_vectors(device: str | None) -> dict[str, Matrix]:
    """Of the training verses, by id, and of their books' unlabelled verses, by reference. They are cached."""
    labelled = {verses.taxi_reference(id) for split in SPLITS for id in verses.taxi_labels(split)}
    references, lines = verses.verse_list(), read_lines(catalogue.DATASETS[_EDITION].fetch("text"))
    books = slice(references.index("JHN 1:1"), references.index("REV 22:21") + 1)
    ids = {verses.taxi_reference(id): id for id in verses.taxi_labels("train")}
    texts = {
        ids.get(verse, verse): line
        for verse, line in zip(references[books], lines[books], strict=True)
        if line not in ("", RANGE) and (verse in ids or verse not in labelled)
    }
    key = hashlib.sha256(repr((TEACHER, texts)).encode()).hexdigest()[:16]
    path = download.cache_folder() / "taxi1500" / f"english-{key}.npy"
    if not path.exists():
        from creole_mt.tasks.understanding.pretrained import PretrainedEncoder

        log.info("Encoding %d English verses with %s. This takes a few minutes, once.", len(texts), TEACHER)
        encoded = PretrainedEncoder(TEACHER, device).sentence_vectors(list(texts.values()))
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, encoded)
    try:
        vectors = normalize(np.load(path))
        return dict(zip(texts, normalize(vectors - vectors.mean(0)), strict=True))
    except (ValueError, EOFError):
        raise CreoleMTError(f"{path} is damaged. Delete it.") from None


def _distil(texts: Mapping[str, str], english: Mapping[str, Matrix]) -> Embed:
    shared = [verse for verse in texts if verse in english]
    own, vectors = [texts[verse] for verse in shared], np.stack([english[verse] for verse in shared])
    features = NgramFeatures.fit(own)
    ridge = KernelRidge(_DISTILLATION_ALPHA).fit(features(own), vectors)
    return lambda texts: normalize(ridge.predict(features(texts)))


def _kernel(vectors: Matrix, training_vectors: Matrix) -> Matrix:
    """An RBF kernel on the unit sphere. The added 1 is an intercept."""
    return np.exp(_RBF_GAMMA * (vectors @ training_vectors.T - 1)) + 1


@dataclass
class DistilledClassifier:
    labels: list[str]
    embed: Embed
    training_vectors: Matrix
    ridge: KernelRidge
    ngrams: NgramClassifier | None

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        vectors = self.embed([one.texts[0] for one in examples])
        scores = self.ridge.predict(_kernel(vectors, self.training_vectors))
        if self.ngrams:
            scores += _NGRAM_WEIGHT * self.ngrams.scores(examples)
        return [self.labels[index] for index in scores.argmax(1)]


class DistilledLearner:
    pretrains_on_test_bible = True

    def __init__(self, english: Mapping[str, Matrix]) -> None:
        self._english = english
        self._training: Benchmark | None = None

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        if any(self._english.keys().isdisjoint(one.unlabelled) for one in (training, testing)):
            raise CreoleMTError(
                f"This Bible has no unlabelled verse to learn from. Use {argument('classifier', 'ngrams')}."
            )
        if training is not self._training:
            texts = {**training.unlabelled, **{verse.id: verse.text for verse in training.splits["train"]}}
            self._embed_training, self._training = _distil(texts, self._english), training
        # With its training verses, their English labels would reach the language: no longer zero-shot.
        is_same = testing.unlabelled == training.unlabelled
        self._embed_test = self._embed_training if is_same else _distil(testing.unlabelled, self._english)

    def fit(self, train: Sequence[Example], dev: Sequence[Example], seed: int) -> Predictor:
        labels, topics = labels_of(train), np.array([one.label for one in train])
        vectors = self._embed_training([one.texts[0] for one in train])
        ridge = KernelRidge(_RIDGE_ALPHA, kernel="precomputed").fit(
            _kernel(vectors, vectors),
            1.0 * (topics[:, None] == labels),
            compute_sample_weight("balanced", topics),
        )
        # Two languages share no n-grams.
        ngrams = (
            NgramClassifier.fit(train, balanced=True) if self._embed_test is self._embed_training else None
        )
        return DistilledClassifier(labels, self._embed_test, vectors, ridge, ngrams)
