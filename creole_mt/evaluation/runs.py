"""What a run folder knows of its model: the text that it trained on, and its learning curves."""

import json
import logging
from pathlib import Path
from typing import Any

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.leakage import TrainingText
from creole_mt.model.locate import BEST
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record

log = logging.getLogger(__name__)

_RECORD, _LOG = "run.json", "log.jsonl"
_FORMAT_VERSION = 2  # training's own module would import torch


def _run_of(model: str) -> Path | None:
    folder = Path(model).expanduser().resolve()
    folder = folder.parent if folder.name == BEST else folder
    return folder if (folder / _RECORD).is_file() else None


def training_text(model: str, encoding: str) -> TrainingText:
    """The corpus that a model trained on. If it is unknown, gone or changed, the error says so."""
    run = _run_of(model)
    record = read_record(run / _RECORD, "run", _FORMAT_VERSION) if run else {}
    if not (run and record.get("corpus")):
        raise CreoleMTError("there is no record of its corpus")
    with interpreting(run / _RECORD):
        folder, pairs = Path(record["corpus"]), tuple(map(Pair.parse, record["pairs"]))
    if not folder.is_dir():
        raise CreoleMTError(f"its corpus, {folder}, is gone")
    corpus = Corpus(folder, encoding)
    if record.get("files_sha256") not in (None, corpus.files_sha256(pairs)):
        raise CreoleMTError(f"its corpus, {folder}, has changed since it trained")
    return TrainingText(corpus, pairs, has_parent=bool(record.get("parent")))


def learning_curves(model: str) -> dict[str, dict[int, float]]:
    """Series such as "dev bleu", by step; none for a model outside its run."""
    run = _run_of(model)
    if not (run and (run / _LOG).is_file()):
        return {}
    curves: dict[str, dict[int, float]] = {}
    unreadable = 0
    for line in (run / _LOG).read_bytes().splitlines():
        try:
            event: dict[str, Any] = dict(json.loads(line))
            for name in event.keys() & {"loss", "bleu", "chrf"}:
                curves.setdefault(f"{event['event']} {name}", {})[int(event["step"])] = float(event[name])
        except (KeyError, TypeError, ValueError):  # a run in progress may be halfway through a line
            unreadable += 1
    if unreadable:
        log.warning("%s: left out %d unreadable line(s).", run / _LOG, unreadable)
    return curves
