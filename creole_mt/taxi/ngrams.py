"""Ridge regression from word and character n-grams to topics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import linear_kernel
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.class_weight import compute_sample_weight

from creole_mt.taxi.folder import Benchmark, Verse

Matrix = NDArray[np.floating[Any]]

_WORD = r"\w+(?:['’]\w+)*|[^\w\s]"
_PENALTY = 1.5


def ngram_features() -> Any:
    """An unfitted transformer from texts to rows of length 1."""
    shared = {"sublinear_tf": True, "dtype": np.float32}
    parts = [
        ("words", TfidfVectorizer(token_pattern=_WORD, **shared)),
        ("pairs", TfidfVectorizer(token_pattern=_WORD, ngram_range=(1, 2), **shared)),
        ("letters", TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), **shared)),
    ]
    return make_pipeline(
        FeatureUnion(parts, transformer_weights={"words": 0.7, "letters": 0.7}), Normalizer()
    )


class Ngrams:
    reads_test_bible = False

    def read(self, training: Benchmark, testing: Benchmark) -> None:
        """It learns from labelled verses alone."""

    def likeness(self, known: Sequence[str], asked: Sequence[str]) -> Matrix:
        """Of every text to every known one: [known + asked, known]."""
        rows = ngram_features().fit(known).transform([*known, *asked])
        return linear_kernel(rows, rows[: len(known)])

    def predict(
        self, train: Sequence[Verse], dev: Sequence[Verse], texts: Sequence[str], seed: int
    ) -> list[str]:
        topics, labels = np.unique([verse.topic for verse in train], return_inverse=True)
        kernel = self.likeness([verse.text for verse in train], texts) + 1  # the 1 is an intercept
        # Macro F1 counts a rare topic as much as a common one, so training does too.
        weights = compute_sample_weight("balanced", labels)
        ridge = KernelRidge(_PENALTY, kernel="precomputed")
        ridge.fit(kernel[: len(train)], np.eye(len(topics))[labels], weights)
        return topics[ridge.predict(kernel[len(train) :]).argmax(1)].tolist()
