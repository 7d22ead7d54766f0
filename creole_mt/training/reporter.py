"""Telling of a run's progress: the bar, the JSON Lines log and TensorBoard."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.progress import Progress

_LOG_EVERY = 20  # steps


class Reporter:
    """Says nothing, as every process but the leader must."""

    def event(self, kind: str, **fields: Any) -> None:
        pass

    def step(self, loss: float, tokens: int, seconds: float, rate: float, epoch: float, used: float) -> None:
        pass


class _RunReporter(Reporter):
    def __init__(self, log: BinaryIO, board: SummaryWriter, bar: Any, progress: Progress) -> None:
        self._log, self._board, self._bar, self._progress = log, board, bar, progress
        self._window: list[tuple[float, int, float]] = []  # each step's summed loss, tokens and seconds
        self._origin: tuple[float, float] | None = None  # budget used and seconds, after the first step

    def event(self, kind: str, **fields: Any) -> None:
        step = self._progress.step
        record = {"event": kind, "step": step, "seconds": round(self._progress.seconds, 2), **fields}
        self._log.write(json.dumps(record).encode() + b"\n")
        self._log.flush()
        self._progress.log_bytes = self._log.tell()
        if kind in ("train", "dev"):
            for name, value in fields.items():
                self._board.add_scalar(f"{kind}/{name}", value, step)

    def step(self, loss: float, tokens: int, seconds: float, rate: float, epoch: float, used: float) -> None:
        progress = self._progress
        self._window.append((loss, tokens, seconds))
        total_loss, total_tokens, total_seconds = map(sum, zip(*self._window, strict=True))
        loss, speed = total_loss / total_tokens, total_tokens / total_seconds
        self._origin = self._origin or (used, progress.seconds)
        gained, taken = used - self._origin[0], progress.seconds - self._origin[1]
        left = tqdm.format_interval((1 - used) * taken / gained) if gained > 0 else "?"
        status = (
            f"step {progress.step}, epoch {epoch:.1f}, loss {loss:.2f}, {speed:,.0f} tokens/s, {left} left"
        )
        self._bar.set_description_str(status, refresh=False)
        self._bar.update(used - self._bar.n)
        if progress.step % _LOG_EVERY == 0 or progress.step == 1 or used >= 1:
            self.event("train", loss=loss, rate=rate, epoch=epoch, tokens_per_second=speed)
            self._window.clear()


@contextmanager
def reporting(run: RunFolder, progress: Progress) -> Iterator[Reporter]:
    """Whatever was logged after the checkpoint is dropped, as those steps are about to run again."""
    with (
        run.log.open("ab") as log,
        closing(SummaryWriter(str(run.tensorboard), purge_step=progress.step + 1)) as board,
        logging_redirect_tqdm([logging.getLogger("creole_mt")]),
        tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            miniters=0,
            leave=False,
            delay=0 if sys.stderr.isatty() else 1,
        ) as bar,
    ):
        log.truncate(min(progress.log_bytes, log.tell()))
        log.seek(0, 2)
        yield _RunReporter(log, board, bar, progress)
