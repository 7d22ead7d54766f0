"""Reading other toolkits' weight files, without running anything in them."""

import json
import math
import re
import warnings
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import interpreting, utf8_alias

# What a pickled array or scalar names, in NumPy 1 and 2. fairseq's --eval-bleu keeps its counts in those.
_NUMPY_GLOBALS = (
    "numpy.ndarray", "numpy.dtype", "numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct", "numpy._core.multiarray.scalar",
)  # fmt: skip


class _Unread:
    """Stands in for a NumPy object and drops its data, so that nothing in the file reaches NumPy."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def read_pickled(path: Path) -> dict[str, Any]:
    """Tensors and plain data, and the Namespace in which fairseq keeps its settings."""
    allowed: list[Any] = [Namespace, *((_Unread, name) for name in _NUMPY_GLOBALS)]
    with path.open("rb") as file, warnings.catch_warnings(), torch.serialization.safe_globals(allowed):
        warnings.simplefilter("ignore")
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle may raise any kind
            if named := re.search(r"GLOBAL (\S+)", str(error)):
                raise CreoleMTError(
                    f"{path} is refused: it names {named[1]}, and loading that could run code."
                ) from None
            content = None
    if not isinstance(content, dict):
        raise CreoleMTError(f"{path} is damaged, or is not a checkpoint of plain weights.")
    return content


def require_tensors(weights: Mapping[str, Any], origin: Path) -> None:
    if name := next((name for name, value in weights.items() if not isinstance(value, Tensor)), None):
        raise CreoleMTError(f"{origin} is not a checkpoint of plain weights: its {name} is not a tensor.")


def weight_files(folder: Path) -> list[Path]:
    """Those of a transformers folder or of ours: one file, or the shards that an index lists."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            with interpreting(index):
                shards = json.loads(index.read_bytes())["weight_map"].values()
                return sorted({folder / Path(shard).name for shard in shards})
    return []


def count_parameters(folder: Path) -> int:
    """Without loading any. A pickle has no header to read, and is taken to be in fp32."""
    count = 0
    for path in weight_files(folder):
        try:
            with utf8_alias(path) as alias, safe_open(alias, framework="pt") as file:
                count += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        except SafetensorError:  # if it is damaged instead, reading it will say so
            count += path.stat().st_size // 4
    return count


def read_weights(folder: Path) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for path in weight_files(folder):
        try:
            with utf8_alias(path) as alias:
                weights |= (
                    safetensors.torch.load_file(alias)
                    if path.suffix == ".safetensors"
                    else read_pickled(path)
                )
        except SafetensorError as error:
            raise CreoleMTError(f"{path} is damaged: {error}.") from None
    if not weights:
        raise CreoleMTError(f"{folder} has no model.safetensors or pytorch_model.bin.")
    require_tensors(weights, folder)
    return weights
