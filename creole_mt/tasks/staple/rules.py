"""Rewrite rules, with how often each one worked in contexts like the one at hand.

A rule's pattern is a span of words, or a template in which one word's stem is free, such as
`você *a` for `tu *as`. Counts are kept by prompt, so that a prompt can be left out of its own evidence.
Shapes: I places where a pattern was seen, R replacements, M kinds of context.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.tasks.staple.evidence import Observation, is_short
from creole_mt.tasks.staple.words import END, START, Edit, Words, difference

Floats = NDArray[np.float64]

STATISTICS = 14  # the first is an overall estimate that the rule works
_STEM = " *"
_SHORTEST_STEM, _LONGEST_ENDING, _LONGEST_TEMPLATE = 3, 3, 3
_LEAST_RATE = 0.02


class _Place(NamedTuple):
    prompt: int
    left: str
    span: Words
    right: str
    replacements: dict[Words, float]


def _spans(words: Words) -> Iterator[tuple[int, int]]:
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            if not is_short(words[start:end]) or (
                end - start > 1 and {words[start], words[end - 1]} & {START, END}
            ):
                break
            yield start, end


def _neighbours(words: Words, start: int, end: int) -> tuple[str, str]:
    return words[start - 1] if start else "", words[end] if end < len(words) else ""


def _patterns(span: Words) -> Iterator[tuple[Words, str]]:
    """The span itself, then each template that it fits, with the stem that it puts there."""
    yield span, ""
    for place, word in enumerate(span if len(span) <= _LONGEST_TEMPLATE else ()):
        shortest = max(len(word) - _LONGEST_ENDING, _SHORTEST_STEM)
        for cut in range(shortest, len(word) + (len(span) > 1)):
            yield (*span[:place], _STEM + word[cut:], *span[place + 1 :]), word[:cut]


def _generalise(words: Words, stem: str) -> Words | None:
    """The replacement with its stem freed; None if it does not use the stem once."""
    if not stem:
        return words
    uses = [word.startswith(stem) and len(word) - len(stem) <= 2 * _LONGEST_ENDING for word in words]
    if sum(uses) != 1:
        return None
    return tuple(_STEM + word[len(stem) :] if used else word for word, used in zip(words, uses, strict=True))


def _places(prompt: int, observations: Iterable[Observation]) -> Iterator[_Place]:
    """Each span between the same neighbours counts once for a prompt."""
    seen = set()
    for words, edits in observations:
        found: dict[tuple[int, int], dict[Words, float]] = defaultdict(dict)
        for (start, end, new), change in edits.items():
            if start < end:
                found[start, end][new] = change
            else:  # an insertion has no span of its own, so it hangs on either neighbour
                found[start - 1, start][(words[start - 1], *new)] = change
                found[start, start + 1][(*new, words[start])] = change
        for start, end in _spans(words):
            left, right = _neighbours(words, start, end)
            if (left, words[start:end], right) not in seen:
                seen.add((left, words[start:end], right))
                yield _Place(prompt, left, words[start:end], right, found.get((start, end), {}))


class _Rule:
    """Everything seen of one pattern."""

    def __init__(self, places: list[tuple[_Place, str]], fewest_prompts: int) -> None:
        self._fewest_prompts = fewest_prompts
        self.prompts, self._prompt_of = np.unique([place.prompt for place, _ in places], return_inverse=True)
        self._contexts = np.array([_context(place.left, place.right) for place, _ in places]).T  # [4, I]
        numbers: dict[Words, int] = {}
        successes = [
            (row, numbers.setdefault(general, len(numbers)), change)
            for row, (place, stem) in enumerate(places)
            for new, change in place.replacements.items()
            if (general := _generalise(new, stem)) is not None
        ]
        self._rows, self._columns, self._changes = map(np.array, zip(*successes, strict=True))
        self._replacements = list(numbers)
        self._supporters = np.unique([self.prompts[self._prompt_of[self._rows]], self._columns], axis=1)

    def judge(
        self, left: str, right: str, likeness: Floats, own: int | None
    ) -> Iterator[tuple[Words, Floats]]:
        """Each replacement that prompts besides `own` support, with its statistics."""
        count = len(self._replacements)
        support = np.bincount(self._supporters[1][self._supporters[0] != own], minlength=count)
        if support.max() < self._fewest_prompts:
            return
        prompts = self.prompts[self._prompt_of]
        same = self._contexts == np.array(_context(left, right))[:, None]
        alike = np.array([np.ones(len(prompts), bool), *same, same[0] & same[1]]) & (prompts != own)
        # A prompt has one vote in each kind of context, however often it has the pattern.
        sizes = np.array([np.bincount(self._prompt_of, row) for row in alike])
        votes = alike / np.maximum(sizes, 1)[:, self._prompt_of]
        votes = np.vstack([votes, votes[0] * likeness[prompts]])  # [M, I]
        winning = votes[:, self._rows]
        wins = np.array([np.bincount(self._columns, row, count) for row in winning])  # [M, R]
        changes = np.array([np.bincount(self._columns, row * self._changes, count) for row in winning[:3]])
        trials = votes.sum(axis=1, keepdims=True)
        overall = wins[0] / (trials[0] + 1)
        rates = (wins[1:] + overall) / (trials[1:] + 1)
        amounts = np.log1p([wins[0], *np.broadcast_to(trials[:3], (3, count))])
        table = np.vstack([rates.mean(axis=0), rates, amounts, changes / (wins[:3] + 0.5)]).T
        for column in np.flatnonzero((support >= self._fewest_prompts) & (table[:, 0] >= _LEAST_RATE)):
            yield self._replacements[column], table[column]


def _context(left: str, right: str) -> tuple[int, int, int, int]:
    """The neighbours, and their endings, which stand in for their grammar."""
    return hash(left), hash(right), hash(left[-2:]), hash(right[-2:])


class RuleTable:
    def __init__(self, observations: Mapping[int, Iterable[Observation]]) -> None:
        places = [place for prompt, own in observations.items() for place in _places(prompt, own)]
        self._places: dict[Words, list[tuple[_Place, str]]] = {
            pattern: []
            for place in places
            if place.replacements
            for pattern, stem in _patterns(place.span)
            if any(_generalise(new, stem) is not None for new in place.replacements)
        }
        for place in places:
            for pattern, stem in _patterns(place.span):
                if pattern in self._places:
                    self._places[pattern].append((place, stem))
        self._rules: dict[Words, _Rule] = {}

    def propose(self, words: Words, likeness: Floats, own: int | None) -> Iterator[tuple[Edit, bool, Floats]]:
        """Edits, each with whether a template proposed it, and the rule's statistics.

        `likeness` is that of each training prompt to this one.
        """
        for start, end in _spans(words):
            for pattern, stem in _patterns(words[start:end]):
                if pattern not in self._places:
                    continue
                if pattern not in self._rules:
                    # One prompt can show a synonym, but not a regularity.
                    self._rules[pattern] = _Rule(self._places[pattern], 2 if stem else 1)
                for new, statistics in self._rules[pattern].judge(
                    *_neighbours(words, start, end), likeness, own
                ):
                    filled = tuple(word.replace(_STEM, stem) for word in new)
                    result = Edit(start, end, filled).apply(words)
                    if result != words and len(result) > 2:
                        yield difference(words, result), bool(stem), statistics
