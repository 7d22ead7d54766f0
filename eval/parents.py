"""Compares ways to fine-tune a parent on a New Testament into English, on dev, at equal steps.

python eval/parents.py PARENT LANGUAGE STEPS VARIANT... > parents.json

A variant is `defaults`, `scratch`, or options of `train` such as `learning_rate=1e-2,decoder_layers=4`. Among
them, `lexifier=true` adds the lexifier's text. The scores are of greedy search on 200 lines of Bible dev. CPU
time is that of the steps alone.
A finished run is not trained again.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from creole_mt import TrainProgress, prepare, train


def options_of(variant: str, parent: str) -> dict[str, Any]:
    if variant == "scratch":
        return {}
    entries = [] if variant == "defaults" else [entry.split("=") for entry in variant.split(",")]
    return {"init": parent} | {
        name: json.loads(value) if value[0].isdigit() or value in ("true", "false") else value
        for name, value in entries
    }


def measure(parent: str, language: str, steps: int, variant: str) -> dict[str, object]:
    changes = options_of(variant, parent)
    lexifier = changes.pop("lexifier", False)
    corpus = Path(f"data/bible-{language}-eng{'-lexifier' * lexifier}")
    out = Path(f"runs/parents-{Path(parent).name}-{language}-{steps}")
    if not corpus.exists():
        prepare(pair=f"{language}-eng", dataset="bible", lexifier=lexifier, out=corpus)
    times: list[float] = []

    def clock(progress: TrainProgress) -> None:
        if progress.loss is not None:
            times.append(time.process_time())

    options: dict[str, Any] = {
        "max_steps": steps,
        "validate_every": steps,
        "dev_lines": 200,
        "dev_pair": f"{language}-eng",
    }
    run = train(data=corpus, out=out / variant, callback=clock, **options | changes)
    assert run.dev_scores
    seconds = out / f"{variant}.seconds"
    if len(times) > 1:
        seconds.write_text(f"{(times[-1] - times[0]) / (len(times) - 1):.2f}")
    return {
        "Variant": variant,
        "CPU seconds a step": float(seconds.read_text()),
        "Loss": round(run.dev_scores.loss, 2),
        "BLEU": round(run.dev_scores.bleu, 1),
        "chrF": round(run.dev_scores.chrf, 1),
    }


if __name__ == "__main__":
    if len(sys.argv) < 5 or not sys.argv[3].isdigit():
        sys.exit(__doc__)
    print(
        json.dumps(
            [measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), one) for one in sys.argv[4:]], indent=1
        )
    )
