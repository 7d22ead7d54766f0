"""Finding the model folder that a user means, and the run and corpus that it came from."""

import logging
import os
from pathlib import Path
from typing import Any

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record

log = logging.getLogger(__name__)

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
PROVENANCE = "provenance.json"
BEST = "best"  # a run's model folder
WARNINGS = "warnings.txt"  # in a run whose best model falls short of a baseline
RUN_RECORD, RUN_FORMAT_VERSION = "run.json", 2
_RUNS = Path("runs")


def default_model() -> str:
    """$CREOLE_MT_MODEL, or the newest under ./runs."""
    named = os.environ.get("CREOLE_MT_MODEL")
    name = named or str(_newest())
    log.info("Using the model in %s", name)
    if not named and (warnings := training_warnings(name)):
        log.warning(
            "It is the newest, but its training gave a warning. %s chooses another.\n%s",
            argument("path", flag="model"), warnings,
        )  # fmt: skip
    return name


def locate_model(path: str | os.PathLike[str]) -> Path:
    """The folder that has the config: a run's best model, or `path` itself."""
    folder = Path(path).expanduser()
    for candidate in (folder / BEST, folder):
        if (candidate / CONFIG).is_file():
            return candidate
    if (folder.suffix == ".pt" and folder.is_file()) or any(folder.glob("*.pt")):
        raise CreoleMTError(f"{folder} looks like a fairseq checkpoint. `creole-mt import` converts one.")
    if not folder.is_dir():
        raise CreoleMTError(
            f"{folder} is not a folder. A model is a run folder, a model folder or a Hugging Face name."
        )
    if (folder / "annotator.json").exists():
        raise CreoleMTError(f"{folder} holds a tagger or classifier, which `creole-mt annotate` runs.")
    raise CreoleMTError(f"{folder} holds no model. A run has one once it has validated or stopped.")


def run_of(model: str) -> Path | None:
    """The run folder that a model is in, if any."""
    folder = Path(model).expanduser().resolve()
    folder = folder.parent if folder.name == BEST else folder
    return folder if (folder / RUN_RECORD).is_file() else None


def training_warnings(model: str) -> str:
    """What a run said when its model fell short of a baseline; else nothing."""
    run = run_of(model)
    return (
        (run / WARNINGS).read_text("utf-8", "replace").strip() if run and (run / WARNINGS).is_file() else ""
    )


def trained_corpus(model: str, encoding: str) -> tuple[Corpus, dict[str, Any]]:
    """A model's corpus, and its run's record. The error says if the corpus is unknown, gone or changed."""
    run = run_of(model)
    record = read_record(run / RUN_RECORD, "run", RUN_FORMAT_VERSION) if run else {}
    if not (run and record.get("corpus")):
        raise CreoleMTError("there is no record of its corpus")
    with interpreting(run / RUN_RECORD):
        folder, pairs = Path(record["corpus"]), tuple(map(Pair.parse, record["pairs"]))
    if not folder.is_dir():
        raise CreoleMTError(f"its corpus, {folder}, is gone")
    corpus = Corpus(folder, encoding)
    if record.get("files_sha256") not in (None, corpus.files_sha256(pairs)):
        raise CreoleMTError(f"its corpus, {folder}, has changed since it trained")
    return corpus, record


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
