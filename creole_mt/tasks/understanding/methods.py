"""The three methods: each fits a predictor for a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from creole_mt.tasks.understanding.datasets import TestSet
from creole_mt.tasks.understanding.examples import Predictor, labels_of
from creole_mt.tasks.understanding.fast import matching
from creole_mt.tasks.understanding.fast.comprehension import OverlapRanker
from creole_mt.tasks.understanding.fast.ngrams import NgramClassifier
from creole_mt.tasks.understanding.fast.relations import RelationClassifier
from creole_mt.tasks.understanding.fast.tagger import Tagger
from creole_mt.tasks.understanding.loading import Data
from creole_mt.tasks.understanding.metrics import MACRO_F1
from creole_mt.tasks.understanding.tasks import Task
from creole_mt.utils.languages import Pair

if TYPE_CHECKING:
    from creole_mt.model.io import Model
    from creole_mt.tasks.understanding.translate_test import EnglishModel

FAST_MODELS: dict[str, Any] = {
    "mctest": OverlapRanker, "relations": RelationClassifier, "pos": Tagger, "ner": Tagger,
    "sentiment": NgramClassifier, "nli": NgramClassifier, "topics": NgramClassifier,
}  # fmt: skip


class Method(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Mapping[str, Any]:
        """All that its results depend on. `models` lists names or folders."""

    def covers(self, task: Task, test: TestSet) -> bool: ...

    def fit(self, task: Task, data: Data) -> Predictor: ...


@dataclass
class FastMethod:
    device: str | None
    name = "fast"

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"device": self.device, "models": []}

    @cached_property
    def _embed(self) -> matching.Embed:
        return matching.sentence_encoder(self.device)

    def covers(self, task: Task, test: TestSet) -> bool:
        return True

    def fit(self, task: Task, data: Data) -> Predictor:
        if task.name == "matching":
            return matching.Matcher(partial(matching.combined_similarity, self._embed))
        if task.name == "relations":
            return RelationClassifier.fit(data.train, self._embed)
        if FAST_MODELS[task.name] is NgramClassifier:
            return NgramClassifier.fit(data.train, balanced=task.metric is MACRO_F1)
        return FAST_MODELS[task.name].fit(data.train)


class EncoderMethod:
    def __init__(
        self, encoder: str, preset: str | None, overrides: Mapping[str, Any], device: str | None
    ) -> None:
        from creole_mt.tasks.understanding.pretrained import PretrainedEncoder

        self._encoder, self._overrides = PretrainedEncoder(encoder, device), overrides
        self._preset = preset or ("cpu" if self._encoder.device.type == "cpu" else "paper")
        self.name = Path(encoder).name
        self.settings = {"models": [encoder], "preset": self._preset, "device": device, **overrides}

    def covers(self, task: Task, test: TestSet) -> bool:
        return True

    def fit(self, task: Task, data: Data) -> Predictor:
        from creole_mt.tasks.understanding.fine_tuning import fine_tune

        if task.name == "matching":
            return matching.Matcher(partial(matching.embedding_similarity, self._encoder.sentence_vectors))
        # A budget replaces the preset's, whether either is in epochs or in steps.
        config = task.presets[self._preset]
        if self._overrides.keys() & {"epochs", "max_steps"}:
            config = replace(config, epochs=10**6, max_steps=10**9)
        config = replace(config, **self._overrides)
        return fine_tune(self._encoder, task, data.train, data.dev, config)


@dataclass
class TranslateTestMethod:
    """For test sets in one language. Without a `model`, that is English: a perfect translation."""

    name: str
    settings: Mapping[str, Any]
    languages: tuple[str | None, str]  # of the test sets, and their target
    english: Callable[[], "EnglishModel"]
    translate: Callable[[Sequence[str]], list[str]] = list
    model: "tuple[Model, Pair] | None" = None

    def covers(self, task: Task, test: TestSet) -> bool:
        # Tags belong to words, which a translation does not keep.
        return task.head != "token" and (test.language, test.target) == self.languages

    def fit(self, task: Task, data: Data) -> Predictor:
        from creole_mt.tasks.understanding.translate_test import TranslateTest, translation_similarity

        if task.name == "matching" and self.model:
            return matching.Matcher(partial(translation_similarity, *self.model, self.translate))
        every = [one for examples in (data.train, *data.tests.values()) for one in examples]
        return TranslateTest(task.name, labels_of(every), self.translate, self.english())
