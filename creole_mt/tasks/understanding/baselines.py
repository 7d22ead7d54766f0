"""The simple baselines that stand beside each score. Each labels `test`, after learning from `train`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.tasks.understanding.fast.comprehension import best_options, sliding_window, words_of
from creole_mt.tasks.understanding.fast.matching import Matcher, ngram_similarity


def commonest_tag(train: Sequence[Example], test: Sequence[Example]) -> list[Any]:
    """Each word's commonest tag. A new word is outside any entity, or a noun."""
    tags = defaultdict[str, Counter[str]](Counter)
    for one in train:
        for word, tag in zip(one.texts, one.label, strict=True):
            tags[word][tag] += 1
    best = {word: counts.most_common(1)[0][0] for word, counts in tags.items()}
    other = next((tag for tag in ("O", "NOUN") if tag in labels_of(train)), mode(best.values()))
    return [tuple(best.get(word, other) for word in one.texts) for one in test]


def character_svm(train: Sequence[Example], test: Sequence[Example]) -> list[Any]:
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(features, LinearSVC(C=0.3, random_state=0))
    model.fit([" ".join(one.texts) for one in train], [one.label for one in train])
    return model.predict([" ".join(one.texts) for one in test]).tolist()


def word_overlap(train: Sequence[Example], test: Sequence[Example]) -> list[Any]:
    """The sliding window of Richardson et al. 2013."""

    def scores(story: str, question: str, options: Sequence[str]) -> list[float]:
        return [sliding_window(words_of(story), set(words_of(f"{question} {one}"))) for one in options]

    return [best_options(one, scores(one.texts[0], one.texts[1], [*one.options.values()])) for one in test]


def commonest_label(train: Sequence[Example], test: Sequence[Example]) -> list[Any]:
    """That of the test set itself, since these Creoles have no training set."""
    return [mode(one.label for one in test)] * len(test)


def nearest_spelling(train: Sequence[Example], test: Sequence[Example]) -> list[Any]:
    return Matcher(ngram_similarity).predict(test)
