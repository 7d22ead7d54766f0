"""The server's child processes, and the pool of them that holds replicas of the models."""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache, partial
from threading import Thread
from typing import Any

import torch

from creole_mt import CheckedTranslation, Translator

CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
if sys.platform == "linux":  # Then only the first child waits for torch to be imported.
    CONTEXT.set_forkserver_preload(["creole_mt.server.jobs", "creole_mt.server.tasks"])

_load = lru_cache(8)(Translator.load)


def become_child() -> None:
    """The server stops its children on Ctrl-C. If it is killed, they stop by themselves."""

    def exit_with_server() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_server, daemon=True).start()


class Replicas:
    """A small model spends much of a small batch in Python, which only processes can run side by side."""

    def __init__(self, count: int, names: Collection[str], device: str | None) -> None:
        self._new_pool = partial(ProcessPoolExecutor, count, CONTEXT, _start, (count, names, device))
        self._pool, self._device = self._new_pool(), device
        for started in [self._pool.submit(int) for _ in range(count)]:
            started.result()

    def translate_checked(self, name: str, *arguments: Any, **options: Any) -> list[CheckedTranslation]:
        pool = self._pool
        try:
            return pool.submit(_translate, name, self._device, *arguments, **options).result()
        except BrokenProcessPool:  # This batch fails, and the next has new processes.
            self._pool = self._new_pool() if self._pool is pool else self._pool
            raise

    def close(self) -> None:
        self._pool.shutdown()


def _start(count: int, names: Collection[str], device: str | None) -> None:
    become_child()
    logging.getLogger("creole_mt").setLevel(logging.ERROR)
    torch.set_num_threads(max(torch.get_num_threads() // count, 1))
    for name in names:
        _load(name, device=device)


def _translate(name: str, device: str | None, *arguments: Any, **options: Any) -> list[CheckedTranslation]:
    return _load(name, device=device).translate_checked(*arguments, **options)
