"""Dynamic int8 quantization of linear layers, for decoding on a CPU.

Weights are quantized once and symmetrically, with a scale for each output. Each row of input is quantized as
it comes, to 256 values between its own extremes, so a result does not depend on its batch.

Shapes: N output and D input features.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.ops import INT8_FEATURE_MULTIPLE, Kernels

_ROWS_AT_ONCE = 4_096  # A large vocabulary's matrix would take gigabytes in fp32.
_ATTENTION_INPUTS = ("attention.input", "attention.memory")  # the layers that make queries, keys and values


def weight_scales(weight: Tensor, sums_in_int16: bool) -> Tensor:
    """The quantization scale [N] of each row of [N, D]: the smallest at which nothing overflows."""
    if not sums_in_int16:
        return weight.abs().amax(dim=1).clamp_(min=1e-20) / 127
    # AVX2 has no instruction that adds int8 products in 32 bits, so its kernel first adds eight at a time
    # in an int16: features 0, 1, 4, 5, 8, 9, 12 and 13 of each 16 make one sum, and the rest another.
    groups = weight.unflatten(1, (-1, 4, 2, 2)).transpose(2, 3).flatten(3)  # [N, D / 16, 2, 8]
    # Inputs run from 0 to 255, so a sum is at most 255 times the total of its weights of one sign.
    one_sign_total = (groups.abs().sum(dim=3) + groups.sum(dim=3).abs()) / 2  # the larger of the two
    # 255 * 128 fits in an int16, and rounding may add a half to each of the eight.
    return one_sign_total.amax(dim=(1, 2)).clamp_(min=1e-20) / (128 - 4)


def quantize_weight(
    weight: Tensor, bias: Tensor | None, sums_in_int16: bool = False
) -> tuple[Tensor, Tensor]:
    """Quantized values [N, D], and the terms [3, N] that dequantize an output: scale, weight sum and bias."""
    quantized = torch.empty(weight.shape, dtype=torch.int8)
    terms = torch.zeros(3, len(weight), dtype=torch.float32)
    for rows in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(weight), _ROWS_AT_ONCE)):
        terms[0, rows] = scales = weight_scales(exact := weight[rows].float(), sums_in_int16)
        quantized[rows] = rounded = (exact / scales[:, None]).round_()
        terms[1, rows] = rounded.sum(dim=1) * scales
    terms[2] = 0 if bias is None else bias
    return quantized, terms


class Int8Linear(nn.Module):
    """A quantized linear layer in torch alone. It saves memory, and little or no time."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype = torch.float32) -> None:
        """`dtype` is that of the output."""
        super().__init__()
        self._quantized, self._terms = quantize_weight(weight, bias)
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2).float()
        low, high = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
        row_scales = ((high - low) / 255).clamp_(min=1e-30)
        quantized = (rows - low).div_(row_scales).round_().sub_(128).to(torch.int8)
        scales, sums, bias = self._terms
        output = (torch._int_mm(quantized, self._quantized.T) * scales).mul_(row_scales)
        output.add_((low + 128 * row_scales) * sums).add_(bias)
        return output.to(self._dtype).unflatten(0, x.shape[:-1])


class PackedInt8Linear(nn.Module):
    """A quantized linear layer whose weights lie in the order in which csrc/int8_linear.c reads them."""

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        super().__init__()
        self._kernels, self._out_features, panel = kernels, len(weight), kernels.panel_width
        quantized, terms = quantize_weight(weight, bias, bool(kernels.sums_in_int16))
        padding = -len(weight) % panel  # a panel is the outputs that the kernel works out together
        panels = F.pad(quantized, (0, 0, 0, padding)).view(torch.int32).unflatten(0, (-1, panel))
        self._quantized = panels.mT.contiguous()  # [panels, D / 4, panel], four values to a number
        self._terms = F.pad(terms, (0, padding)).unflatten(1, (-1, panel)).transpose(0, 1).contiguous()

    @property
    def packed(self) -> tuple[Tensor, Tensor, int, int]:
        """Its weights, terms, and input and output features."""
        return self._quantized, self._terms, self._quantized.shape[1] * 4, self._out_features

    def forward(self, x: Tensor) -> Tensor:
        return self._kernels.int8_linear(x.contiguous(), self._quantized, self._terms, self._out_features)


def has_fast_int8(device: torch.device) -> bool:
    kernels = kernels_for(device)
    return bool(kernels and kernels.panel_width)


@torch.no_grad()
def quantize_linear(weight: Tensor, bias: Tensor | None, feeds_attention: bool = False) -> nn.Module:
    """The fastest int8 layer for this weight [N, D]."""
    kernels = kernels_for(weight.device)
    if kernels and kernels.panel_width and weight.shape[1] % INT8_FEATURE_MULTIPLE == 0:
        return PackedInt8Linear(weight, bias, kernels)
    # torch's attention rounds differently with the batch's padding, and the next quantization would turn a
    # last bit into a whole step. In fp64 the difference is lost when the result goes back to fp32.
    return Int8Linear(weight, bias, torch.float64 if feeds_attention and not kernels else torch.float32)


def quantize(network: nn.Module) -> None:
    """Replace a network's linear layers, one at a time. After that it cannot train."""
    for name in [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]:
        linear = network.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        network.set_submodule(
            name, quantize_linear(linear.weight, linear.bias, name.endswith(_ATTENTION_INPUTS))
        )
