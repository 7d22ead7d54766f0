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
from creole_mt.tasks.staple.candidates import Pool, Rescorer, build_pool
from creole_mt.tasks.staple.estimator import Estimator
from creole_mt.tasks.staple.rewriter import Rewriter
from creole_mt.tasks.staple.selection import RULES, Baselines, by_expected_f1
from creole_mt.tasks.staple.training_sets import TrainingSets
from creole_mt.utils.languages import Pair

_BLOCK_SIZE = 200


@dataclass(frozen=True)
class ModelSettings:
    """How a translation model generates and rescores candidates. The field names are stored."""

    pair: Pair
    searches: list[SearchOptions]
    backwards: bool  # also rescore in the reverse direction


@dataclass
class CandidateGenerator:
    training_sets: TrainingSets
    rewriter: Rewriter | None
    model_settings: ModelSettings | None

    def pools(
        self, prompts: Sequence[Prompt], anchors: Mapping[str, str], engine: Engine | None
    ) -> Iterator[Pool]:
        """A prompt that the selector has learnt from is left out of its own counts."""
        settings = self.model_settings
        rescorer = Rescorer(engine.model, settings.pair, settings.backwards) if engine and settings else None
        training_index = {
            (prompt.key, prompt.text): index for index, prompt in enumerate(self.training_sets.prompts)
        }
        with tqdm(desc="Candidates", total=len(prompts), unit="prompt", leave=False, disable=None) as bar:
            for start in range(0, len(prompts), _BLOCK_SIZE):
                block = prompts[start : start + _BLOCK_SIZE]
                texts = [prompt.text for prompt in block]
                nbest_lists = (
                    engine.pooled(texts, settings.pair, settings.searches, None)
                    if engine and settings
                    else None
                )
                for row, prompt in enumerate(block):
                    lexical = self.training_sets.lexical_features(
                        prompt.text, training_index.get((prompt.key, prompt.text))
                    )
                    nbest = [one.text for one in nbest_lists[row]] if nbest_lists else []
                    yield build_pool(
                        prompt.text, anchors.get(prompt.key), nbest, lexical, self.rewriter, rescorer
                    )
                    bar.update()


@dataclass
class Selector:
    generator: CandidateGenerator
    acceptance: Estimator
    weight: Estimator  # a candidate's share of its prompt's weight, if it is accepted
    baselines: Baselines

    @classmethod
    def fit(
        cls, generator: CandidateGenerator, held_out: Sequence[Prompt], engine: Engine | None
    ) -> tuple["Selector", dict[str, float]]:
        """Also gives each rule's weighted macro F1 on `held_out`, and the oracle's."""
        pools = generator.pools(held_out, generator.training_sets.anchors, engine)
        cases = [(accepted_weights(p), pool) for p, pool in zip(held_out, pools, strict=True) if pool.texts]
        correct, shares = [], []
        for gold, pool in cases:
            keys, total = list(map(normalise, pool.texts)), sum(gold.values()) or 1
            correct.append(np.array([float(key in gold) for key in keys]))
            shares.append(np.array([gold.get(key, 0) / total for key in keys]))
        if not any(hits.any() for hits in correct):
            raise CreoleMTError(
                "No candidate is in its prompt's accepted set, so there is nothing to learn. "
                "Check the languages, or train the model for longer."
            )
        selector = cls(
            generator,
            Estimator.fit([pool.features for _, pool in cases], correct),
            Estimator.fit(
                [pool.features[hits > 0] for (_, pool), hits in zip(cases, correct, strict=True)],
                [weights[hits > 0] for weights, hits in zip(shares, correct, strict=True)],
            ),
            Baselines.fit([pool.scores for _, pool in cases], correct, shares),
        )
        scale = 100 * len(cases) / len(held_out)  # a prompt with no candidate scores 0
        report = {
            rule: scale * fmean(
                Match.of(gold, selector.keep(pool, rule, row)).weighted_f1
                for row, (gold, pool) in enumerate(cases)
            )
            for rule in RULES
        }  # fmt: skip
        report["oracle"] = scale * fmean(Match.of(gold, pool.texts).oracle_f1 for gold, pool in cases)
        return selector, report

    def keep(self, pool: Pool, rule: str, training_row: int | None = None) -> list[str]:
        if not pool.texts:
            return []
        if rule == "expected-f1":
            probabilities = self.acceptance.estimate(pool.features, training_row)
            kept = by_expected_f1(probabilities, self.weight.estimate(pool.features, training_row))
        else:
            kept = self.baselines.keep(pool.scores, rule)
        return [pool.texts[index] for index in kept]
