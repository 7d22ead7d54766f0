"""T5's RMSNorm and GEGLU under autograd, each in one pass over memory. Without a kernel, torch does them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.ops import WIDEST_VECTOR, Kernels


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """Over the last dimension, in the dtype of `x`."""
    if kernels := _kernels_for(x, x.shape[-1]):
        return _RMSNorm.apply(x.contiguous(), weight.float(), epsilon, kernels)
    return F.rms_norm(x, weight.shape, weight.to(x.dtype), epsilon)


def geglu(x: Tensor) -> Tensor:
    """GELU, by its tanh approximation, of the first half of `x` [..., 2 D], times the second half."""
    if kernels := _kernels_for(x, x.shape[-1] // 2):
        return _GEGLU.apply(x.contiguous(), kernels)
    gate, value = x.chunk(2, dim=-1)
    return F.gelu(gate, approximate="tanh") * value


def _kernels_for(x: Tensor, width: int) -> Kernels | None:
    suits = x.dtype in (torch.float32, torch.bfloat16) and width % WIDEST_VECTOR == 0
    return kernels_for(x.device) if suits else None


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float, kernels: Kernels) -> Tensor:
        ctx.epsilon, ctx.kernels = epsilon, kernels
        ctx.save_for_backward(x, weight)
        return kernels.rms_norm(x, weight, epsilon)[0]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return *ctx.kernels.rms_norm(*ctx.saved_tensors, ctx.epsilon, grad_output.contiguous()), None, None


class _GEGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernels: Kernels) -> Tensor:
        ctx.kernels = kernels
        ctx.save_for_backward(x)
        return kernels.geglu(x)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return ctx.kernels.geglu(*ctx.saved_tensors, grad_output.contiguous()), None
