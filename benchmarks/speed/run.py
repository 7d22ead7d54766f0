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
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import torch
from jobs import WORKS, Fields, choices, describe, shortened
from limit import operations_a_second
from shapes import SHAPES, enlarged, write_copies

from creole_mt.backends.cpu.builds import available_kernels
from creole_mt.backends.cpu.quantization import has_fast_int8
from creole_mt.backends.device import has_native_bf16
from creole_mt.data.corpus import Corpus
from creole_mt.interop.opening import open_model
from creole_mt.metrics import bleu_chrf
from creole_mt.model.io import Model

OURS, T5 = "creole-mt", "flan-t5-small"
_PRECISIONS = {"float32": "fp32", "bfloat16": "bf16"}
_VARIANTS = {"busy": ", a core taken", "search_alone": ", search alone"}


@contextmanager
def _core_taken() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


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
        with _core_taken() if setting.get("busy") else nullcontext():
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


def _quality(model: Model, job: Fields, lists: list[list[str | list[str]]]) -> Fields:
    """BLEU of the first translations, and how many distinct strings a list has."""
    vocabulary = model.vocabulary
    banned = {vocabulary.ids["</s>"], *vocabulary.suppressed_ids()}

    def text(found: str | list[str]) -> str:
        if isinstance(found, str):
            return found
        return vocabulary.decode([n for token in found if (n := vocabulary.ids.get(token, 0)) not in banned])

    texts = [list(map(text, found)) for found in lists]
    bleu = bleu_chrf.score([found[0] for found in texts], [job["references"]], ("bleu",))["bleu"]
    distinct = round(fmean(len(set(found)) for found in texts), 1)
    return {"distinct": distinct} | ({} if job["length"] else {"bleu": round(bleu, 2)})


def _figures(title: str, model: Model, job: Fields, entrant: Entrant) -> Fields:
    """A row of a record."""
    rates, first = entrant.rates, entrant.results[0]
    digits = None if job["trains"] else 2 + (min(rates) < 1)
    precision = first.get("precision") or entrant.setting.get("precision", "fp32")
    setting = ", ".join(f"{name} {value}" for name, value in entrant.setting.items() if value)
    variant = "".join(_VARIANTS.get(name, "") for name in entrant.setting)
    row = {
        "work": title, "toolkit": entrant.system + variant,
        "precision": _PRECISIONS.get(precision, precision),
        "setting": setting or "default",
        "speed": round(median(rates), digits), "lowest": round(min(rates), digits),
        "highest": round(max(rates), digits),
        "peak_gb": round(max(result["peak"] for result in entrant.results) / 1e9, 2),
    }  # fmt: skip
    if first["operations"] and job["device"] == "cpu":
        done = median(result["operations"] for result in entrant.results)
        row["share_of_limit"] = round(done / operations_a_second(precision, job["threads"]), 2)
    return row if job["trains"] else row | _quality(model, job, first["lists"])


def _print(rows: list[Fields]) -> None:
    for row in rows:
        cells = (
            row["work"], row["toolkit"], row["setting"],
            "{speed:,} ({lowest:,} to {highest:,})".format(**row),
            f"{rows[0]['speed'] / row['speed']:.2f}", row["peak_gb"], row.get("bleu", ""),
            row.get("distinct", ""), row["precision"], row.get("share_of_limit", ""),
        )  # fmt: skip
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _compare(
    job: Fields,
    pythons: dict[str, str],
    scratch: Path,
    repeats: int,
    tunes: bool,
    tuned: dict[object, Fields],
) -> list[Entrant]:
    """`tuned` has the peers' best settings for this shape. Searches with one beam size share them."""
    device, precisions = torch.device(job["device"]), [None, "fp32"]
    default_is_fp32 = not has_native_bf16(device) and (job["trains"] or not has_fast_int8(device))
    if device.type == "cuda" or default_is_fp32 or job.get("length"):
        precisions.pop()
    settings: list[Fields] = [{"precision": name} for name in precisions]
    if (
        device.type == "cpu"
        and job["threads"] > 1
        and (job["work"] == "beam-4" or job.get("preset") == "laptop")
    ):
        settings.append({"precision": None, "busy": True})
    if not (job["trains"] or job["length"]):
        settings.append({"precision": None, "search_alone": True})
    entrants = [Entrant(OURS, sys.executable, scratch, setting) for setting in settings]
    for peer, python in pythons.items():
        if axes := choices(peer, job):
            entrants.append(entrant := Entrant(peer, python, scratch))
            if (kind := (peer, job.get("beam"))) not in tuned:
                entrant.tune(job, axes if tunes else {name: values[:1] for name, values in axes.items()})
            entrant.setting = tuned.setdefault(kind, entrant.setting)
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
    parser.add_argument("--only-peer", metavar="NAME", help="leave the other peers out")
    parser.add_argument("--t5", metavar="MODEL", help=f"{T5}, fine-tuned on the corpus")
    parser.add_argument("--shapes", nargs="+", choices=["default", T5, *SHAPES])
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--untuned", action="store_true", help="a quick check: no peer tries its settings")
    parser.add_argument("--quick", action="store_true", help="time each run for a few seconds only")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures, for record.py")
    arguments, figures = parser.parse_args(), []
    shapes = arguments.shapes or ["default", *[T5] * bool(arguments.t5), *SHAPES]
    if T5 in shapes and not arguments.t5:
        parser.error(f"{T5} needs --t5.")
    pythons = dict(peer.split("=", 1) for peer in arguments.peer)
    pythons = {name: python for name, python in pythons.items() if arguments.only_peer in (None, name)}
    corpus, trained = Corpus(arguments.corpus), open_model(arguments.model)

    on_gpu = arguments.device == "cuda"
    machine = torch.cuda.get_device_name() if on_gpu else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{machine}, {arguments.threads} threads, kernels: {', '.join(available_kernels()) or 'none'}\n")
    print(
        "| Work | Toolkit | Setting | Target tokens or lines a second | Our lead | GB | BLEU | Distinct ",
        end="",
    )
    print("| Precision | Share of the limit |\n" + "|---" * 10 + "|", flush=True)
    for shape in shapes:
        # fairseq has no T5, and benchmarks/t5_training.py times its training.
        peers = {name: python for name, python in pythons.items() if shape != T5 or name == "ctranslate2"}
        works = [work for work in arguments.works if shape != T5 or work != "training"]
        with tempfile.TemporaryDirectory() as scratch:
            model = open_model(arguments.t5) if shape == T5 else trained
            model = enlarged(model, SHAPES[shape]) if shape in SHAPES else model
            write_copies(model, [OURS, *peers], Path(scratch))
            if model is not trained:
                model.network.to("meta")  # the workers need the memory
            tuned: dict[object, Fields] = {}
            for work in works:
                job = describe(work, model, corpus, shape, arguments.device) | {"threads": arguments.threads}
                job = shortened(job) if arguments.quick else job
                entrants = _compare(
                    job, peers, Path(scratch), arguments.repeats, not arguments.untuned, tuned
                )
                _print(rows := [_figures(f"{shape}, {work}", model, job, one) for one in entrants])
                figures += rows
                if arguments.json:
                    arguments.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
