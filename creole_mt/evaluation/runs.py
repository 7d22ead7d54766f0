"""What a run folder knows of its model: the text that it trained on, and its learning curves."""

import json
import logging
from typing import Any

from creole_mt.evaluation.leakage import TrainingText
from creole_mt.model.locate import run_of, trained_corpus
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_LOG = "log.jsonl"


def training_text(model: str, encoding: str) -> TrainingText:
    """The corpus that a model trained on. If it is unknown, gone or changed, the error says so."""
    corpus, record = trained_corpus(model, encoding)
    return TrainingText(corpus, tuple(map(Pair.parse, record["pairs"])), bool(record.get("parent")))


def learning_curves(model: str) -> dict[str, dict[int, float]]:
    """Series such as "dev bleu", by step; none for a model outside its run."""
    run = run_of(model)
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
