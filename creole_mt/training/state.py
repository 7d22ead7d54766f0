"""The state of a run besides its tensors, and what a caller is told of it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

StopReason = Literal["patience", "max_steps", "max_minutes", "callback"]


class SetScores(NamedTuple):
    """Of one dev set in one direction."""

    name: str  # "dev" for the corpus's dev split
    direction: str
    bleu: float
    chrf: float
    of_parent: bool = False  # whether the set is one of the parent's


class DevScores(NamedTuple):
    """Of greedy search, as means over the validated dev sets and directions."""

    bleu: float
    chrf: float
    loss: float
    weighted_f1: float | None = None  # only when the run stops on it
    sets: tuple[SetScores, ...] = ()

    @classmethod
    def from_stored(cls, fields: list[Any]) -> "DevScores":
        scores = cls(*fields)
        return scores._replace(sets=tuple(SetScores(*one) for one in scores.sets))

    def __str__(self) -> str:
        f1 = "" if self.weighted_f1 is None else f"weighted F1 {self.weighted_f1:.2f}, "
        return f"{f1}BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}, loss {self.loss:.3f}"


@dataclass
class TrainState:
    """Everything besides tensors that a resumed run needs. Random numbers follow from the step."""

    step: int = 0
    examples_seen: int = 0  # the batch sampler's position
    seconds: float = 0.0  # of every call so far
    setup_seconds: float = 0.0  # of those, before the first step
    closing_seconds: float = 0.0  # to keep for the last validation and save
    spent_minutes: float = 0.0  # the time budget that has been used up, if any
    validated_step: int = 0
    best_step: int = 0
    best_scores: DevScores | None = None
    parent_scores: DevScores | None = None  # at step 0 of a fine-tuning
    warnings: list[str] = field(default_factory=list)  # of where the best model falls short of a baseline
    bad_validations: int = 0  # in a row, without a gain
    learning_rate_halvings: int = 0
    log_bytes: int = 0
    loss_scale: float = 65_536.0  # keeps fp16 gradients clear of zero


@dataclass(frozen=True)
class TrainProgress:
    """What `train` gives its callback after each step, and again after each validation."""

    step: int
    epoch: float
    budget_used: float  # from 0 to 1
    seconds: float  # since the run began, earlier calls included
    loss: float | None = None  # after a step: its mean over the target tokens
    learning_rate: float | None = None  # after a step
    dev_scores: DevScores | None = None  # after a validation
