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

from creole_mt.tasks.taxi1500.folder import Benchmark, Verse

Matrix = NDArray[np.floating[Any]]

_WORD = r"\w+(?:['’]\w+)*|[^\w\s]"
_RIDGE_ALPHA = 1.5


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


def ridge_scores(kernel: Matrix, labels: NDArray[np.intp], alpha: float) -> Matrix:
    """Kernel ridge regression, from a kernel [train + test, train] to scores [test, topics]."""
    # Macro F1 counts a rare topic as much as a common one, so training does too.
    weights = compute_sample_weight("balanced", labels)
    train_kernel, test_kernel = np.split(kernel + 1, [len(labels)])  # the 1 is an intercept
    ridge = KernelRidge(alpha, kernel="precomputed").fit(
        train_kernel, np.eye(labels.max() + 1)[labels], weights
    )
    return ridge.predict(test_kernel)


class NgramClassifier:
    pretrains_on_test_bible = False

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        """It learns from labelled verses alone."""

    def scores(
        self, train_texts: Sequence[str], labels: NDArray[np.intp], test_texts: Sequence[str]
    ) -> Matrix:
        rows = ngram_features().fit(train_texts).transform([*train_texts, *test_texts])
        return ridge_scores(linear_kernel(rows, rows[: len(train_texts)]), labels, _RIDGE_ALPHA)

    def predict(
        self, train: Sequence[Verse], dev: Sequence[Verse], texts: Sequence[str], seed: int
    ) -> list[str]:
        topics, labels = np.unique([verse.topic for verse in train], return_inverse=True)
        return topics[self.scores([verse.text for verse in train], labels, texts).argmax(1)].tolist()
