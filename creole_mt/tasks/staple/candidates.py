"""A prompt's pool of candidates, from search and from rewriting anchors, with the features of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from creole_mt.inference.forced_decoding import score_targets
from creole_mt.metrics.weighted_f1 import normalise
from creole_mt.model.io import Model
from creole_mt.tasks.staple.estimator import Floats
from creole_mt.tasks.staple.lexicon import LexicalFeatures
from creole_mt.tasks.staple.rewriter import Rewrite, Rewriter
from creole_mt.tasks.staple.words import Sentence
from creole_mt.utils.languages import Pair

_REWRITES_OF_ANCHOR = 400
_REWRITES_OF_BEST = (100, 30, 30)  # of the model's first few translations


class Pool(NamedTuple):
    texts: list[str]  # distinct after STAPLE's normalisation
    features: Floats
    scores: Floats  # for the baselines: the model's log-probability per token, or else the rewrite's


class _Candidate(NamedTuple):
    text: str
    origin: str  # the normalised text that it was rewritten from, or its own
    logprob: float
    features: list[float]


@dataclass(frozen=True)
class Rescorer:
    """N-best rescoring by forced decoding: log p(target | source) and, if `backwards`, the reverse too."""

    model: Model
    pair: Pair
    backwards: bool

    def features(self, prompt: str, texts: Sequence[str], origins: Sequence[int]) -> Floats:
        """[candidates, features]. The first column is the log-probability per token."""
        prompts = [prompt] * len(texts)
        model_scores = [score_targets(self.model, self.pair, prompts, texts)]
        if self.backwards:
            model_scores.append(score_targets(self.model, self.pair.reverse, texts, prompts))
        columns = []
        for direction in model_scores:
            logprobs = direction.logprobs
            columns += [direction.per_token, logprobs, logprobs - np.logaddexp.reduce(logprobs)]
            columns += [direction.per_token[origins], logprobs - logprobs[origins]]
        joint = sum(direction.logprobs for direction in model_scores)
        return np.column_stack([*columns, joint - np.logaddexp.reduce(joint)])


def build_pool(
    prompt: str,
    anchor: str | None,
    nbest: Sequence[str],
    lexical: LexicalFeatures,
    rewriter: Rewriter | None,
    rescorer: Rescorer | None,
) -> Pool:
    """The anchor, the model's n-best list and their rewrites, without duplicates."""
    originals = [(anchor, _REWRITES_OF_ANCHOR)] if anchor else []
    originals += zip(nbest, [*_REWRITES_OF_BEST, *[1] * len(nbest)], strict=False)
    pool: dict[str, _Candidate] = {}
    truecase = rewriter.training_sets.truecase if rewriter else {}
    for rank, (text, count) in enumerate(originals, 0 if anchor else 1):
        sentence = Sentence(text)
        rewrites = rewriter.expand(sentence.words, lexical, count) if rewriter and count > 1 else [()]
        for candidate in _featurize(sentence, rank, rewrites, lexical, truecase):
            if "|" not in candidate.text and (key := normalise(candidate.text)).strip():
                pool.setdefault(key, candidate)
    texts = [candidate.text for candidate in pool.values()]
    if not texts:
        return Pool([], np.zeros((0, 0)), np.zeros(0))
    features = np.array([candidate.features for candidate in pool.values()])
    if rescorer is None:
        return Pool(texts, features, np.array([candidate.logprob for candidate in pool.values()]))
    indices, searched = {key: index for index, key in enumerate(pool)}, set(map(normalise, nbest))
    origins = [indices.get(candidate.origin, index) for index, candidate in enumerate(pool.values())]
    model_scores = rescorer.features(prompt, texts, origins)
    return Pool(
        texts,
        np.column_stack([features, model_scores, [key in searched for key in pool]]),
        model_scores[:, 0],
    )


def _featurize(
    sentence: Sentence,
    rank: int,
    rewrites: Sequence[Rewrite],
    lexical: LexicalFeatures,
    truecase: Mapping[str, str],
) -> list[_Candidate]:
    before = lexical.compute(sentence.words)
    logprobs = np.array([sum(one.logprob for one in rewrite) for rewrite in rewrites])
    log_weight_ratios = np.array([sum(one.log_weight_ratio for one in rewrite) for rewrite in rewrites])
    # The more that is likely to be accepted, the less weight is left for each.
    set_size, set_weight = np.logaddexp.reduce(logprobs), np.logaddexp.reduce(logprobs + log_weight_ratios)
    candidates = []
    for rewrite, logprob, log_weight_ratio in zip(rewrites, logprobs, log_weight_ratios, strict=True):
        edits, words = sorted(one.edit for one in rewrite), sentence.words
        for edit in reversed(edits):
            words = edit.apply(words)
        edit_logprobs = sorted(one.logprob for one in rewrite) or [0.0]
        after = lexical.compute(words)
        features = [
            rank == 0, math.log1p(rank), not edits, len(edits), logprob, edit_logprobs[0], edit_logprobs[-1],
            log_weight_ratio, log_weight_ratio - set_weight, set_size, set_weight,
            sum(a.end == b.start for a, b in pairwise(edits)),
            *after, *(new - old for new, old in zip(after, before, strict=True)),
        ]  # fmt: skip
        text = sentence.edited(edits, truecase) if edits else sentence.text
        candidates.append(_Candidate(text, normalise(sentence.text), logprob, features))
    return candidates
