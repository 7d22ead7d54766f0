"""Choosing the device and precision to decode in, and moving or quantizing a network to match."""

import logging
from typing import NamedTuple

import torch

from creole_mt.backends.cpu.quantization import has_fast_int8, quantize, quantize_linear
from creole_mt.backends.device import choose_device, choose_dtype
from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.model.int8_network import fuse
from creole_mt.model.transformer import Transformer, embedding_names
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    precision: str | None  # as the user gave it

    @classmethod
    def choose(cls, device_name: str | None, precision: str | None) -> "Placement":
        int8 = (precision or "").lower() == "int8"
        device = choose_device(device_name or ("cpu" if int8 else None))
        dtype, fast_int8 = choose_dtype(precision, device), has_fast_int8(device)
        if int8 and device.type != "cpu":
            raise CreoleMTError(
                f"{argument('precision', 'int8')} is for {argument('device', 'cpu')}. "
                f"A GPU is fastest without {argument('precision')}."
            )
        if int8 and not fast_int8:
            log.warning(
                "No int8 kernel is installed for this CPU, so it may be faster without %s.",
                argument("precision"),
            )
        return cls(device, torch.int8 if precision is None and fast_int8 else dtype, precision)

    @property
    def loading_dtype(self) -> torch.dtype:
        """For a model that is too large to hold in fp32 on its way. fp16 might not hold its weights."""
        return torch.bfloat16 if self.dtype in (torch.bfloat16, torch.int8) else torch.float32

    def apply(self, network: Transformer) -> None:
        # Once it has freed a block this large, glibc keeps smaller ones: a step need not fault them in anew.
        torch.empty(31 << 20, dtype=torch.uint8)
        if self.dtype == torch.int8:
            _to_int8(network)
        else:
            network.to(self.device, safe_dtype(self.dtype, self.precision, network.config)).eval()


def _to_int8(network: Transformer) -> None:
    """All else becomes fp32, but for token embeddings in bf16, which may be most of a large model."""
    quantize(network)
    tables = [network.get_submodule(name) for name in embedding_names(network.config)]
    for module in network.children():
        if module in tables:
            module.register_forward_hook(lambda _module, _tokens, rows: rows.float())
        else:
            module.float()
    network.output_projection = quantize_linear(network.embedding.weight, network.output_bias)
    fuse(network.eval())


def safe_dtype(dtype: torch.dtype, precision: str | None, config: ModelConfig) -> torch.dtype:
    """T5's activations overflow fp16. It is avoided, or refused if the user's `precision` asks for it."""
    if dtype != torch.float16 or not config.is_t5:
        return dtype
    if precision:
        raise CreoleMTError(f"A T5 model overflows {argument('precision', 'fp16')}. Use bf16 or fp32.")
    return torch.float32
