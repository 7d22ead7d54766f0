"""N-grams, and a sentence encoder for the language that is distilled from an English one.

A Bible's verses teach a linear map from n-grams to the vectors of the same verses in English: a linear
form of Reimers and Gurevych 2020.
"""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from creole_mt.data import catalogue, download, verses
from creole_mt.data.bible import RANGE
from creole_mt.data.corpus import SPLITS
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import Benchmark, Verse
from creole_mt.tasks.taxi1500.ngrams import Matrix, NgramClassifier, ngram_features, ridge_scores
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
        from creole_mt.tasks.taxi1500.pretrained import PretrainedEncoder

        log.info("Encoding %d English verses with %s. This takes a few minutes, once.", len(texts), TEACHER)
        encoded = PretrainedEncoder(TEACHER, device).sentence_vectors(list(texts.values()))
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, encoded.numpy())
    try:
        vectors = normalize(np.load(path))
        return dict(zip(texts, normalize(vectors - vectors.mean(0)), strict=True))
    except (ValueError, EOFError):
        raise CreoleMTError(f"{path} is damaged. Delete it.") from None


class DistilledClassifier(NgramClassifier):
    pretrains_on_test_bible = True

    def __init__(self, english: Mapping[str, Matrix]) -> None:
        self._english = english

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        self._train_encoder = self._test_encoder = self._distil(training.unlabelled, training.splits["train"])
        if testing.unlabelled != training.unlabelled:
            # With its training verses, their English labels would reach the language: no longer zero-shot.
            self._test_encoder = self._distil(testing.unlabelled, [])

    def _distil(self, unlabelled: Mapping[str, str], train: Sequence[Verse]) -> Any:
        if self._english.keys().isdisjoint(unlabelled):
            raise CreoleMTError(
                f"This Bible has no unlabelled verse to learn from. Use {argument('classifier', 'ngrams')}."
            )
        own_texts = {**unlabelled, **{verse.id: verse.text for verse in train}}
        shared = [verse for verse in own_texts if verse in self._english]
        texts, vectors = ([side[verse] for verse in shared] for side in (own_texts, self._english))
        return make_pipeline(ngram_features(), KernelRidge(_DISTILLATION_ALPHA)).fit(texts, np.stack(vectors))

    def scores(
        self, train_texts: Sequence[str], labels: NDArray[np.intp], test_texts: Sequence[str]
    ) -> Matrix:
        vectors = np.concatenate(
            [self._train_encoder.predict(train_texts), self._test_encoder.predict(test_texts)]
        )
        kernel = np.exp(_RBF_GAMMA * (cosine_similarity(vectors, vectors[: len(train_texts)]) - 1))
        vector_scores = ridge_scores(kernel, labels, _RIDGE_ALPHA)
        if self._test_encoder is not self._train_encoder:  # two languages share no n-grams
            return vector_scores
        return vector_scores + _NGRAM_WEIGHT * super().scores(train_texts, labels, test_texts)
