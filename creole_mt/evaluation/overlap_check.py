"""Checking each system's test sets against its training text, or saying why that was not done."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

from creole_mt.errors import CreoleMTError
from creole_mt.evaluation import runs
from creole_mt.evaluation.leakage import Overlap, TrainingText, find_nearest_matches
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.evaluation.systems import System
from creole_mt.utils.arguments import argument


@dataclass
class OverlapCheck:
    overlaps: dict[EvaluationSet, Overlap] = field(default_factory=dict)  # none, if it was not done
    corpora: list[str] = field(default_factory=list)
    note: str | None = None  # why it was not done, or what it leaves out


def check_overlap(
    systems: Sequence[System], given: Sequence[TrainingText], wanted: bool, encoding: str
) -> dict[System, OverlapCheck]:
    """Check against the `given` text, or else each model's own. Text that several share is read once."""
    if not wanted:
        return {system: OverlapCheck(note=f"{argument('no_overlap')} was given") for system in systems}
    if not find_spec("rapidfuzz"):
        return {system: OverlapCheck(note="it needs rapidfuzz: pip install rapidfuzz") for system in systems}
    checks = {}
    groups: dict[object, tuple[Sequence[TrainingText], list[System]]] = {}
    for system in systems:
        try:
            training = given or _own_text(system, encoding)
        except CreoleMTError as error:
            advice = f"{argument('train_data')} names the training text"
            checks[system] = OverlapCheck(note=f"{str(error).rstrip('.')}; {advice}")
            continue
        note = "its parent's training text is left out" if any(one.has_parent for one in training) else None
        checks[system] = OverlapCheck(corpora=[str(one.corpus.folder) for one in training], note=note)
        key = tuple((one.corpus.folder, one.pairs) for one in training)
        groups.setdefault(key, (training, []))[1].append(system)
    for training, members in groups.values():
        tests = [test for system in members for test in system.outputs]
        nearest = find_nearest_matches(
            (line for test in tests for line in (*test.sources, *test.references)), training
        )
        for system in members:
            for test in system.outputs:
                checks[system].overlaps[test] = Overlap.of([test.sources, test.references], nearest)
    return checks


def _own_text(system: System, encoding: str) -> list[TrainingText]:
    if not system.models:
        raise CreoleMTError("there is no record of its corpus")
    texts = (runs.training_text(model, encoding) for model in system.models)
    return list({(one.corpus.folder, one.pairs): one for one in texts}.values())
