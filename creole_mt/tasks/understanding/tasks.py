"""The tasks. Each is a reader, a head and a metric, with the settings that an encoder is fine-tuned by."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from creole_mt.tasks.understanding import readers
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.metrics import ACCURACY, MACRO_F1, SPAN_F1, Metric
from creole_mt.tasks.understanding.tag_reader import read_tags

PRESETS = ("cpu", "paper")


@dataclass(frozen=True)
class FineTuningConfig:
    learning_rate: float  # the encoder's
    batch_size: int
    epochs: float  # training ends at the first of these three limits
    max_steps: int = 10**9
    max_minutes: float = math.inf
    max_length: int = 128  # pieces
    head_rate_factor: float = 1.0
    schedule: str = "linear"
    warmup: float = 0.1  # a share of the steps or, from 1 up, their number
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.01
    dropout: float | None = None  # before the head; by default the encoder's own
    attention_dropout: bool = True  # without it, a CPU has a faster kernel
    frozen_epochs: int = 0  # in which the head alone learns
    select: str = "metric"  # the weights that are kept: the best by dev `metric` or `loss`, or the `last`
    validate_every: int | None = None  # steps; by default each epoch
    patience: float = math.inf  # steps without a gain that end it, once `min_epochs` are done
    min_epochs: int = 0
    seed: int = 1


@dataclass(frozen=True)
class Task:
    name: str
    read: Callable[[Path, str], list[Example]]  # from a file and its encoding
    head: str  # in `heads.HEADS`; empty if nothing is trained
    metric: Metric
    presets: Mapping[str, FineTuningConfig]


_SHORT = FineTuningConfig(8e-5, 16, epochs=8, max_steps=700, head_rate_factor=10, attention_dropout=False)
_SHORT_CLASSIFIER = replace(_SHORT, learning_rate=4e-5, max_steps=480)
_SHORT_CHOICE = FineTuningConfig(
    3e-5, 4, epochs=2, max_steps=300, max_length=96, attention_dropout=False, select="last"
)
# MaChAmp's, whose discriminative fine-tuning and gradual unfreezing know two groups: encoder and head.
_MACHAMP = FineTuningConfig(
    3.8e-5,
    32,
    epochs=50,
    head_rate_factor=1 / 0.38,
    warmup=0.3,
    betas=(0.9, 0.99),
    dropout=0.2,
    frozen_epochs=1,
)
_MACHAMP_NLI = replace(_MACHAMP, learning_rate=1e-5, head_rate_factor=1, dropout=0.3, frozen_epochs=0)
_MCTEST = FineTuningConfig(1e-5, 8, epochs=10, max_length=512, warmup=0, select="last", seed=12)
_ZS_BERT = FineTuningConfig(5e-6, 64, epochs=10, schedule="constant", warmup=0, weight_decay=0, seed=563)
# The loss can stay flat for long in a language that the encoder never saw, so four epochs are always done.
_TAXI1500 = FineTuningConfig(
    2e-5, 8, epochs=10**6, max_steps=3_000, max_length=256, schedule="constant_with_warmup", warmup=50,
    select="loss", validate_every=50, patience=200, min_epochs=4,
)  # fmt: skip


def _task(
    name: str, read: Callable[..., list[Example]], head: str, metric: Metric, *presets: FineTuningConfig
) -> Task:
    return Task(name, read, head, metric, dict(zip(PRESETS, presets, strict=False)))


TASKS = {
    task.name: task
    for task in (
        _task("mctest", readers.read_questions, "choice", ACCURACY, _SHORT_CHOICE, _MCTEST),
        _task("relations", readers.read_relations, "choice", MACRO_F1, _SHORT_CHOICE, _ZS_BERT),
        _task("pos", read_tags, "token", ACCURACY, _SHORT, _MACHAMP),
        _task("ner", partial(read_tags, entities=True), "token", SPAN_F1, _SHORT, _MACHAMP),
        _task("sentiment", readers.read_sentiment, "sequence", ACCURACY, _SHORT_CLASSIFIER, _MACHAMP),
        _task("nli", readers.read_inference, "sequence", ACCURACY, _SHORT_CLASSIFIER, _MACHAMP_NLI),
        _task("matching", readers.read_matching, "", ACCURACY),
        _task("topics", readers.read_topics, "sequence", MACRO_F1, _SHORT_CLASSIFIER, _TAXI1500),
    )
}
