"""Translating test sets with several models, of which one is in memory at a time."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from creole_mt.data.catalogue import has_pretrained_parent
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.evaluation.systems import System, save_outputs
from creole_mt.inference.pipeline import Engine
from creole_mt.inference.text_pipeline import TextPipeline
from creole_mt.model.io import Provenance
from creole_mt.search.options import SearchOptions
from creole_mt.utils.arguments import PathLike, argument
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_GOSPELS = ("MAT", "MRK", "LUK", "JHN")


class Decoding(NamedTuple):
    """How test sets are translated: as `decode` would, with the same options."""

    search: SearchOptions
    raw: bool
    glossary: PathLike | None
    memory: PathLike | None
    encoding: str

    def translate(self, engine: Engine, test: EvaluationSet) -> list[str]:
        if self.raw:
            return engine.best(test.sources, test.pair, self.search)
        pipeline = TextPipeline(engine)
        request = pipeline.request(test.pair, self.glossary, self.memory, self.encoding)
        return [nbest[0].text for nbest in pipeline.translate(test.sources, request, [self.search])[0]]


class ModelPool:
    """Opens every model at the start, so that a mistake in the last shows before the first translates."""

    def __init__(self, names: Sequence[str], asked: Sequence[Pair], load: Callable[[str], Engine]) -> None:
        self._load = load
        self._loaded: dict[str, Engine] = {}
        self._provenance: dict[str, Provenance] = {}
        self._pairs: dict[str, list[Pair]] = {}
        for name in names:
            self._provenance[name] = self._engine(name).model.provenance
            self._pairs[name] = _directions(self._engine(name), asked, is_alone=len(names) == 1)
            if not (asked or self._pairs[name]):
                raise CreoleMTError(
                    f"{name} has no default direction: give {argument('pair')}, such as hat-eng."
                )
        self.pairs = list(dict.fromkeys(pair for pairs in self._pairs.values() for pair in pairs))
        if missing := [str(pair) for pair in asked if pair not in self.pairs]:
            raise CreoleMTError(f"None of these models translates {', '.join(missing)}.")

    def _engine(self, name: str) -> Engine:
        if name not in self._loaded:
            self._loaded.clear()
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def translate(
        self, name: str, tests: Sequence[EvaluationSet], decoding: Decoding, folder: Path | None
    ) -> System:
        """Translate the sets whose direction the model has, and save each in `folder` once it is done."""
        provenance = self._provenance[name]
        system = System(name, models=[name], trained_on=[source.name for source in provenance.sources])
        system.has_pretrained_parent = has_pretrained_parent(provenance.sources)
        tests = [test for test in tests if test.pair in self._pairs[name]]
        if not tests:
            log.warning("%s translates none of these sets, and is left out.", name)
        for warning in dict.fromkeys(filter(None, (leakage_warning(test, provenance) for test in tests))):
            log.warning("%s %s", name, warning)
        for test in tests:
            log.info("Translating %s with %s: %d lines.", test, name, len(test.sources))
            system.outputs[test] = decoding.translate(self._engine(name), test)
            if folder:
                save_outputs(folder, test, system.outputs[test])
        return system


def _directions(engine: Engine, asked: Sequence[Pair], is_alone: bool) -> list[Pair]:
    if not asked:
        return engine.model.directions
    pairs = []
    for pair in asked:
        try:
            pairs.append(engine.direction(*pair))
        except CreoleMTError:
            if is_alone:  # beside others, a model need not have every pair
                raise
    return pairs


def leakage_warning(test: EvaluationSet, provenance: Provenance) -> str | None:
    """From the model's own record, since text matching cannot find a verse from another edition."""
    if test.origin == "apics" and any(source.name == "apics" for source in provenance.sources):
        return (
            "was trained on APiCS, which is this test set, so its scores on it are far too high. "
            f"Prepare its corpus with {argument('exclude_dataset', 'apics')}."
        )
    if test.origin == "kreolmorisien":
        if gospel := sum(verse.startswith(_GOSPELS) for verse in provenance.verses):
            return (
                f"was trained on {gospel:,} Gospel verses. Much of KreolMorisienMT's test set is Matthew, "
                "so its scores may be too high."
            )
    elif test.origin == "bible" and test.ids:
        verses = {verse for id in test.ids for verse in id.split("+")}
        if seen := len(verses.intersection(provenance.verses)):
            return f"was trained on {seen} of these verses, so its scores are too high."
        if not provenance.verses:
            return "has no record of verses. If it trained on a Bible, it may have seen these."
    return None
