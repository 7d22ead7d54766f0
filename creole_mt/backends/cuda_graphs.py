"""Replaying GPU work as CUDA graphs: a small model spends longer launching its kernels than running them."""

import logging
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from creole_mt.backends.device import is_out_of_memory

log = logging.getLogger(__name__)

_MOST_GRAPHS = 64


class Graphs:
    """Runs functions that read and write only their arguments and tensors that stay where they are.

    The first call with some shapes runs as usual, which warms it up. The second is recorded.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        # One pool serves all graphs, since they run in turn and leave nothing in it.
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[Hashable] = set()
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._room = _MOST_GRAPHS

    def run(self, work: Callable[..., None], *arguments: Tensor) -> None:
        key = (work, *(tensor.shape for tensor in arguments))
        if key in self._seen and key not in self._recorded and self._room:
            self._record(key, work, [tensor.to(self._device, copy=True) for tensor in arguments])
        self._seen.add(key)
        if key in self._recorded:
            graph, inputs = self._recorded[key]
            for place, tensor in zip(inputs, arguments, strict=True):
                place.copy_(tensor, non_blocking=True)
            graph.replay()
            return
        # On the stream that will record, since libraries keep a workspace for each stream.
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            work(*(tensor.to(self._device, non_blocking=True) for tensor in arguments))
        usual.wait_stream(self._stream)

    def _record(self, key: Hashable, work: Callable[..., None], inputs: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                work(*inputs)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._room = 0
            log.warning("Could not record a CUDA graph; --no-cuda-graphs does without. (%s)", error)
        else:
            self._recorded[key], self._room = (graph, inputs), self._room - 1
