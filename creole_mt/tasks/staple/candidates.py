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
from creole_mt.tasks.staple.lexicon import Reader
from creole_mt.tasks.staple.rewriter import Rewrite, Rewriter
from creole_mt.tasks.staple.words import Sentence
from creole_mt.utils.languages import Pair

_REWRITES_OF_ANCHOR = 400
_REWRITES_OF_BEST = (100, 30, 30)  # of the model's first few translations


class Pool(NamedTuple):
    texts: list[str]  # distinct to the scorer
    features: Floats
    scores: Floats  # before any selector: the model's log-probability a piece, or the rewrite's log-chance


class _Candidate(NamedTuple):
    text: str
    origin: str  # the scorer's form of what it was rewritten from, or of itself
    logchance: float
    features: list[float]


@dataclass(frozen=True)
class Judge:
    """A model's opinion of candidates, both ways if `backwards`."""

    model: Model
    pair: Pair
    backwards: bool

    def features(self, prompt: str, texts: Sequence[str], origins: Sequence[int]) -> Floats:
        """The first is the log-probability a piece."""
        prompts = [prompt] * len(texts)
        opinions = [score_targets(self.model, self.pair, prompts, texts)]
        if self.backwards:
            opinions.append(score_targets(self.model, self.pair.reverse, texts, prompts))
        columns = []
        for opinion in opinions:
            logprobs = opinion.logprobs
            columns += [opinion.per_token, logprobs, logprobs - np.logaddexp.reduce(logprobs)]
            columns += [opinion.per_token[origins], logprobs - logprobs[origins]]
        both = sum(opinion.logprobs for opinion in opinions)
        return np.column_stack([*columns, both - np.logaddexp.reduce(both)])


def gather(
    prompt: str,
    anchor: str | None,
    found: Sequence[str],
    reader: Reader,
    rewriter: Rewriter | None,
    judge: Judge | None,
) -> Pool:
    """`found` is the model's list, best first."""
    starts = [(anchor, _REWRITES_OF_ANCHOR)] if anchor else []
    starts += zip(found, [*_REWRITES_OF_BEST, *[1] * len(found)], strict=False)
    pool: dict[str, _Candidate] = {}
    spellings = rewriter.knowledge.spellings if rewriter else {}
    for rank, (text, count) in enumerate(starts, 0 if anchor else 1):
        sentence = Sentence(text)
        rewrites = rewriter.expand(sentence.words, reader, count) if rewriter and count > 1 else [()]
        for candidate in _describe(sentence, rank, rewrites, reader, spellings):
            if "|" not in candidate.text and (key := normalise(candidate.text)).strip():
                pool.setdefault(key, candidate)
    texts = [candidate.text for candidate in pool.values()]
    if not texts:
        return Pool([], np.zeros((0, 0)), np.zeros(0))
    features = np.array([candidate.features for candidate in pool.values()])
    if judge is None:
        return Pool(texts, features, np.array([candidate.logchance for candidate in pool.values()]))
    places, searched = {key: place for place, key in enumerate(pool)}, set(map(normalise, found))
    origins = [places.get(candidate.origin, place) for place, candidate in enumerate(pool.values())]
    opinions = judge.features(prompt, texts, origins)
    return Pool(
        texts, np.column_stack([features, opinions, [key in searched for key in pool]]), opinions[:, 0]
    )


def _describe(
    sentence: Sentence, rank: int, rewrites: Sequence[Rewrite], reader: Reader, spellings: Mapping[str, str]
) -> list[_Candidate]:
    before = reader.measure(sentence.words)
    logchances = np.array([sum(one.logchance for one in rewrite) for rewrite in rewrites])
    changes = np.array([sum(one.change for one in rewrite) for rewrite in rewrites])
    # The more that is likely to be accepted, the less weight is left for each.
    set_size, set_weight = np.logaddexp.reduce(logchances), np.logaddexp.reduce(logchances + changes)
    candidates = []
    for rewrite, logchance, change in zip(rewrites, logchances, changes, strict=True):
        edits, words = sorted(one.edit for one in rewrite), sentence.words
        for edit in reversed(edits):
            words = edit.apply(words)
        each = sorted(one.logchance for one in rewrite) or [0.0]
        after = reader.measure(words)
        features = [
            rank == 0, math.log1p(rank), not edits, len(edits), logchance, each[0], each[-1], change,
            change - set_weight, set_size, set_weight, sum(a.end == b.start for a, b in pairwise(edits)),
            *after, *(new - old for new, old in zip(after, before, strict=True)),
        ]  # fmt: skip
        text = sentence.edited(edits, spellings) if edits else sentence.text
        candidates.append(_Candidate(text, normalise(sentence.text), logchance, features))
    return candidates
