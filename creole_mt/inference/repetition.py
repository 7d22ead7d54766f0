"""Recognising a translation that is stuck repeating itself."""

import string
from collections import Counter
from collections.abc import Sequence

_RUN_REPEATS = 3
_PHRASE_WORDS, _PHRASE_REPEATS = 5, 4
_SYLLABLE_REPEATS = 4
_SHORTEST_STUTTER = 2 * _SYLLABLE_REPEATS  # letters
_PUNCTUATION = string.punctuation + "‘’“”«»…–—¡¿"


def loops(source: str, output: str) -> bool:
    """Whether `output` repeats a run of words, a long phrase or a syllable more often than `source` does."""
    words = _words(output)
    if (times := _stutter(words)) and times > _stutter(_words(source)):
        return True
    if len(words) - len(set(words)) < _RUN_REPEATS - 1:  # no word comes often enough
        return False
    if (times := _back_to_back(words, _RUN_REPEATS)) and times > _back_to_back(_words(source), _RUN_REPEATS):
        return True
    times = _commonest(words, _PHRASE_WORDS)
    # A source may take fewer words to say the same.
    return times >= _PHRASE_REPEATS and times > _commonest(_words(source), 2)


def _words(text: str) -> list[str]:
    return [bare for word in text.lower().split() if (bare := word.strip(_PUNCTUATION))]


def _stutter(words: Sequence[str]) -> int:
    """The most times that a syllable follows itself within a word. A round number is no stutter."""
    long = (word for word in words if len(word) >= _SHORTEST_STUTTER and not word[0].isdigit())
    return max((_back_to_back(word, _SYLLABLE_REPEATS) for word in long), default=0)


def _commonest(words: Sequence[str], size: int) -> int:
    """How often the commonest phrase of this many words occurs."""
    phrases = zip(*(words[start:] for start in range(size)), strict=False)
    return max(Counter(phrases).values(), default=0)


def _back_to_back(items: Sequence[str], fewest: int) -> int:
    """The most copies of any run that lie end to end, or 0 if there are not `fewest`.

    Copies of a run of p items must cover a multiple of p, so only those places are tried: n log n in all.
    """
    most, period, size = fewest - 1, 1, len(items)
    while period * (most + 1) <= size:
        end = 0
        for place in range(0, size - period, period):
            if place < end or items[place] != items[place + period]:
                continue
            start = end = place
            while start and items[start - 1] == items[start - 1 + period]:
                start -= 1
            while end + period < size and items[end] == items[end + period]:
                end += 1
            most = max(most, (end - start) // period + 1)
        period += 1
    return most if most >= fewest else 0
