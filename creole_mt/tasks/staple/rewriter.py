"""Expanding one good translation into many, by composing the edits that rules propose for it."""

import heapq
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.staple.estimator import Estimator, Floats
from creole_mt.tasks.staple.knowledge import Knowledge
from creole_mt.tasks.staple.lexicon import MEASURES, Reader
from creole_mt.tasks.staple.rules import STATISTICS
from creole_mt.tasks.staple.words import Edit, Sentence, Words

LONGEST_ANCHOR = 200  # words; a longer one is kept as it is
_MOST_JUDGED, _MOST_COMPOSED = 120, 48  # edits of one anchor
_MOST_TEACHERS = 1_500  # prompts that teach the judging of edits
_WEIGHT_MATTERS = 0.3  # beside the chance of being accepted, for a place in the pool
_KINDS = 6  # of rule: literal or template, from each of three tables
_FEATURES = _KINDS * (STATISTICS + 1) + 2 * MEASURES + 4


class Judged(NamedTuple):
    edit: Edit
    logchance: float  # that the result is accepted
    change: float  # in the log of the weight, if it is


Rewrite = tuple[Judged, ...]


@dataclass
class Rewriter:
    knowledge: Knowledge
    acceptance: Estimator
    preference: Estimator  # the result's share of its own and the anchor's weights

    @classmethod
    def fit(cls, knowledge: Knowledge) -> "Rewriter":
        """Learn to judge edits from each prompt's own set, with that prompt left out of the counts."""
        teachers = [number for number, own in enumerate(knowledge.accepted) if len(own) > 1][:_MOST_TEACHERS]
        features, weights, shares = [], [], []
        for number in tqdm(teachers, "Learning rewrites", unit="prompt", leave=False, disable=None):
            prompt, accepted = knowledge.prompts[number], knowledge.accepted[number]
            reader, anchor = knowledge.reader(prompt.text, number), knowledge.anchors.get(prompt.key)
            bases = [Sentence(anchor).words] if anchor else []
            bases = list(islice(dict.fromkeys([*bases, *accepted]), 2))
            proposed = [_propose(knowledge, base, reader) for base in bases]
            results = [
                (accepted.get(edit.apply(base), 0.0), accepted.get(base, 0.0))
                for base, (edits, _) in zip(bases, proposed, strict=True)
                for edit in edits
            ]
            features.append(np.concatenate([rows for _, rows in proposed]))
            weights.append(np.array([new for new, _ in results]))
            shares.append(np.array([new / (new + old) for new, old in results if new]))
        if not any(map(len, shares)):
            raise CreoleMTError(
                "No rewrite works for more than one prompt. Give more sets, or a model and --no-rewrites."
            )
        return cls(
            knowledge,
            Estimator.fit(features, [(own > 0).astype(float) for own in weights]),
            Estimator.fit([rows[own > 0] for rows, own in zip(features, weights, strict=True)], shares),
        )

    def expand(self, anchor: Words, reader: Reader, count: int) -> list[Rewrite]:
        """The most promising sets of edits that do not overlap, the empty one first."""
        edits, features = _propose(self.knowledge, anchor, reader)
        logchances = -np.logaddexp(0, -self.acceptance.logits(features))
        judged = map(Judged, edits, logchances.tolist(), self.preference.logits(features).tolist())
        pool: list[tuple[float, Rewrite]] = [(0.0, ())]
        for new in heapq.nlargest(_MOST_COMPOSED, judged, key=_promise):
            gain = min(_promise(new), -0.01)  # so that a part always outranks what is built on it
            grown = [
                (promise + gain, (*rewrite, new))
                for promise, rewrite in pool
                if (len(pool) < count or promise + gain > pool[-1][0])
                and not any(new.edit.overlaps(old.edit) for old in rewrite)
            ]
            pool = sorted(pool + grown, key=lambda entry: -entry[0])[:count]
        return [rewrite for _, rewrite in pool]


def _promise(judged: Judged) -> float:
    return judged.logchance + _WEIGHT_MATTERS * judged.change


def _propose(knowledge: Knowledge, words: Words, reader: Reader) -> tuple[list[Edit], Floats]:
    """Edits, and for each: its most and least hopeful rule of each kind, and what it does to the measures."""
    found: dict[Edit, dict[int, list[Floats]]] = {}
    hope: dict[Edit, float] = {}
    likeness = reader.likeness()
    for number, table in enumerate(knowledge.tables if len(words) <= LONGEST_ANCHOR else ()):
        for edit, by_template, statistics in table.propose(words, likeness, reader.own):
            found.setdefault(edit, {}).setdefault(2 * number + by_template, []).append(statistics)
            hope[edit] = max(hope.get(edit, 0.0), statistics[0])
    edits = heapq.nlargest(_MOST_JUDGED, hope, key=hope.__getitem__)
    before = np.array(reader.measure(words))
    features = np.zeros((len(edits), _FEATURES))
    for row, edit in zip(features, edits, strict=True):
        by_kind = np.zeros((_KINDS, STATISTICS + 1))
        for kind, rules in found[edit].items():
            rules.sort(key=lambda statistics: statistics[0])
            by_kind[kind, 0], by_kind[kind, 1:] = rules[0][0], rules[-1]
        shape = edit.end - edit.start, len(edit.words), edit.start == 1, edit.end == len(words) - 1
        row[:] = np.concatenate([by_kind.ravel(), before, reader.measure(edit.apply(words)) - before, shape])
    return edits, features
