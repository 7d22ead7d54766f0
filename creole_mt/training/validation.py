"""Scoring a model in training on the dev set, with the code that users decode and score with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from creole_mt import metrics
from creole_mt.data.staple_files import Prompt
from creole_mt.languages import Pair
from creole_mt.model.folder import Model
from creole_mt.search.engine import Engine
from creole_mt.search.options import SearchOptions
from creole_mt.staple.metric import Match, accepted_weights
from creole_mt.training.adapters import plain
from creole_mt.training.batches import BatchStream
from creole_mt.training.examples import encode
from creole_mt.training.loss import summed_loss
from creole_mt.training.progress import DevScores
from creole_mt.training.settings import Settings
from creole_mt.training.text import Bitext

_GREEDY = SearchOptions.choose(beam=1)
_TEN_BEST = SearchOptions.choose(nbest=10, groups=1)


def _weighted_f1(engine: Engine, pair: Pair, prompts: Sequence[Prompt]) -> float:
    """Of the top k of a 10-best list, for the best k: a model should not lose for being unsure."""
    lists = engine.nbest([prompt.text for prompt in prompts], pair, _TEN_BEST, first_line=None)
    rows = [
        (accepted_weights(p), [one.text for one in found]) for p, found in zip(prompts, lists, strict=True)
    ]
    sizes = range(1, _TEN_BEST.nbest + 1)
    return 100 * max(fmean(Match.of(gold, texts[:k]).weighted_f1 for gold, texts in rows) for k in sizes)


def _spread(lines: list[str], most: int | None) -> list[str]:
    count = min(len(lines), most or len(lines))
    return [lines[place * len(lines) // count] for place in range(count)]


class Validator:
    """Scores are means over the pairs that the user asked for."""

    def __init__(
        self,
        dev: Bitext,
        sets: Mapping[Pair, Sequence[Prompt]],  # those to measure weighted F1 on
        model: Model,
        settings: Settings,
        dtype: torch.dtype,
    ) -> None:
        dev = {
            pair: (_spread(src, settings.dev_lines), _spread(tgt, settings.dev_lines))
            for pair, (src, tgt) in dev.items()
        }
        self._dev, self._sets, self._model, self._dtype = dev, sets, model, dtype
        examples, _ = encode(dev, list(dev), model.vocabulary, settings.max_length)
        self._batches = list(BatchStream(examples, settings.batch_tokens, seed=0).first_epoch())
        self.target_tokens = examples.target_tokens

    @torch.no_grad()
    def __call__(self) -> DevScores:
        network = plain(self._model.network)
        loss = sum(float(summed_loss(network, batch, 0.0, self._dtype)) for batch in self._batches)
        engine = Engine(replace(self._model, network=network.to(self._dtype)))
        outputs = [
            [best.text for (best,) in engine.nbest(src, pair, _GREEDY, first_line=None)]
            for pair, (src, _) in self._dev.items()
        ]
        f1s = [_weighted_f1(engine, pair, prompts) for pair, prompts in self._sets.items()]
        return DevScores(
            *self._score(outputs), loss / max(self.target_tokens, 1), fmean(f1s) if f1s else None
        )

    def copying(self) -> tuple[float, float]:
        """BLEU and chrF for leaving the source as it is."""
        return self._score([src for src, _ in self._dev.values()])

    def _score(self, outputs: list[list[str]]) -> tuple[float, float]:
        references = [tgt for _, tgt in self._dev.values()]
        scores = [
            metrics.score(output, [reference], ("bleu", "chrf"))
            for output, reference in zip(outputs, references, strict=True)
        ]
        return fmean(score["bleu"] for score in scores), fmean(score["chrf"] for score in scores)
