"""Kills a run at random moments, and checks that each resume ends with an unbroken run's weights.

python benchmarks/kills.py data/kreolmorisien-mfe-eng

Moments are drawn from when the run's folder appears until the run would end. The model is tiny and saves
every second step, so that many kills fall within a save.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import safetensors.torch

from creole_mt.training.checkpoint import RunFolder

OPTIONS = """--preset laptop --device cpu --width 32 --heads 2 --ffn-width 64 --encoder-layers 1
    --decoder-layers 1 --vocab-size 500 --batch-tokens 300 --dropout 0.2 --max-steps 30 --warmup-steps 5
    --validate-every 2 --patience 30 --dev-lines 2"""


def _started(corpus: Path, run: Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "creole_mt", "train", "--data", str(corpus), "--out", str(run)]
    process = subprocess.Popen(command + OPTIONS.split(), stderr=subprocess.DEVNULL)
    while not run.exists() and process.poll() is None:
        time.sleep(0.005)
    return process


def _outcome(run: Path) -> tuple[bytes, bytes]:
    """The last weights and the optimizer's state, and the best model."""
    state = RunFolder(run).read_checkpoint()
    last = safetensors.torch.save({**state.network, **state.optimizers})
    return last, (run / "best/model.safetensors").read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="with one pair")
    parser.add_argument("--kills", type=int, default=20)
    arguments, chance, failures = parser.parse_args(), random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = Path(scratch, "unbroken")
        process, began = _started(arguments.corpus, unbroken), time.monotonic()
        if process.wait():
            sys.exit(f"Training fails on {arguments.corpus}.")
        seconds = time.monotonic() - began
        for number in range(arguments.kills):
            run, killed = None, False
            while run is None or not killed:  # a run may end before its moment comes
                run, moment = Path(scratch, f"{number}-{time.monotonic_ns()}"), chance.uniform(0, seconds)
                process = _started(arguments.corpus, run)
                time.sleep(moment)
                process.kill()
                killed = process.wait() != 0
            step = RunFolder(run).read_checkpoint().state.step if RunFolder(run).has_checkpoint else "none"
            writing = ", within a write" if any(run.rglob(".*.partial")) else ""
            same = not _started(arguments.corpus, run).wait() and _outcome(run) == _outcome(unbroken)
            failures += not same
            print(
                f"{moment:.2f} s, saved step {step}{writing}: {'same' if same else 'DIFFERENT'}", flush=True
            )
    print(f"{arguments.kills - failures} of {arguments.kills} resumed runs end as the unbroken one does.")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
