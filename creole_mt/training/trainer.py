"""The training loop: step, validate, save, stop."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch

from creole_mt.config import TrainConfig
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model
from creole_mt.model.lora import plain
from creole_mt.training.checkpoint import Checkpoint, RunFolder
from creole_mt.training.data.dataset import Examples
from creole_mt.training.data.sampler import BatchStream, Update
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.progress import Progress
from creole_mt.training.reporter import Reporter, reporting
from creole_mt.training.update import Updater
from creole_mt.training.validation import Validator

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RANK_STRIDE = 2_654_435_761  # so that each process has dropout masks of its own
_STEPS_BETWEEN_RAISES, _LEAST_SCALE = 1_000, 1e-3  # of the fp16 loss scale
_SECONDS_BETWEEN_SAVES = 300
_EXIT_SECONDS = 2.0  # kept back from a time budget for the last save and for Python to exit


class Interrupted(Exception):
    """A signal ended training, after the run was saved."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@dataclass
class Trainer:
    run: RunFolder
    settings: TrainConfig
    model: Model
    updater: Updater
    examples: Examples
    validator: Validator | None
    progress: Progress
    team: ProcessGroup
    passes: int  # in which this process takes its share of an update
    clock_origin: float  # the monotonic time at which an unbroken run would have begun

    def __post_init__(self) -> None:
        self._signals: list[int] = []  # that this process has received
        self._signal = 0  # that all have agreed to act on
        self._has_checkpoint = self.run.has_checkpoint

    def train(self) -> str:
        """Train until a reason to stop, and return it."""
        progress, settings = self.progress, self.settings
        stream = BatchStream(self.examples, settings.batch_tokens, settings.seed, progress.position)
        self._updates = self._each_update(stream)
        self._coming = next(self._updates)
        if self.team.size > 1:
            self.updater.connect(self._coming.batches[0])
        report = reporting(self.run, progress) if self.team.leads else nullcontext(Reporter())
        with _deferred_signals(self._signals), report as reporter:
            self._tick()
            self._saved_at = progress.seconds
            if not progress.step:
                progress.setup_seconds = progress.seconds
            reporter.event("start", directions=[str(pair) for pair in self.model.directions])
            while True:
                if self._signal:
                    self._save_interrupted(reporter)
                    raise Interrupted(self._signal)
                reason = progress.stop_reason(settings)
                if progress.validated_step < progress.step and (
                    reason or progress.validation_falls_here(settings)
                ):
                    self._validate(reporter)
                    reason = reason or progress.stop_reason(settings)
                    if not reason:
                        self._save()
                elif progress.seconds - self._saved_at > _SECONDS_BETWEEN_SAVES:
                    self._save()
                if reason:
                    break
                self._step(reporter)
                self._tick()
            if settings.max_minutes and "--max-minutes" in reason:
                progress.spent_minutes = settings.max_minutes
            reporter.event("stop", reason=reason, best_step=progress.best_step)
            self._save()
        return reason

    def _each_update(self, stream: BatchStream) -> Iterator[Update]:
        while True:
            yield stream.next_update(
                self.settings.accumulate, self.passes, self.team, bool(self.updater.graphs)
            )

    def _step(self, reporter: Reporter) -> None:
        progress, settings, updater, update = self.progress, self.settings, self.updater, self._coming
        began, rate, tokens = time.monotonic(), progress.rate(settings), update.labels
        torch.manual_seed((settings.seed * 1_000_003 + progress.step + self.team.rank * _RANK_STRIDE) % 2**63)
        updater.epoch = progress.position / self.examples.epoch_size
        if updater.dtype == torch.float16:
            self._take_scaled_gradient(update)
        else:
            updater.take_gradient(update.batches, tokens)
        updater.apply(rate)
        self._coming = next(self._updates)  # while a GPU works
        loss, norm = updater.results()
        self._require_finite(loss + norm)
        progress.step, progress.position = progress.step + 1, update.position
        seconds = time.monotonic() - began
        if self.validator and not progress.validated_step:
            # Until one is timed: a raw model writes to the length limit, at about training's cost a token.
            estimate = 2.5 * self.validator.target_tokens * seconds / tokens + _EXIT_SECONDS
            progress.closing_seconds = min(progress.closing_seconds or math.inf, estimate)
        progress.seconds += seconds
        epoch = progress.position / self.examples.epoch_size
        reporter.step(loss, tokens, seconds, rate, epoch, progress.budget_used(settings))

    def _take_scaled_gradient(self, update: Update) -> None:
        """In fp16, with the largest loss scale that does not overflow. No batch is skipped."""
        progress = self.progress
        if progress.step % _STEPS_BETWEEN_RAISES == _STEPS_BETWEEN_RAISES - 1:
            progress.loss_scale *= 2
        while True:
            self.updater.take_gradient(update.batches, update.labels, progress.loss_scale)
            if math.isfinite(self.updater.results()[1]) or progress.loss_scale < _LEAST_SCALE:
                return
            self.updater.discard()
            progress.loss_scale /= 2

    def _validate(self, reporter: Reporter) -> None:
        progress, began = self.progress, time.monotonic()
        with self.updater.optimizers.averaged():
            scores = self.validator() if self.validator else None
        if scores:
            self._require_finite(scores.loss)
        if not self._has_checkpoint:
            self._save()  # so that a best model never stands without a state to resume
        progress.validated_step = progress.step
        is_best = scores is None or progress.record(scores, self.settings)
        if is_best:
            progress.best_step = progress.step
            self._write_best({"bleu": scores.bleu, "chrf": scores.chrf} if scores else {})
        progress.closing_seconds = 1.2 * (time.monotonic() - began) + _EXIT_SECONDS
        self._tick()
        if scores:
            measured = {name: value for name, value in scores._asdict().items() if value is not None}
            reporter.event("dev", **measured, misses=progress.misses)
            verdict = "best so far" if is_best else f"no gain ({progress.misses} of {self.settings.patience})"
            log.info("Step %d: dev %s; %s", progress.step, scores, verdict)

    def _save_interrupted(self, reporter: Reporter) -> None:
        reporter.event("stop", reason="interrupted", best_step=self.progress.best_step)
        self._save()
        if not self.progress.validated_step:
            self._write_best({})  # there is always a model to load
        log.info("Saved at step %d. Run the same command again to resume.", self.progress.step)

    def _write_best(self, scores: dict[str, float]) -> None:
        if self.team.leads:
            with self.updater.optimizers.averaged():
                self.run.write_best(replace(self.model, network=plain(self.model.network), dev_scores=scores))

    def _save(self) -> None:
        self._tick()
        if self.team.leads:
            self.write_checkpoint()
        self._saved_at, self._has_checkpoint = self.progress.seconds, True

    def write_checkpoint(self) -> None:
        weights = self.model.network.state_dict()
        self.run.write_checkpoint(Checkpoint(self.progress, weights, self.updater.optimizers.state_dict()))
        self._has_checkpoint = True

    def _tick(self) -> None:
        """All processes take the leader's clock, and learn of each other's signals, so they decide alike."""
        progress, leads = self.progress, self.team.leads
        clock = time.monotonic() - self.clock_origin, progress.closing_seconds
        signalled = (number in self._signals for number in _SIGNALS)
        progress.seconds, progress.closing_seconds, *votes = self.team.total(
            *(leads * t for t in clock), *signalled
        )
        self._signal = next(compress(_SIGNALS, votes), 0)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            kept = "The last good checkpoint is kept" if self._has_checkpoint else "Nothing was saved yet"
            raise CreoleMTError(
                f"The loss is no longer finite after step {self.progress.step}. {kept}.\n"
                "Run again with a lower --learning-rate, or with --precision fp32."
            )


@contextmanager
def _deferred_signals(received: list[int]) -> Iterator[None]:
    """Collect SIGINT and SIGTERM, to be acted on between steps."""
    first_at = math.inf

    def note(number: int, _frame: Any) -> None:
        nonlocal first_at
        # Asking again means now; but a wrapper such as `timeout` may pass one signal on twice.
        if number == signal.SIGINT and time.monotonic() - first_at > 1:
            raise KeyboardInterrupt
        first_at = min(first_at, time.monotonic())
        received.append(number)

    previous = {number: signal.signal(number, note) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
