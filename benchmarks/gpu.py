"""Runs every GPU check and target, and ends with a table of them. Linux only.

bash benchmarks/gpu.sh
bash benchmarks/gpu.sh --device cpu    # the same steps on a toy, which only shows that they run

Each check has processes of its own, so one that fails or hangs does not take the others with it.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ("-m", "creole_mt")
TOY = "--width 32 --heads 2 --ffn-width 64 --encoder-layers 1 --decoder-layers 1 --batch-tokens 300"
# The shape, the work, and how many times transformers' speed we should reach.
SPEED_TARGETS = (("default", "training", 3.0), ("paper", "training", 1.5), ("default", "50-best", 5.0))
MAX_BLEU_LOSS, MAX_GIGABYTES = 0.2, 12

Outcome = tuple[str, bool | None]  # what was found, and whether that meets the target, if one applies


class CheckError(Exception):
    pass


@dataclass
class Checks:
    device: str
    work: Path
    deadline: float

    def __post_init__(self) -> None:
        self.on_gpu, self.corpus, self.run = self.device == "cuda", self.work / "corpus", self.work / "run"

    def python(self, *arguments: object) -> str:
        """The command's standard output. Its standard error is shown as it comes."""
        command = [sys.executable, *map(str, arguments)]
        if (left := self.deadline - time.monotonic()) <= 0:
            raise CheckError("out of time")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
            try:
                output = process.communicate(timeout=left)[0]
            except subprocess.TimeoutExpired:
                raise CheckError("out of time") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # with any workers that it started
        print(output, file=sys.stderr, flush=True)
        if process.returncode:
            raise CheckError(f"status {process.returncode}")
        return output

    def doctor(self, *options: str) -> Outcome:
        report = self.python(*PROGRAM, "doctor", "--device", self.device, *options)
        return f"{report.count(' ok: ')} checks pass", "Warning:" not in report

    def tests(self) -> Outcome:
        files = (ROOT / "tests/backends/test_cuda.py", ROOT / "tests/training/test_optimization.py")
        return self.python("-m", "pytest", "-q", *files, "-k", "cuda").strip().splitlines()[-1], True

    def _train(self, out: Path, steps: int) -> list[object]:
        size = ["--dev-lines", 100] if self.on_gpu else ["--dev-lines", 4, *TOY.split()]
        places = ["--data", self.corpus, "--out", out, "--device", self.device]
        return [*PROGRAM, "train", *places, "--preset", "gpu", "--max-steps", steps, *size]

    def training(self) -> Outcome:
        """Later checks use this corpus and model."""
        if self.on_gpu:
            source: list[object] = ["--pair", "mfe-eng", "--dataset", "kreolmorisien"]
        else:
            self.python(ROOT / "recipes/demo/make_sample.py", sample := self.work / "sample")
            source = ["--pair", "hat-eng", "--src-file", sample / "train.hat", "--tgt-file"]
            source += [sample / "train.eng", "--dev-size", 4, "--test-size", 4]
        self.python(*PROGRAM, "prepare", *source, "--out", self.corpus)
        for steps in (500, 1_000) if self.on_gpu else (2, 4):
            self.python(*self._train(self.run, steps))
        events = list(map(json.loads, (self.run / "log.jsonl").read_text("utf-8").splitlines()))
        speeds = sorted(one["tokens_per_second"] for one in events if one["event"] == "train")
        bleu = max(one["bleu"] for one in events if one["event"] == "dev")
        return f"dev BLEU {bleu:.1f}, {speeds[len(speeds) // 2]:,.0f} target tokens a second", True

    def precision(self) -> Outcome:
        name = "fp16" if self.on_gpu and torch.cuda.get_device_capability()[0] < 8 else "bf16"
        options = ("--precision", name, "--device", self.device)
        table = self.python(ROOT / "benchmarks/precision.py", self.corpus, self.run, *options)
        rows = re.findall(r"\| ([\d.]+) / [\d.]+ \| ([\d.]+) /", table)
        loss = max(float(exact) - float(fast) for exact, fast in rows)
        return f"{name} loses at most {loss:.2f}", loss < MAX_BLEU_LOSS if self.on_gpu else None

    def speed(self, shape: str, work: str, target: float) -> Outcome:
        if not self.on_gpu and shape != "default":
            return "skipped: it is no toy", None
        options = ["--device", self.device, "--shapes", shape, "--works", work, "--repeats", "1", "--quick"]
        options += ["--peer", f"transformers={sys.executable}", *["--untuned"] * (not self.on_gpu)]
        table = self.python(ROOT / "benchmarks/speed/run.py", self.corpus, self.run, *options)
        lead = float(next(row for row in table.splitlines() if "| transformers |" in row).split(" | ")[4])
        return f"{lead:.2f} times", lead >= target if self.on_gpu else None

    def memory(self) -> Outcome:
        script = ROOT / "benchmarks/speed/fine_tuning_memory.py"
        shape = "mbart-50" if self.on_gpu else "default"
        peak = float(self.python(script, self.corpus, self.run, "--shape", shape, "--device", self.device))
        return f"{peak:.1f} GB", peak <= MAX_GIGABYTES if self.on_gpu else None

    def two_processes(self) -> Outcome:
        if self.on_gpu and torch.cuda.device_count() < 2:
            return "skipped: there is one GPU", None
        torchrun = ("-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2)
        self.python(*torchrun, *self._train(self.work / "parallel", 20 if self.on_gpu else 2))
        return "it trains and validates", True

    def all(self) -> dict[str, Callable[[], Outcome]]:
        """The most telling come first, in case time runs out."""
        other = "fp16" if self.on_gpu else "fp32"
        speeds = {
            f"{shape} model, {work}: {target:g} times transformers": partial(self.speed, shape, work, target)
            for shape, work, target in SPEED_TARGETS
        }
        return {
            "doctor": self.doctor,
            f"doctor in {other}": partial(self.doctor, "--precision", other),
            "tests of CUDA graphs": self.tests,
            "the gpu preset trains and resumes": self.training,
            **speeds,
            f"16 bits lose under {MAX_BLEU_LOSS} BLEU": self.precision,
            f"mBART-50's shape fine-tunes in {MAX_GIGABYTES} GB": self.memory,
            "torchrun with two processes": self.two_processes,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--minutes", type=float, default=9.5, help="what is left after these is not run")
    arguments, rows, failed = parser.parse_args(), [], False
    if arguments.device == "cuda" and not torch.cuda.device_count():
        sys.exit("Error: torch sees no GPU. `creole-mt doctor` says which build it is.")
    with tempfile.TemporaryDirectory() as work:
        checks = Checks(arguments.device, Path(work), time.monotonic() + 60 * arguments.minutes)
        for name, check in checks.all().items():
            print(f"== {name}", file=sys.stderr, flush=True)
            began = time.monotonic()
            try:
                found, met = check()
            except CheckError as error:
                found, met = str(error), False
            verdict = {True: "met", False: "NOT MET", None: ""}[met]
            rows.append(f"| {name} | {found} | {verdict} | {time.monotonic() - began:.0f} |")
            failed |= met is False
    print("| Check | Found | Verdict | Seconds |", "|---|---|---|---|", *rows, sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
