"""A quantized decoder layer's weights, as the struct that csrc/decoder_layer.c reads."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "swish")  # in the order of the kernel's enum


class PackedLinear(NamedTuple):
    weights: Tensor
    terms: Tensor
    in_features: int
    out_features: int


class SublayerWeights(NamedTuple):
    gain: Tensor
    shift: Tensor | None  # None makes the norm an RMSNorm
    input: PackedLinear
    output: PackedLinear


class LayerWeights:
    """Shapes are checked here, once, so that each step has only its own tensors to check."""

    def __init__(
        self,
        sublayers: Sequence[SublayerWeights],  # self-attention, cross-attention and the feed-forward layer
        heads: int,
        pre_norm: bool,
        activation: str,
        epsilon: float,
        attention_scale: float | None,
    ) -> None:
        self._sublayers = sublayers  # The struct points into their tensors.
        attention, _, feed_forward = sublayers
        self.width, inner, ffn = (
            one.in_features for one in (attention.input, attention.output, feed_forward.output)
        )
        self.heads, self.head_size = heads, inner // heads
        is_gated = feed_forward.input.out_features > ffn
        sizes = [(3 * inner, inner), (inner, inner), ((1 + is_gated) * ffn, ffn)]
        self.widest = max(self.width, *(projected for projected, _ in sizes))
        fields: list[int] = []
        for one, (projected, hidden) in zip(sublayers, sizes, strict=True):
            if inner % heads or (*one.input[2:], *one.output[2:]) != (
                self.width,
                projected,
                hidden,
                self.width,
            ):
                raise ValueError("The linear layers do not make a decoder layer.")
            fields += (0 if vector is None else self._pointer(vector) for vector in (one.gain, one.shift))
            for weights, terms, *features in (one.input, one.output):
                fields += [weights.data_ptr(), terms.data_ptr(), *features]  # type: ignore[list-item]
        settings = heads, pre_norm, _ACTIVATIONS.index(activation), epsilon, attention_scale or 0.0
        self._struct = ctypes.create_string_buffer(
            struct.pack("PP PPqq PPqq" * 3 + "qqqdd", *fields, *settings)
        )
        self.address = ctypes.addressof(self._struct)

    def _pointer(self, vector: Tensor) -> int:
        if vector.dtype != torch.float32 or vector.shape != (self.width,) or not vector.is_contiguous():
            raise ValueError(f"A norm's weights must be {self.width} contiguous numbers in fp32.")
        return vector.data_ptr()
