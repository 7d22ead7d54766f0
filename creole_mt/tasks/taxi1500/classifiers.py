"""From a classifier's name to the classifier."""

import logging
from collections.abc import Mapping
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.distilled import DistilledClassifier, english_vectors
from creole_mt.tasks.taxi1500.experiment import Classifier
from creole_mt.tasks.taxi1500.folder import UNLABELLED, Benchmark
from creole_mt.tasks.taxi1500.ngrams import NgramClassifier

log = logging.getLogger(__name__)


def choose_classifier(
    name: str | None, benchmarks: Mapping[str, Benchmark], device: str | None, fine_tuning: Mapping[str, Any]
) -> tuple[str, Classifier]:
    """By default the distilled one, where it can be had."""
    if name == "ngrams":
        return name, NgramClassifier()
    if name is None:
        try:
            return choose_classifier("distilled", benchmarks, device, fine_tuning)
        except CreoleMTError as error:
            log.warning("Using the ngrams classifier, not the distilled one. %s", str(error).split("\n")[0])
            return "ngrams", NgramClassifier()
    without_text = [folder for folder, benchmark in benchmarks.items() if not benchmark.unlabelled]
    if without_text and (name == "distilled" or fine_tuning.get("mlm_steps")):
        raise CreoleMTError(
            f"{without_text[0]} has no {UNLABELLED} to learn from. `creole-mt taxi project` writes it."
        )
    if name == "distilled":
        return name, DistilledClassifier(english_vectors(device))
    from creole_mt.tasks.taxi1500.encoder import EncoderClassifier, FineTuningConfig
    from creole_mt.tasks.taxi1500.pretrained import PretrainedEncoder

    return name, EncoderClassifier(PretrainedEncoder(name, device), FineTuningConfig(**fine_tuning))
