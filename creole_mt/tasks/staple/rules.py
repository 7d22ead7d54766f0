"""Paraphrase rules, with each one's smoothed success rate in contexts like the one at hand.

A rule's pattern is a span of words, or a template in which one word's stem is free, such as
`você *a` for `tu *as`. Counts are kept by prompt, so that a prompt can be left out of its own counts.
Shapes: I occurrences of a pattern, R replacements, M kinds of context.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.tasks.staple.edit_extraction import ObservedEdits, is_short
from creole_mt.tasks.staple.words import END, START, Edit, Words, difference

Floats = NDArray[np.float64]

NUM_RULE_FEATURES = 14  # the first is the rule's mean success rate
_STEM = " *"
_MIN_STEM, _MAX_SUFFIX, _MAX_TEMPLATE_WORDS = 3, 3, 3
_MIN_SUCCESS_RATE = 0.02


class _Occurrence(NamedTuple):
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
    for index, word in enumerate(span if len(span) <= _MAX_TEMPLATE_WORDS else ()):
        shortest = max(len(word) - _MAX_SUFFIX, _MIN_STEM)
        for cut in range(shortest, len(word) + (len(span) > 1)):
            yield (*span[:index], _STEM + word[cut:], *span[index + 1 :]), word[:cut]


def _generalise(words: Words, stem: str) -> Words | None:
    """The replacement with its stem freed; None if it does not use the stem once."""
    if not stem:
        return words
    uses = [word.startswith(stem) and len(word) - len(stem) <= 2 * _MAX_SUFFIX for word in words]
    if sum(uses) != 1:
        return None
    return tuple(_STEM + word[len(stem) :] if used else word for word, used in zip(words, uses, strict=True))


def _occurrences(prompt: int, observations: Iterable[ObservedEdits]) -> Iterator[_Occurrence]:
    """Each span between the same neighbours counts once for a prompt."""
    seen = set()
    for words, edits in observations:
        found: dict[tuple[int, int], dict[Words, float]] = defaultdict(dict)
        for (start, end, new), log_ratio in edits.items():
            if start < end:
                found[start, end][new] = log_ratio
            else:  # an insertion has no span of its own, so it hangs on either neighbour
                found[start - 1, start][(words[start - 1], *new)] = log_ratio
                found[start, start + 1][(*new, words[start])] = log_ratio
        for start, end in _spans(words):
            left, right = _neighbours(words, start, end)
            if (left, words[start:end], right) not in seen:
                seen.add((left, words[start:end], right))
                yield _Occurrence(prompt, left, words[start:end], right, found.get((start, end), {}))


class _Rule:
    """The occurrences of one pattern, and the replacements that were accepted for it."""

    def __init__(self, occurrences: list[tuple[_Occurrence, str]], min_support: int) -> None:
        self._min_support = min_support
        self.prompts, self._prompt_of = np.unique(
            [occurrence.prompt for occurrence, _ in occurrences], return_inverse=True
        )
        self._contexts = np.array(
            [_context(occurrence.left, occurrence.right) for occurrence, _ in occurrences]
        ).T  # [4, I]
        ids: dict[Words, int] = {}
        successes = [
            (row, ids.setdefault(general, len(ids)), log_ratio)
            for row, (occurrence, stem) in enumerate(occurrences)
            for new, log_ratio in occurrence.replacements.items()
            if (general := _generalise(new, stem)) is not None
        ]
        self._rows, self._columns, self._log_ratios = map(np.array, zip(*successes, strict=True))
        self._replacements = list(ids)
        self._supporters = np.unique([self.prompts[self._prompt_of[self._rows]], self._columns], axis=1)

    def score(
        self, left: str, right: str, similarities: Floats, excluded: int | None
    ) -> Iterator[tuple[Words, Floats]]:
        """Each replacement that prompts besides `excluded` support, with its features."""
        count = len(self._replacements)
        support = np.bincount(self._supporters[1][self._supporters[0] != excluded], minlength=count)
        if support.max() < self._min_support:
            return
        prompts = self.prompts[self._prompt_of]
        same = self._contexts == np.array(_context(left, right))[:, None]
        matching = np.array([np.ones(len(prompts), bool), *same, same[0] & same[1]]) & (prompts != excluded)
        # A prompt has one vote in each kind of context, however often it has the pattern.
        sizes = np.array([np.bincount(self._prompt_of, row) for row in matching])
        votes = matching / np.maximum(sizes, 1)[:, self._prompt_of]
        votes = np.vstack([votes, votes[0] * similarities[prompts]])  # [M, I]
        success_votes = votes[:, self._rows]
        success_counts = np.array([np.bincount(self._columns, row, count) for row in success_votes])  # [M, R]
        log_ratios = np.array(
            [np.bincount(self._columns, row * self._log_ratios, count) for row in success_votes[:3]]
        )
        trials = votes.sum(axis=1, keepdims=True)
        overall = success_counts[0] / (trials[0] + 1)
        success_rates = (success_counts[1:] + overall) / (trials[1:] + 1)
        log_counts = np.log1p([success_counts[0], *np.broadcast_to(trials[:3], (3, count))])
        table = np.vstack(
            [success_rates.mean(axis=0), success_rates, log_counts, log_ratios / (success_counts[:3] + 0.5)]
        ).T
        for column in np.flatnonzero((support >= self._min_support) & (table[:, 0] >= _MIN_SUCCESS_RATE)):
            yield self._replacements[column], table[column]


def _context(left: str, right: str) -> tuple[int, int, int, int]:
    """The neighbours, and their suffixes, which stand in for their grammar."""
    return hash(left), hash(right), hash(left[-2:]), hash(right[-2:])


class RuleSet:
    def __init__(self, observations: Mapping[int, Iterable[ObservedEdits]]) -> None:
        occurrences = [
            occurrence for prompt, seen in observations.items() for occurrence in _occurrences(prompt, seen)
        ]
        self._occurrences: dict[Words, list[tuple[_Occurrence, str]]] = {
            pattern: []
            for occurrence in occurrences
            if occurrence.replacements
            for pattern, stem in _patterns(occurrence.span)
            if any(_generalise(new, stem) is not None for new in occurrence.replacements)
        }
        for occurrence in occurrences:
            for pattern, stem in _patterns(occurrence.span):
                if pattern in self._occurrences:
                    self._occurrences[pattern].append((occurrence, stem))
        self._rules: dict[Words, _Rule] = {}

    def propose(
        self, words: Words, similarities: Floats, excluded: int | None
    ) -> Iterator[tuple[Edit, bool, Floats]]:
        """Edits, each with whether a template proposed it, and the rule's features.

        `similarities` are those of each training prompt to this one.
        """
        for start, end in _spans(words):
            for pattern, stem in _patterns(words[start:end]):
                if pattern not in self._occurrences:
                    continue
                if pattern not in self._rules:
                    # One prompt can show a synonym, but not a regularity.
                    self._rules[pattern] = _Rule(self._occurrences[pattern], 2 if stem else 1)
                for new, features in self._rules[pattern].score(
                    *_neighbours(words, start, end), similarities, excluded
                ):
                    filled = tuple(word.replace(_STEM, stem) for word in new)
                    result = Edit(start, end, filled).apply(words)
                    if result != words and len(result) > 2:
                        yield difference(words, result), bool(stem), features
