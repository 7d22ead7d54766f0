"""Every figure of an evaluation, as the records that --json prints and the tables show."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from creole_mt.evaluation.checking import Check
from creole_mt.evaluation.leakage import Overlap
from creole_mt.evaluation.literature import published_for
from creole_mt.evaluation.significance import Bootstrap
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.evaluation.systems import System
from creole_mt.metrics.bleu_chrf import Counts

Record = dict[str, Any]

_LONGEST = (5, 10, 20, 30, 40)  # source words in each band but the last
BANDS = [f"{low + 1}-{high}" for low, high in zip((0, *_LONGEST), _LONGEST, strict=False)] + [
    f"{_LONGEST[-1] + 1}+"
]


@dataclass(frozen=True)
class Result:
    """One system on one test set."""

    test: EvaluationSet
    system: System
    overlap: Overlap | None
    line_chrf: list[float]
    record: Record


def score_set(test: EvaluationSet, systems: Sequence[System], checks: Mapping[System, Check]) -> list[Result]:
    """Each system that translated the set; the others are tested against the first."""
    systems = [system for system in systems if test in system.outputs]
    overlaps = {system: checks[system].overlaps.get(test) for system in systems}
    # One clean subset for all, or their scores on it could not be compared.
    seen = {place for overlap in overlaps.values() if overlap for place in overlap.twins}
    clean = [place for place in range(len(test.sources)) if place not in seen]
    copying = Counts(test.sources, [test.references]).scores()
    results: list[Result] = []
    first: Bootstrap | None = None
    for system in systems:
        counts = Counts(system.outputs[test], [test.references])
        bootstrap, overlap, check = Bootstrap(counts), overlaps[system], checks[system]
        record = {
            "system": system.name,
            "suite": test.suite,
            "split": test.split,
            "pair": str(test.pair),
            "lines": len(test.sources),
            **bootstrap.scores,
            "signatures": counts.signatures,
            "intervals": bootstrap.intervals(),
            "compared_with": systems[0].name if first else None,
            "p_values": bootstrap.p_values(first) if first else None,
            "copy_source": copying,
            "published": published_for(test, system.trained_on),
            "overlap": {
                "checked": bool(overlap),
                **(overlap.counts() if overlap else {}),
                "corpora": check.corpora,
                "note": check.note,
            },
            "clean": _subset(counts, clean) if any(overlaps.values()) else None,
            "by_length": _by_length(counts, test.sources),
        }
        line_chrf = [counts.score_of("chrf", row) for row in counts.rows["chrf"]]
        results.append(Result(test, system, overlap, line_chrf, record))
        first = first or bootstrap
    return results


def _subset(counts: Counts, lines: Sequence[int]) -> Record:
    return {"lines": len(lines), **(counts.scores(lines) if lines else dict.fromkeys(counts.rows))}


def _by_length(counts: Counts, sources: Sequence[str]) -> list[Record]:
    bands: dict[str, list[int]] = {band: [] for band in BANDS}
    for place, source in enumerate(sources):
        bands[BANDS[bisect_left(_LONGEST, len(source.split()))]].append(place)
    return [{"source_words": band, **_subset(counts, lines)} for band, lines in bands.items() if lines]
