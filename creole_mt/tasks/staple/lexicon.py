"""Lexical features of a translation: a bigram language model, and Dice word alignment with its prompt."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from creole_mt.tasks.staple.words import Words

NUM_LEXICAL_FEATURES = 14


def _ngrams(words: Words) -> Iterator[Words]:
    """Unigrams, bigrams and trigrams; and bigrams with one word cut to its suffix, which show agreement."""
    for start in range(len(words)):
        yield from (words[start : start + size] for size in (1, 2, 3))
    for left, right in pairwise(words):
        yield from ((left, " " + right[-2:]), (" " + left[-2:], right))


class Lexicon:
    """N-gram and co-occurrence counts. A prompt counts once for whatever any of its translations has."""

    def __init__(self, prompts: Sequence[Words], translations: Sequence[Iterable[Words]]) -> None:
        self.ngrams_by_prompt = [{ngram for words in one for ngram in _ngrams(words)} for one in translations]
        self.ngrams = Counter(ngram for one in self.ngrams_by_prompt for ngram in one)
        self.prompts_with: dict[str, list[int]] = defaultdict(list)
        self.cooccurrences: dict[str, Counter[str]] = defaultdict(Counter)
        for index, (prompt, ngrams) in enumerate(zip(prompts, self.ngrams_by_prompt, strict=True)):
            words = [ngram[0] for ngram in ngrams if len(ngram) == 1]
            for word in set(prompt[1:-1]):
                self.prompts_with[word].append(index)
                self.cooccurrences[word].update(words)


class LexicalFeatures:
    """Features of one prompt's translations. Leave-one-out: training prompt `excluded` is not counted."""

    def __init__(self, lexicon: Lexicon, prompt: Words, excluded: int | None) -> None:
        self.excluded = excluded
        self._lexicon, self._prompt = lexicon, prompt[1:-1] or ("",)
        self._excluded_ngrams = set() if excluded is None else lexicon.ngrams_by_prompt[excluded]
        self._total = len(lexicon.ngrams_by_prompt) - (excluded is not None)
        others = [len(lexicon.prompts_with.get(word, ())) - (excluded is not None) for word in self._prompt]
        self._prompt_counts = np.maximum(others, 0)
        self._dice, self._bigram = cache(self._dice_of), cache(self._bigram_of)

    def similarities(self) -> NDArray[np.float64]:
        """IDF-weighted word overlap between this prompt and each training prompt."""
        shared = np.zeros(len(self._lexicon.ngrams_by_prompt))
        for word, count in dict(zip(self._prompt, self._prompt_counts, strict=True)).items():
            shared[self._lexicon.prompts_with.get(word, [])] += math.log((self._total + 1) / (count + 1))
        return (shared / math.log(self._total + 2)) ** 2

    def compute(self, words: Words) -> list[float]:
        inner = words[1:-1] or ("",)
        matches = np.array([self._dice(word) for word in inner])  # [words, prompt's words]
        target_coverage, source_coverage = matches.max(axis=1), matches.max(axis=0)
        bigrams = [self._bigram(left, right) for left, right in pairwise(words)]
        logprob, unknown_words, unseen_bigrams, disagreements = map(sum, zip(*bigrams, strict=True))
        unseen_trigrams = sum(not self._count(words[i : i + 3]) for i in range(len(words) - 2))
        return [
            logprob, logprob / len(bigrams), unknown_words, unseen_bigrams, disagreements, unseen_trigrams,
            target_coverage.mean(), target_coverage.min(), source_coverage.mean(), source_coverage.min(),
            math.log(len(inner) / len(self._prompt)), math.log(len(inner)), len(inner) - len(set(inner)),
            float((self._prompt_counts < 2).sum()),
        ]  # fmt: skip

    def _count(self, ngram: Words) -> int:
        return self._lexicon.ngrams.get(ngram, 0) - (ngram in self._excluded_ngrams)

    def _dice_of(self, word: str) -> NDArray[np.float64]:
        """Dice's coefficient with each of the prompt's words; a copied word matches fully."""
        cooccurrences = [self._lexicon.cooccurrences.get(source, Counter())[word] for source in self._prompt]
        others = np.array(cooccurrences) - ((word,) in self._excluded_ngrams)
        dice = 2 * others / (self._prompt_counts + self._count((word,)) + 1)
        return np.maximum(dice, [source == word and len(word) > 2 for source in self._prompt])

    def _bigram_of(self, left: str, right: str) -> tuple[float, bool, bool, int]:
        unigram_count, bigram_count = self._count((right,)), self._count((left, right))
        backoff = (unigram_count + 0.1) / (10 * self._total + 10)
        logprob = math.log((bigram_count + 3 * backoff) / (self._count((left,)) + 3))
        endings = ((left, " " + right[-2:]), (" " + left[-2:], right))
        return logprob, not unigram_count, not bigram_count, sum(not self._count(ngram) for ngram in endings)
