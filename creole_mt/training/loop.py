"""The training loop: step, validate, save, stop."""

import logging
import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.model.folder import Model
from creole_mt.model.transformer import Transformer
from creole_mt.training.adapters import plain
from creole_mt.training.batches import Batch, BatchStream
from creole_mt.training.examples import Examples
from creole_mt.training.loss import summed_loss
from creole_mt.training.optimizers import Optimizers
from creole_mt.training.progress import Progress
from creole_mt.training.reporter import Reporter, reporting
from creole_mt.training.run_folder import Checkpoint, RunFolder
from creole_mt.training.settings import Settings
from creole_mt.training.validation import Validator

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 300
_EXIT_SECONDS = 2.0  # kept back from a time budget for the last save and for Python to exit


class Interrupted(Exception):
    """A signal ended training, after the run was saved."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def accumulate_gradient(
    network: Transformer, batches: Sequence[Batch], smoothing: float, dtype: torch.dtype
) -> tuple[float, int]:
    """Leave the gradient of the mean loss over all labels. Returns the summed loss and the label count."""
    labels = sum(batch.label_count for batch in batches)
    losses = []
    for batch in batches:
        loss = summed_loss(network, batch, smoothing, dtype)
        (loss / labels).backward()
        losses.append(loss.detach())
    return float(torch.stack(losses).sum()), labels


@dataclass
class Trainer:
    run: RunFolder
    settings: Settings
    model: Model
    optimizers: Optimizers
    examples: Examples
    validator: Validator | None
    progress: Progress
    dtype: torch.dtype
    clock_origin: float  # the monotonic time at which an unbroken run would have begun

    def train(self) -> str:
        """Train until a reason to stop, and return it."""
        progress, settings = self.progress, self.settings
        stream = BatchStream(self.examples, settings.batch_tokens, settings.seed, progress.position)
        with _deferred_signals() as signals, reporting(self.run, progress) as reporter:
            self._tick()
            self._saved_at = progress.seconds
            if not progress.step:
                progress.setup_seconds = progress.seconds
            reporter.event("start", directions=[str(pair) for pair in self.model.directions])
            while True:
                if signals:
                    self._save_interrupted(reporter)
                    raise Interrupted(signals[0])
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
                self._step(stream, reporter)
            if settings.max_minutes and "--max-minutes" in reason:
                progress.spent_minutes = settings.max_minutes
            reporter.event("stop", reason=reason, best_step=progress.best_step)
            self._save()
        return reason

    def _step(self, stream: BatchStream, reporter: Reporter) -> None:
        progress, settings, network = self.progress, self.settings, self.model.network
        began, rate = time.monotonic(), progress.rate(settings)
        torch.manual_seed((settings.seed * 1_000_003 + progress.step) % 2**63)
        batches = [stream.next() for _ in range(settings.accumulate)]
        loss, tokens = accumulate_gradient(network, batches, settings.label_smoothing, self.dtype)
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm, foreach=True)
        self._require_finite(loss + float(norm))
        self.optimizers.step(rate)
        progress.step, progress.position = progress.step + 1, stream.position
        seconds = time.monotonic() - began
        if self.validator and not progress.validated_step:
            # Until one is timed: a raw model writes to the length limit, at about training's cost a token.
            estimate = 2.5 * self.validator.target_tokens * seconds / tokens + _EXIT_SECONDS
            progress.closing_seconds = min(progress.closing_seconds or math.inf, estimate)
        self._tick()
        epoch = progress.position / self.examples.epoch_size
        reporter.step(loss, tokens, seconds, rate, epoch, progress.budget_used(settings))

    def _validate(self, reporter: Reporter) -> None:
        progress, began = self.progress, time.monotonic()
        scores = self.validator() if self.validator else None
        if scores:
            self._require_finite(scores.loss)
        if not self.run.has_checkpoint:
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
        self.run.write_best(replace(self.model, network=plain(self.model.network), dev_scores=scores))

    def _save(self) -> None:
        self._tick()
        weights = self.model.network.state_dict()
        self.run.write_checkpoint(Checkpoint(self.progress, weights, self.optimizers.state_dict()))
        self._saved_at = self.progress.seconds

    def _tick(self) -> None:
        self.progress.seconds = time.monotonic() - self.clock_origin

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            kept = "The last good checkpoint is kept" if self.run.has_checkpoint else "Nothing was saved yet"
            raise CreoleMTError(
                f"The loss is no longer finite after step {self.progress.step}. {kept}.\n"
                "Run again with a lower --learning-rate, or with --precision fp32."
            )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, to be acted on between steps."""
    received: list[int] = []
    first_at = math.inf

    def note(number: int, _frame: Any) -> None:
        nonlocal first_at
        # Asking again means now; but a wrapper such as `timeout` may pass one signal on twice.
        if number == signal.SIGINT and time.monotonic() - first_at > 1:
            raise KeyboardInterrupt
        first_at = min(first_at, time.monotonic())
        received.append(number)

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
