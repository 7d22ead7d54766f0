"""The trainer: the training loop, and below it the forward pass, backward pass and optimizer step."""

import logging
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from creole_mt.backends.cpu.threads import on_free_cores
from creole_mt.backends.cuda_graphs import CudaGraphs
from creole_mt.backends.device import keep_freed_memory
from creole_mt.config import TrainConfig
from creole_mt.errors import CreoleMTError
from creole_mt.model.attention import without_cudnn_attention
from creole_mt.model.io import Model
from creole_mt.model.lora import merge_lora
from creole_mt.model.transformer import Transformer
from creole_mt.training import baselines, schedule
from creole_mt.training.checkpoint import Checkpoint, RunFolder
from creole_mt.training.data.sampler import Batch, BatchSampler
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.estimate import TimeEstimate
from creole_mt.training.loss import summed_loss
from creole_mt.training.optim import Optimizers
from creole_mt.training.reporter import Reporter, reporting
from creole_mt.training.signals import SIGNALS, deferred_signals, interruption
from creole_mt.training.state import DevScores, StopReason, TrainProgress, TrainState
from creole_mt.training.validation import Sample, Validator
from creole_mt.utils.arguments import argument
from creole_mt.utils.clock import RunningClock

log = logging.getLogger(__name__)

Callback = Callable[[TrainProgress], bool | None]

_RANK_SEED_STRIDE = 2_654_435_761  # so that each process has dropout masks of its own
_LOSS_SCALE_WINDOW, _MIN_LOSS_SCALE = 1_000, 1e-3  # in fp16; the window is the steps between doublings
_SECONDS_BETWEEN_SAVES = 300
_EXIT_SECONDS = 2.0  # kept back from a time budget for the last save and for Python to exit
# A larger model keeps a GPU busy anyway, and graphs would hold a second set of its activations.
_MAX_PARAMETERS_FOR_GRAPHS = 150_000_000


def set_seed(seed: int, device: torch.device) -> None:
    """Seed torch on the CPU and on this device. `torch.manual_seed` would seed every other GPU too."""
    torch.default_generator.manual_seed(seed % 2**63)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed % 2**63)


def _closing_seconds(validation_seconds: float) -> float:
    """The time to keep for the last validation and the exit."""
    return 1.2 * validation_seconds + _EXIT_SECONDS


