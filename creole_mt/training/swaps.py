"""Replacing a word and its translation with another such pair, so that no line is learnt by heart."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from creole_mt.data.mixing import is_entry
from creole_mt.training.data.alignment import align

_WORD = re.compile(r"([^\W\d_]+(?:['’][^\W\d_]+)?)")
_COMMON = 0.004  # of all words. Those above it are mostly grammar, and have no one translation.
_FROM_ENTRIES = 0.3

Texts = tuple[str, str]


def _context(words: Sequence[str], place: int) -> tuple[str, bool]:
    """Words that follow the same word, in the same case, can often stand for each other."""
    return words[place - 1].lower() if place else "", words[place][0].isupper()


def _headword(entry: str) -> str:
    return entry[:1].lower() + entry[1:].removesuffix(".")


class WordSwaps:
    """For one direction, from its own training pairs."""

    def __init__(self, pairs: Sequence[Texts]) -> None:
        sources, targets = ([_WORD.findall(pair[side]) for pair in pairs] for side in (0, 1))
        common = [_common(side) for side in (sources, targets)]
        links: Counter[Texts] = Counter()
        followers: dict[tuple[str, bool], set[Texts]] = defaultdict(set)
        for line, src, tgt in align(sources, targets):
            one, other = sources[line][src], targets[line][tgt]
            if one.lower() not in common[0] and other.lower() not in common[1]:
                links[one.lower(), other.lower()] += 1
                followers[_context(targets[line], tgt)].add((one, other))
        self._partners: dict[str, set[str]] = defaultdict(set)
        for (one, other), count in links.items():
            if count > 1:  # one link may be chance
                self._partners[one].add(other)
        self._followers = {
            context: sorted(pair for pair in found if links[pair[0].lower(), pair[1].lower()] > 1)
            for context, found in followers.items()
        }
        self._entries = [
            (_headword(src), _headword(tgt)) for src, tgt in pairs if is_entry(src, tgt) and " " not in src
        ]

    def __call__(self, texts: Texts, share: float, chance: Random) -> Texts:
        source, target = map(_WORD.split, texts)  # words are at the odd places
        words = target[1::2]
        src_places, tgt_places = _single(source[1::2]), _single(words)
        for word, src in src_places.items():
            found = tgt_places.keys() & self._partners.get(word, ())
            if len(found) != 1 or chance.random() >= share:
                continue
            tgt = tgt_places.pop(found.pop())
            from_entries = self._entries and words[tgt].islower() and chance.random() < _FROM_ENTRIES
            if choices := self._entries if from_entries else self._followers.get(_context(words, tgt)):
                one, target[2 * tgt + 1] = chance.choice(choices)
                source[2 * src + 1] = one if src else one[:1].upper() + one[1:]
        return "".join(source), "".join(target)


def _common(sentences: Sequence[Sequence[str]]) -> set[str]:
    counts = Counter(word.lower() for words in sentences for word in words)
    most = _COMMON * counts.total()
    return {word for word, count in counts.items() if count > most}


def _single(words: Sequence[str]) -> dict[str, int]:
    """The places of the words that come once."""
    lowered = [word.lower() for word in words]
    counts = Counter(lowered)
    return {word: place for place, word in enumerate(lowered) if counts[word] == 1}
