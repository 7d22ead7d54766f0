"""Compares ways to train on the Haitian mixture, on its dev sets, at equal steps.

python eval/everyday.py STEPS VARIANT... > everyday.json

Each variant differs from `base` in one thing. The scores are those of its last validation: greedy search on
300 lines of each dev set. A finished run is not trained again. A variant whose name begins with `then-` is a
last stage: it trains on from runs/hat-eng, which `bash recipes/creolem2m/train.sh hat eng` makes.
"""

import json
import sys
from pathlib import Path
from typing import Any

from creole_mt import prepare, train

EVERYDAY_SETS = ("xcopa", "cmu-medical", "tico19", "wiktionary", "apics")
BASE: dict[str, Any] = {"vocab_size": 4_000, "sampled_pieces": 0, "dropout": 0.1}
LAST_STAGE = {"init": "runs/hat-eng", "replay_share": 0, "learning_rate": 5e-4, "warmup_steps": 10}
# `lexifier` is an option of `prepare`, and the others are of `train`.
VARIANTS: dict[str, dict[str, Any]] = {
    "base": {},
    "no-lexifier": {"lexifier": False},
    "no-lexicon": {"rare_below": 0},
    "real-targets": {"respelt_targets": 0},
    "wide": {"encoder_layers": 2, "decoder_layers": 1, "width": 320, "heads": 5, "ffn_width": 1280},
    "2000-pieces": {"vocab_size": 2_000},
    "8000-pieces": {"vocab_size": 8_000, "sampled_pieces": 1_500},
    "no-dropout": {"dropout": 0},
    "no-made-up-names": {"made_up_names": 0},
    "word-swaps": {"word_swaps": 0.2},
    "then-the-same": LAST_STAGE,
    "then-real-targets": LAST_STAGE | {"respelt_targets": 0},
    "then-real-pairs": LAST_STAGE | {"lexifier": False},
}


def measure(name: str, steps: int) -> dict[str, object]:
    options = ({} if "init" in VARIANTS[name] else BASE) | VARIANTS[name]
    lexifier = options.pop("lexifier", True)
    corpus = Path("data/everyday-hat-eng" + "-real" * (not lexifier))
    if not corpus.exists():
        weights = dict.fromkeys(EVERYDAY_SETS, 3)
        prepare(pair="hat-eng", dataset=["bible", "everyday"], weight=weights, lexifier=lexifier, out=corpus)
    out = f"runs/everyday-{steps}/{name}"
    run = train(data=corpus, out=out, max_steps=steps, validate_every=steps, dev_lines=300, **options)
    assert run.dev_scores
    row: dict[str, object] = {"Variant": name}
    for one in sorted((one for one in run.dev_scores.sets if not one.of_parent), key=lambda one: one.name):
        label = "Bible BLEU" if one.name == "dev" else f"{one.name.upper()} chrF"
        row[f"{label}, {one.direction}"] = round(one.bleu if one.name == "dev" else one.chrf, 1)
    return row


if __name__ == "__main__":
    if len(sys.argv) < 3 or not sys.argv[1].isdigit() or not VARIANTS.keys() >= {*sys.argv[2:]}:
        sys.exit(f"{__doc__}\nThe variants are {', '.join(VARIANTS)}.")
    print(json.dumps([measure(name, int(sys.argv[1])) for name in sys.argv[2:]], indent=1))
