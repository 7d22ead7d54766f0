"""Variable-length attention on the CPU kernel, under autograd.

Shapes: B sentences, H heads, Dh head size.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from creole_mt.backends.cpu.ops import Kernels


class VarlenMask(NamedTuple):
    """Variable-length attention over packed sentences; passed in place of an attention mask."""

    kernels: Kernels
    cu_seqlens_q: Tensor  # [B + 1] where each sentence's queries start, and then where the last ends
    cu_seqlens_kv: Tensor
    causal: bool = False

    def max_kv_len(self) -> int:
        return int(self.cu_seqlens_kv.diff().max())

    def attend(
        self,
        projections: Sequence[Tensor],
        scale: float | None,
        dropout_mask: Tensor | None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """`Kernels.varlen_attention` for any floating-point dtype, and under autograd.

        `projections` hold the queries, keys and values in that order, as `split_projections` reads them.
        """
        dtype, projections = projections[0].dtype, [one.float() for one in projections]
        bias = None if bias is None else bias.float().contiguous()
        if torch.is_grad_enabled():
            return _VarlenAttention.apply(self, scale, dropout_mask, bias, *projections).to(dtype)
        qkv = split_projections(projections)
        return self.kernels.varlen_attention(*qkv, self, scale, dropout_mask, bias=bias)[0].to(dtype)


def split_projections(projections: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The queries, keys and values [..., H, Dh] of tensors [..., parts, H, Dh] that hold them in turn."""
    queries, keys, values = (part for fused in projections for part in fused.unbind(-3))
    return queries, keys, values


class _VarlenAttention(torch.autograd.Function):
    """It takes the projections whole, so that their gradients need not be joined afterwards."""

    @staticmethod
    def forward(
        ctx: Any,
        mask: VarlenMask,
        scale: float | None,
        dropout_mask: Tensor | None,
        bias: Tensor | None,
        *projections: Tensor,
    ) -> Tensor:
        ctx.mask, ctx.scale = mask, scale
        ctx.save_for_backward(dropout_mask, bias, *projections)
        qkv = split_projections(projections)
        return mask.kernels.varlen_attention(*qkv, mask, scale, dropout_mask, bias=bias)[0]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        dropout_mask, bias, *projections = ctx.saved_tensors
        grads = [one.new_empty(one.shape) for one in projections]
        *_, grad_bias = ctx.mask.kernels.varlen_attention(
            *split_projections(projections), ctx.mask, ctx.scale, dropout_mask, grad_output.contiguous(),
            bias, split_projections(grads),
        )  # fmt: skip
        return None, None, None, None if bias is None else grad_bias, *grads
