"""How many CPU threads to use, on a machine that other programs use too.

OpenMP's threads spin while they wait for each other. So one that loses its core holds up the rest, and fewer
threads are then faster. Making them sleep instead would slow a quiet machine.
"""

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import psutil
import torch

_WINDOW_SECONDS = 0.25  # The system counts in hundredths of a second.
_SMALL_LOAD = 0.4  # Another program that takes less of a core costs less than a thread gives.


@cache
def prepare_threads() -> None:
    """Call it early: the time until the first work shows how busy the machine is."""
    if hasattr(os, "register_at_fork"):  # Windows does not fork
        # A forked process lacks its parent's OpenMP threads, and would wait for them for ever.
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    _keep_to_cpu_quota()
    _load()


def on_free_cores(workers: int = 1) -> AbstractContextManager[Any]:
    """Meanwhile, the calling thread's operations use no more than its share of the cores that are free."""
    threads = torch.get_num_threads()
    if threads == 1 or (share := max(_load().free_cores(threads) // workers, 1)) >= threads:
        return nullcontext()
    # `torch.set_num_threads` would also change what other threads start with.
    return _openmp().limit(limits=share)


class Load:
    """How much other programs lately used of the cores that this process may run on.

    Those of low priority do not count, as they give way. Nor does a system that reports no use.
    """

    def __init__(self) -> None:
        self._last, self._taken = self._read(), 0.0

    def free_cores(self, threads: int) -> int:
        then, used_then, cores = self._last
        if time.monotonic() - then >= _WINDOW_SECONDS:
            now, used_now, cores = self._last = self._read()
            self._taken = (used_now - used_then) / (now - then)
        # Under OMP_PROC_BIND, the calling thread is bound to just one of the cores.
        return int(max(cores, threads) - self._taken + _SMALL_LOAD)

    @staticmethod
    def _read() -> tuple[float, float, int]:
        """The time, the seconds that other programs have used until then, and the number of cores."""
        cores = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            allowed = os.sched_getaffinity(0)
            cores = [core for number, core in enumerate(cores) if number in allowed]
        used = sum(core.user + core.system for core in cores)
        return time.monotonic(), used - time.process_time(), len(cores)


@cache
def _load() -> Load:
    return Load()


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
