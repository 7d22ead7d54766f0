"""A selector: from prompts, through pools of candidates, to the sets worth submitting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from tqdm import tqdm

from creole_mt.data.staple_files import Prompt
from creole_mt.errors import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.metrics.weighted_f1 import Match, accepted_weights, normalise
from creole_mt.search.options import SearchOptions
from creole_mt.tasks.staple.candidates import Judge, Pool, gather
from creole_mt.tasks.staple.estimator import Estimator
from creole_mt.tasks.staple.knowledge import Knowledge
from creole_mt.tasks.staple.rewriter import Rewriter
from creole_mt.tasks.staple.selection import RULES, Baselines, by_expected_f1
from creole_mt.utils.languages import Pair

_PROMPTS_AT_ONCE = 200


@dataclass(frozen=True)
class ModelUse:
    """How a model makes and judges candidates."""

    pair: Pair
    searches: list[SearchOptions]
    backwards: bool


@dataclass
class Proposer:
    knowledge: Knowledge
    rewriter: Rewriter | None
    model_use: ModelUse | None

    def pools(
        self, prompts: Sequence[Prompt], anchors: Mapping[str, str], engine: Engine | None
    ) -> Iterator[Pool]:
        """A prompt that the selector has learnt from is left out of its own counts."""
        use = self.model_use
        judge = Judge(engine.model, use.pair, use.backwards) if engine and use else None
        known = {(prompt.key, prompt.text): number for number, prompt in enumerate(self.knowledge.prompts)}
        with tqdm(desc="Candidates", total=len(prompts), unit="prompt", leave=False, disable=None) as bar:
            for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
                block = prompts[start : start + _PROMPTS_AT_ONCE]
                texts = [prompt.text for prompt in block]
                lists = engine.pooled(texts, use.pair, use.searches, None) if engine and use else None
                for place, prompt in enumerate(block):
                    reader = self.knowledge.reader(prompt.text, known.get((prompt.key, prompt.text)))
                    found = [one.text for one in lists[place]] if lists else []
                    yield gather(prompt.text, anchors.get(prompt.key), found, reader, self.rewriter, judge)
                    bar.update()


@dataclass
class Selector:
    proposer: Proposer
    acceptance: Estimator
    weight: Estimator  # a candidate's share of its prompt's weight, if it is accepted
    baselines: Baselines

    @classmethod
    def fit(
        cls, proposer: Proposer, held_out: Sequence[Prompt], engine: Engine | None
    ) -> tuple["Selector", dict[str, float]]:
        """Also gives each rule's weighted macro F1 on `held_out`, and the oracle's."""
        pools = proposer.pools(held_out, proposer.knowledge.anchors, engine)
        cases = [(accepted_weights(p), pool) for p, pool in zip(held_out, pools, strict=True) if pool.texts]
        right, shares = [], []
        for gold, pool in cases:
            keys, total = list(map(normalise, pool.texts)), sum(gold.values()) or 1
            right.append(np.array([float(key in gold) for key in keys]))
            shares.append(np.array([gold.get(key, 0) / total for key in keys]))
        if not any(hits.any() for hits in right):
            raise CreoleMTError(
                "No candidate is in its prompt's accepted set, so there is nothing to learn. "
                "Check the languages, or train the model for longer."
            )
        selector = cls(
            proposer,
            Estimator.fit([pool.features for _, pool in cases], right),
            Estimator.fit(
                [pool.features[hits > 0] for (_, pool), hits in zip(cases, right, strict=True)],
                [own[hits > 0] for own, hits in zip(shares, right, strict=True)],
            ),
            Baselines.fit([pool.scores for _, pool in cases], right, shares),
        )
        scale = 100 * len(cases) / len(held_out)  # a prompt with no candidate scores 0
        report = {
            rule: scale * fmean(
                Match.of(gold, selector.keep(pool, rule, place)).weighted_f1
                for place, (gold, pool) in enumerate(cases)
            )
            for rule in RULES
        }  # fmt: skip
        report["oracle"] = scale * fmean(Match.of(gold, pool.texts).oracle_f1 for gold, pool in cases)
        return selector, report

    def keep(self, pool: Pool, rule: str, fitted_place: int | None = None) -> list[str]:
        if not pool.texts:
            return []
        if rule == "expected-f1":
            chances = self.acceptance.estimate(pool.features, fitted_place)
            kept = by_expected_f1(chances, self.weight.estimate(pool.features, fitted_place))
        else:
            kept = self.baselines.keep(pool.scores, rule)
        return [pool.texts[index] for index in kept]
