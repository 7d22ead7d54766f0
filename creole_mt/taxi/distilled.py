"""N-grams, and a sentence encoder for the language that is distilled from an English one.

A Bible's unlabelled verses teach a linear map from n-grams to the vectors of the same verses in English: a
linear form of Reimers and Gurevych 2020.
"""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from creole_mt.data import catalogue, download, verses
from creole_mt.data.bible import RANGE
from creole_mt.data.corpus import SPLITS
from creole_mt.errors import CreoleMTError
from creole_mt.storage import replacing
from creole_mt.taxi.folder import Benchmark
from creole_mt.taxi.ngrams import Matrix, Ngrams, ngram_features
from creole_mt.text import read_lines

log = logging.getLogger(__name__)

TEACHER = "intfloat/e5-small-v2"
_PENALTY, _SHARPNESS, _WEIGHT = 0.7, 1.5, 0.6


def english_vectors(device: str | None) -> dict[str, Matrix]:
    """By reference, for the unlabelled verses of the books that the labels come from. They are cached."""
    labelled = {verses.taxi_reference(id) for split in SPLITS for id in verses.taxi_labels(split)}
    references, lines = verses.verse_list(), read_lines(catalogue.bible("eng").fetch("text"))
    books = slice(references.index("JHN 1:1"), references.index("REV 22:21") + 1)
    rows = zip(references[books], lines[books], strict=True)
    texts = {verse: line for verse, line in rows if line not in ("", RANGE) and verse not in labelled}
    key = hashlib.sha256(repr((TEACHER, texts)).encode()).hexdigest()[:16]
    path = download.cache_folder() / "taxi1500" / f"english-{key}.npy"
    if not path.exists():
        from creole_mt.taxi.pretrained import Pretrained

        log.info("Encoding %d English verses with %s. This takes a few minutes, once.", len(texts), TEACHER)
        encoded = Pretrained(TEACHER, device).sentence_vectors(list(texts.values()))
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, encoded.numpy())
    try:
        vectors = normalize(np.load(path))
        return dict(zip(texts, normalize(vectors - vectors.mean(0)), strict=True))
    except (ValueError, EOFError):
        raise CreoleMTError(f"{path} is damaged. Delete it.") from None


class Distilled(Ngrams):
    reads_test_bible = True

    def __init__(self, english: Mapping[str, Matrix]) -> None:
        self._english = english

    def read(self, training: Benchmark, testing: Benchmark) -> None:
        self._known = self._distil(training)
        self._asked = self._known if testing.unlabelled == training.unlabelled else self._distil(testing)

    def _distil(self, benchmark: Benchmark) -> Any:
        shared = [verse for verse in benchmark.unlabelled if verse in self._english]
        if not shared:
            raise CreoleMTError("This Bible has no unlabelled verse to learn from. Use --classifier ngrams.")
        texts, vectors = ([side[verse] for verse in shared] for side in (benchmark.unlabelled, self._english))
        return make_pipeline(ngram_features(), KernelRidge(_PENALTY)).fit(texts, np.stack(vectors))

    def likeness(self, known: Sequence[str], asked: Sequence[str]) -> Matrix:
        vectors = np.concatenate([self._known.predict(known), self._asked.predict(asked)])
        meaning = np.exp(_SHARPNESS * (cosine_similarity(vectors, vectors[: len(known)]) - 1))
        if self._asked is not self._known:  # two languages share no n-grams
            return meaning
        return _WEIGHT * (meaning + super().likeness(known, asked))
