"""Scoring systems on a test set, into the records that the JSON output and the tables show."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from creole_mt.evaluation.leakage import Overlap
from creole_mt.evaluation.literature import published_for
from creole_mt.evaluation.overlap_check import OverlapCheck
from creole_mt.evaluation.significance import Bootstrap
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.evaluation.systems import System
from creole_mt.metrics.bleu_chrf import SentenceStats, warn_if_unspaced

Record = dict[str, Any]

_BUCKET_LIMITS = (5, 10, 20, 30, 40)  # source words in each bucket but the last
LENGTH_BUCKETS = [
    f"{low + 1}-{high}" for low, high in zip((0, *_BUCKET_LIMITS), _BUCKET_LIMITS, strict=False)
] + [f"{_BUCKET_LIMITS[-1] + 1}+"]


@dataclass(frozen=True)
class SystemResult:
    """One system on one test set."""

    test: EvaluationSet
    system: System
    overlap: Overlap | None
    line_chrf: list[float]
    record: Record


def score_set(
    test: EvaluationSet, systems: Sequence[System], checks: Mapping[System, OverlapCheck]
) -> list[SystemResult]:
    """Score each system that translated the set, with a paired bootstrap test against the first."""
    systems = [system for system in systems if test in system.outputs]
    overlaps = {system: checks[system].overlaps.get(test) for system in systems}
    # One clean subset for all, or their scores on it could not be compared.
    seen = {index for overlap in overlaps.values() if overlap for index in overlap.nearest}
    clean = [index for index in range(len(test.sources)) if index not in seen]
    warn_if_unspaced(test.references, str(test))
    copy_baseline = SentenceStats(test.sources, [test.references]).scores()
    results: list[SystemResult] = []
    first: Bootstrap | None = None
    for system in systems:
        stats = SentenceStats(system.outputs[test], [test.references])
        bootstrap, overlap, check = Bootstrap(stats), overlaps[system], checks[system]
        record = {
            "system": system.name,
            "suite": test.suite,
            "split": test.split,
            "pair": str(test.pair),
            "lines": len(test.sources),
            **bootstrap.scores,
            "signatures": stats.signatures,
            "intervals": bootstrap.intervals(),
            "compared_with": systems[0].name if first else None,
            "p_values": bootstrap.p_values(first) if first else None,
            "copy_source": copy_baseline,
            "published": published_for(test, system.trained_on),
            "overlap": {
                "checked": bool(overlap),
                **(overlap.counts() if overlap else {}),
                "corpora": check.corpora,
                "note": check.note,
            },
            "clean": _subset(stats, clean) if any(overlaps.values()) else None,
            "by_length": _by_length(stats, test.sources),
            "bible_in_pretraining": system.has_pretrained_parent and test.has_bible_text,
            "seed_group": system.replicate and system.replicate.group,
            "seed": system.replicate and system.replicate.seed,
        }
        line_chrf = [stats.score_of("chrf", row) for row in stats.rows["chrf"]]
        results.append(SystemResult(test, system, overlap, line_chrf, record))
        first = first or bootstrap
    return results


def _subset(stats: SentenceStats, lines: Sequence[int]) -> Record:
    return {"lines": len(lines), **(stats.scores(lines) if lines else dict.fromkeys(stats.rows))}


def _by_length(stats: SentenceStats, sources: Sequence[str]) -> list[Record]:
    buckets: dict[str, list[int]] = {bucket: [] for bucket in LENGTH_BUCKETS}
    for index, source in enumerate(sources):
        buckets[LENGTH_BUCKETS[bisect_left(_BUCKET_LIMITS, len(source.split()))]].append(index)
    return [{"source_words": bucket, **_subset(stats, lines)} for bucket, lines in buckets.items() if lines]
