"""Matrix products and linear layers on the matmul kernel, under autograd. Without it, torch does them.

The kernel converts operands as it reads them, so fp32 weights need no bf16 copy, and get fp32 gradients.
Shapes: N rows, D input and F output features.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.ops import Kernels

_FEWEST_ROWS = 12  # Below this, packing the weights costs more than the kernel saves.


def matmul_kernels(device: torch.device, dtype: torch.dtype) -> Kernels | None:
    """The kernels, if they are the fastest way to multiply in `dtype` there."""
    kernels = kernels_for(device)
    return kernels if kernels and kernels.can_multiply(dtype) and not _torch_uses_amx(dtype) else None


@cache
def _torch_uses_amx(dtype: torch.dtype) -> bool:
    return dtype == torch.bfloat16 and bool(torch.cpu.get_capabilities().get("amx_bf16"))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, for_attention: bool = False) -> Tensor:
    """`F.linear`. An output `for_attention` stays fp32 under autocast, which that kernel needs."""
    if not (kernels := _kernels_for(x, weight)):
        return F.linear(x, weight, bias)
    dtype = _product_dtype(weight)
    keeps_fp32 = for_attention and x.ndim == 2 and torch.is_autocast_enabled("cpu")
    output = _Linear.apply(_rows(x), weight, bias, kernels, dtype, torch.float32 if keeps_fp32 else dtype)
    return output if x.ndim == 2 else output.unflatten(0, x.shape[:-1])


def relu_feed_forward(x: Tensor, first: torch.nn.Linear, second: torch.nn.Linear) -> Tensor:
    """`second(relu(first(x)))`, with ReLU and its gradient inside the products."""
    if not (kernels := _kernels_for(x, first.weight)):
        hidden = F.linear(x, first.weight, first.bias)
        # On a view, autograd would copy what is changed in place.
        return F.linear(hidden.relu_() if x.ndim == 2 else hidden.relu(), second.weight, second.bias)
    weights = first.weight, first.bias, second.weight, second.bias
    output = _ReLUFeedForward.apply(_rows(x), *weights, kernels, _product_dtype(first.weight))
    return output if x.ndim == 2 else output.unflatten(0, x.shape[:-1])


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2).contiguous()


def _product_dtype(weight: Tensor) -> torch.dtype:
    casts = torch.is_autocast_enabled("cpu") and weight.dtype != torch.float64
    return torch.get_autocast_dtype("cpu") if casts else weight.dtype


def _kernels_for(x: Tensor, weight: Tensor) -> Kernels | None:
    if not x.is_cpu or x.numel() < _FEWEST_ROWS * x.shape[-1] or 1 not in weight.stride():
        return None
    suits = {x.dtype, weight.dtype} <= {torch.float32, torch.bfloat16}
    return matmul_kernels(x.device, _product_dtype(weight)) if suits else None


def _forward(
    ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, output_dtype: torch.dtype, relu: bool = False
) -> Tensor:
    output = x.new_empty(len(x), len(weight), dtype=output_dtype)
    bias = None if bias is None else bias.float()
    return ctx.kernels.matmul(x, weight.T, ctx.dtype, output, bias=bias, relu=relu)


def _backward(
    ctx: Any, grad: Tensor, x: Tensor, weight: Tensor, needed: tuple[bool, ...], x_is_relu: bool = False
) -> tuple[Tensor | None, ...]:
    """The `needed` gradients of `x` [N, D], `weight` [F, D] and the bias [F], given the output's [N, F]."""
    grad_x = grad_weight = grad_bias = None
    if needed[0]:
        grad_x = ctx.kernels.matmul(
            grad, weight, ctx.dtype, torch.empty_like(x), gate=x if x_is_relu else None
        )
    if needed[1]:
        grad_bias = torch.zeros(len(weight)) if needed[2] else None
        grad_weight = ctx.kernels.matmul(
            grad.T, x, ctx.dtype, weight.new_empty(weight.shape), left_sums=grad_bias
        )
    elif needed[2]:
        grad_bias = grad.sum(dim=0, dtype=torch.float32)
    return grad_x, grad_weight, grad_bias


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        kernels: Kernels,
        dtype: torch.dtype,
        output_dtype: torch.dtype,
    ) -> Tensor:
        ctx.kernels, ctx.dtype = kernels, dtype
        ctx.save_for_backward(x, weight)
        return _forward(ctx, x, weight, bias, output_dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight = ctx.saved_tensors
        return *_backward(ctx, grad.contiguous(), x, weight, ctx.needs_input_grad), None, None, None


class _ReLUFeedForward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        first: Tensor,
        first_bias: Tensor | None,
        second: Tensor,
        second_bias: Tensor | None,
        kernels: Kernels,
        dtype: torch.dtype,
    ) -> Tensor:
        ctx.kernels, ctx.dtype = kernels, dtype
        hidden = _forward(ctx, x, first, first_bias, dtype, relu=True)
        ctx.save_for_backward(x, first, hidden, second)
        return _forward(ctx, hidden, second, second_bias, dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x, first, hidden, second), needed = ctx.saved_tensors, ctx.needs_input_grad
        grad_hidden, *of_second = _backward(ctx, grad.contiguous(), hidden, second, (True, *needed[3:]), True)
        assert grad_hidden is not None
        return *_backward(ctx, grad_hidden, x, first, needed), *of_second, None, None
