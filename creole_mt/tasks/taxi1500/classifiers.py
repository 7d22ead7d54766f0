"""From a classifier's name to the classifier."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.distilled import DistilledLearner, english_vectors
from creole_mt.tasks.taxi1500.experiment import Learner
from creole_mt.tasks.taxi1500.folder import UNLABELLED, Benchmark
from creole_mt.tasks.understanding.examples import Example, Predictor
from creole_mt.tasks.understanding.fast.ngrams import NgramClassifier

log = logging.getLogger(__name__)


class NgramLearner:
    pretrains_on_test_bible = False

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        """It learns from labelled verses alone."""

    def fit(self, train: Sequence[Example], dev: Sequence[Example], seed: int) -> Predictor:
        return NgramClassifier.fit(train, balanced=True)


def choose_classifier(
    name: str | None, benchmarks: Mapping[str, Benchmark], device: str | None, fine_tuning: Mapping[str, Any]
) -> tuple[str, Learner]:
    """By default the distilled one, where it can be had."""
    if name == "ngrams":
        return name, NgramLearner()
    if name is None:
        try:
            return choose_classifier("distilled", benchmarks, device, fine_tuning)
        except CreoleMTError as error:
            log.warning("Using the ngrams classifier, not the distilled one. %s", str(error).split("\n")[0])
            return "ngrams", NgramLearner()
    without_text = [folder for folder, benchmark in benchmarks.items() if not benchmark.unlabelled]
    if without_text and (name == "distilled" or fine_tuning.get("mlm_steps")):
        raise CreoleMTError(
            f"{without_text[0]} has no {UNLABELLED} to learn from. `creole-mt taxi project` writes it."
        )
    if name == "distilled":
        return name, DistilledLearner(english_vectors(device))
    from creole_mt.tasks.taxi1500.encoder import EncoderLearner
    from creole_mt.tasks.understanding.pretrained import PretrainedEncoder

    return name, EncoderLearner(PretrainedEncoder(name, device), **fine_tuning)
