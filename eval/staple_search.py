"""Compares beam, diverse beam and sampling as sources of STAPLE candidates, with no rewrites.

Run it where recipes/staple/crossvalidate.sh ran; it uses that recipe's folds and models.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch

from creole_mt.data.staple_files import Prompt, read_gold
from creole_mt.inference.pipeline import Engine
from creole_mt.metrics.weighted_f1 import Match, accepted_weights
from creole_mt.search.options import plan_searches
from creole_mt.tasks.staple.selector import CandidateGenerator, ModelSettings, Selector
from creole_mt.tasks.staple.training_sets import TrainingSets

DATA, RUNS = Path("data/staple-pt"), Path("runs/staple-pt")
RULES = ("all", "top-k", "expected-f1")


class Search(NamedTuple):
    nbest: int
    method: str
    groups: int | None = None
    diversity: float | None = None

    def __str__(self) -> str:
        return f"{self.nbest} {self.method}" + (f", {self.groups} x {self.diversity}" if self.groups else "")


SEARCHES = [
    search
    for nbest, group_counts in ((10, (2, 5)), (50, (2, 10)))
    for search in (
        Search(nbest, "beam"),
        *(Search(nbest, "diverse", *setting) for setting in product(group_counts, (0.1, 0.5))),
        Search(nbest, "sample"),
    )
]


@cache
def open_fold(fold: str) -> tuple[Engine, TrainingSets, list[Prompt], list[Prompt]]:
    torch.set_num_threads(1)
    unseen, seen, scored = (
        read_gold(DATA / fold / f"{name}.gold.txt") for name in ("unseen", "seen", "scored")
    )
    training_sets = TrainingSets([*unseen, *seen, *read_gold(DATA / "singles.gold.txt")], {})
    return Engine.load(RUNS / fold / "model"), training_sets, unseen, scored


def measure(task: tuple[Search, str]) -> list[float]:
    """F1 by each rule and the oracle's on the scored fold; then F1 on the selector's own prompts."""
    search, fold = task
    engine, training_sets, unseen, scored = open_fold(fold)
    searches = plan_searches([search.method], search.nbest, None, search.groups, search.diversity, None, 1)
    generator = CandidateGenerator(
        training_sets, None, ModelSettings(engine.direction(None, None), searches, backwards=True)
    )
    selector, report = Selector.fit(generator, unseen, engine)
    cases = list(zip(map(accepted_weights, scored), generator.pools(scored, {}, engine), strict=True))
    figures = [
        fmean(Match.of(gold, selector.keep(pool, rule)).weighted_f1 for gold, pool in cases) for rule in RULES
    ]
    figures.append(fmean(Match.of(gold, pool.texts).oracle_f1 for gold, pool in cases))
    return [*(100 * figure for figure in figures), report["expected-f1"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    folds = sorted(path.parent.name for path in RUNS.glob("fold*/model"))
    if not folds:
        parser.error(f"{RUNS} has no models. Run recipes/staple/crossvalidate.sh first.")
    print(f"Weighted macro F1, the mean of {len(folds)} folds")
    print(f"{'':24}" + "".join(f"{name:>13}" for name in (*RULES, "oracle", "when fitting")))
    with ProcessPoolExecutor(arguments.jobs) as workers:
        results = workers.map(measure, product(SEARCHES, folds))
        for search in SEARCHES:
            means = map(fmean, zip(*islice(results, len(folds)), strict=True))
            print(f"{search!s:24}" + "".join(f"{mean:13.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
