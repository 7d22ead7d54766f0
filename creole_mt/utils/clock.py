"""A clock for time budgets. It stands still while the process is stopped or the machine sleeps."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TICK_SECONDS = 0.25
_LONGEST_GAP_SECONDS = 1.0


class RunningClock:
    """Wall time, less any long gap between two readings. `running_clock` keeps the readings coming."""

    def __init__(self) -> None:
        self._lock, self._seconds = threading.Lock(), 0.0
        self._wall, self._cpu = time.monotonic(), time.process_time()

    def now(self) -> float:
        """The seconds that the process has run since the clock was made."""
        with self._lock:
            wall, cpu = time.monotonic(), time.process_time()
            gap = wall - self._wall
            # A library call that holds the GIL makes a gap too, but it uses the CPU meanwhile.
            self._seconds += gap if gap <= _LONGEST_GAP_SECONDS else min(gap, cpu - self._cpu)
            self._wall, self._cpu = wall, cpu
            return self._seconds


@contextmanager
def running_clock() -> Iterator[RunningClock]:
    """A thread reads the clock, so that a wait for a GPU, a disk or another process counts as running."""
    clock, done = RunningClock(), threading.Event()

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            clock.now()

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield clock
    finally:
        done.set()
        thread.join()
