"""A fine-tuned Hugging Face encoder, as the paper has it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from creole_mt.tasks.taxi1500.folder import Benchmark
from creole_mt.tasks.taxi1500.masked_lm import continue_pretraining
from creole_mt.tasks.understanding.examples import Example, Predictor
from creole_mt.tasks.understanding.fine_tuning import fine_tune
from creole_mt.tasks.understanding.pretrained import PretrainedEncoder
from creole_mt.tasks.understanding.tasks import TASKS


class EncoderLearner:
    def __init__(self, encoder: PretrainedEncoder, mlm_steps: int = 0, **overrides: Any) -> None:
        self._encoder, self._mlm_steps = encoder, mlm_steps
        self._config = replace(TASKS["topics"].presets["paper"], **overrides)
        self._adapted: Mapping[str, Tensor] = {}
        self.pretrains_on_test_bible = bool(mlm_steps)

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        if self._mlm_steps:
            self._adapted = continue_pretraining(self._encoder, testing.bible(), self._mlm_steps)

    def fit(self, train: Sequence[Example], dev: Sequence[Example], seed: int) -> Predictor:
        return fine_tune(
            self._encoder, TASKS["topics"], train, dev, replace(self._config, seed=seed), self._adapted
        )
