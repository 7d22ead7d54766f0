"""Batch size limits, which keep decoding's memory bounded, and the threads that decode batches at once."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_MAX_TOKENS = {"cpu": 24_000, "cuda": 400_000}
_MAX_BEAMS = {"cpu": 400, "cuda": 8_000}
_MAX_LOGITS = {"cpu": 1 << 25, "cuda": 1 << 29}
_KV_CACHE_WIDTH = 4_096  # decoder layers times width, above which a batch must shrink
_MAX_WIDTH_FOR_TWO_WORKERS = 256
_setting_threads = threading.Lock()


@dataclass
class BatchLimits:
    """How large a batch may be. The limits shrink when memory runs out."""

    max_tokens: int  # A batch's beams times its longest sentence, which bounds the KV cache.
    max_beams: int  # A batch's beams, which bounds the logits.
    batch_size: int | None  # The user's number of sentences, which overrides both.
    max_workers: int  # Batches decoded at once.

    @classmethod
    def for_models(
        cls, configs: Sequence[ModelConfig], device: torch.device, batch_size: int | None
    ) -> "BatchLimits":
        """`configs` has each member of an ensemble."""
        kind = device.type
        cache_width = sum(config.decoder_layers * config.width for config in configs)
        # A narrow model spends much of a step in Python, on one thread. A second batch fills that time.
        narrow = all(config.width <= _MAX_WIDTH_FOR_TWO_WORKERS for config in configs)
        return cls(
            max_tokens=_MAX_TOKENS[kind] // max(cache_width // _KV_CACHE_WIDTH, 1),
            max_beams=min(_MAX_BEAMS[kind], _MAX_LOGITS[kind] // sum(one.vocab_size for one in configs)),
            batch_size=batch_size,
            max_workers=2 if kind == "cpu" and narrow else 1,
        )

    def shrink(self, size: int, longest: int, beam: int, workers: int) -> None:
        """A batch of `size` sentences ran out of memory, so later ones take half as much, one at a time."""
        if size == workers == 1:
            raise CreoleMTError(
                f"Out of memory on a single line. Lower {argument('n', flag='nbest')}, {argument('mbr')} "
                f"or {argument('beam')}."
            )
        log.info("Out of memory on %d lines at once; going on with fewer.", size)
        self.max_tokens = min(self.max_tokens, size * beam * longest // 2)
        self.max_beams = min(self.max_beams, size * beam // 2)
        self.batch_size, self.max_workers = self.batch_size and size // 2, 1


@contextmanager
def worker_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A thread pool whose workers divide the caller's torch threads between them.

    `torch.set_num_threads` sets the calling thread's count, and also the count that new threads begin
    with. The second is put back as soon as the workers have started, so that other threads do not inherit
    a worker's share.
    """
    started = threading.Barrier(workers)

    def set_threads(count: int) -> None:
        torch.get_num_threads()  # A thread's first call to torch would undo the next line.
        torch.set_num_threads(count)
        started.wait()  # so that each worker gets one of these tasks

    pool = ThreadPoolExecutor(workers)
    try:
        with _setting_threads:
            threads = torch.get_num_threads()
            try:
                list(pool.map(set_threads, [max(threads // workers, 1)] * workers))
            finally:
                started.abort()
                torch.set_num_threads(threads)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
