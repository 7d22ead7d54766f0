"""Choosing the device and number format, and recognising that memory ran out."""

import logging

import torch

from creole_mt.errors import CreoleMTError

log = logging.getLogger(__name__)


def choose_device(name: str | None) -> torch.device:
    name = (name or ("cuda" if torch.cuda.is_available() else "cpu")).lower()
    kind, colon, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise CreoleMTError(f"Unknown --device {name!r}. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise CreoleMTError(
            f"--device {name} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use --device cpu, or install torch's CUDA build."
        )
    return torch.device(name)


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def choose_dtype(precision: str | None, device: torch.device) -> torch.dtype:
    """By default bf16 where the hardware has it: emulated, it is far slower than fp32."""
    if precision is None:
        return torch.bfloat16 if has_native_bf16(device) else torch.float32
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}.get(precision.lower())
    if dtype is None:
        raise CreoleMTError(f"Unknown --precision {precision!r}. Use fp32 or bf16.")
    if dtype == torch.bfloat16 and not has_native_bf16(device):
        log.warning("This device emulates bf16, so --precision fp32 will be faster.")
    return dtype


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, (MemoryError, torch.OutOfMemoryError)) or "DefaultCPUAllocator" in str(error)
