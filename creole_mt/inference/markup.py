"""Markup projection: carrying tags, bullets, emoji and other marks around the model.

The model translates the sentence without them, so bold type or an emoji never changes a translation. The
marks cut the source into *runs* of words. Each word of the translation is aligned with a run, in order, and
the marks go back between the runs.

A *template* is text in which a control character stands for each protected span and each mark. Input has no
control characters by then, so none can be mistaken for these.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from creole_mt.inference.forced_decoding import token_logprobs
from creole_mt.model.io import Model
from creole_mt.utils.languages import Pair

SLOT = "\x01"  # a protected span
MARK = "\x02"
CLOSING_MARK = "\x03"
JOINING_MARK = "\x04"  # parts two words with no space, as the slash does in and/or
CAPITALS_ON, CAPITALS_OFF = "\x0e", "\x0f"  # around words that were emphasized with capitals
MARKS = MARK + CLOSING_MARK + JOINING_MARK + CAPITALS_ON + CAPITALS_OFF

_WITHIN_WORD = MARKS.replace(JOINING_MARK, "")
_LETTERS = r"[\p{L}\p{M}\p{N}]++"
_LINK = rf"[{_WITHIN_WORD}]*+['’-]?+[{_WITHIN_WORD}]*+"
_WORD = regex.compile(rf"({SLOT}(?:['’]{_LETTERS})?+|{_LETTERS}(?:{_LINK}{_LETTERS})*+)")
_NOT_MARKS = regex.compile(f"[^{MARKS}]+")
_FIRST_CLOSING = regex.compile(f"(?=[{CLOSING_MARK}{CAPITALS_OFF}])|$")
_REMOVE_MARKS = str.maketrans({**dict.fromkeys(MARKS), JOINING_MARK: " "})
_SPACE_BEFORE_STOP = regex.compile(r" (?=[.,;:!?]++(?!\w))")

# Where a mark stands between two words: `word`, AFTER_WORD, `,`, AFTER_STOP, space, ALONE, space, and so on.
_AFTER_WORD, _AFTER_STOP, _ALONE, _BEFORE_QUOTE, _BEFORE_WORD = range(5)
_MIN_SHARED_WORDS = 0.5
_MAX_RUNS_TO_ALIGN = 16  # Each run costs a forward pass. Beyond this, position alone decides.
_POSITION_WEIGHT = 4.0  # in log-probability, for a word that is a whole sentence away from its run
_EMPTY_PAIR_COST, _EMPTY_RUN_COST = 20.0, 0.5  # A link with no words in it would vanish.


def without_marks(template: str) -> str:
    text = template.translate(_REMOVE_MARKS)
    return " ".join(text.split()) if text == template else _SPACE_BEFORE_STOP.sub("", " ".join(text.split()))


def has_words(text: str) -> bool:
    return bool(_WORD.search(text))


class Layout(NamedTuple):
    """A source as runs of words, and the marks around them."""

    runs: list[str]  # without marks
    boundaries: list[list[tuple[int, str]]]  # one more than the runs; each has (place, marks) in order


def lay_out(template: str) -> Layout:
    parts = _WORD.split(f" {template} ")
    gaps, words = parts[::2], parts[1::2]
    for index, word in enumerate(words):
        # A translation has no place that answers to the middle of a word, so such marks move to its edges.
        if inner := _NOT_MARKS.sub("", word):
            opening, closing = _FIRST_CLOSING.split(inner, maxsplit=1)
            gaps[index], gaps[index + 1] = gaps[index] + opening, closing + gaps[index + 1]
    runs: list[list[str]] = [[gaps[0]]]
    boundaries = [_places(gaps[0])]
    for count, (word, gap) in enumerate(zip(words, gaps[1:], strict=True), 1):
        runs[-1] += [word, gap]
        if (marks := _places(gap)) or count == len(words):
            boundaries.append(marks)
            runs.append([])
    return Layout([without_marks("".join(run)) for run in runs[:-1]], boundaries)


def _places(gap: str) -> list[tuple[int, str]]:
    if not _NOT_MARKS.sub("", gap):
        return []
    left, *others = gap.replace(JOINING_MARK, JOINING_MARK + " ").split(" ")
    if not others:  # as in `word—word`
        others = [left[len(left.rstrip(MARKS)) :]]
        left = left.rstrip(MARKS)
    *middle, right = others
    outer_left, outer_right = left.lstrip(MARKS), right.rstrip(MARKS)
    places = [
        (_AFTER_WORD, left[: len(left) - len(outer_left)]),
        (_AFTER_STOP, outer_left),
        *((_ALONE, chunk) for chunk in middle),
        (_BEFORE_QUOTE, outer_right),
        (_BEFORE_WORD, right[len(outer_right) :]),
    ]
    return [(place, marks) for place, text in places if (marks := _NOT_MARKS.sub("", text))]


class Projection(NamedTuple):
    """A translation that is waiting for its source's marks."""

    layout: Layout
    stand_ins: Sequence[str]  # for the source's slots
    output: str  # with slots
    slots: Sequence[int]  # the source's slot for each of the output's
    pinned: Sequence[bool]  # whether each of the source's slots must stay within its run


