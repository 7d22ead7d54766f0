"""Cache keys for results that are slow to make, such as scores. A key covers all that a result depends on."""

import json
import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from creole_mt.data.catalogue import DATASETS
from creole_mt.data.download import cache_folder
from creole_mt.utils.storage import hash_files

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("sacrebleu", "sentencepiece", "torch")
_VARIABLES = ("CREOLE_MT_KERNELS", "CUDA_VISIBLE_DEVICES")


def cache_key(inputs: Iterable[str | Path], settings: Mapping[str, Any]) -> str:
    """A hash of the inputs' contents, the settings, the toolkit's code and the machine.

    The machine counts because it decides the default device and precision.
    """
    files = [file for path in inputs for file in _files_in(Path(path).expanduser())]
    files += sorted(file for file in _PACKAGE.rglob("*") if file.suffix in (".py", ".so", ".pyd"))
    facts = [
        settings,
        [(file, file.stat().st_size) for file in files],
        [platform.node(), *map(version, _LIBRARIES), *map(os.environ.get, _VARIABLES)],
    ]
    return hash_files(files, json.dumps(facts, sort_keys=True, default=str))


def suite_files(suites: Iterable[str]) -> list[Path]:
    """Where these test suites' files may be. Some are checked only by their length, so they can change."""
    mirror = os.environ.get("CREOLE_MT_MIRROR")
    folders = [cache_folder(), *([Path(mirror)] if mirror else [])]
    datasets = [DATASETS[name.lower()] for name in suites if name.lower() in DATASETS]
    return [folder / file.name for folder in folders for one in datasets for file in one.files.values()]


def _files_in(path: Path) -> list[Path]:
    return [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
