"""Dynamic batching: worker threads run the models, and join the requests that wait for the same work."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice
from threading import Condition, Thread
from typing import Any, NamedTuple, TypeVar

from starlette.exceptions import HTTPException

from creole_mt.server.guard import BUSY, MAX_CHARACTERS, MAX_QUEUED_TEXTS

_Result = TypeVar("_Result")
_GATHER_SECONDS = 0.003  # for each client that was answered


class _Request(NamedTuple):
    work: Callable[[list[str]], Sequence[Any]]
    texts: Sequence[str]
    future: Future[list[Any]]


class Batcher:
    def __init__(self, workers: int) -> None:
        self._queue: list[_Request] = []
        self._changed, self._closed = Condition(), False
        self._running = self._clients = 0  # requests in batches; and all that there were when one last ended
        self._threads = [Thread(target=self._serve, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()

    async def run(
        self, work: Callable[[list[str]], Sequence[_Result]], texts: Sequence[str]
    ) -> list[_Result]:
        """`work` gives a result for each text. Requests whose `work` is equal share one call of it."""
        request = _Request(work, texts, Future())
        with self._changed:
            if len(self._queue) >= MAX_QUEUED_TEXTS:
                raise HTTPException(429, BUSY, {"Retry-After": "1"})
            self._queue.append(request)
            self._changed.notify_all()
        return await asyncio.wrap_future(request.future)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        batch: list[_Request] = []
        while not self._closed:
            if not (batch := self._next_batch(time.monotonic() + _GATHER_SECONDS * len(batch))):
                continue
            try:
                results = iter(batch[0].work([text for one in batch for text in one.texts]))
                failure = None
            except Exception as error:
                failure = error
            with self._changed:
                self._clients = self._running + len(self._queue)
                self._running -= len(batch)
            for one in batch:
                if failure:
                    one.future.set_exception(failure)
                else:
                    one.future.set_result(list(islice(results, len(one.texts))))

    def _share(self) -> int:
        """The requests that fall to each worker."""
        return math.ceil(max(self._clients, self._running + len(self._queue)) / len(self._threads))

    def _next_batch(self, deadline: float) -> list[_Request]:
        """Clients that were just answered often ask again at once, so they may join until the deadline."""
        batch, room = list[_Request](), MAX_CHARACTERS
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            self._changed.wait_for(lambda: len(self._queue) >= self._share(), deadline - time.monotonic())
            share, waiting, self._queue = self._share(), self._queue, []
            for one in waiting:
                size = sum(map(len, one.texts))
                if batch and (one.work != batch[0].work or size > room or len(batch) >= share):
                    self._queue.append(one)
                elif one.future.set_running_or_notify_cancel():
                    batch.append(one)
                    room -= size
            self._running += len(batch)
        return batch
