"""How far a run has come: its rate, its best result, and whether to stop."""

from dataclasses import dataclass
from typing import NamedTuple

from creole_mt.config import STOPPING_METRICS, TrainConfig

_NOISE = 1.0  # below this a score is chance, and the loss tells more
_MOST_WARMUP = 0.1  # of a time budget


class DevScores(NamedTuple):
    bleu: float
    chrf: float
    loss: float
    weighted_f1: float | None = None

    def watched(self, settings: TrainConfig) -> float:
        return self.bleu if settings.stop_on == "bleu" else self.weighted_f1 or 0.0

    def __str__(self) -> str:
        f1 = "" if self.weighted_f1 is None else f"weighted F1 {self.weighted_f1:.2f}, "
        return f"{f1}BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}, loss {self.loss:.3f}"


@dataclass
class Progress:
    """Everything besides tensors that a resumed run needs. Random numbers follow from the step."""

    step: int = 0
    position: int = 0  # in the batch stream
    seconds: float = 0.0  # of every command so far
    setup_seconds: float = 0.0  # of those, before the first step
    closing_seconds: float = 0.0  # to keep for the last validation and save
    spent_minutes: float = 0.0  # the time budget that has been used up, if any
    validated_step: int = 0
    best_step: int = 0
    best: DevScores | None = None
    misses: int = 0  # validations in a row without a gain
    halvings: int = 0
    log_bytes: int = 0
    loss_scale: float = 65_536.0  # keeps fp16 gradients clear of zero

    def record(self, scores: DevScores, settings: TrainConfig) -> bool:
        """Count a validation at this step. True if it is the best so far."""
        if self.best is None:
            gain = True
        elif max(scores.watched(settings), self.best.watched(settings)) < _NOISE:
            gain = scores.loss < self.best.loss
        else:
            gain = scores.watched(settings) > self.best.watched(settings)
        if gain:
            self.best, self.best_step, self.misses = scores, self.step, 0
        elif self.validation_falls_here(settings):
            self.misses += 1
            self.halvings += self.misses in settings.halve_after
        return gain

    def validation_falls_here(self, settings: TrainConfig) -> bool:
        assert settings.validate_every
        return self.step % settings.validate_every == 0

    def time_used(self, settings: TrainConfig) -> float:
        """The share of the time for training that has gone."""
        if settings.max_minutes is None or not self.step:
            return 0.0
        available = 60 * settings.max_minutes - self.setup_seconds - self.closing_seconds
        if settings.max_minutes <= self.spent_minutes or available <= 0:
            return 1.0
        return min((self.seconds - self.setup_seconds) / available, 1.0)

    def budget_used(self, settings: TrainConfig) -> float:
        return max(
            self.time_used(settings), min(self.step / settings.max_steps, 1) if settings.max_steps else 0
        )

    def rate(self, settings: TrainConfig) -> float:
        """For the next step: a linear warm-up, then a linear fall to zero at the end of the budget."""
        time_used = self.time_used(settings)
        warm = max((self.step + 1) / max(settings.warmup_steps, 1), time_used / _MOST_WARMUP)
        factor = min(warm, 1.0, (1 - time_used) / (1 - _MOST_WARMUP))
        if settings.max_steps:
            falling_steps = max(settings.max_steps - settings.warmup_steps, settings.max_steps / 2)
            factor = min(factor, (settings.max_steps - self.step) / falling_steps)
        return settings.learning_rate * factor / 2**self.halvings

    def stop_reason(self, settings: TrainConfig) -> str | None:
        if self.misses >= settings.patience:
            metric = STOPPING_METRICS[settings.stop_on]
            return (
                f"dev {metric} did not improve in {self.misses} validations (--patience {settings.patience})"
            )
        if settings.max_steps and self.step >= settings.max_steps:
            return f"the step budget is used up (--max-steps {settings.max_steps})"
        if self.time_used(settings) >= 1:
            return f"the time budget is used up (--max-minutes {settings.max_minutes:g})"
        return None