@dataclass
class Trainer:
    """The training loop: step, validate, save, and stop."""

    run: RunFolder
    config: TrainConfig
    model: Model
    sampler: BatchSampler
    optimization: "Optimization"
    validator: Validator | None
    state: TrainState
    group: ProcessGroup
    clock: RunningClock  # of this call
    callback: Callback | None = None
    scores_parent: bool = False

    def __post_init__(self) -> None:
        self._has_checkpoint = self.run.has_checkpoint
        self._earlier_seconds = self.state.seconds  # of the calls before a resume
        self._time_estimate = TimeEstimate(self.config, self.sampler.dataset.target_tokens)
        # Requests to stop: first those that this process has had, then those that all have agreed on.
        self._own_signals: list[int] = []
        self._own_callback_stop = False
        self._callback_error: Exception | None = None
        self._signal, self._callback_stop = 0, False

    def train(self) -> StopReason:
        """Train until there is a reason to stop, and return it. A signal is raised once the run is saved."""
        state, config = self.state, self.config
        self._next_batches = self.sampler.next_step()
        if self.group.world_size > 1:
            self.optimization.wrap_in_ddp(self._next_batches.micro_batches[0])
        report = reporting(self.run, state) if self.group.rank == 0 else nullcontext(Reporter())
        with deferred_signals(self._own_signals), report as self._reporter:
            self._synchronize()
            self._saved_at = state.seconds
            self._reporter.event("start", directions=[str(pair) for pair in self.model.directions])
            if not state.step:
                if self.scores_parent and self.validator and not state.parent_scores:
                    self._score_parent(self.validator)
                state.setup_seconds = state.seconds
            while True:
                reason = schedule.stop_reason(state, config)
                if self._signal or (self._callback_stop and not reason):
                    return self._interrupt()
                if state.validated_step < state.step and (
                    reason or schedule.is_validation_step(state, config)
                ):
                    self.validate()
                    reason = reason or schedule.stop_reason(state, config)
                    if not reason:
                        self.save_checkpoint()
                elif state.seconds - self._saved_at > _SECONDS_BETWEEN_SAVES:
                    self.save_checkpoint()
                if reason:
                    return self._finish(reason)
                if not self._callback_stop:
                    self._report_step(*self.train_step())
                    self._synchronize()

    def train_step(self) -> tuple[float, int, float, float]:
        """One optimizer step. Gives its summed loss, target tokens, seconds and learning rate."""
        state, config, optimization = self.state, self.config, self.optimization
        micro_batches, tokens, examples_seen = self._next_batches
        began, learning_rate = self.clock.now(), schedule.learning_rate(state, config)
        # Seeded by the step, a resumed run draws the same dropout masks as an unbroken one.
        set_seed(
            config.seed * 1_000_003 + state.step + self.group.rank * _RANK_SEED_STRIDE, self.group.device
        )
        r_drop = bool(config.r_drop) and self._epoch() >= config.r_drop_after
        if optimization.dtype == torch.float16:
            self._forward_backward_with_loss_scaling(micro_batches, tokens, r_drop)
        else:
            optimization.forward_backward(micro_batches, tokens, r_drop)
        optimization.optimizer_step(learning_rate)
        self._next_batches = self.sampler.next_step()  # while a GPU works
        loss, gradient_norm = optimization.loss_and_gradient_norm()
        self._require_finite(loss + gradient_norm)
        seconds = self.clock.now() - began
        state.step, state.examples_seen, state.seconds = (
            state.step + 1,
            examples_seen,
            state.seconds + seconds,
        )
        return loss, tokens, seconds, learning_rate

    def _forward_backward_with_loss_scaling(
        self, batches: Sequence[Batch], tokens: int, r_drop: bool
    ) -> None:
        """Dynamic loss scaling, for fp16. After an overflow the batch runs again, so none is skipped."""
        state, optimization = self.state, self.optimization
        if state.step % _LOSS_SCALE_WINDOW == _LOSS_SCALE_WINDOW - 1:
            state.loss_scale *= 2
        while True:
            optimization.forward_backward(batches, tokens, r_drop, state.loss_scale)
            if math.isfinite(optimization.loss_and_gradient_norm()[1]) or state.loss_scale < _MIN_LOSS_SCALE:
                return
            optimization.zero_grad()
            state.loss_scale /= 2

    def _report_step(self, loss: float, tokens: int, seconds: float, learning_rate: float) -> None:
        state = self.state
        if self.validator and not (state.validated_step or state.parent_scores):
            # Until one is timed: a raw model writes to the length limit, at about training's cost a token.
            estimate = 2.5 * self.validator.target_tokens * seconds / tokens + _EXIT_SECONDS
            state.closing_seconds = min(state.closing_seconds or math.inf, estimate)
        progress = self._progress(loss=loss / tokens, learning_rate=learning_rate)
        self._time_estimate.add_step(seconds, tokens, state)
        self._reporter.step(progress, loss, tokens, seconds)
        self._call_back(progress)

    def _score_parent(self, validator: Validator) -> None:
        """Its scores are a baseline only: they do not count towards early stopping."""
        began = self.clock.now()
        self.state.parent_scores, samples = validator(of_parent=True)
        self.state.closing_seconds = _closing_seconds(self.clock.now() - began)
        self._synchronize()
        self._report_validation(self.state.parent_scores, samples, "before fine-tuning")

    def validate(self) -> None:
        """Score the dev set, and keep the model if it is the best so far. With no dev set, keep it anyway."""
        state, began = self.state, self.clock.now()
        with self.optimization.optimizers.ema_weights():
            scores, samples = self.validator() if self.validator else (None, [])
        if scores:
            self._require_finite(scores.loss)
        if not self._has_checkpoint:
            self.save_checkpoint()  # so that a best model never stands without a state to resume
        state.validated_step = state.step
        chooses = self.validator and self.validator.chooses
        is_best = schedule.record_validation(state, self.config, scores) if scores and chooses else True
        bad = state.bad_validations
        verdict = f"no gain ({bad} of {self.config.patience})" if bad else "no gain"
        if is_best:
            state.best_step, state.best_scores = state.step, scores
            if scores and self.validator:
                worse = baselines.against_parent(scores, state.parent_scores)
                copies = baselines.against_copying(scores, self.validator.copy_baseline)
                state.warnings = [warning for warning in (worse, copies) if warning]
                verdict = "kept, but worse than its parent" if worse else "best so far" if chooses else "kept"
            self._save_best({"bleu": scores.bleu, "chrf": scores.chrf} if scores else {})
        state.closing_seconds = _closing_seconds(self.clock.now() - began)
        self._synchronize()
        if scores:
            self._report_validation(scores, samples, verdict)

    def _report_validation(self, scores: DevScores, samples: Sequence[Sample], verdict: str) -> None:
        self._reporter.validation(scores, samples, verdict)
        self._call_back(self._progress(dev_scores=scores))
        self._synchronize()

    def _finish(self, reason: StopReason) -> StopReason:
        state, config = self.state, self.config
        if reason == "max_minutes" and config.max_minutes:
            state.spent_minutes = config.max_minutes
        description = schedule.describe_stop(reason, state, config)
        self._reporter.event("stop", reason=description, best_step=state.best_step)
        self.save_checkpoint()
        if self._callback_error:
            raise self._callback_error
        return reason

    def _interrupt(self) -> StopReason:
        """Stop for a signal or the callback, in a state that resumes exactly."""
        self._reporter.event("stop", reason="interrupted", best_step=self.state.best_step)
        self.save_checkpoint()
        if not self.state.validated_step:
            self._save_best({})  # there is always a model to load
        log.info("Saved at step %d. Run the same command again to resume.", self.state.step)
        if self._signal or self._callback_error:
            raise self._callback_error or interruption(self._signal)
        return "callback"

    def save_checkpoint(self) -> None:
        self._synchronize()
        if self.group.rank == 0:
            self.write_checkpoint()
        self._saved_at, self._has_checkpoint = self.state.seconds, True

    def write_checkpoint(self) -> None:
        """Unlike `save_checkpoint`, this does not wait for the other processes."""
        optimizers = self.optimization.optimizers.state_dict()
        self.run.write_checkpoint(Checkpoint(self.state, self.model.network.state_dict(), optimizers))
        self._has_checkpoint = True

    def _save_best(self, scores: dict[str, float]) -> None:
        if self.group.rank == 0:
            with self.optimization.optimizers.ema_weights():
                model = replace(self.model, network=merge_lora(self.model.network), dev_scores=scores)
                self.run.write_best(model, self.state.warnings)

    def _epoch(self) -> float:
        return self.state.examples_seen / self.sampler.dataset.epoch_size

    def _progress(self, **measured: Any) -> TrainProgress:
        used = schedule.budget_used(self.state, self.config)
        return TrainProgress(self.state.step, self._epoch(), used, self.state.seconds, **measured)

    def _call_back(self, progress: TrainProgress) -> None:
        if self.callback and self.group.rank == 0 and not self._callback_error:
            try:
                self._own_callback_stop |= bool(self.callback(progress))
            except Exception as error:  # it is raised once the run is saved
                self._own_callback_stop, self._callback_error = True, error

    def _synchronize(self) -> None:
        """All processes take rank 0's clock and each other's requests to stop, so that they decide alike."""
        state = self.state
        seconds = self._earlier_seconds + self.clock.now()
        clock = (seconds, state.closing_seconds) if self.group.rank == 0 else (0, 0)
        state.seconds, state.closing_seconds, callback_stop, *signalled = self.group.all_reduce(
            *clock, self._own_callback_stop, *(number in self._own_signals for number in SIGNALS)
        )
        self._signal, self._callback_stop = next(compress(SIGNALS, signalled), 0), bool(callback_stop)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            kept = "The last good checkpoint is kept" if self._has_checkpoint else "Nothing was saved yet"
            raise CreoleMTError(
                f"The loss is no longer finite after step {self.state.step}. {kept}.\n"
                f"Run again with a lower {argument('learning_rate')}, "
                f"or with {argument('precision', 'fp32')}."
            )


