"""Decoding with a quantized network on csrc/int8_network.c, which runs all of a step in one call.

Shapes: B sentences, K beams each, R unique beams in all, V tokens in the vocabulary.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.ops import Kernels, PackedNetwork
from creole_mt.backends.cpu.paged_kv_cache import SlotTable, grown
from creole_mt.backends.cpu.quantization import Int8Linear
from creole_mt.model.transformer import IncrementalDecoder, Transformer, UniqueLogits

_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "swish")  # in the order of the kernel's enum
_CROSS_ATTENTION_FIELDS = 14

Field = Tensor | int | float | None  # of the kernel's struct, where a tensor stands for its address


def fuse(network: Transformer) -> None:
    """Have a quantized network decode on that kernel, if all its linear layers suit it.

    Its other weights must be fp32, or bf16 for token embeddings.
    """
    kernels = kernels_for(network.device)
    if kernels and not any(isinstance(module, Int8Linear) for module in network.modules()):
        network.fused_start = _FusedNetwork(network, kernels).start_decoding


class _FusedNetwork:
    def __init__(self, network: Transformer, kernels: Kernels) -> None:
        config, self.kernels = network.config, kernels
        self._encoder_bias, self.decoder_bias = network.encoder.relative_bias, network.decoder.relative_bias
        head_size = config.head_size or config.width // config.heads
        widest = max(config.width, 3 * config.heads * head_size, (1 + config.gated) * config.ffn_width)
        fields: list[Field] = [
            config.vocab_size, config.max_positions, config.width, config.heads, head_size, widest,
            config.pre_norm, _ACTIVATIONS.index(config.activation), float(config.norm_epsilon),
            float(config.attention_scale or 0), *_weights(network),
        ]  # fmt: skip
        # The struct points into these tensors, so they are kept.
        self._fields = [one.contiguous() if isinstance(one, Tensor) else one for one in fields]
        words = torch.frombuffer(bytearray().join(map(_word, self._fields)), dtype=torch.int64)
        self.packed = PackedNetwork(
            words, config.vocab_size, config.decoder_layers, config.heads, head_size, widest
        )

    def start_decoding(self, sources: Sequence[Sequence[int]], prefix: Sequence[int]) -> IncrementalDecoder:
        lengths = list(map(len, sources))
        tokens, cu_seqlens = torch.tensor(list(chain(*sources))), torch.tensor([0, *accumulate(lengths)])
        bias = self._encoder_bias(max(lengths)) if self._encoder_bias else None
        batch = _Batch(self, cu_seqlens, self.kernels.int8_encode(self.packed, tokens, cu_seqlens, bias))
        return IncrementalDecoder(
            batch.step, batch.table.reorder, torch.tensor([list(prefix)] * len(sources))
        )


class _Batch:
    def __init__(self, network: _FusedNetwork, cu_seqlens: Tensor, memory: Tensor) -> None:
        self._network, self._cu_seqlens, self._memory, packed = network, cu_seqlens, memory, network.packed
        self.table = SlotTable(len(cu_seqlens) - 1, packed.vocab_size)
        # An output is about as long as its source, so this spares the first rounds of growing.
        shape = packed.decoder_layers, packed.heads, int(cu_seqlens[-1]), 2, packed.head_size
        self._pool, self.table.num_slots = torch.empty(shape, dtype=torch.float32), shape[2]
        self._logits, self._scratch = np.empty((0, packed.vocab_size), np.float32), torch.empty(0)

    def step(self, tokens: Tensor) -> UniqueLogits:
        """Touching fresh memory is slow, so the next step writes over these logits."""
        network, packed = self._network, self._network.packed
        tokens, rows = self.table.extend(tokens)
        if len(tokens) > len(self._logits):
            self._logits = torch.empty(rows.numel(), packed.vocab_size, dtype=torch.float32).numpy()
            self._scratch = torch.empty(packed.scratch_bytes(rows.numel()), dtype=torch.uint8)
        self._pool, slots, bias = grown(self._pool, self.table.num_slots), self.table.slots, None
        if network.decoder_bias:
            bias = network.decoder_bias(length := slots.shape[1])[:, :length].contiguous()
        logits = torch.from_numpy(self._logits[: len(tokens)])
        network.kernels.int8_step(
            packed, tokens, self._pool, slots, bias, self.table.cu_seqlens(), self._cu_seqlens, self._memory,
            logits, self._scratch,
        )  # fmt: skip
        return UniqueLogits(logits, rows)


def _weights(network: Any) -> Iterator[Field]:
    """The fields of the kernel's `Network`, from its stacks on."""
    stacks = {network.encoder: network.source_table, network.decoder: network.target_table}
    for stack, embedding in stacks.items():
        yield from (embedding.weight, embedding.weight.dtype == torch.bfloat16)
        yield None if stack.relative_bias else stack.positions.weight
        yield from (*_norm(stack.embedding_norm), *_norm(stack.final_norm), len(stack.layers))
        yield from (float(stack.embedding_scale), float(stack.output_scale or 0))
    yield from network.output_projection.packed
    for layer in (*network.encoder.layers, *network.decoder.layers):
        cross = getattr(layer, "cross_attention", None)
        for sublayer in filter(None, (layer.attention, layer.feed_forward, cross)):
            yield from (*_norm(sublayer.norm), *sublayer.input.packed, *sublayer.output.packed)
        yield from cross.memory.packed if cross else [None] * _CROSS_ATTENTION_FIELDS


def _norm(norm: nn.Module) -> tuple[Field, Field]:
    return getattr(norm, "weight", None), getattr(norm, "bias", None)


def _word(field: Field) -> bytes:
    if not isinstance(field, Tensor):
        return struct.pack("d" if isinstance(field, float) else "q", 0 if field is None else field)
    return struct.pack("P", field.data_ptr())
