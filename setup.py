"""Builds the CPU kernels if there is a compiler. The metadata is in pyproject.toml."""

import hashlib
import platform
import sys
from pathlib import Path

from setuptools import Extension, setup

KERNELS = Path("creole_mt/backends/cpu/csrc")
SOURCES = sorted(KERNELS.glob("*.[ch]"))
# backends/cpu/builds.py works out the same hash, and skips a build that does not hold it.
digest = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()
builds: dict[str, list[str]] = {"portable": []}
if platform.machine() == "x86_64":
    builds["avx2"] = ["-mavx2", "-mfma"]
    builds["avx512"] = ["-mfma", *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni"))]
elif platform.machine() in ("aarch64", "arm64"):
    builds["neon"] = ["-march=armv8.2-a+dotprod"]
# On Linux they share torch's threads. Apple's compiler has no OpenMP.
openmp = ["-fopenmp"] if sys.platform == "linux" else []

extensions = [
    Extension(
        f"creole_mt.backends.cpu._{name}",
        [path.as_posix() for path in SOURCES if path.suffix == ".c"],
        depends=[path.as_posix() for path in SOURCES],
        define_macros=[("SOURCE_DIGEST", f"sha256_{digest}")],
        extra_compile_args=["-O3", "-g0", *openmp, *flags],
        extra_link_args=openmp,
        libraries=["m"],
        optional=True,
    )
    for name, flags in builds.items()
]
# Microsoft's compiler does not know their vector notation.
setup(ext_modules=[] if sys.platform == "win32" else extensions)
