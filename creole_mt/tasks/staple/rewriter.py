"""Rule-based paraphrasing: a beam search over combinations of the edits that rules propose."""

import heapq
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.staple.estimator import Estimator, Floats
from creole_mt.tasks.staple.lexicon import NUM_LEXICAL_FEATURES, LexicalFeatures
from creole_mt.tasks.staple.rules import NUM_RULE_FEATURES
from creole_mt.tasks.staple.training_sets import TrainingSets
from creole_mt.tasks.staple.words import Edit, Sentence, Words
from creole_mt.utils.arguments import argument

MAX_ANCHOR_WORDS = 200  # words; a longer one is kept as it is
_MAX_SCORED, _MAX_COMPOSED = 120, 48  # edits of one anchor
_MAX_TRAINING_PROMPTS = 1_500
_WEIGHT_COEFFICIENT = 0.3  # of an edit's log weight ratio, beside its log-probability, in its priority
_RULE_KINDS = 6  # literal or template, from each of three rule sets
_NUM_FEATURES = _RULE_KINDS * (NUM_RULE_FEATURES + 1) + 2 * NUM_LEXICAL_FEATURES + 4


class ScoredEdit(NamedTuple):
    edit: Edit
    logprob: float  # that the result is accepted
    log_weight_ratio: float  # of the result's weight to the original's, if it is accepted


Rewrite = tuple[ScoredEdit, ...]


@dataclass
class Rewriter:
    training_sets: TrainingSets
    acceptance: Estimator
    preference: Estimator  # the result's share of its own and the anchor's weights

    @classmethod
    def fit(cls, training_sets: TrainingSets) -> "Rewriter":
        """Learn to score edits from each prompt's own set, with that prompt left out of the counts."""
        indices = [index for index, one in enumerate(training_sets.accepted) if len(one) > 1][
            :_MAX_TRAINING_PROMPTS
        ]
        features, weights, shares = [], [], []
        for index in tqdm(indices, "Learning rewrites", unit="prompt", leave=False, disable=None):
            prompt, accepted = training_sets.prompts[index], training_sets.accepted[index]
            lexical, anchor = (
                training_sets.lexical_features(prompt.text, index),
                training_sets.anchors.get(prompt.key),
            )
            bases = [Sentence(anchor).words] if anchor else []
            bases = list(islice(dict.fromkeys([*bases, *accepted]), 2))
            proposed = [_propose(training_sets, base, lexical) for base in bases]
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
                "No rewrite works for more than one prompt. "
                f"Give more sets, or a model and {argument('rewrites', False, flag='no-rewrites')}."
            )
        return cls(
            training_sets,
            Estimator.fit(features, [(one > 0).astype(float) for one in weights]),
            Estimator.fit([rows[one > 0] for rows, one in zip(features, weights, strict=True)], shares),
        )

    def expand(self, anchor: Words, lexical: LexicalFeatures, count: int) -> list[Rewrite]:
        """The best `count` sets of edits that do not overlap, the empty one first."""
        edits, features = _propose(self.training_sets, anchor, lexical)
        logprobs = -np.logaddexp(0, -self.acceptance.logits(features))
        scored = map(ScoredEdit, edits, logprobs.tolist(), self.preference.logits(features).tolist())
        beam: list[tuple[float, Rewrite]] = [(0.0, ())]
        for new in heapq.nlargest(_MAX_COMPOSED, scored, key=_priority):
            gain = min(_priority(new), -0.01)  # so that a part always outranks what is built on it
            grown = [
                (priority + gain, (*rewrite, new))
                for priority, rewrite in beam
                if (len(beam) < count or priority + gain > beam[-1][0])
                and not any(new.edit.overlaps(old.edit) for old in rewrite)
            ]
            beam = sorted(beam + grown, key=lambda entry: -entry[0])[:count]
        return [rewrite for _, rewrite in beam]


def _priority(scored: ScoredEdit) -> float:
    return scored.logprob + _WEIGHT_COEFFICIENT * scored.log_weight_ratio


def _propose(
    training_sets: TrainingSets, words: Words, lexical: LexicalFeatures
) -> tuple[list[Edit], Floats]:
    """Edits, with features: the best and worst rule of each kind, and the change in lexical features."""
    found: dict[Edit, dict[int, list[Floats]]] = {}
    best_rate: dict[Edit, float] = {}
    similarities = lexical.similarities()
    for index, rule_set in enumerate(training_sets.rule_sets if len(words) <= MAX_ANCHOR_WORDS else ()):
        for edit, by_template, rule_features in rule_set.propose(words, similarities, lexical.excluded):
            found.setdefault(edit, {}).setdefault(2 * index + by_template, []).append(rule_features)
            best_rate[edit] = max(best_rate.get(edit, 0.0), rule_features[0])
    edits = heapq.nlargest(_MAX_SCORED, best_rate, key=best_rate.__getitem__)
    before = np.array(lexical.compute(words))
    features = np.zeros((len(edits), _NUM_FEATURES))
    for row, edit in zip(features, edits, strict=True):
        by_kind = np.zeros((_RULE_KINDS, NUM_RULE_FEATURES + 1))
        for kind, rules in found[edit].items():
            rules.sort(key=lambda rule_features: rule_features[0])
            by_kind[kind, 0], by_kind[kind, 1:] = rules[0][0], rules[-1]
        shape = edit.end - edit.start, len(edit.words), edit.start == 1, edit.end == len(words) - 1
        row[:] = np.concatenate([by_kind.ravel(), before, lexical.compute(edit.apply(words)) - before, shape])
    return edits, features
