"""Choosing the device and number format, and recognising that memory ran out."""

import ctypes
import logging
import platform

import torch

from creole_mt.backends.cpu.threads import prepare_threads
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.int8}
PRECISION_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def choose_device(name: str | None) -> torch.device:
    """By default a GPU that works, else the CPU."""
    prepare_threads()
    if not name:
        fault = _cuda_fault(torch.device("cuda")) if torch.cuda.device_count() else None
        if fault:
            log.warning("Using the CPU, as the GPU does not work: %s", fault)
        return torch.device("cuda" if torch.cuda.device_count() and not fault else "cpu")
    name = name.lower()
    kind, colon, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise CreoleMTError(f"Unknown {argument('device')} {name!r}. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise CreoleMTError(
            f"{argument('device', name)} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use {argument('device', 'cpu')}, "
            "or install torch's CUDA build."
        )
    if kind == "cuda" and (fault := _cuda_fault(torch.device(name))):
        raise CreoleMTError(f"{argument('device', name)} does not work: {fault}")
    return torch.device(name)


def _cuda_fault(device: torch.device) -> str | None:
    """Why one operation fails there. torch also counts GPUs that it has no kernels or no driver for."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    else:
        return None
    # CUDA 13 needs compute capability 7.5 and a driver of its own. Only the 12.6 build does without both.
    build = f"torch {torch.__version__.partition('+')[0]} built for CUDA 12.6 (cu126)"
    if "too old" in cause or "insufficient" in cause:
        advice = f"Update NVIDIA's driver, or install {build}"
    elif "no kernel image" in cause:
        is_old = torch.cuda.get_device_capability(device) < (7, 5)
        advice = f"Install {build if is_old else 'torch built for the newest CUDA'}"
    else:
        return f"{cause}."
    return f"{cause}.\nThis torch is built for CUDA {torch.version.cuda}. {advice}, as pytorch.org describes."


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def choose_dtype(precision: str | None, device: torch.device) -> torch.dtype:
    """By default 16 bits where the hardware has them: emulated, they are far slower than fp32."""
    native = [torch.bfloat16] * has_native_bf16(device) + [torch.float16] * (device.type == "cuda")
    if precision is None:
        return [*native, torch.float32][0]
    dtype = _DTYPES.get(precision.lower())
    if dtype is None:
        raise CreoleMTError(
            f"Unknown {argument('precision')} {precision!r}. Use fp32, bf16, fp16 or, to decode, int8."
        )
    if dtype.itemsize == 2 and dtype not in native:
        log.warning(
            "This device emulates %s, so it will be faster without %s.", precision, argument("precision")
        )
    return dtype


def keep_freed_memory() -> None:
    """For the whole process. glibc would hand a step's tensors back, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator raises a plain RuntimeError, which only its text tells from others.
    return isinstance(error, (MemoryError, torch.OutOfMemoryError)) or "DefaultCPUAllocator" in str(error)
