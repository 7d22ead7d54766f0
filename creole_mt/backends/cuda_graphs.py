"""Replaying GPU work as CUDA graphs: a small model spends longer launching its kernels than running them."""

import logging
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from creole_mt.backends.device import is_out_of_memory
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_MAX_GRAPHS = 64


class CudaGraphs:
    """Captures and replays functions that use only their arguments and tensors that stay where they are.

    The first call with some shapes runs as usual, which warms it up. The second is recorded.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        # One pool serves all graphs, since they run in turn and leave nothing in it.
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[Hashable] = set()
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._graphs_left = _MAX_GRAPHS

    def run(self, function: Callable[..., None], *arguments: Tensor) -> None:
        key = (function, *(tensor.shape for tensor in arguments))
        if key in self._seen and key not in self._recorded and self._graphs_left:
            self._record(key, function, [tensor.to(self._device, copy=True) for tensor in arguments])
        self._seen.add(key)
        if key in self._recorded:
            graph, inputs = self._recorded[key]
            for static, tensor in zip(inputs, arguments, strict=True):
                static.copy_(tensor, non_blocking=True)
            graph.replay()
            return
        # On the stream that will record, since libraries keep a workspace for each stream.
        current = torch.cuda.current_stream()
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            function(*(tensor.to(self._device, non_blocking=True) for tensor in arguments))
        current.wait_stream(self._stream)

    def _record(self, key: Hashable, function: Callable[..., None], inputs: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # When a capture fails, torch leaves its stream current. The outer context puts the caller's back.
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, self._pool, self._stream):
                function(*inputs)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._give_up()
            option = argument("cuda_graphs", False, flag="no-cuda-graphs")
            log.warning("Could not record a CUDA graph; %s does without. (%s)", option, error)
        else:
            self._recorded[key], self._graphs_left = (graph, inputs), self._graphs_left - 1

    def _give_up(self) -> None:
        """A failed capture can leave the random generator in capture mode, where dropout would fail."""
        generator = torch.cuda.default_generators[self._stream.device_index]
        generator.graphsafe_set_state(generator.clone_state())
        self._recorded.clear()  # they draw from the old state
        self._graphs_left = 0
