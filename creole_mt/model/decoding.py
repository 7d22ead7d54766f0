"""Readying a network to decode as fast as its device allows."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch

from creole_mt.backends.cpu import kernels_for
from creole_mt.backends.device import choose_device, choose_dtype
from creole_mt.errors import CreoleMTError
from creole_mt.model.kv_cache import CachedDecoder
from creole_mt.model.paged_kv_cache import IndexedDecoder
from creole_mt.model.quantization import has_fast_int8, round_to_int8
from creole_mt.model.spans import fits
from creole_mt.model.transformer import Transformer

log = logging.getLogger(__name__)

# What int8 costs in BLEU has been measured on small models alone.
_MOST_PARAMETERS_FOR_INT8 = 50_000_000


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    int8_if_small: bool

    @classmethod
    def choose(cls, device_name: str | None, precision: str | None) -> "Placement":
        int8 = (precision or "").lower() == "int8"
        device = choose_device(device_name or ("cpu" if int8 else None))
        dtype, fast_int8 = choose_dtype(precision, device), has_fast_int8(device)
        if int8 and device.type != "cpu":
            raise CreoleMTError("--precision int8 is for --device cpu. A GPU is fastest without --precision.")
        if int8 and not fast_int8:
            log.warning("No int8 kernel is installed for this CPU, so it may be faster without --precision.")
        return cls(device, dtype, precision is None and fast_int8)

    def apply(self, network: Transformer) -> None:
        # Once it has freed a block this large, glibc keeps smaller ones: a step need not fault them in anew.
        torch.empty(31 << 20, dtype=torch.uint8)
        small = sum(parameter.numel() for parameter in network.parameters()) <= _MOST_PARAMETERS_FOR_INT8
        if self.dtype == torch.int8 or (self.int8_if_small and small):
            round_to_int8(network.float().eval())
        else:
            network.to(self.device, self.dtype).eval()


def start_decoder(
    network: Transformer, sources: Sequence[Sequence[int]], prefix: Sequence[int]
) -> CachedDecoder | IndexedDecoder:
    kernels = kernels_for(network.embedding.weight.device)
    if kernels and fits(network.config, max(map(len, sources))):
        return IndexedDecoder(network, sources, prefix, kernels)
    return CachedDecoder(network, sources, prefix)
