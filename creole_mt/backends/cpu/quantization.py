"""Dynamic int8 quantization of linear layers, for decoding on a CPU.

Weights are quantized once and symmetrically, with a scale for each output. Each row of input is quantized as
it comes, to 256 values between its own extremes, so a result does not depend on its batch.

Shapes: N output and D input features.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.backends.cpu.ops import INT8_FEATURE_MULTIPLE, Kernels, kernels_for


def weight_scales(weight: Tensor, narrow_sums: bool) -> Tensor:
    """The quantization scale [N] of each row of [N, D]. `narrow_sums` is for a kernel with 16-bit sums."""
    if not narrow_sums:
        return weight.abs().amax(dim=1).clamp_(min=1e-20) / 127
    # Eight weights share a 16-bit sum, and inputs reach 255: those of one sign may total 128, once rounded.
    eights = weight.unflatten(1, (-1, 4, 2, 2)).transpose(2, 3).flatten(3)
    twice_largest = eights.abs().sum(dim=3).add_(eights.sum(dim=3).abs_()).amax(dim=(1, 2))
    return twice_largest.clamp_(min=1e-20) / (2 * 124)


def quantize_weight(weight: Tensor, bias: Tensor | None, narrow_sums: bool = False) -> tuple[Tensor, Tensor]:
    """Quantized values [N, D], and the terms [3, N] that dequantize an output: scale, weight sum and bias."""
    scales = weight_scales(weight, narrow_sums)
    quantized = (weight / scales[:, None]).round_()
    sums = quantized.sum(dim=1) * scales
    terms = torch.stack([scales, sums, torch.zeros_like(sums) if bias is None else bias])
    return quantized.to(torch.int8), terms


class Int8Linear(nn.Module):
    """A quantized linear layer in torch alone. It saves memory, and little or no time."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._quantized, self._terms = quantize_weight(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        low, high = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
        row_scales = ((high - low) / 255).clamp_(min=1e-30)
        quantized = (rows - low).div_(row_scales).round_().sub_(128).to(torch.int8)
        scales, sums, bias = self._terms
        output = (torch._int_mm(quantized, self._quantized.T) * scales).mul_(row_scales)
        return output.addcmul_(low + 128 * row_scales, sums).add_(bias).unflatten(0, x.shape[:-1])


class PackedInt8Linear(nn.Module):
    """A quantized linear layer whose weights lie in the order in which csrc/int8_linear.c reads them."""

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        super().__init__()
        self._kernels, self._out_features, panel = kernels, len(weight), kernels.panel_width
        quantized, terms = quantize_weight(weight, bias, bool(kernels.narrow_sums))
        padding = -len(weight) % panel  # a panel is the outputs that the kernel works out together
        panels = F.pad(quantized, (0, 0, 0, padding)).view(torch.int32).unflatten(0, (-1, panel))
        self._quantized = panels.mT.contiguous()  # [panels, D / 4, panel], four values to a number
        self._terms = F.pad(terms, (0, padding)).unflatten(1, (-1, panel)).transpose(0, 1).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        return self._kernels.int8_linear(x.contiguous(), self._quantized, self._terms, self._out_features)


def has_fast_int8(device: torch.device) -> bool:
    kernels = kernels_for(device)
    return bool(kernels and kernels.panel_width)


@torch.no_grad()
def quantize_linear(weight: Tensor, bias: Tensor | None) -> nn.Module:
    """The fastest int8 layer for this fp32 weight [N, D]."""
    kernels = kernels_for(weight.device)
    if kernels and kernels.panel_width and weight.shape[1] % INT8_FEATURE_MULTIPLE == 0:
        return PackedInt8Linear(weight, bias, kernels)
    return Int8Linear(weight, bias)


def quantize(network: nn.Module) -> None:
    """Replace an fp32 network's linear layers, one at a time. After that it cannot train."""
    for name in [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]:
        linear = network.get_submodule(name)
        network.set_submodule(name, quantize_linear(*map(linear.get_parameter, ("weight", "bias"))))
