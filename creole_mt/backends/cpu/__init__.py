"""Compiled loops for a CPU. Each has a twin in torch, used when none was built."""

import ctypes
import os
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from creole_mt.errors import CreoleMTError

_INTERFACE_VERSION = 2
# Fastest first, each with what it needs of the CPU.
_BUILDS = {
    "avx512": ("avx512_f", "avx512_bw", "avx512_dq", "avx512_vl", "avx512_vnni"),
    "avx2": ("avx2", "fma3"),
    "portable": (),
}


class Kernels:
    def __init__(self, name: str, library: ctypes.CDLL) -> None:
        self.name, self._library = name, library
        self.narrow_sums, self.panel_width = map(self.constant, ("narrow_sums", "panel_width"))

    def constant(self, name: str) -> int:
        return ctypes.c_int.in_dll(self._library, name).value

    def call(self, name: str, *arguments: Tensor | float | None) -> None:
        """Nothing is checked: the caller answers for each tensor's type and layout."""
        getattr(self._library, name)(*map(_as_c, (torch.get_num_threads(), *arguments)))


def _as_c(argument: Tensor | float | None) -> object:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return None if argument is None else ctypes.c_void_p(argument.data_ptr())


@cache
def usable() -> dict[str, Kernels]:
    """The builds that are installed and that this CPU can run, fastest first."""
    has, found = torch.cpu.get_capabilities(), {}
    for name, needs in _BUILDS.items():
        spec = find_spec(f"{__name__}._{name}")
        if spec and spec.origin and all(map(has.get, needs)):
            kernels = Kernels(name, ctypes.CDLL(spec.origin))
            if kernels.constant("interface_version") == _INTERFACE_VERSION:
                found[name] = kernels
    return found


def kernels_for(device: torch.device) -> Kernels | None:
    """The fastest build, or the one that $CREOLE_MT_KERNELS names."""
    asked = os.environ.get("CREOLE_MT_KERNELS", "").lower()
    if device.type != "cpu" or asked == "none":
        return None
    if asked and asked not in usable():
        raise CreoleMTError(f"CREOLE_MT_KERNELS is {asked}. Choose from {', '.join([*usable(), 'none'])}.")
    return usable().get(asked) or next(iter(usable().values()), None)
