"""From a model's name to a folder on this machine. Nothing here needs torch."""

import json
import re
from functools import cache
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.interop.families import FAMILIES
from creole_mt.model.locate import CONFIG, locate_model
from creole_mt.utils.storage import interpreting

_DATA_FILES = ["*.json", "*.model", "*.spm", "merges.txt", "README.md", "model*.safetensors"]


def find_model(name: str) -> Path:
    """A local folder if there is one; else the Hugging Face model of that name, downloaded once."""
    owner = name.partition("/")[0]
    # A mistyped runs/hat-eng is no reason to go online.
    is_local = Path(name).exists() or owner in ("runs", "data")
    folder = (
        locate_model(name) if is_local or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) else _download(name)
    )
    architecture(folder / CONFIG, name)
    return folder


def architecture(config: Path, name: str) -> str | None:
    """The model type in a transformers config; None for a config of ours."""
    with interpreting(config):
        fields = dict(json.loads(config.read_bytes()))
    if "add_source_bos" in fields:
        raise CreoleMTError(
            f"{name} is a CTranslate2 model, which only CTranslate2 can run. "
            "Give the model that it was exported from."
        )
    kind = fields.get("model_type")
    if kind is not None and str(kind) not in FAMILIES:
        supported = ", ".join(family.title for family in FAMILIES.values())
        raise CreoleMTError(f"{name} is a {kind} model. Supported are {supported}.")
    return kind


def fail_if_unreachable(name: str) -> None:
    """Ask once for a model that is not in the cache. With no network, the hub would retry for 25 seconds."""
    import huggingface_hub as hub

    if not hub.try_to_load_from_cache(name, CONFIG):
        hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG))


@cache
def _download(name: str) -> Path:
    import huggingface_hub as hub

    try:
        fail_if_unreachable(name)
        architecture(Path(hub.hf_hub_download(name, CONFIG)), name)
        folder = Path(hub.snapshot_download(name, allow_patterns=_DATA_FILES))
        if not any(folder.glob("model*.safetensors")):
            hub.snapshot_download(name, allow_patterns="pytorch_model*.bin")
    except CreoleMTError:
        raise
    except Exception as error:  # the hub lets its HTTP client's own errors through
        cause = str(error.__cause__ or error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise CreoleMTError(
            f"{name} is not a folder here, and could not be downloaded from Hugging Face: {cause}.\n"
            "Check the name and the network, or copy the model's folder here and give its path."
        ) from None
    return folder
