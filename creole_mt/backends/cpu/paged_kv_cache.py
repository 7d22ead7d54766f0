"""A paged KV cache for a CPU. A beam is a list of slots, so reordering beams copies no keys or values.

A page is one slot: one position of one beam. Beams with the same prefix are computed once.

Shapes: B sentences, K beams each, R unique beams in all, T positions, H heads, Dh head size.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from creole_mt.backends.cpu.ops import Kernels, VarlenMask, transposed_keys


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
        self._all_sentences = torch.arange(len(source.cu_seqlens_kv))  # and one more, for the last one's end
        self._sentences = self._all_sentences[:-1]  # those still being decoded
        self._slot_table = torch.empty((len(self._sentences), 1, 0), dtype=torch.long)  # [B, K, T]
        self._num_slots = 0

    def begin_step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Give each unique beam a new slot. Returns their tokens [R], and each beam's row of them [B, K]."""
        sentences = self._sentences.repeat_interleave(tokens.shape[1])
        shape, tokens, slots = tokens.shape, tokens.flatten(), self._slot_table.flatten(0, 1)
        unique, rows = self._unique_beams(sentences, slots, tokens)
        sentences, slots, tokens = sentences[unique], slots.index_select(0, unique), tokens[unique]
        slots = torch.cat([slots, self._allocate(slots, len(unique))[:, None]], dim=1)
        self._slot_table, self.length = slots.index_select(0, rows).unflatten(0, shape), self.length + 1
        for layer in self.layers:
            layer.slot_table = slots
        # In cross-attention, a sentence's beams are its queries.
        kernels, _, cu_seqlens_kv, _ = self.memory_mask
        cu_seqlens_q = torch.searchsorted(sentences, self._all_sentences)
        self.memory_mask = VarlenMask(kernels, cu_seqlens_q, cu_seqlens_kv)
        return tokens, rows.view(shape)

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        self._slot_table = self._slot_table[sentences[:, None], parents]
        self._sentences = self._sentences[sentences]

    def _unique_beams(self, sentences: Tensor, slots: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """One beam for each prefix [R], and each beam's row among those. Beam groups often hold the same."""
        parents = sentences * self._num_slots + slots[:, -1] if self.length else sentences
        prefixes, rows = (parents * self._vocab_size + tokens).unique(return_inverse=True)
        return prefixes.scatter_(0, rows, torch.arange(len(rows))), rows

    def _allocate(self, used: Tensor, count: int) -> Tensor:
        """Free slots [count]. Most beams die out soon, and reusing their slots keeps the cache small."""
        taken = torch.zeros(self._num_slots + count, dtype=torch.bool).index_fill_(0, used.flatten(), True)
        free = (~taken).nonzero()[:count, 0]
        if free[-1] >= self._num_slots:
            self._num_slots = 2 * (self._num_slots + count)
            for layer in self.layers:
                layer.grow(self._num_slots)
        return free
