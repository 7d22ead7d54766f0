"""The KV cache in torch, for a GPU, or a CPU without kernels. backends/cpu/ has a paged one.

Shapes: B sentences, K beams each, S source and T target positions, H heads, Dh head size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from creole_mt.model.attention import attend


@dataclass
class _Reordering:
    """What all layers share in a step."""

    parents: Tensor  # [B * K] the cached beam that each beam continues
    spare: Tensor  # a buffer for the next layer to copy its cache into


class KVCache:
    """One decoder layer's keys and values."""

    def __init__(self, reordering: _Reordering, source_keys: Tensor, source_values: Tensor) -> None:
        self._reordering = reordering
        # The source is held once for a sentence, [B, S, H, Dh], and its K beams are K queries of one row.
        self.memory = _head_major(source_keys), _head_major(source_values)
        sentences, _, heads, head_size = source_keys.shape
        self._past = source_keys.new_empty(0, sentences, 2, heads, head_size)  # [T, B * K, 2, H, Dh]

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, bias: Tensor | None
    ) -> Tensor:
        """Append each beam's new key and value [B, K, H, Dh], and attend to all that it has."""
        keys, values = self._update(keys.flatten(0, 1), values.flatten(0, 1)).transpose(0, 1).unbind(2)
        return attend(queries.flatten(0, 1)[:, None], keys, values, None, scale, bias).view(queries.shape)

    def keep_sentences(self, sentences: Tensor) -> None:
        keys, values = (part.transpose(1, 2)[sentences].transpose(1, 2) for part in self.memory)
        self.memory = keys, values

    def _update(self, keys: Tensor, values: Tensor) -> Tensor:
        """Reorder the cache and append to it, in a single copy."""
        past, shared = self._past, self._reordering
        shape = (len(past) + 1, len(shared.parents), *past.shape[2:])
        # Touching fresh memory costs more than the copy, so the buffers take turns, with room to grow.
        if shared.spare.untyped_storage().nbytes() < math.prod(shape) * past.element_size():
            shared.spare = past.new_empty(math.prod(shape) * 3 // 2)
        self._past, shared.spare = shared.spare.resize_(shape), past
        torch.index_select(past, 1, shared.parents, out=self._past[:-1])
        self._past[-1, :, 0], self._past[-1, :, 1] = keys, values
        return self._past


def _head_major(part: Tensor) -> Tensor:
    """The same [B, S, H, Dh], with each head's positions together in memory, as attention reads them."""
    return part.transpose(1, 2).contiguous().transpose(1, 2)


class DenseDecoderCache:
    """Every layer's KV cache. See `transformer.DecoderCache`."""

    def __init__(self, encoded: Tensor, is_token: Tensor, memory: Iterable[Sequence[Tensor]]) -> None:
        """`is_token` [B, S] is false at the padding of `encoded`, whose keys and values are in `memory`."""
        self._parents, self._beams = torch.arange(len(encoded), device=encoded.device), 1
        self._reordering = _Reordering(self._parents, encoded.new_empty(0))
        self.layers = [KVCache(self._reordering, *keys_and_values) for keys_and_values in memory]
        self.memory_mask, self.length = is_token[:, None, None, :], 0

    def begin_step(self, tokens: Tensor) -> tuple[Tensor, None]:
        self._reordering.parents = self._parents
        self._parents = torch.arange(tokens.numel(), device=tokens.device)
        self._beams, self.length = tokens.shape[1], self.length + 1
        return tokens, None

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        """The copying waits for the next step, which must copy anyway."""
        self._parents = (sentences[:, None] * self._beams + parents).flatten()
        if len(sentences) < len(self.memory_mask):
            self.memory_mask = self.memory_mask[sentences]
            for layer in self.layers:
                layer.keep_sentences(sentences)
