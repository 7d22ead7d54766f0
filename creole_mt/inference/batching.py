"""How many sentences to search at once, so that memory stays bounded whatever the lines."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig

log = logging.getLogger(__name__)

# A batch's beams times its longest line, which bounds the cache; and its beams, which bound the logits.
_TOKENS = {"cpu": 24_000, "cuda": 400_000}
_BEAMS = {"cpu": 400, "cuda": 8_000}
_LOGITS = {"cpu": 1 << 25, "cuda": 1 << 29}
_CACHE_WIDTH = 4_096  # decoder layers times width, above which a batch must shrink
_WIDEST_FOR_LANES = 256


class Budget:
    def __init__(self, shapes: Sequence[ModelConfig], device: torch.device, sentences: int | None) -> None:
        """`shapes` has each member of an ensemble. `sentences`, if given, is the size of every batch."""
        kind, self._sentences = device.type, sentences
        cache_width = sum(shape.decoder_layers * shape.width for shape in shapes)
        self._tokens = _TOKENS[kind] // max(cache_width // _CACHE_WIDTH, 1)
        self._beams = min(_BEAMS[kind], _LOGITS[kind] // sum(shape.vocab_size for shape in shapes))
        # A narrow model spends much of a step in Python, on one thread. A second batch fills that time.
        narrow = all(shape.width <= _WIDEST_FOR_LANES for shape in shapes)
        shares = kind == "cpu" and narrow and torch.get_num_threads() % 2 == 0
        self.lanes = 2 if shares else 1

    def cut(self, order: list[int], lengths: Sequence[int], beam: int) -> list[list[int]]:
        """`order` has the longest first."""
        batches, start = [], 0
        while start < len(order):
            size = self._sentences or max(min(self._beams, self._tokens // lengths[order[start]]) // beam, 1)
            batches.append(order[start : start + size])
            start += size
        return batches

    def ran_out(self, size: int, longest: int, beam: int) -> None:
        """Memory did not hold this batch, so later ones take half as much."""
        if size == self.lanes == 1:
            raise CreoleMTError("Out of memory on a single line. Lower --nbest, --mbr or --beam.")
        log.info("Out of memory on %d lines at once; going on with fewer.", size)
        self._tokens = min(self._tokens, size * beam * longest // 2)
        self._beams = min(self._beams, size * beam // 2)
        self._sentences, self.lanes = self._sentences and size // 2, 1


@contextmanager
def in_lanes(lanes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that works on several batches at once, each with its share of torch's threads."""
    if lanes == 1:
        yield map
        return
    threads = torch.get_num_threads()

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first call would undo the next
        torch.set_num_threads(max(threads // lanes, 1))

    pool = ThreadPoolExecutor(lanes, initializer=take_share)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # for threads yet to start