def project(projections: Sequence[Projection], model: Model, pair: Pair) -> list[str]:
    """Each output, as a template with the source's marks in the source's order."""
    templates = []
    for one, affinity in zip(projections, _affinities(projections, model, pair), strict=True):
        parts = _WORD.split(f" {one.output} ")
        gaps, words = parts[::2], parts[1::2]
        run_of_slot = [run for run, text in enumerate(one.layout.runs) for _ in range(text.count(SLOT))]
        positions = [index for index, word in enumerate(words) if word[0] == SLOT]
        pinned = set()
        for position, slot in zip(positions, one.slots, strict=True):
            affinity[run_of_slot[slot], position] += 1e6 if one.pinned[slot] else 20.0
            pinned |= {position} if one.pinned[slot] else set()
        placed: dict[int, list[tuple[int, str]]] = {}
        for cut, marks in zip(
            _best_cuts(affinity, _empty_costs(one.layout)), one.layout.boundaries, strict=True
        ):
            placed.setdefault(cut, []).extend(marks)
        for cut, marks in placed.items():
            # Joining two numbers would make one that the source does not have.
            may_join = not {cut - 1, cut} <= pinned
            gaps[cut] = _fill_gap(gaps[cut], marks, may_join) if marks else gaps[cut]
        templates.append("".join(chain(*zip(gaps, [*words, ""], strict=True))).strip(" "))
    return templates


def _affinities(projections: Sequence[Projection], model: Model, pair: Pair) -> list[NDArray[np.float64]]:
    """[runs, words] for each: how well each word of the output goes with each run of the source.

    An n-best list's entries share most words. So one that is much like the list's first takes its alignment.
    """
    words, donors, first = [_WORD.findall(one.output) for one in projections], [], 0
    for index, one in enumerate(projections):
        if one[:2] != projections[first][:2]:
            first = index
        shared = sum(map(set(words[first]).__contains__, words[index]))
        donors.append(first if shared >= _MIN_SHARED_WORDS * len(words[index]) else index)
    aligned = sorted(set(donors))
    losses = dict(
        zip(aligned, _occlusion_losses([projections[n] for n in aligned], model, pair), strict=True)
    )
    affinities = []
    for one, own, donor in zip(projections, words, donors, strict=True):
        affinity, places = _closeness(one.layout.runs, len(own)), defaultdict(list)
        for place, word in enumerate(words[donor]):
            places[word].append(place)
        for position, word in enumerate(own):
            if word in places:
                expected = position * len(words[donor]) / len(own)
                affinity[:, position] += losses[donor][:, min(places[word], key=lambda n: abs(n - expected))]
        affinities.append(affinity)
    return affinities


