"""Writing a model out for another toolkit, whole or not at all."""

import logging
from pathlib import Path

from creole_mt.interop import to_ctranslate2, to_fairseq, to_transformers
from creole_mt.interop.card import WITHOUT_LEXICON, model_card
from creole_mt.model.io import Model
from creole_mt.model.locate import BEST, WEIGHTS
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import replacing, write_text

log = logging.getLogger(__name__)

_WRITERS = {"transformers": to_transformers, "ctranslate2": to_ctranslate2, "fairseq": to_fairseq}


def export(
    model: Model, pair: Pair, toolkit: str, out: Path, test_scores: str | None = None, warnings: str = ""
) -> None:
    """`pair` becomes the default direction."""
    with replacing(out.resolve()) as partial:
        partial.mkdir()
        _WRITERS[toolkit].write(model, pair, partial)
        write_text(partial / "README.md", model_card(model, pair, toolkit, test_scores, warnings))
    if warnings:
        log.warning("Its training gave a warning, which the model card repeats. %s", warnings)
    if model.lexicons:
        log.warning("%s", WITHOUT_LEXICON)


def recipe_scores(folder: Path) -> str | None:
    """The test scores that a recipe left in a run, if they are of its present weights."""
    run = folder.parent if folder.name == BEST else folder
    scores, weights = run / "scores.txt", run / BEST / WEIGHTS
    if scores.is_file() and weights.is_file() and scores.stat().st_mtime_ns >= weights.stat().st_mtime_ns:
        return scores.read_text(encoding="utf-8")
    return None
