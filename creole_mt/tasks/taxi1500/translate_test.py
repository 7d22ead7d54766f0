"""Translate-test: putting verses into the classifier's language with a translation model."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from creole_mt.data.verses import taxi_reference
from creole_mt.errors import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.search.options import SearchOptions
from creole_mt.tasks.taxi1500.folder import Benchmark

log = logging.getLogger(__name__)


def translate_tests(
    name: str, tests: Mapping[str, Benchmark], split: str, training: Benchmark, device: str | None
) -> dict[str, Benchmark]:
    """For each test, `training` with the test's verses of the split in place of its own, translated."""
    engine = Engine.load(name, device)
    trained_on = set(engine.model.provenance.verses)
    test_verses = {
        taxi_reference(verse.id)
        for test in tests.values()
        for one in (split, "test")
        for verse in test.splits[one]
    }
    if seen := sorted(test_verses & trained_on):
        raise CreoleMTError(
            f"{name} was trained on {len(seen)} of the verses to classify, such as {seen[0]}.\n"
            "Train a model on Bibles from `creole-mt prepare`, which holds them out."
        )
    if not trained_on:
        log.warning(
            "%s has no record of verses. If it trained on a Bible, these scores may be too high.", name
        )
    directions = [engine.direction(test.language, training.language) for test in tests.values()]
    translated = {}
    for (folder, test), pair in zip(tests.items(), directions, strict=True):
        verses = test.splits[split]
        log.info("Translating %d verses from %s into %s.", len(verses), *pair)
        texts = engine.best([verse.text for verse in verses], pair, SearchOptions.choose())
        verses = [verse._replace(text=text) for verse, text in zip(verses, texts, strict=True)]
        translated[folder] = replace(training, splits={**training.splits, split: verses})
    return translated
