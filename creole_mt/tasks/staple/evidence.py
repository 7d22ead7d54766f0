"""What training prompts show about edits: which ones turn a good translation into another."""

import math
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from creole_mt.data.staple_files import Prompt
from creole_mt.tasks.staple.words import Edit, Sentence, Words, difference, is_unspaced

_LONGEST_SPAN = 4  # words, or twice as many characters of a script without spaces
_MOST_BASES = 24
_LEAST_WEIGHT = 1e-6


class Observation(NamedTuple):
    """A sentence, and the edits seen to work on it, each with the log of how it changes the weight."""

    words: Words
    edits: dict[Edit, float]


def is_short(span: Words) -> bool:
    return len(span) <= _LONGEST_SPAN or len(span) - sum(map(is_unspaced, span)) / 2 <= _LONGEST_SPAN


def accepted_words(prompt: Prompt) -> dict[Words, float]:
    """The set's sentences with their weights, heaviest first."""
    weights: dict[Words, float] = {}
    for text, weight in sorted(prompt.translations, key=lambda entry: -entry[1]):
        weights.setdefault(Sentence(text).words, max(weight, _LEAST_WEIGHT))
    return weights


def within_set(accepted: Mapping[Words, float]) -> Iterator[Observation]:
    """A set is mostly a few choices multiplied out, so a few of its sentences show all its edits."""
    covered: set[tuple[str, str]] = set()
    bases = 0
    for base, weight in accepted.items():
        if covered.issuperset(pairwise(base)):
            continue
        covered.update(pairwise(base))
        edits = ((difference(base, other), own) for other, own in accepted.items() if other != base)
        yield Observation(
            base,
            {
                edit: math.log(own / weight)
                for edit, own in edits
                if _fits(base, edit) and not _is_two_edits(base, edit, accepted)
            },
        )
        if (bases := bases + 1) == _MOST_BASES:
            return


def between(old: Words, new: Words) -> Observation:
    """The edits that lead from one translation to another, taken to work each alone."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    edits = [Edit(start, end, new[low:high]) for tag, start, end, low, high in blocks if tag != "equal"]
    # A move shows as a deletion and an insertion, neither of which works alone.
    if len(edits) > 1 and any(set(a.words) & set(old[b.start : b.end]) for a in edits for b in edits):
        edits = [difference(old, new)]
    return Observation(old, {edit: 0.0 for edit in edits if _fits(old, edit)})


def _fits(base: Words, edit: Edit) -> bool:
    return is_short(edit.words) and is_short(base[edit.start : edit.end])


def _is_two_edits(base: Words, edit: Edit, accepted: Mapping[Words, float]) -> bool:
    """Whether the edit's two halves each work alone, so that composing will find it."""
    whole = edit.apply(base)
    for middle in range(edit.start, edit.end + 1):
        for cut in range(len(edit.words) + 1):
            halves = Edit(edit.start, middle, edit.words[:cut]), Edit(middle, edit.end, edit.words[cut:])
            if all(
                (result := half.apply(base)) in accepted and result not in (base, whole) for half in halves
            ):
                return True
    return False
