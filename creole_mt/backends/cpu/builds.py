"""Finding the builds of the CPU kernels that are installed, and choosing one."""

import ctypes
import hashlib
import logging
import os
import struct
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

from creole_mt.backends.cpu.ops import Kernels
from creole_mt.errors import CreoleMTError

log = logging.getLogger(__name__)

# Fastest first, each with what it needs of the CPU.
_BUILDS = {
    "avx512": ("avx512_f", "avx512_bw", "avx512_dq", "avx512_vl", "avx512_vnni"),
    "avx2": ("avx2", "fma3"),
    "neon": ("dot",),
    "portable": (),
}


def kernels_for(device: torch.device) -> Kernels | None:
    """The fastest build, or the one that $CREOLE_MT_KERNELS names. None leaves the work to torch."""
    return _select(os.environ.get("CREOLE_MT_KERNELS", "").lower()) if device.type == "cpu" else None


@cache
def _select(asked: str) -> Kernels | None:
    builds = {} if asked == "none" else available_kernels()
    if asked not in ("", "none", *builds):
        raise CreoleMTError(f"CREOLE_MT_KERNELS is {asked}. Choose from {', '.join([*builds, 'none'])}.")
    kernels = builds.get(asked) or next(iter(builds.values()), None)
    log.info("CPU back end: %s", f"{kernels.name} kernels" if kernels else "torch, without kernels")
    return kernels


@cache
def available_kernels() -> dict[str, Kernels]:
    """The sound builds that are installed and that this CPU can run, fastest first."""
    capabilities, found = torch.cpu.get_capabilities(), {}
    for name, needs in _BUILDS.items():
        spec = find_spec(f"{__package__}._{name}") if all(map(capabilities.get, needs)) else None
        if spec and spec.origin and (kernels := load_kernels(name, Path(spec.origin))):
            found[name] = kernels
    return found


def load_kernels(name: str, path: Path) -> Kernels | None:
    """None, with a warning, for a library that must not be called."""
    try:
        if not (fault := _library_fault(path.read_bytes())):
            return Kernels(name, ctypes.CDLL(str(path)))
    except OSError as error:
        fault = f"cannot be loaded ({error})"
    log.warning("Skipping the %s kernels: %s %s. Install creole-mt again to rebuild them.", name, path, fault)
    return None


def _library_fault(image: bytes) -> str | None:
    """Judged from its bytes, because loading a truncated library can kill the process with SIGBUS."""
    if not image:
        return "is empty"
    if len(image) < 64:
        return "is cut short"
    if image.startswith(b"\x7fELF"):  # the loader of macOS checks lengths itself
        # The header gives the offset, entry size and entry count of the section table, which comes last.
        offset, size, count = struct.unpack_from("=40xQ10xHH" if image[4] == 2 else "=32xI10xHH", image)
        if len(image) < offset + size * count:
            return "is cut short"
    sources = sorted(Path(__file__).with_name("csrc").glob("*.[ch]"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()  # as in setup.py
    return None if digest.encode() in image else "was built from other source"
