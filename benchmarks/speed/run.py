"""Times training and decoding beside other toolkits. benchmarks/speed.sh installs them and calls this.

Every run is a new process. Each peer first tries its settings, one at a time, and keeps the fastest; we run
with our defaults. Then the toolkits take turns. Loading a model is not timed. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import torch
from jobs import WORKS, Fields, choices, describe, shortened
from shapes import SHAPES, enlarged, write_copies

from creole_mt.backends.cpu.builds import available_kernels
from creole_mt.backends.cpu.quantization import has_fast_int8
from creole_mt.backends.device import has_native_bf16
from creole_mt.data.corpus import Corpus
from creole_mt.interop.opening import open_model
from creole_mt.metrics import bleu_chrf
from creole_mt.model.io import Model

OURS = "creole-mt"


@dataclass
class Entrant:
    system: str
    python: str
    scratch: Path
    setting: Fields = field(default_factory=dict)
    results: list[Fields] = field(default_factory=list)

    def attempt(self, job: Fields, setting: Fields) -> Fields | None:
        """None if it ran out of memory."""
        asked, answer = self.scratch / "job.json", self.scratch / "result.json"
        own = {"model": str(self.scratch / self.system), "seed": len(self.results) + 1}
        asked.write_text(json.dumps(job | setting | own))
        worker = Path(__file__).with_name(f"with_{self.system.replace('-', '_')}.py")
        environment = {**os.environ, "OMP_NUM_THREADS": str(job["threads"])}
        ran = subprocess.run(
            [self.python, worker, asked, answer], env=environment, capture_output=True, text=True
        )
        if ran.returncode == -9 or "OutOfMemoryError" in ran.stderr:
            print(f"  {self.system} {setting}: out of memory", file=sys.stderr)
            return None
        if ran.returncode:
            sys.exit(f"{self.system} failed:\n{ran.stderr[-3_000:]}")
        result = json.loads(answer.read_text())
        print(f"  {self.system} {setting}: {result['rate']:,.2f}", file=sys.stderr, flush=True)
        return result

    def run(self, job: Fields) -> None:
        self.results.append(self.attempt(job, self.setting) or sys.exit(f"{self.system} ran out of memory."))

    def tune(self, job: Fields, axes: dict[str, list[object]]) -> None:
        """The winning trial counts as its first run."""
        self.setting = {name: values[0] for name, values in axes.items()}
        best = self.attempt(job, self.setting)
        for name, value in ((name, value) for name, values in axes.items() for value in values[1:]):
            result = self.attempt(job, trial := self.setting | {name: value})
            if result and (not best or result["rate"] > best["rate"]):
                best, self.setting = result, trial
        self.results = [best or sys.exit(f"{self.system} ran out of memory at every setting.")]

    @property
    def rates(self) -> list[float]:
        return [result["rate"] for result in self.results]


def _quality(model: Model, job: Fields, lists: list[list[str | list[str]]]) -> str:
    """BLEU of the first translations, and how many distinct strings a list has."""
    vocabulary = model.vocabulary
    banned = {vocabulary.ids["</s>"], *vocabulary.suppressed_ids()}

    def text(found: str | list[str]) -> str:
        if isinstance(found, str):
            return found
        return vocabulary.decode([n for token in found if (n := vocabulary.ids.get(token, 0)) not in banned])

    texts = [list(map(text, found)) for found in lists]
    bleu = bleu_chrf.score([found[0] for found in texts], [job["references"]], ("bleu",))["bleu"]
    return f"{'' if job['length'] else f'{bleu:.2f}'} | {fmean(len(set(found)) for found in texts):.1f}"


def _report(title: str, model: Model, job: Fields, entrants: list[Entrant]) -> None:
    for entrant in entrants:
        rates, digits = entrant.rates, 0 if job["trains"] else 2 + (min(entrant.rates) < 1)
        setting = (
            ", ".join(f"{name} {value}" for name, value in entrant.setting.items() if value) or "default"
        )
        cells = (
            title, entrant.system, setting,
            f"{median(rates):,.{digits}f} ({min(rates):,.{digits}f} to {max(rates):,.{digits}f})",
            f"{median(entrants[0].rates) / median(rates):.2f}",
            f"{max(result['peak'] for result in entrant.results) / 1e9:.2f}",
            " | " if job["trains"] else _quality(model, job, entrant.results[0]["lists"]),
        )  # fmt: skip
        print(f"| {' | '.join(cells)} |", flush=True)


def _compare(job: Fields, pythons: dict[str, str], scratch: Path, repeats: int, tunes: bool) -> list[Entrant]:
    device, precisions = torch.device(job["device"]), [None, "fp32"]
    if device.type == "cpu" and has_fast_int8(device) and not job["trains"]:
        precisions[1] = "int8" if job["length"] else "fp32"  # the one that is not this shape's default
    elif device.type == "cuda" or not has_native_bf16(device):
        precisions.pop()
    entrants = [Entrant(OURS, sys.executable, scratch, {"precision": name}) for name in precisions]
    for peer, python in pythons.items():
        if axes := choices(peer, job):
            entrants.append(Entrant(peer, python, scratch))
            entrants[-1].tune(job, axes if tunes else {name: values[:1] for name, values in axes.items()})
    for turn in range(repeats):
        for entrant in entrants:
            if len(entrant.results) == turn:
                entrant.run(job)
    return entrants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="trained on the corpus, in both directions")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--shapes", nargs="+", choices=["default", *SHAPES], default=["default", *SHAPES])
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--untuned", action="store_true", help="a quick check: no peer tries its settings")
    parser.add_argument("--quick", action="store_true", help="time each run for a few seconds only")
    arguments = parser.parse_args()
    pythons = dict(peer.split("=", 1) for peer in arguments.peer)
    corpus, trained = Corpus(arguments.corpus), open_model(arguments.model)

    on_gpu = arguments.device == "cuda"
    machine = torch.cuda.get_device_name() if on_gpu else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{machine}, {arguments.threads} threads, kernels: {', '.join(available_kernels()) or 'none'}\n")
    print("| Work | Toolkit | Setting | Target tokens or lines a second | Our lead | GB | BLEU | Distinct |")
    print("|---" * 8 + "|", flush=True)
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            model = enlarged(trained, SHAPES[shape]) if shape in SHAPES else trained
            write_copies(model, [OURS, *pythons], Path(scratch))
            if model is not trained:
                model.network.to("meta")  # the workers need the memory
            for work in arguments.works:
                job = describe(work, model, corpus, shape, arguments.device) | {"threads": arguments.threads}
                job = shortened(job) if arguments.quick else job
                entrants = _compare(job, pythons, Path(scratch), arguments.repeats, not arguments.untuned)
                _report(f"{shape}, {work}", model, job, entrants)


if __name__ == "__main__":
    main()
