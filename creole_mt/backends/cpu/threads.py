"""How many CPU threads to use, on a machine that other programs use too.

OpenMP's threads spin while they wait for each other. So one that loses its core holds up the rest, and fewer
threads are then faster. Making them sleep instead costs a fifth of the speed on a quiet machine.
"""

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import psutil
import torch

_WINDOW_SECONDS = 0.25  # The system counts idle time in hundredths of a second.
_SMALL_LOAD = 0.4  # Another program that takes less of a core costs less than a thread gives.


@cache
def prepare_threads() -> None:
    """Call it early: the time until the first work shows how busy the machine is."""
    if hasattr(os, "register_at_fork"):  # Windows does not fork
        # A forked process lacks its parent's OpenMP threads, and would wait for them for ever.
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    _keep_to_cpu_quota()
    _free_cores()


def on_free_cores(workers: int = 1) -> AbstractContextManager[Any]:
    """Meanwhile, the calling thread's operations use no more than its share of the cores that are free."""
    threads = torch.get_num_threads()
    if threads == 1 or (share := max(_free_cores().count() // workers, 1)) >= threads:
        return nullcontext()
    # `torch.set_num_threads` would also change what other threads start with.
    return _openmp().limit(limits=share)


class FreeCores:
    """How many cores were lately idle, this process's own, or lent to programs of low priority."""

    def __init__(self) -> None:
        self._last, self._count = self._read(), sys.maxsize

    def count(self) -> int:
        then, free_then = self._last
        if time.monotonic() - then >= _WINDOW_SECONDS:
            now, free_now = self._last = self._read()
            self._count = int((free_now - free_then) / (now - then) + _SMALL_LOAD)
        return self._count

    @staticmethod
    def _read() -> tuple[float, float]:
        """The time, and the seconds that cores have been free until then."""
        cores = dict(enumerate(psutil.cpu_times(percpu=True)))
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else cores.keys()
        kinds = ("idle", "iowait", "nice")
        spare = sum(getattr(cores[core], kind, 0) for core in allowed & cores.keys() for kind in kinds)
        return time.monotonic(), spare + time.process_time()


@cache
def _free_cores() -> FreeCores:
    return FreeCores()


def _keep_to_cpu_quota() -> None:
    """In a container, torch counts the host's cores, and so many threads use up the quota on waiting."""
    if sys.platform == "linux" and "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > 2:
        from joblib import cpu_count  # It takes a tenth of a second.

        if (allowed := cpu_count()) < torch.get_num_threads():
            torch.set_num_threads(allowed)


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
