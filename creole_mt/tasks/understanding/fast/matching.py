"""Sentence matching: each source takes the most similar target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.fast.ngrams import Matrix

SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_NEIGHBOURS = 10

Embed = Callable[[Sequence[str]], Matrix]
Similarity = Callable[[Sequence[str], Sequence[str]], Matrix]  # [sources, targets]


@dataclass
class Matcher:
    similarity: Similarity

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        guesses = []
        for _, group in groupby(examples, lambda one: id(one.options)):
            rows = list(group)
            labels, targets = zip(*rows[0].options.items(), strict=True)
            scores = self.similarity([one.texts[0] for one in rows], targets)
            guesses += [labels[index] for index in scores.argmax(1)]
        return guesses


def ngram_similarity(sources: Sequence[str], targets: Sequence[str]) -> Matrix:
    features = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, strip_accents="unicode", dtype=np.float32
    )
    rows = features.fit_transform([*sources, *targets])
    return cosine_similarity(rows[: len(sources)], rows[len(sources) :])


def embedding_similarity(embed: Embed, sources: Sequence[str], targets: Sequence[str]) -> Matrix:
    """The paper's protocol."""
    return cosine_similarity(embed(sources), embed(targets))


def combined_similarity(embed: Embed, sources: Sequence[str], targets: Sequence[str]) -> Matrix:
    """Meaning and spelling, with equal votes. A side's mean vector tells only its language, so it goes."""
    vectors = [(side := embed(texts)) - side.mean(0) for texts in (sources, targets)]
    parts = cosine_similarity(*vectors), ngram_similarity(sources, targets)
    return csls(np.sum([part / (part.std() or 1) for part in parts], 0))


def csls(scores: Matrix) -> Matrix:
    """Cross-domain similarity local scaling (Conneau et al. 2018): a target near every source loses."""
    return 2 * scores - np.sort(scores, 0)[-_NEIGHBOURS:].mean(0)


def sentence_encoder(device: str | None) -> Embed:
    from creole_mt.tasks.understanding.pretrained import PretrainedEncoder

    return PretrainedEncoder(SENTENCE_ENCODER, device).sentence_vectors
