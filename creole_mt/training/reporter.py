"""Reporting a run's progress: the progress bar, the JSON Lines log and TensorBoard."""

import json
import logging
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any, BinaryIO

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.state import DevScores, TrainProgress, TrainState
from creole_mt.training.validation import Sample

log = logging.getLogger(__name__)

_LOG_EVERY = 20  # steps
_SAMPLE_COLUMNS = 200  # on the terminal; the log file has samples whole


class Reporter:
    """Says nothing, as every process but rank 0 must."""

    def event(self, kind: str, **fields: Any) -> None:
        pass

    def step(self, progress: TrainProgress, summed_loss: float, tokens: int, seconds: float) -> None:
        pass

    def validation(self, scores: DevScores, samples: Sequence[Sample], verdict: str) -> None:
        pass


class _RunReporter(Reporter):
    def __init__(self, log_file: BinaryIO, board: SummaryWriter, bar: Any, state: TrainState) -> None:
        self._log_file, self._board, self._bar, self._state = log_file, board, bar, state
        self._window: list[tuple[float, int, float]] = []  # each step's summed loss, tokens and seconds
        self._first: TrainProgress | None = None  # the time left is measured from here

    def event(self, kind: str, **fields: Any) -> None:
        state = self._state
        record = {"event": kind, "step": state.step, "seconds": round(state.seconds, 2), **fields}
        self._log_file.write(json.dumps(record).encode() + b"\n")
        self._log_file.flush()
        state.log_bytes = self._log_file.tell()
        for name, value in fields.items() if kind in ("train", "dev") else ():
            if isinstance(value, int | float):
                self._board.add_scalar(f"{kind}/{name}", value, state.step)

    def step(self, progress: TrainProgress, summed_loss: float, tokens: int, seconds: float) -> None:
        self._window.append((summed_loss, tokens, seconds))
        total_loss, total_tokens, total_seconds = map(sum, zip(*self._window, strict=True))
        loss, speed, used = total_loss / total_tokens, total_tokens / total_seconds, progress.budget_used
        first = self._first = self._first or progress
        gained, taken = used - first.budget_used, progress.seconds - first.seconds
        left = tqdm.format_interval((1 - used) * taken / gained) if gained > 0 else "?"
        self._bar.set_description_str(
            f"step {progress.step}, epoch {progress.epoch:.1f}, loss {loss:.2f}, {speed:,.0f} tokens/s, "
            f"{left} left",
            refresh=False,
        )
        self._bar.update(used - self._bar.n)
        if progress.step % _LOG_EVERY == 0 or progress.step == 1 or used >= 1:
            # The log's format calls the learning rate `rate`, and bad validations `misses`.
            self.event(
                "train", loss=loss, rate=progress.learning_rate, epoch=progress.epoch, tokens_per_second=speed
            )
            self._window.clear()

    def validation(self, scores: DevScores, samples: Sequence[Sample], verdict: str) -> None:
        bad = self._state.bad_validations
        measured = {name: value for name, value in scores._asdict().items() if value is not None}
        measured["sets"] = [one._asdict() for one in scores.sets]
        self.event("dev", **measured, misses=bad, samples=[sample._asdict() for sample in samples])
        lines = []
        for one in scores.sets if len(scores.sets) > 1 else ():
            lines.append(f"  {one.name} {one.direction}: BLEU {one.bleu:.2f}, chrF {one.chrf:.2f}")
            for metric, value in (("bleu", one.bleu), ("chrf", one.chrf)):
                self._board.add_scalar(f"dev_{metric}/{one.name}/{one.direction}", value, self._state.step)
        lines += [
            f"  {name + ':':11}{textwrap.shorten(text, _SAMPLE_COLUMNS, placeholder='…')}"
            for sample in samples
            for name, text in sample._asdict().items()
        ]
        log.info("Step %d: dev %s; %s\n%s", self._state.step, scores, verdict, "\n".join(lines))


class _ProgressBar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread would outlive the run


@contextmanager
def reporting(run: RunFolder, state: TrainState) -> Iterator[Reporter]:
    """Whatever was logged after the checkpoint is dropped, as those steps are about to run again."""
    logger, on_terminal = logging.getLogger("creole_mt"), sys.stderr.isatty()
    with (
        run.log.open("ab") as log_file,
        closing(SummaryWriter(str(run.tensorboard), purge_step=state.step + 1)) as board,
        # A Python caller's own handlers are left alone.
        nullcontext() if logger.propagate else logging_redirect_tqdm([logger], _ProgressBar),
        _ProgressBar(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            mininterval=0.5 if on_terminal else 30,
            miniters=0,
            leave=False,
            delay=0 if on_terminal else 1,
        ) as bar,
    ):
        log_file.truncate(min(state.log_bytes, log_file.tell()))
        log_file.seek(0, 2)
        yield _RunReporter(log_file, board, bar, state)
