"""Linear layers in 8 bits, for decoding on a CPU.

Each row of input is rounded to 256 levels between its own extremes, so it does not depend on its batch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.backends.cpu import Kernels, kernels_for
from creole_mt.model.transformer import Transformer

_DEPTH_STEP = 16  # the kernel reads whole vectors


def weight_steps(weight: Tensor, narrow_sums: bool) -> Tensor:
    """[N] for each row of [N, D], the value of one level."""
    if not narrow_sums:
        return weight.abs().amax(dim=1).clamp_(min=1e-20) / 127
    # Eight weights share a 16-bit sum, and inputs reach 255: those of one sign may total 128, once rounded.
    eights = weight.unflatten(1, (-1, 4, 2, 2)).transpose(2, 3).flatten(3)
    twice_largest = eights.abs().sum(dim=3).add_(eights.sum(dim=3).abs_()).amax(dim=(1, 2))
    return twice_largest.clamp_(min=1e-20) / (2 * 124)


def _round_weights(weight: Tensor, bias: Tensor | None, narrow_sums: bool = False) -> tuple[Tensor, Tensor]:
    """Levels [N, D], and [3, N]: each output's step, sum of rounded weights, and bias."""
    steps = weight_steps(weight, narrow_sums)
    levels = (weight / steps[:, None]).round_()
    sums = levels.sum(dim=1) * steps
    return levels.to(torch.int8), torch.stack([steps, sums, torch.zeros_like(sums) if bias is None else bias])


class Int8Linear(nn.Module):
    """In torch alone: it saves memory, and little or no time."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._levels, self._terms = _round_weights(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        low, high = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
        step = ((high - low) / 255).clamp_(min=1e-30)
        levels = (rows - low).div_(step).round_().sub_(128).to(torch.int8)
        steps, sums, bias = self._terms
        output = (torch._int_mm(levels, self._levels.T) * steps).mul_(step)
        return output.addcmul_(low + 128 * step, sums).add_(bias).unflatten(0, x.shape[:-1])


class PackedInt8Linear(nn.Module):
    """The same, with weights laid out once in the order that kernels/product.c reads them."""

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        super().__init__()
        self._kernels, (self._columns, self._depth), panel = kernels, weight.shape, kernels.panel_width
        levels, terms = _round_weights(weight, bias, bool(kernels.narrow_sums))
        spare = -self._columns % panel
        panels = F.pad(levels, (0, 0, 0, spare)).view(torch.int32).unflatten(0, (-1, panel))
        self._levels = panels.mT.contiguous()  # [panels, D / 4, panel], four levels to a number
        self._terms = F.pad(terms, (0, spare)).unflatten(1, (-1, panel)).transpose(0, 1).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        assert x.dtype == torch.float32 and x.shape[-1] == self._depth
        rows = x.numel() // self._depth
        scratch = torch.empty((rows + 8) * (self._depth + 64), dtype=torch.uint8)
        output = x.new_empty((*x.shape[:-1], self._columns))
        self._kernels.call(
            "multiply", x.contiguous(), rows, self._depth, self._levels, self._terms, self._columns,
            scratch, output,
        )  # fmt: skip
        return output


def has_fast_int8(device: torch.device) -> bool:
    kernels = kernels_for(device)
    return bool(kernels and kernels.panel_width)


@torch.no_grad()
def round_to_int8(network: Transformer) -> None:
    """Replace an fp32 network's matrix products. After that it can only decode."""
    kernels = kernels_for(network.embedding.weight.device)

    def rounded(weight: Tensor, bias: Tensor | None) -> nn.Module:
        if kernels and kernels.panel_width and weight.shape[1] % _DEPTH_STEP == 0:
            return PackedInt8Linear(weight, bias, kernels)
        return Int8Linear(weight, bias)

    for name in [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]:
        linear = network.get_submodule(name)
        network.set_submodule(name, rounded(linear.get_parameter("weight"), linear.get_parameter("bias")))
    network.projection = rounded(network.embedding.weight, network.output_bias)
