"""Edit extraction: the phrase substitutions that turn one accepted translation into another."""

import math
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from creole_mt.data.staple_files import Prompt
from creole_mt.tasks.staple.words import Edit, Sentence, Words, difference, is_unspaced

_MAX_SPAN = 4  # words, or twice as many characters of a script without spaces
_MAX_BASES = 24
_MIN_WEIGHT = 1e-6


class ObservedEdits(NamedTuple):
    """A sentence and its accepted edits, each with the log of the new weight over the old."""

    words: Words
    edits: dict[Edit, float]


def is_short(span: Words) -> bool:
    return len(span) <= _MAX_SPAN or len(span) - sum(map(is_unspaced, span)) / 2 <= _MAX_SPAN


def accepted_sentences(prompt: Prompt) -> dict[Words, float]:
    """The set's sentences with their weights, heaviest first."""
    weights: dict[Words, float] = {}
    for text, weight in sorted(prompt.translations, key=lambda entry: -entry[1]):
        weights.setdefault(Sentence(text).words, max(weight, _MIN_WEIGHT))
    return weights


def edits_within_set(accepted: Mapping[Words, float]) -> Iterator[ObservedEdits]:
    """A set is mostly a few choices multiplied out, so a few of its sentences show all its edits."""
    covered: set[tuple[str, str]] = set()
    bases = 0
    for base, weight in accepted.items():
        if covered.issuperset(pairwise(base)):
            continue
        covered.update(pairwise(base))
        edits = (
            (difference(base, other), other_weight)
            for other, other_weight in accepted.items()
            if other != base
        )
        yield ObservedEdits(
            base,
            {
                edit: math.log(other_weight / weight)
                for edit, other_weight in edits
                if _is_short_edit(base, edit) and not _is_two_edits(base, edit, accepted)
            },
        )
        if (bases := bases + 1) == _MAX_BASES:
            return


def edits_between(old: Words, new: Words) -> ObservedEdits:
    """The edits that lead from one translation to another, taken to work each alone."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    edits = [Edit(start, end, new[low:high]) for tag, start, end, low, high in blocks if tag != "equal"]
    # A move shows as a deletion and an insertion, neither of which works alone.
    if len(edits) > 1 and any(set(a.words) & set(old[b.start : b.end]) for a in edits for b in edits):
        edits = [difference(old, new)]
    return ObservedEdits(old, {edit: 0.0 for edit in edits if _is_short_edit(old, edit)})


def _is_short_edit(base: Words, edit: Edit) -> bool:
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