def _occlusion_losses(
    projections: Sequence[Projection], model: Model, pair: Pair
) -> list[NDArray[np.float64]]:
    """Word alignment by occlusion: [runs, words] of the log-probability that a word loses without a run."""
    encode = model.vocabulary.encode
    sources: list[list[int]] = []
    targets: list[list[int]] = []
    word_lengths: list[list[int]] = []
    for one in projections:
        word_lengths.append([])
        if 1 < len(one.layout.runs) <= _MAX_RUNS_TO_ALIGN:
            runs = fill_slots("\n".join(one.layout.runs), one.stand_ins).split("\n")
            parts = _WORD.split(one.output)
            words = "\n".join(word + gap.rstrip() for word, gap in zip(parts[1::2], parts[2::2], strict=True))
            tokens = encode(fill_slots(words, [one.stand_ins[slot] for slot in one.slots]).split("\n"), True)
            word_lengths[-1] = list(map(len, tokens))
            occluded = [runs[:index] + runs[index + 1 :] for index in range(len(runs))]
            sources += encode([" ".join(kept) for kept in [runs, *occluded]])
            targets += [list(chain(*tokens))] * (len(runs) + 1)
    scores, results = iter(token_logprobs(model, pair, sources, targets)), []
    for one, lengths in zip(projections, word_lengths, strict=True):
        by_word = np.zeros((len(one.layout.runs), len(_WORD.findall(one.output))))
        if lengths:
            whole, *without = map(np.array, islice(scores, len(one.layout.runs) + 1))
            losses = np.maximum(whole - np.array(without), 0)  # [runs, tokens]
            for word, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True)):
                by_word[:, word] = losses[:, end - length : end].sum(axis=1)
        results.append(by_word)
    return results


def _closeness(runs: Sequence[str], words: int) -> NDArray[np.float64]:
    """[runs, words]: 0 where a word is as far through its sentence as a run is, and less further away."""
    sizes = np.array([len(_WORD.findall(run)) for run in runs])[:, None]
    ends, position = sizes.cumsum(axis=0) / sizes.sum(), (np.arange(words) + 0.5) / words
    distance = np.maximum(ends - sizes / sizes.sum() - position, position - ends)
    return -_POSITION_WEIGHT * np.maximum(distance, 0)


def _empty_costs(layout: Layout) -> list[float]:
    """For each run, the cost of giving it no words."""
    ends = [marks[0][1][0] if marks else "" for marks in layout.boundaries[1:]]
    return [_EMPTY_PAIR_COST if end in (CLOSING_MARK, CAPITALS_OFF) else _EMPTY_RUN_COST for end in ends]


def _best_cuts(affinity: NDArray[np.float64], empty_costs: Sequence[float]) -> list[int]:
    """Viterbi search for a monotone alignment. It gives the number of words before each boundary."""
    words = affinity.shape[1]
    best = [0.0] + [-np.inf] * words  # the score of giving this many words to the runs so far
    starts = []
    for row, empty_cost in zip(affinity, empty_costs, strict=True):
        sums = [0.0, *row.cumsum().tolist()]
        start, scores, chosen = 0, [], []
        for end in range(words + 1):
            if end and best[end - 1] - sums[end - 1] > best[start] - sums[start]:
                start = end - 1
            filled = best[start] + sums[end] - sums[start] if end else -np.inf
            empty = best[end] - empty_cost
            scores.append(max(filled, empty))
            chosen.append(start if filled > empty else end)
        best = scores
        starts.append(chosen)
    cuts = [words]
    for chosen in reversed(starts):
        cuts.append(chosen[cuts[-1]])
    return cuts[::-1]


def _fill_gap(gap: str, marks: Sequence[tuple[int, str]], may_join: bool) -> str:
    """Put marks among the punctuation between two words of the translation, keeping their order."""
    at: list[list[str]] = [[] for _ in range(5)]
    for place, (_, text) in zip(accumulate((place for place, _ in marks), max), marks, strict=True):
        at[place].append(text)
    left, *middle, right = gap.split(" ") if " " in gap else (gap, "")
    left = "".join([*at[_AFTER_WORD], left, *at[_AFTER_STOP]])
    right = "".join([*at[_BEFORE_QUOTE], right, *at[_BEFORE_WORD]])
    middle = middle + at[_ALONE] if left else at[_ALONE] + middle
    joined = " " not in gap or (may_join and left.endswith(JOINING_MARK))
    return left + right if joined and not middle else " ".join([left, *middle, right])


def fill_slots(template: str, texts: Sequence[str]) -> str:
    return "".join(chain(*zip(template.split(SLOT), [*texts, ""], strict=True)))
