"""Attention on a CPU: sentences lie end to end with no padding, and each sees only itself.

Shapes: N queries and M keys in all, H heads, Dh = width / H.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.backends.cpu import Kernels
from creole_mt.model.config import ModelConfig
from creole_mt.model.dropout import dropout_mask

_WIDEST_VECTOR = 16


def fits(config: ModelConfig, longest: int) -> bool:
    """The kernel works on its stack, and this keeps that to 2 MB."""
    return (config.width // config.heads + 32) * longest <= 1 << 18


class Spans(NamedTuple):
    """It stands where a mask would."""

    kernels: Kernels
    query_starts: Tensor  # of each sentence, and then the end of the last
    key_starts: Tensor
    causal: bool = False

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, dropout: float) -> Tensor:
        """[H, N, Dh], from queries of that shape and keys and values [H, M, Dh]."""
        parts, kept = [part.float() for part in (queries, keys, values)], None
        if dropout:
            shape = (queries.shape[1], len(queries), int(self.key_starts.diff().max()))
            kept = dropout_mask(dropout, shape, torch.float32)
        mixed = _Attention.apply(self, kept, *parts) if torch.is_grad_enabled() else self.mix(kept, parts)
        return mixed.to(queries.dtype)

    def mix(self, kept: Tensor | None, parts: Sequence[Tensor]) -> Tensor:
        mixed = _token_by_token(parts[0])
        self.run(kept, parts, mixed, None, None, None)
        return mixed

    def run(self, kept: Tensor | None, parts: Sequence[Tensor], *outputs: Tensor | None) -> None:
        (heads, _, width), (queries, keys, values) = parts[0].shape, parts
        assert queries.stride(2) == values.stride(2) == 1
        self.kernels.call(
            "attend_spans", self.query_starts, self.key_starts, len(self.key_starts) - 1, self.causal,
            heads, width, queries, *queries.stride()[:2], keys, *keys.stride(), values, *values.stride()[:2],
            kept, 0 if kept is None else kept.shape[2], *outputs,
        )  # fmt: skip


def across(keys: Tensor) -> Tensor:
    """The same keys, laid out as the kernel would otherwise do at every call. They can have no gradient."""
    return F.pad(keys.mT, (0, _WIDEST_VECTOR)).contiguous().mT[:, : keys.shape[1]]


def _token_by_token(like: Tensor) -> Tensor:
    heads, tokens, width = like.shape
    return like.new_empty(tokens, heads, width).transpose(0, 1)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spans: Spans, kept: Tensor | None, *parts: Tensor) -> Tensor:
        ctx.spans = spans
        ctx.save_for_backward(kept, *parts)
        return spans.mix(kept, parts)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        kept, *parts = ctx.saved_tensors
        gradients = list(map(_token_by_token, parts))
        ctx.spans.run(kept, parts, slope.transpose(0, 1).contiguous(), *gradients)
        return None, None, *gradients
