"""A paged KV cache for a CPU. A beam is a list of slots, so reordering beams copies no keys or values.

A page is one slot: one position of one beam. Beams with the same prefix are computed once.

Shapes: B sentences, K beams each, R unique beams in all, T positions, H heads, Dh head size.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from creole_mt.backends.cpu.layer_weights import LayerWeights
from creole_mt.backends.cpu.ops import Kernels, transposed_keys
from creole_mt.backends.cpu.varlen import VarlenMask


class PagedKVCache:
    """One decoder layer's keys and values, in fp32."""

    def __init__(self, kernels: Kernels, source_keys: Tensor, source_values: Tensor) -> None:
        self._kernels = kernels
        self.memory = transposed_keys(source_keys.float()), source_values.float().contiguous()
        _, heads, head_size = source_keys.shape
        self.pool = torch.empty(heads, 0, 2, head_size, dtype=torch.float32)  # [H, slots, 2, Dh]
        self.slot_table = torch.empty(0, 0, dtype=torch.long)  # [R, T], set for each step

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, bias: Tensor | None
    ) -> Tensor:
        """Write each beam's new key and value [R, H, Dh] to its last slot, and attend to all its slots."""
        dtype, queries, keys, values = queries.dtype, queries.float(), keys.float(), values.float()
        bias = None if bias is None else bias.float().flatten(1).contiguous()
        output = self._kernels.paged_attention(queries, keys, values, self.pool, self.slot_table, scale, bias)
        return output.to(dtype)

    def grow(self, slots: int) -> None:
        old, (heads, old_slots, _, head_size) = self.pool, self.pool.shape
        self.pool = old.new_empty(heads, slots, 2, head_size)
        self.pool[:, :old_slots] = old


class PagedDecoderCache:
    """Every layer's paged KV cache, and the slot table that they share. See `transformer.DecoderCache`."""

    def __init__(self, source: VarlenMask, memory: Iterable[Sequence[Tensor]], vocab_size: int) -> None:
        """`source` is the encoder's mask, and `memory` has each layer's keys and values of the source."""
        self.layers = [PagedKVCache(source.kernels, *keys_and_values) for keys_and_values in memory]
        self.memory_mask, self.length, self._vocab_size = source, 0, vocab_size
        # The bookkeeping is in numpy, whose operations on a few numbers cost a fraction of torch's.
        self._all_sentences = np.arange(len(source.cu_seqlens_kv))  # and one more, for the last one's end
        # Before the first step, each sentence has one beam, which is empty.
        self._sentences = self._all_sentences[:-1]  # [R] each unique beam's sentence, in order
        self._slots = np.empty((len(self._sentences), 0), np.int64)  # [R, T]
        self._rows = self._sentences[:, None]  # [B, K] each beam's row of those
        self._num_slots = 0

    def begin_step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Give each unique beam a new slot. Returns their tokens [R], and each beam's row of them [B, K]."""
        # A prefix is its parent's row and its last token. Beam groups often hold the same one.
        prefixes = (self._rows * self._vocab_size + tokens.numpy()).ravel()
        unique = np.unique(prefixes)
        parents, new_tokens = np.divmod(unique, self._vocab_size)
        self._rows, self._sentences = (
            unique.searchsorted(prefixes).reshape(tokens.shape),
            self._sentences[parents],
        )
        inherited = self._slots[parents]
        self._slots = np.concatenate([inherited, self._allocate(inherited)[:, None]], axis=1)
        self.length, slot_table = self.length + 1, torch.from_numpy(self._slots)
        for layer in self.layers:
            layer.slot_table = slot_table
        # In cross-attention, a sentence's beams are its queries.
        cu_seqlens_q = torch.from_numpy(self._sentences.searchsorted(self._all_sentences))
        self.memory_mask = VarlenMask(self.memory_mask.kernels, cu_seqlens_q, self.memory_mask.cu_seqlens_kv)
        return torch.from_numpy(new_tokens), torch.from_numpy(self._rows)

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        self._rows = self._rows[sentences.numpy()[:, None], parents.numpy()]

    def run_layers(self, layers: Sequence[LayerWeights], x: Tensor, bias: Tensor | None) -> Tensor:
        """The output of these int8 decoder layers for the step that has begun. It overwrites `x` [R, D]."""
        mask, bias = self.memory_mask, None if bias is None else bias.flatten(1).contiguous()
        for weights, cache in zip(layers, self.layers, strict=True):
            mask.kernels.decoder_layer(weights, x, cache.pool, cache.slot_table, bias, cache.memory, mask)
        return x

    def _allocate(self, used: NDArray[np.int64]) -> NDArray[np.int64]:
        """A free slot for each row of `used`. Most beams die out soon, so their slots are used again."""
        is_free = np.ones(self._num_slots + len(used), bool)
        is_free[used] = False
        free = is_free.nonzero()[0][: len(used)]
        if free[-1] >= self._num_slots:
            self._num_slots = 2 * len(is_free)
            for layer in self.layers:
                layer.grow(self._num_slots)
        return free
