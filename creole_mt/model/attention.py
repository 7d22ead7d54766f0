"""Multi-head attention: one forward pass for training and decoding, with its masks and dropout.

Shapes: B rows, T queries, S keys, D width, H heads, Dh head size. Queries, keys and values are
[B, T or S, H, Dh]. Under a `VarlenMask` all sentences lie in one row with no padding, and there is no B.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from creole_mt.backends.cpu.linear import linear
from creole_mt.backends.cpu.varlen import VarlenMask, split_projections
from creole_mt.model.config import ModelConfig
from creole_mt.model.norm import make_norm

# A tensor [B, 1, T, S] is added to the scores or, if boolean, marks the keys that a query may see.
Mask = Tensor | VarlenMask | None

_DROPOUT_POOL_SIZE = 1 << 24


class LayerCache(Protocol):
    """One decoder layer's KV cache: `kv_cache.KVCache`, or the CPU back end's `PagedKVCache`."""

    memory: tuple[Tensor, Tensor]  # cross-attention's keys and values, which are projected once

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, bias: Tensor | None
    ) -> Tensor:
        """Append each beam's new key and value, and attend from its one query to all that it has."""


class Linear(nn.Linear):
    """`nn.Linear`, on the CPU's matmul kernel where there is one."""

    def __init__(self, in_features: int, out_features: int, bias: bool, for_attention: bool = False) -> None:
        super().__init__(in_features, out_features, bias)
        self.for_attention = for_attention

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.for_attention)


class Sublayer(nn.Module):
    """What adds to the residual stream, with its layer norm on the way in or on the way out."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm, self.pre_norm = make_norm(config), config.pre_norm

    def norm_input(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.pre_norm else x

    def add_residual(self, x: Tensor, output: Tensor) -> Tensor:
        return x + output if self.pre_norm else self.norm(x + output)


class Attention(Sublayer):
    """Multi-head self-attention or cross-attention.

    Projections are fused. `input` makes the queries and, in self-attention, the keys and values too.
    In cross-attention, `memory` makes those from the encoder's output.
    """

    def __init__(self, config: ModelConfig, dropout: float, cross: bool) -> None:
        super().__init__(config)
        self.heads, self.head_size = config.heads, config.head_size or config.width // config.heads
        self.scale, self.dropout, self.cross = config.attention_scale, dropout, cross
        inner_width = self.heads * self.head_size
        self.input = Linear(config.width, (1 if cross else 3) * inner_width, config.linear_bias, True)
        if cross:
            self.memory = Linear(config.width, 2 * inner_width, config.linear_bias, True)
        self.output = Linear(inner_width, config.width, config.linear_bias)

    def forward(
        self,
        x: Tensor,
        mask: Mask,
        memory: Tensor | None = None,
        bias: Tensor | None = None,
        cache: LayerCache | None = None,
    ) -> Tensor:
        """The sublayer's output [B, T, D], before the residual. `bias` is added to the scores.

        With a `cache`, `x` is the newest position of each beam, and the cache stands in for `memory`.
        """
        projections = [self._split_heads(self.input(self.norm_input(x)))]
        if self.cross and cache is None:
            projections.append(self._split_heads(self.memory(memory)))
        elif self.cross and cache is not None:
            projections += (part.unsqueeze(-3) for part in cache.memory)
        dropout = self.dropout if self.training else 0.0
        if cache is not None and not self.cross:
            output = cache.attend(*split_projections(projections), self.scale, bias)
        elif isinstance(mask, VarlenMask):
            output = attend_varlen(projections, mask, self.scale, bias, dropout)
        else:
            output = attend(*split_projections(projections), mask, self.scale, bias, dropout)
        return self.output(output.flatten(-2))

    def project_memory(self, memory: Tensor | None) -> tuple[Tensor, ...]:
        """Cross-attention's keys and values of the encoder's output."""
        return self._split_heads(self.memory(memory)).unbind(-3)

    def _split_heads(self, fused: Tensor) -> Tensor:
        return torch.unflatten(fused, -1, (-1, self.heads, self.head_size))


def attend_varlen(
    projections: Sequence[Tensor],
    mask: VarlenMask,
    scale: float | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """`attend`, on the CPU's kernel. `bias` is [H, 2 L - 1] by distance, as `RelativeBias` gives it."""
    tokens, _, heads, _ = projections[0].shape
    kept = dropout_mask(dropout, (tokens, heads, mask.max_kv_len()), torch.float32) if dropout else None
    return mask.attend(projections, scale, kept, bias)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scale: float | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Scaled dot-product attention: softmax(scale * queries @ keys + bias + mask) @ values."""
    if bias is not None:
        bias = bias.to(queries.dtype)
        mask = bias if mask is None else bias + _additive(mask).to(bias.dtype)
    if queries.dtype == torch.float64 and mask is not None:
        mask = _additive(mask).double()  # torch's CPU kernel would misread a mask in fp32
    queries, keys, values = queries.transpose(-3, -2), keys.transpose(-3, -2), values.transpose(-3, -2)
    if queries.requires_grad and queries.device.type == "cpu" and mask is not None:
        # With its backward pass, the CPU's fused kernel takes three times as long on rows this short.
        scores = (queries @ keys.mT).mul_(scale or queries.shape[-1] ** -0.5).add_(_additive(mask))
        output = F.dropout(scores.softmax(dim=-1), dropout) @ values
    else:
        output = F.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scale)
    return output.transpose(-3, -2)


def attention_mask(q_segment_ids: Tensor, kv_segment_ids: Tensor, causal: bool = False) -> Tensor:
    """[B, 1, T, S]: 0 within a sentence, else -inf. Padding looks anywhere, so no softmax is over nothing."""
    q_segment_ids = q_segment_ids[:, None, :, None]
    allowed = (q_segment_ids == kv_segment_ids[:, None, None, :]) | (q_segment_ids == 0)
    return _additive(allowed.tril() if causal else allowed)


def _additive(mask: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask


def without_cudnn_attention() -> AbstractContextManager[object]:
    """cuDNN's kernel is planned anew for each shape, and our shapes keep changing. The others stay."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


class Dropout(nn.Dropout):
    """Dropout that is cheap on a CPU, where drawing a mask costs more than the matrix product beside it."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if input.device.type != "cpu":
            return super().forward(input)
        return input * dropout_mask(self.p, input.shape, input.dtype)


def dropout_mask(p: float, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Dropout's factors on a CPU: a window at a random offset in one pool of ready-made values."""
    size = math.prod(shape)
    if size > _DROPOUT_POOL_SIZE // 2:
        return F.dropout(torch.ones(*shape, dtype=dtype), p)
    start = int(torch.randint(_DROPOUT_POOL_SIZE - size, ()))
    return _dropout_pool(p, dtype)[start : start + size].view(*shape)


@lru_cache(maxsize=4)
def _dropout_pool(p: float, dtype: torch.dtype) -> Tensor:
    # It has its own generator, so that the pool is the same whenever a run makes it.
    kept = torch.rand(_DROPOUT_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= p
    return kept.to(dtype).div_(1 - p)
