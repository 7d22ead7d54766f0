"""Scoring a model in training on the dev set, with the code that users decode and score with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from creole_mt.backends.device import without_cudnn_attention
from creole_mt.config import TrainConfig
from creole_mt.data.staple_files import Prompt
from creole_mt.inference.pipeline import Engine
from creole_mt.metrics import bleu_chrf
from creole_mt.metrics.weighted_f1 import Match, accepted_weights
from creole_mt.model.io import Model
from creole_mt.model.lora import plain
from creole_mt.search.options import SearchOptions
from creole_mt.training.data.dataset import make_examples
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.sampler import BatchStream
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.loss import summed_loss
from creole_mt.training.progress import DevScores
from creole_mt.utils.languages import Pair

_GREEDY = SearchOptions.choose(beam=1)
_TEN_BEST = SearchOptions.choose(nbest=10, groups=1)


def _weighted_f1(engine: Engine, pair: Pair, prompts: Sequence[Prompt], team: ProcessGroup) -> float:
    """Of the top k of a 10-best list, for the best k: a model should not lose for being unsure."""
    lists = team.join(
        engine.nbest([one.text for one in team.share(prompts)], pair, _TEN_BEST, first_line=None)
    )
    rows = [
        (accepted_weights(p), [one.text for one in found]) for p, found in zip(prompts, lists, strict=True)
    ]
    sizes = range(1, _TEN_BEST.nbest + 1)
    return 100 * max(fmean(Match.of(gold, texts[:k]).weighted_f1 for gold, texts in rows) for k in sizes)


def _spread(lines: Sequence[tuple[str, str]], most: int | None) -> list[tuple[str, str]]:
    count = min(len(lines), most or len(lines))
    return [lines[place * len(lines) // count] for place in range(count)]


class Validator:
    """Scores are means over the pairs that the user asked for. Each process does a share of the work."""

    def __init__(
        self,
        dev: Mapping[Pair, Sequence[tuple[str, str]]],
        sets: Mapping[Pair, Sequence[Prompt]],  # those to measure weighted F1 on
        model: Model,
        settings: TrainConfig,
        dtype: torch.dtype,
        team: ProcessGroup,
    ) -> None:
        self._dev = {pair: _spread(rows, settings.dev_lines) for pair, rows in dev.items()}
        self._sets, self._model, self._dtype, self._team = sets, model, dtype, team
        encoded = encode(self._dev, model.vocabulary)
        examples, _ = make_examples(encoded, list(dev), model.vocabulary, settings.max_length)
        self._batches = team.share(list(BatchStream(examples, settings.batch_tokens, seed=0).first_epoch()))
        self.target_tokens = examples.target_tokens

    @torch.no_grad()
    def __call__(self) -> DevScores:
        network, team = plain(self._model.network), self._team
        with without_cudnn_attention():
            (loss,) = team.total(
                sum(float(summed_loss(network, one, 0.0, self._dtype)) for one in self._batches)
            )
        engine, outputs = Engine(replace(self._model, network=network.to(self._dtype))), []
        for pair, rows in self._dev.items():
            lists = engine.nbest([src for src, _ in team.share(rows)], pair, _GREEDY, first_line=None)
            outputs.append(team.join([best.text for (best,) in lists]))
        f1s = [_weighted_f1(engine, pair, prompts, self._team) for pair, prompts in self._sets.items()]
        return DevScores(
            *self._score(outputs), loss / max(self.target_tokens, 1), fmean(f1s) if f1s else None
        )

    def copying(self) -> tuple[float, float]:
        """BLEU and chrF for leaving the source as it is."""
        return self._score([[src for src, _ in rows] for rows in self._dev.values()])

    def _score(self, outputs: list[list[str]]) -> tuple[float, float]:
        references = [[tgt for _, tgt in rows] for rows in self._dev.values()]
        scores = [
            bleu_chrf.score(output, [reference], ("bleu", "chrf"))
            for output, reference in zip(outputs, references, strict=True)
        ]
        return fmean(score["bleu"] for score in scores), fmean(score["chrf"] for score in scores)
