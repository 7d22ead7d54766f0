"""Repetition detection: recognising a translation that is stuck in a loop."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_RUN_REPEATS = 3
_PHRASE_WORDS, _PHRASE_REPEATS = 5, 4
_SYLLABLE_REPEATS = 4
_SHORTEST_REPETITIVE_WORD = 2 * _SYLLABLE_REPEATS  # letters
_PUNCTUATION = string.punctuation + "‘’“”«»…–—¡¿"


@lru_cache(4_096)  # The search asks first, and the warnings ask again.
def repeats_anything(output: str) -> bool:
    """Whether it would be a loop for a source with no repeats. Few outputs are."""
    return is_repetitive("", output)


def is_repetitive(source: str, output: str) -> bool:
    """Whether `output` repeats a run of words, a long phrase or a syllable more often than `source` does."""
    words = _words(output)
    if (times := _syllable_repeats(words)) and times > _syllable_repeats(_words(source)):
        return True
    if len(words) - len(set(words)) < _RUN_REPEATS - 1:  # no word comes often enough
        return False
    if (times := _consecutive_repeats(words, _RUN_REPEATS)) and times > _consecutive_repeats(
        _words(source), _RUN_REPEATS
    ):
        return True
    times = _max_ngram_count(words, _PHRASE_WORDS)
    # A source may take fewer words to say the same.
    return times >= _PHRASE_REPEATS and times > _max_ngram_count(_words(source), 2)


def _words(text: str) -> list[str]:
    return [bare for word in text.lower().split() if (bare := word.strip(_PUNCTUATION))]


def _syllable_repeats(words: Sequence[str]) -> int:
    """The most times that a syllable follows itself within a word. Round numbers do not count."""
    long = (word for word in words if len(word) >= _SHORTEST_REPETITIVE_WORD and not word[0].isdigit())
    return max((_consecutive_repeats(word, _SYLLABLE_REPEATS) for word in long), default=0)


def _max_ngram_count(words: Sequence[str], size: int) -> int:
    """How often the commonest phrase of this many words occurs."""
    phrases = zip(*(words[start:] for start in range(size)), strict=False)
    return max(Counter(phrases).values(), default=0)


def _consecutive_repeats(items: Sequence[str], fewest: int) -> int:
    """The most copies of any run that lie end to end, or 0 if there are not `fewest`.

    Copies of a run of p items must cover a multiple of p, so only those positions are tried: n log n in all.
    """
    most, period, size = fewest - 1, 1, len(items)
    while period * (most + 1) <= size:
        end = 0
        for position in range(0, size - period, period):
            if position < end or items[position] != items[position + period]:
                continue
            start = end = position
            while start and items[start - 1] == items[start - 1 + period]:
                start -= 1
            while end + period < size and items[end] == items[end + period]:
                end += 1
            most = max(most, (end - start) // period + 1)
        period += 1
    return most if most >= fewest else 0
