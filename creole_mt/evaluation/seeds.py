"""Runs that differ only by their seed, as a mean and a standard deviation."""

import json
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean, stdev
from typing import Any, NamedTuple

from creole_mt.errors import CreoleMTError
from creole_mt.metrics.bleu_chrf import LABELS
from creole_mt.model.locate import RUN_FORMAT_VERSION, RUN_RECORD, run_of
from creole_mt.utils.storage import interpreting, read_record


class Replicate(NamedTuple):
    """One of several runs of an experiment."""

    group: str  # the name of the first of them
    seed: int


def find_replicates(models: Sequence[str]) -> dict[str, Replicate]:
    """The models whose runs have the same options, text and parent as another's, and another seed."""
    experiments: dict[str, dict[int, str]] = {}
    for model in models:
        if run := run_of(model):
            # The overlap check reports a damaged record.
            with suppress(CreoleMTError), interpreting(run / RUN_RECORD):
                record = read_record(run / RUN_RECORD, "run", RUN_FORMAT_VERSION)
                settings, parent = dict(record["settings"]), dict(record.get("parent") or {})
                seed = settings.pop("seed")
                same = [settings, *(record.get(key) for key in ("pairs", "corpus_sha256", "vocab_sha256"))]
                same += [parent.get(key) for key in ("weights_sha256", "replay")]
                # A seed counts once, or a copy of a run would shrink the spread.
                experiments.setdefault(json.dumps(same, sort_keys=True), {}).setdefault(seed, model)
    return {
        model: Replicate(next(iter(runs.values())), seed)
        for runs in experiments.values()
        for seed, model in runs.items()
        if len(runs) > 1
    }


def over_seeds(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A record for each test set and group of runs. A system in no group has n = 1 and no deviation."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for record in records:
        key = record["suite"], record["split"], record["pair"], record["seed_group"] or record["system"]
        groups.setdefault(key, []).append(record)
    return [
        {
            **{key: runs[0][key] for key in ("system", "suite", "split", "pair", "bible_in_pretraining")},
            "n": len(runs),
            "systems": [run["system"] for run in runs],
            "seeds": [run["seed"] for run in runs],
            **{name: fmean(run[name] for run in runs) for name in LABELS},
            "stdev": {name: stdev(run[name] for run in runs) for name in LABELS} if len(runs) > 1 else None,
        }
        for runs in groups.values()
    ]
