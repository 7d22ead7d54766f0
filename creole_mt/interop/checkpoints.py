"""Reading other toolkits' weight files, without running anything in them."""

import json
import re
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import interpreting


def read_pickled(path: Path) -> dict[str, Any]:
    """Tensors and plain data, and the Namespace in which fairseq keeps its settings."""
    with path.open("rb") as file, warnings.catch_warnings(), torch.serialization.safe_globals([Namespace]):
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


def read_weights(folder: Path) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for path in weight_files(folder):
        try:
            weights |= (
                safetensors.torch.load_file(path) if path.suffix == ".safetensors" else read_pickled(path)
            )
        except SafetensorError as error:
            raise CreoleMTError(f"{path} is damaged: {error}.") from None
    if not weights:
        raise CreoleMTError(f"{folder} has no model.safetensors or pytorch_model.bin.")
    return weights
