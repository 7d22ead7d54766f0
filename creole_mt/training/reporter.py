"""Reporting a run's progress: the progress bar, the JSON Lines log and TensorBoard."""

import io
import json
import logging
import os
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from creole_mt.errors import CreoleMTError
from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.state import DevScores, TrainProgress, TrainState
from creole_mt.training.validation import Sample

log = logging.getLogger(__name__)

_LOG_EVERY = 20  # steps
_SECONDS_BETWEEN_LINES = 30  # of progress, in a pipe or a file, where a bar cannot be redrawn
_SAMPLE_COLUMNS = 200  # on the terminal; the log file has samples whole


class Reporter:
    """Says nothing, as every process but rank 0 must."""

    def event(self, kind: str, **fields: Any) -> None:
        pass

    def step(self, progress: TrainProgress, summed_loss: float, tokens: int, seconds: float) -> None:
        pass

    def validation(self, scores: DevScores, samples: Sequence[Sample], verdict: str) -> None:
        pass


def _append(path: Path, content: bytes) -> int:
    """Gives the file's new size."""
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(content)
            return file.tell()
    except OSError as error:
        raise CreoleMTError(
            f"Could not write {path}: {error.strerror}. What was saved before is whole."
        ) from None


class _EventFile:
    """TensorBoard's log. Its own SummaryWriter writes from a thread, whose errors no caller can handle."""

    def __init__(self, folder: Path, first_step: int) -> None:
        # TensorBoard reads files in order of name, and a start hides what earlier ones have from its step on.
        self._path = folder / "events.out.tfevents.{}.{:09d}".format(*divmod(time.time_ns(), 10**9))
        self._write(first_step, file_version="brain.Event:2")
        self._write(first_step, session_log={"status": "START"})

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._write(step, summary={"value": values})

    def _write(self, step: int, **fields: Any) -> None:
        record = io.BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())
        _append(self._path, record.getvalue())


class _RunReporter(Reporter):
    def __init__(self, run: RunFolder, bar: Any, state: TrainState) -> None:
        self._log, self._bar, self._state = run.log, bar, state
        self._board = _EventFile(run.tensorboard, state.step + 1)
        self._window: list[tuple[float, int, float]] = []  # each step's summed loss, tokens and seconds
        self._first: TrainProgress | None = None  # the time left is measured from here
        self._printed_at = state.seconds

    def event(self, kind: str, **fields: Any) -> None:
        state = self._state
        record = {"event": kind, "step": state.step, "seconds": round(state.seconds, 2), **fields}
        state.log_bytes = _append(self._log, json.dumps(record).encode() + b"\n")
        if kind in ("train", "dev"):
            numbers = {f"{kind}/{name}": one for name, one in fields.items() if isinstance(one, int | float)}
            self._board.add_scalars(state.step, numbers)

    def step(self, progress: TrainProgress, summed_loss: float, tokens: int, seconds: float) -> None:
        self._window.append((summed_loss, tokens, seconds))
        total_loss, total_tokens, total_seconds = map(sum, zip(*self._window, strict=True))
        loss, speed, used = total_loss / total_tokens, total_tokens / total_seconds, progress.budget_used
        first = self._first = self._first or progress
        gained, taken = used - first.budget_used, progress.seconds - first.seconds
        left = tqdm.format_interval((1 - used) * taken / gained) if gained > 0 else "?"
        status = (
            f"step {progress.step}, epoch {progress.epoch:.1f}, loss {loss:.2f}, {speed:,.0f} tokens/s, "
            f"{left} left"
        )
        if self._bar is not None:
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(used - self._bar.n)
        elif progress.seconds - self._printed_at >= _SECONDS_BETWEEN_LINES:
            print(f"{used:.0%}: {status}", file=sys.stderr, flush=True)
            self._printed_at = progress.seconds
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
            tag = f"{one.name}/{one.direction}"
            scalars = {f"dev_bleu/{tag}": one.bleu, f"dev_chrf/{tag}": one.chrf}
            self._board.add_scalars(self._state.step, scalars)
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
    if run.log.exists() and run.log.stat().st_size > state.log_bytes:
        os.truncate(run.log, state.log_bytes)
    if not sys.stderr.isatty():
        yield _RunReporter(run, None, state)
        return
    logger, layout = logging.getLogger("creole_mt"), "{percentage:3.0f}%|{bar}| {desc}"
    with (
        # A Python caller's own handlers are left alone.
        nullcontext() if logger.propagate else logging_redirect_tqdm([logger], _ProgressBar),
        _ProgressBar(total=1.0, bar_format=layout, mininterval=0.5, miniters=0, leave=False) as bar,
    ):
        yield _RunReporter(run, bar, state)
