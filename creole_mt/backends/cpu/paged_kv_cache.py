"""A paged KV cache for a CPU. A beam is a list of slots, so reordering beams copies no keys or values.

A page is one slot: one position of one beam. Beams with the same prefix are computed once.

Shapes: B sentences, K beams each, R unique beams in all, T positions, H heads, Dh head size.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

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


def grown(pool: Tensor, slots: int) -> Tensor:
    """`pool` [..., slots, 2, Dh], with room for this many slots."""
    if slots <= pool.shape[-3]:
        return pool
    larger = pool.new_empty(*pool.shape[:-3], slots, *pool.shape[-2:])
    larger[..., : pool.shape[-3], :, :] = pool
    return larger


class SlotTable:
    """Which slots each beam has. It is in numpy, whose small operations cost less than torch's."""

    def __init__(self, sentences: int, vocab_size: int) -> None:
        self._vocab_size, self._all_sentences = vocab_size, np.arange(sentences + 1)
        # Before the first step, each sentence has one beam, which is empty.
        self._sentences = self._all_sentences[:-1]  # [R] each unique beam's sentence, in order
        self._slots = np.empty((sentences, 0), np.int64)  # [R, T]
        self._rows = self._sentences[:, None]  # [B, K] each beam's row of those
        self.num_slots = 0  # that a pool must have

    @property
    def slots(self) -> Tensor:
        return torch.from_numpy(self._slots)

    def cu_seqlens(self) -> Tensor:
        """Where each sentence's unique beams start. In cross-attention, they are its queries."""
        return torch.from_numpy(self._sentences.searchsorted(self._all_sentences))

    def extend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Give each unique beam a new slot. Returns their tokens [R], and each beam's row of them [B, K]."""
        # A prefix is its parent's row and its last token. Beam groups often hold the same one.
        prefixes = self._rows * self._vocab_size + tokens.numpy()
        unique = np.unique(prefixes)
        parents, new_tokens = np.divmod(unique, self._vocab_size)
        self._rows, self._sentences = unique.searchsorted(prefixes), self._sentences[parents]
        inherited = self._slots[parents]
        # Most beams die out soon, so their slots are used again.
        is_free = np.ones(self.num_slots + len(unique), bool)
        is_free[inherited] = False
        free = is_free.nonzero()[0][: len(unique)]
        if free[-1] >= self.num_slots:
            self.num_slots = 2 * len(is_free)
        self._slots = np.concatenate([inherited, free[:, None]], axis=1)
        return torch.from_numpy(new_tokens), torch.from_numpy(self._rows)

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        self._rows = self._rows[sentences.numpy()[:, None], parents.numpy()]


class PagedDecoderCache:
    """Every layer's paged KV cache, and the slot table that they share. See `transformer.DecoderCache`."""

    def __init__(self, source: VarlenMask, memory: Iterable[Sequence[Tensor]], vocab_size: int) -> None:
        """`source` is the encoder's mask, and `memory` has each layer's keys and values of the source."""
        self.layers = [PagedKVCache(source.kernels, *keys_and_values) for keys_and_values in memory]
        self.memory_mask, self.length = source, 0
        self._table = SlotTable(len(source.cu_seqlens_kv) - 1, vocab_size)

    def begin_step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens, rows = self._table.extend(tokens)
        for layer in self.layers:
            layer.pool, layer.slot_table = grown(layer.pool, self._table.num_slots), self._table.slots
        self.memory_mask = self.memory_mask._replace(cu_seqlens_q=self._table.cu_seqlens())
        self.length += 1
        return tokens, rows

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        self._table.reorder(sentences, parents)
