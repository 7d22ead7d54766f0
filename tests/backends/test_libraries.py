"""Finding the compiled kernels, and skipping a library that must not be called."""

import logging
import re
import shutil
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from creole_mt import CreoleMTError
from creole_mt.backends.cpu import builds

CPU = torch.device("cpu")
needs_compiler = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("cc"), reason="needs a compiler"
)


@pytest.fixture
def logged(monkeypatch, caplog):
    """The messages of a process that has not looked for its kernels yet."""
    for name in ("_select", "available_kernels"):
        monkeypatch.setattr(builds, name, cache(getattr(builds, name).__wrapped__))
    monkeypatch.delenv("CREOLE_MT_KERNELS", raising=False)
    monkeypatch.setattr(builds.log, "handlers", [caplog.handler])
    monkeypatch.setattr(builds.log, "propagate", False)
    caplog.set_level(logging.INFO, builds.log.name)
    return caplog


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Makes a changed copy of the portable library the only one installed."""

    def install(change):
        path = tmp_path / "_portable.so"
        path.write_bytes(change(Path(find_spec("creole_mt.backends.cpu._portable").origin).read_bytes()))
        spec = ModuleSpec("_portable", None, origin=str(path))
        monkeypatch.setattr(builds, "find_spec", lambda name: spec if name.endswith("_portable") else None)

    return install


@needs_compiler
def test_the_install_built_them():
    assert "portable" in builds.available_kernels()


def test_an_unknown_build_is_refused(monkeypatch):
    monkeypatch.setenv("CREOLE_MT_KERNELS", "sse")
    with pytest.raises(CreoleMTError, match="none"):
        builds.kernels_for(CPU)


@needs_compiler
def test_a_sound_library_is_used_and_named_once(install, logged):
    install(lambda image: image)
    assert [builds.kernels_for(CPU).name for _ in range(3)] == ["portable"] * 3
    assert logged.record_tuples == [(builds.log.name, logging.INFO, "CPU back end: portable kernels")]


@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="other loaders give other reasons")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda image: b"", "is empty"),
        (lambda image: image[:20], "is cut short"),
        (lambda image: image[:5_000], "is cut short"),
        (lambda image: image[:-1], "is cut short"),
        (lambda image: re.sub(rb"sha256_\w{64}", b"sha256_" + b"0" * 64, image), "from other source"),
        (lambda image: b"text" + image[4:], "cannot be loaded"),
    ],
)
def test_an_unsound_library_is_skipped_with_a_warning(install, logged, change, reason):
    install(change)
    assert builds.kernels_for(CPU) is None and builds.kernels_for(CPU) is None
    warning, choice = logged.records
    assert warning.levelno == logging.WARNING and reason in warning.getMessage()
    assert choice.getMessage() == "CPU back end: torch, without kernels"


@needs_compiler
def test_editing_the_source_makes_a_build_stale(monkeypatch, tmp_path, logged):
    sources = shutil.copytree(Path(builds.__file__).with_name("csrc"), tmp_path / "csrc")
    monkeypatch.setattr(builds, "__file__", str(tmp_path / "builds.py"))
    library = Path(find_spec("creole_mt.backends.cpu._portable").origin)
    assert builds.load_kernels("portable", library)
    with (sources / "simd.h").open("a") as header:
        header.write("\n")
    assert builds.load_kernels("portable", library) is None
    assert "from other source" in logged.text
