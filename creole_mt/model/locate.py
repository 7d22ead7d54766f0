"""Finding the model folder that a user means."""

import logging
import os
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
PROVENANCE = "provenance.json"
BEST = "best"  # a run's model folder
_RUNS = Path("runs")


def default_model() -> str:
    """$CREOLE_MT_MODEL, or the newest under ./runs."""
    name = os.environ.get("CREOLE_MT_MODEL") or str(_newest())
    log.info("Using the model in %s", name)
    return name


def locate_model(path: str | os.PathLike[str]) -> Path:
    """The folder that has the config: a run's best model, or `path` itself."""
    folder = Path(path).expanduser()
    for candidate in (folder / BEST, folder):
        if (candidate / CONFIG).is_file():
            return candidate
    if not folder.is_dir():
        raise CreoleMTError(
            f"{folder} is not a folder. A model is a run folder, a model folder or a Hugging Face name."
        )
    raise CreoleMTError(f"{folder} holds no model. A run has one once it has validated or stopped.")


def _newest() -> Path:
    weights = [
        path
        for path in _RUNS.rglob(WEIGHTS)
        if path.with_name(PROVENANCE).is_file() and not path.parent.name.startswith(".")
    ]
    if not weights:
        option = argument("path", flag="model")
        raise CreoleMTError(
            f"There is no model under ./runs. Train one, or give {option} or CREOLE_MT_MODEL."
        )
    return max(weights, key=lambda path: (path.parts[1] != "demo", path.stat().st_mtime_ns)).parent
