"""Test suites, and a model's scores on them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from creole_mt import metrics
from creole_mt.data import published
from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.model.folder import Provenance
from creole_mt.search.engine import Engine
from creole_mt.search.options import SearchOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationSet:
    suite: str
    split: str
    pair: Pair
    sources: list[str]
    references: list[str]


def published_sets(
    suite: str, split: str, pairs: Sequence[Pair], provenance: Provenance
) -> list[EvaluationSet]:
    """The suite's set for each of the pairs that it has."""
    sets, refusals = [], []
    for pair in pairs:
        if not published.covers(suite, pair):
            refusals.append(str(pair))
            continue
        examples = published.READERS[suite](pair).splits[split]
        if not examples:
            raise CreoleMTError(f"The {suite} suite has no {split} set.")
        if suite == "bible":
            _warn_if_seen({verse for example in examples for verse in example.id.split("+")}, provenance)
        sets.append(EvaluationSet(suite, split, pair, [e.src for e in examples], [e.tgt for e in examples]))
    if refusals:
        message = f"The {suite} suite has no {', '.join(refusals)}; it has {published.describe(suite)}."
        if not sets:
            raise CreoleMTError(f"{message} For your own test set, give --data CORPUS.")
        log.info(message)
    return sets


def _warn_if_seen(verses: set[str], provenance: Provenance) -> None:
    if seen := len(verses.intersection(provenance.verses)):
        log.warning("The model was trained on %d of these verses, so its scores are too high.", seen)
    elif not provenance.verses:
        log.warning("The model has no record of verses. If it trained on a Bible, it may have seen these.")


def corpus_sets(corpus: Corpus, split: str, pairs: Sequence[Pair]) -> list[EvaluationSet]:
    sets = [
        EvaluationSet(corpus.folder.resolve().name, split, pair, *corpus.read_best(split, pair))
        for pair in pairs
        if pair in corpus.pairs or pair.reverse in corpus.pairs
    ]
    if not any(found.sources for found in sets):
        raise CreoleMTError(f"{corpus.folder} has no {split} set for {', '.join(map(str, pairs))}.")
    return [found for found in sets if found.sources]


def evaluate(engine: Engine, test: EvaluationSet, options: SearchOptions) -> tuple[dict[str, Any], list[str]]:
    """The scores, beside those for copying the source, and the translations."""
    log.info("Translating %s %s, %s: %d lines.", test.suite, test.split, test.pair, len(test.sources))
    outputs = engine.best(test.sources, test.pair, options)
    copying = metrics.score(test.sources, [test.references])
    result = {
        "suite": test.suite,
        "split": test.split,
        "pair": str(test.pair),
        "lines": len(outputs),
        **metrics.score(outputs, [test.references]),
        "copy_source": {name: copying[name] for name in metrics.LABELS},
    }
    return result, outputs
