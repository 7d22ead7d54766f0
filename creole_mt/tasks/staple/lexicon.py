"""How usual a translation's words are, and how well they match its prompt's, by counts over prompts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from creole_mt.tasks.staple.words import Words

MEASURES = 14


def _grams(words: Words) -> Iterator[Words]:
    """Words, pairs and triples; and pairs with one word cut to its ending, which show agreement."""
    for start in range(len(words)):
        yield from (words[start : start + size] for size in (1, 2, 3))
    for left, right in pairwise(words):
        yield from ((left, " " + right[-2:]), (" " + left[-2:], right))


class Lexicon:
    """Each prompt counts once for whatever any of its translations has."""

    def __init__(self, prompts: Sequence[Words], translations: Sequence[Iterable[Words]]) -> None:
        self.own_grams = [{gram for words in own for gram in _grams(words)} for own in translations]
        self.grams = Counter(gram for own in self.own_grams for gram in own)
        self.prompts_with: dict[str, list[int]] = defaultdict(list)
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        for number, (prompt, grams) in enumerate(zip(prompts, self.own_grams, strict=True)):
            words = [gram[0] for gram in grams if len(gram) == 1]
            for word in set(prompt[1:-1]):
                self.prompts_with[word].append(number)
                self.together[word].update(words)


class Reader:
    """The lexicon as one prompt sees it. A training prompt, numbered `own`, does not see itself."""

    def __init__(self, lexicon: Lexicon, prompt: Words, own: int | None) -> None:
        self.own = own
        self._lexicon, self._prompt = lexicon, prompt[1:-1] or ("",)
        self._own_grams = set() if own is None else lexicon.own_grams[own]
        self._total = len(lexicon.own_grams) - (own is not None)
        others = [len(lexicon.prompts_with.get(word, ())) - (own is not None) for word in self._prompt]
        self._prompt_counts = np.maximum(others, 0)
        self._match, self._pair = cache(self._match_of), cache(self._pair_of)

    def likeness(self) -> NDArray[np.float64]:
        """For each training prompt, the rarity of the words that it shares with this one."""
        shared = np.zeros(len(self._lexicon.own_grams))
        for word, count in dict(zip(self._prompt, self._prompt_counts, strict=True)).items():
            shared[self._lexicon.prompts_with.get(word, [])] += math.log((self._total + 1) / (count + 1))
        return (shared / math.log(self._total + 2)) ** 2

    def measure(self, words: Words) -> list[float]:
        inner = words[1:-1] or ("",)
        matches = np.array([self._match(word) for word in inner])  # [words, prompt's words]
        explained, covered = matches.max(axis=1), matches.max(axis=0)
        pairs = [self._pair(left, right) for left, right in pairwise(words)]
        logprob, unknown_words, unseen_pairs, disagreements = map(sum, zip(*pairs, strict=True))
        unseen_triples = sum(not self._count(words[i : i + 3]) for i in range(len(words) - 2))
        return [
            logprob, logprob / len(pairs), unknown_words, unseen_pairs, disagreements, unseen_triples,
            explained.mean(), explained.min(), covered.mean(), covered.min(),
            math.log(len(inner) / len(self._prompt)), math.log(len(inner)), len(inner) - len(set(inner)),
            float((self._prompt_counts < 2).sum()),
        ]  # fmt: skip

    def _count(self, gram: Words) -> int:
        return self._lexicon.grams.get(gram, 0) - (gram in self._own_grams)

    def _match_of(self, word: str) -> NDArray[np.float64]:
        """Dice's coefficient with each of the prompt's words; a copied word matches fully."""
        together = [self._lexicon.together.get(source, Counter())[word] for source in self._prompt]
        others = np.array(together) - ((word,) in self._own_grams)
        dice = 2 * others / (self._prompt_counts + self._count((word,)) + 1)
        return np.maximum(dice, [source == word and len(word) > 2 for source in self._prompt])

    def _pair_of(self, left: str, right: str) -> tuple[float, bool, bool, int]:
        alone, both = self._count((right,)), self._count((left, right))
        backoff = (alone + 0.1) / (10 * self._total + 10)
        logprob = math.log((both + 3 * backoff) / (self._count((left,)) + 3))
        endings = ((left, " " + right[-2:]), (" " + left[-2:], right))
        return logprob, not alone, not both, sum(not self._count(gram) for gram in endings)