class Optimization:
    """The device's work in a step: forward and backward over the micro-batches, then the optimizer step.

    Neither waits for the device, so a GPU can replay both as CUDA graphs.
    """

    def __init__(
        self, network: Transformer, config: TrainConfig, dtype: torch.dtype, group: ProcessGroup
    ) -> None:
        keep_freed_memory()
        self.optimizers = Optimizers(network, config, dtype)
        self.dtype, self._config, self._group = dtype, config, group
        self.graphs = CudaGraphs(group.device) if _suits_cuda_graphs(network, config, group) else None
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._model_with_loss: nn.Module = _ModelWithLoss(network, config, dtype)
        # What changes from step to step lives on the device, where a recorded graph can see it.
        self._results = torch.zeros(2, device=group.device)  # the summed loss and the gradient's norm
        self._loss_weight, self._loss_scale = (torch.ones((), device=group.device) for _ in range(2))

    def wrap_in_ddp(self, any_batch: Batch) -> None:
        """Begin to all-reduce gradients with the other processes."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*broadcast_buffers")  # deprecated, but older releases need it
            self._model_with_loss = DistributedDataParallel(
                self._model_with_loss, broadcast_buffers=False, init_sync=False
            )
        # DDP rebuilds its buckets after one pass. With that behind it, a resumed run adds in the same order.
        self.forward_backward([any_batch], tokens=1)
        self.zero_grad()

    def forward_backward(
        self, micro_batches: Sequence[Batch], tokens: int, r_drop: bool = False, loss_scale: float = 1.0
    ) -> None:
        """Accumulate the gradient of `loss_scale` times the mean loss over all processes' target `tokens`."""
        self._results.zero_()
        self._loss_scale.fill_(loss_scale)
        self._loss_weight.fill_(loss_scale * self._group.world_size / tokens)  # DDP averages over processes
        # These are two functions because a CUDA graph is recorded for each.
        accumulate = self._accumulate_with_r_drop if r_drop else self._accumulate
        module = self._model_with_loss
        for number, batch in enumerate(micro_batches, 1):
            defers_all_reduce = isinstance(module, DistributedDataParallel) and number < len(micro_batches)
            with module.no_sync() if defers_all_reduce else nullcontext(), without_cudnn_attention():  # type: ignore[operator]
                self._run(accumulate, *batch)
        self._run(self._measure_gradient_norm)

    def _accumulate(self, source: Tensor, target: Tensor, r_drop: float = 0.0) -> None:
        loss = self._model_with_loss(source, target, r_drop)
        (loss * self._loss_weight).backward()
        self._results[0].add_(loss.detach())

    def _accumulate_with_r_drop(self, source: Tensor, target: Tensor) -> None:
        self._accumulate(source, target, self._config.r_drop)

    def _measure_gradient_norm(self) -> None:
        self._results[1].copy_(nn.utils.get_total_norm(self._gradients()) / self._loss_scale)

    def optimizer_step(self, learning_rate: float) -> None:
        self.optimizers.learning_rate.fill_(learning_rate)
        self._run(self._clip_and_step)

    def _clip_and_step(self) -> None:
        clipping = (self._config.clip_norm / (self._results[1] + 1e-6)).clamp(max=1)
        torch._foreach_mul_(self._gradients(), clipping / self._loss_scale)
        self.optimizers.step()
        self.zero_grad()

    def zero_grad(self) -> None:
        # A graph writes to the gradients where they were when it was recorded.
        if self.graphs:
            torch._foreach_zero_(self._gradients())
        else:
            self._model_with_loss.zero_grad()

    def loss_and_gradient_norm(self) -> tuple[float, float]:
        """The loss is summed over all processes' tokens. This does wait for the device."""
        loss, norm = self._results.tolist()
        return self._group.all_reduce(loss)[0] if self._group.world_size > 1 else loss, norm

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

    def _run(self, work: Callable[..., None], *tensors: Tensor) -> None:
        if self.graphs:
            self.graphs.run(work, *tensors)
        else:
            # A sum's rounding depends on the number of threads, and a budget in steps resumes exactly.
            with nullcontext() if self._config.max_steps else on_free_cores():
                work(*(tensor.to(self._group.device, non_blocking=True) for tensor in tensors))


class _ModelWithLoss(nn.Module):
    """The network and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Transformer, config: TrainConfig, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self._config, self._dtype = network, config, dtype

    def forward(self, source: Tensor, target: Tensor, r_drop: float) -> Tensor:
        smoothing, sampled = self._config.label_smoothing, self._config.sampled_pieces
        return summed_loss(self.network, Batch(source, target), smoothing, self._dtype, r_drop, sampled)


def _suits_cuda_graphs(network: Transformer, config: TrainConfig, group: ProcessGroup) -> bool:
    wanted = group.device.type == "cuda" and config.cuda_graphs
    is_small = sum(parameter.numel() for parameter in network.parameters()) <= _MAX_PARAMETERS_FOR_GRAPHS
    return wanted and is_small and group.world_size == 1 and not config.gradient_checkpointing
