"""Compares this checkout with another: trained weights, decoded text, and the speed of both.

python benchmarks/regression.py OTHER_CHECKOUT data/bible-hat-eng runs/hat-eng-bible haitian.txt

Both checkouts need their kernels built. They take turns, each time in a new process, and a speed is the
median of the turns. `--here` gives this checkout training options that switch off what the other lacks.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parents[1]
# It uses released names only, so that any checkout can run it. The model's own output is what is compared.
DECODE = """
import inspect, json, sys, time
from creole_mt import Translator
model, text, precision, n, count = sys.argv[1:]
translator = Translator.load(model, precision=precision)
lines = open(text, encoding="utf-8").read().split("\\n")
raw = {"raw": True} if "raw" in inspect.signature(translator.nbest).parameters else {}
translator.nbest(lines[:4], int(n), **raw)
began = time.perf_counter()
lists = translator.nbest(lines[: int(count)], int(n), **raw)
print(json.dumps([int(count) / (time.perf_counter() - began), lists]))
"""
SEARCHES = {
    "Beam 4, fp32, 500 lines": ("fp32", 1, 500),
    "Beam 4, int8, 500 lines": ("int8", 1, 500),
    "50-best, int8, 50 lines": ("int8", 50, 50),
}


def python(checkout: Path, *arguments: object) -> str:
    # From an empty folder, so that PYTHONPATH alone decides which package is imported.
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "PYTHONPATH": str(checkout)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def train(checkout: Path, corpus: Path, steps: int, options: list[str]) -> tuple[float, Any]:
    """Target tokens a second, and the checkpoint's weights and optimizer state."""
    with tempfile.TemporaryDirectory() as run:
        shared = ["--data", corpus, "--out", run, "--max-steps", steps, "--dev-lines", 2]
        python(checkout, "-m", "creole_mt", "train", *shared, *options)
        events = map(json.loads, Path(run, "log.jsonl").read_text().splitlines())
        speeds = [event["tokens_per_second"] for event in events if event["event"] == "train"]
        tensors = load_file(Path(run, "state.safetensors"))
    return median(speeds[1:]), {name: tensor.tobytes() for name, tensor in tensors.items()}


def report(work: str, turns: list[list[Any]]) -> None:
    """Each turn has the other checkout's speed and result, then this one's."""
    theirs, ours = (median(turn[side][0] for turn in turns) for side in (0, 1))
    same = all(turn[0][1] == turn[1][1] for turn in turns)
    print(
        f"| {work} | {'yes' if same else 'NO'} | {theirs:,.1f} | {ours:,.1f} | {ours / theirs:.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("other", "corpus", "model", "text"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--here", type=shlex.split, default=[])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--turns", type=int, default=3)
    given = parser.parse_args()
    sides: list[tuple[Path, list[str]]] = [(given.other, []), (HERE, given.here)]
    turns = range(given.turns)

    print("| Work | Identical | The other, a second | This one | Ratio |\n|---|---|---|---|---|")
    trained = [[train(checkout, given.corpus, given.steps, own) for checkout, own in sides] for _ in turns]
    report(f"Training, {given.steps} steps", trained)
    for work, search in SEARCHES.items():
        arguments = ("-c", DECODE, given.model, given.text, *search)
        report(work, [[json.loads(python(checkout, *arguments)) for checkout, _ in sides] for _ in turns])


if __name__ == "__main__":
    main()
