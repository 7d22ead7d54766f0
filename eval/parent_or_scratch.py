"""Trains Morisien and Haitian into English from a parent and from scratch, for equal times, and scores them.

python eval/parent_or_scratch.py PARENT MINUTES > parent-or-scratch.json

The text is that of each language's `train.sh`, and the options are the defaults, in one direction.
A finished run is not trained again.
"""

import json
import sys
from pathlib import Path
from typing import Any

from creole_mt import evaluate, prepare, train
from creole_mt.recipes.procedures.creolem2m import _everyday_mixture
from creole_mt.utils.languages import Pair

# Each pair's test set, and the options that prepare its corpus.
PAIRS: dict[str, tuple[str, dict[str, Any]]] = {
    "mfe-eng": ("kreolmorisien", {"dataset": "kreolmorisien"}),
    "hat-eng": ("mit-haiti", _everyday_mixture(Pair("hat", "eng"))),
}


def measure(pair: str, parent: str | None, minutes: float) -> dict[str, object]:
    suite, sources = PAIRS[pair]
    if not (corpus := Path(f"data/parent-or-scratch-{pair}")).exists():
        prepare(pair=pair, out=corpus, **sources)
    start = Path(parent).name if parent else "scratch"
    run = train(
        data=corpus,
        out=f"runs/parent-or-scratch-{minutes:g}/{pair}-{start}",
        init=parent,
        both_directions=False,
        max_minutes=minutes,
        dev_lines=200,
    )
    assert run.dev_scores
    (test,) = evaluate(model=run, suite=suite, pair=pair, no_overlap=True).results
    row: dict[str, object] = {"Pair": pair, "Start": start, "Steps": run.step}
    row |= {"Dev BLEU": round(run.dev_scores.bleu, 1), "Dev chrF": round(run.dev_scores.chrf, 1)}
    row |= {"Test BLEU": round(test.bleu, 1), "Test chrF": round(test.chrf, 1)}
    print(row, file=sys.stderr)
    return row


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].replace(".", "", 1).isdigit():
        sys.exit(__doc__)
    rows = [measure(pair, parent, float(sys.argv[2])) for pair in PAIRS for parent in (sys.argv[1], None)]
    print(json.dumps(rows, indent=1))
