"""Validation: scoring the model on the dev sets, with the search and the metrics that users run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import NamedTuple, TypeVar

import torch

from creole_mt.config import TrainConfig
from creole_mt.data.staple_files import Prompt
from creole_mt.inference.pipeline import Engine
from creole_mt.metrics import bleu_chrf
from creole_mt.metrics.weighted_f1 import Match, accepted_weights
from creole_mt.model.attention import without_cudnn_attention
from creole_mt.model.io import Model
from creole_mt.model.lora import merge_lora
from creole_mt.search.options import SearchOptions
from creole_mt.training.baselines import means
from creole_mt.training.data.dataset import make_dataset
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.parallel_text import DevSet
from creole_mt.training.data.sampler import BatchSampler
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.loss import summed_loss
from creole_mt.training.state import DevScores, SetScores
from creole_mt.utils.languages import Pair

_Item = TypeVar("_Item")
_GREEDY = SearchOptions.choose(beam=1)
_TEN_BEST = SearchOptions.choose(nbest=10, groups=1)
_SAMPLES = 3


class Sample(NamedTuple):
    """A sample translation, for the log."""

    source: str
    reference: str
    output: str


class Validator:
    """Scores each set in `dev`, and gives the means of those that choose the model.

    Each process does a shard of the work.
    """

    def __init__(
        self,
        dev: Sequence[DevSet],
        accepted_sets: Mapping[Pair, Sequence[Prompt]],  # those to measure weighted F1 on
        model: Model,
        config: TrainConfig,
        dtype: torch.dtype,
        group: ProcessGroup,
    ) -> None:
        self._dev = [
            one._replace(rows=_evenly_spaced(one.rows, config.dev_lines or one.max_lines)) for one in dev
        ]
        self._accepted_sets, self._model, self._dtype, self._group = accepted_sets, model, dtype, group
        # The parent's dev sets alone would choose the model that has learnt least.
        self.chooses = not all(one.of_parent for one in dev)
        self._counted = [one.chooses or not self.chooses for one in dev]
        bitext: dict[Pair, list[tuple[str, str]]] = {}
        for one in compress(self._dev, self._counted):
            bitext.setdefault(one.pair, []).extend(one.rows)
        encoded = encode(bitext, model.vocabulary)
        dataset, _ = make_dataset(encoded, list(bitext), model.vocabulary, config.max_length)
        self._batches = group.shard(list(BatchSampler(dataset, replace(config, seed=0)).first_epoch()))
        self.parent_lexicons = model.lexicons  # Fine-tuning changes them before its first step.
        self.target_tokens = dataset.target_tokens

    @torch.no_grad()
    def __call__(self, of_parent: bool = False) -> tuple[DevScores, list[Sample]]:
        """The scores, and the same few sample translations each time."""
        model = replace(self._model, lexicons=self.parent_lexicons) if of_parent else self._model
        network, group = merge_lora(self._model.network), self._group
        with without_cudnn_attention():
            own_loss = sum(float(summed_loss(network, batch, 0.0, self._dtype)) for batch in self._batches)
        (loss,) = group.all_reduce(own_loss)
        engine, outputs = Engine(replace(self._model, network=network.to(self._dtype))), []
        samples: list[Sample] = []
        for pair, rows in ((one.pair, one.rows) for one in self._dev):
            sources = [model.with_lexicon(src, pair) for src, _ in group.shard(rows)]
            lists = engine.nbest(sources, pair, _GREEDY, first_line=None)
            outputs.append(group.gather_shards([best.text for (best,) in lists]))
            samples += (Sample(*row, output) for row, output in zip(rows, outputs[-1], strict=True))
        f1s = [self._weighted_f1(engine, pair, prompts) for pair, prompts in self._accepted_sets.items()]
        sets = self._score(outputs)
        bleu, chrf = means(list(compress(sets, self._counted)))
        scores = DevScores(bleu, chrf, loss / max(self.target_tokens, 1), fmean(f1s) if f1s else None, sets)
        return scores, _evenly_spaced(samples, _SAMPLES)

    @cached_property
    def copy_baseline(self) -> tuple[SetScores, ...]:
        """The scores for leaving the source as it is."""
        return self._score([[src for src, _ in one.rows] for one in self._dev])

    def _score(self, outputs: list[list[str]]) -> tuple[SetScores, ...]:
        sets = []
        for one, output in zip(self._dev, outputs, strict=True):
            score = bleu_chrf.score(output, [[tgt for _, tgt in one.rows]], ("bleu", "chrf"))
            sets.append(SetScores(one.name, str(one.pair), score["bleu"], score["chrf"], one.of_parent))
        return tuple(sets)

    def _weighted_f1(self, engine: Engine, pair: Pair, prompts: Sequence[Prompt]) -> float:
        """Of the top k of a 10-best list, for the best k: a model should not lose for being unsure."""
        own = [prompt.text for prompt in self._group.shard(prompts)]
        lists = self._group.gather_shards(engine.nbest(own, pair, _TEN_BEST, first_line=None))
        rows = [
            (accepted_weights(prompt), [one.text for one in found])
            for prompt, found in zip(prompts, lists, strict=True)
        ]
        sizes = range(1, _TEN_BEST.nbest + 1)
        return 100 * max(fmean(Match.of(gold, texts[:k]).weighted_f1 for gold, texts in rows) for k in sizes)


def _evenly_spaced(items: Sequence[_Item], limit: int | None) -> list[_Item]:
    count = min(len(items), limit or len(items))
    return [items[index * len(items) // count] for index in range(count)]
