"""A self-test of an installation: what it runs on, and whether a toy model trains and decodes rightly there.

The reference is torch alone in fp32 on the CPU, so a check covers a GPU, 16 bits, int8 and the C kernels.
"""

import logging
import os
import platform
import random
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from creole_mt import __version__
from creole_mt.api.train import train
from creole_mt.backends.cpu.builds import available_kernels, kernels_for
from creole_mt.backends.device import choose_device, choose_dtype
from creole_mt.errors import CreoleMTError
from creole_mt.model.placement import Placement
from creole_mt.training.state import TrainProgress
from creole_mt.translator import Translator
from creole_mt.utils.text import write_lines

_LIBRARIES = ("numpy", "sentencepiece", "protobuf", "safetensors", "sacrebleu", "tensorboard", "transformers")
_WORDS = {
    "chen": "dog", "chat": "cat", "dlo": "water", "dife": "fire", "kay": "house", "pen": "bread",
    "wouj": "red", "gwo": "big",
}  # fmt: skip
_TRAINING: dict[str, Any] = {
    "preset": "laptop", "width": 64, "heads": 2, "ffn_width": 128, "encoder_layers": 1, "decoder_layers": 1,
    "batch_tokens": 200, "max_steps": 100, "warmup_steps": 10, "learning_rate": 8e-3,
    "both_directions": False,
    # These draw random numbers, which differ between devices, or would only slow the toy's learning.
    "dropout": 0.0, "word_swaps": 0.0, "typing_noise": 0.0, "made_up_names": 0.0,
}  # fmt: skip
_TRAIN_LINES, _DEV_LINES, _LIST_SIZE = 600, 20, 10
_COMPARED_STEPS = 10  # later, rounding has led two sound runs apart
# A sound back end stays far inside these, and a broken one far outside.
_MAX_LOSS_GAP, _MAX_LOGPROB_GAP, _MIN_SHARE_SAME, _MIN_SHARE_RIGHT = 0.02, 0.1, 0.8, 0.5


class Finding(NamedTuple):
    name: str
    text: str
    passed: bool | None = None  # None for a plain fact

    def __str__(self) -> str:
        verdict = {None: "", True: "ok: ", False: "FAILED: "}[self.passed]
        return f"{self.name + ':':14}{verdict}{self.text}"


def examine(device: str | None, precision: str | None) -> Iterator[Finding]:
    """Each finding as soon as it is known, so that a crash leaves the earlier ones on the screen."""
    yield from _versions()
    # Other commands pass over a GPU that does not work. Here that is the news.
    device = device or ("cuda" if torch.cuda.device_count() else "cpu")
    with _warnings_of_back_ends() as records, tempfile.TemporaryDirectory() as folder:
        toy = _Toy(Path(folder), device, precision)
        yield from _until_an_error(
            {"Device": lambda: _hardware(device, precision), "Training": toy.train, "Decoding": toy.decode}
        )
    yield from (Finding("Warning", text) for text in dict.fromkeys(one.getMessage() for one in records))


def _until_an_error(stages: dict[str, Callable[[], Iterator[Finding]]]) -> Iterator[Finding]:
    for name, stage in stages.items():
        try:
            yield from stage()
        except Exception as error:  # whatever it is, the report should have it
            text = str(error) if isinstance(error, CreoleMTError) else traceback.format_exc().strip()
            yield Finding(name, text, False)
            return


def _versions() -> Iterator[Finding]:
    yield Finding("creole-mt", f"{__version__}, on Python {platform.python_version()}, {platform.platform()}")
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    if not torch.version.cuda and shutil.which("nvidia-smi"):
        build += "; NVIDIA's driver is installed, so a CUDA build may be able to use a GPU"
    yield Finding("torch", f"{torch.__version__} ({build})")
    yield Finding("Libraries", ", ".join(f"{name} {_version_of(name)}" for name in _LIBRARIES))
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    yield Finding("CPU", f"{name}; threads: {torch.get_num_threads()} of {os.cpu_count()}")


def _version_of(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "missing"


def _hardware(name: str, precision: str | None) -> Iterator[Finding]:
    kernels = kernels_for(torch.device("cpu"))
    installed = ", ".join(available_kernels()) or "none; install again with a C compiler for a faster CPU"
    yield Finding("CPU kernels", f"{kernels.name if kernels else 'none'} (usable here: {installed})")
    device, details = choose_device(name), ""
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        details = (
            f" ({gpu.name}, {gpu.total_memory / 1e9:.0f} GB, compute capability {gpu.major}.{gpu.minor}; "
            f"GPUs: {torch.cuda.device_count()})"
        )
    yield Finding("Device", f"{device}{details}")
    dtype = str(choose_dtype(precision, device)).removeprefix("torch.")
    decoding = "int8 to decode" if Placement.choose(name, precision).dtype == torch.int8 else "decode"
    yield Finding("Precision", f"{dtype} to train and {decoding}")


@dataclass
class _Toy:
    """A word-for-word task, which a tiny model learns in a few seconds."""

    folder: Path
    device: str
    precision: str | None

    def __post_init__(self) -> None:
        chance = random.Random(0)
        drawn = (tuple(chance.sample(list(_WORDS), chance.randint(2, 4))) for _ in range(4 * _TRAIN_LINES))
        sentences = list(dict.fromkeys(drawn))[: _DEV_LINES + _TRAIN_LINES]
        sources = [" ".join(words) for words in sentences]
        targets = [" ".join(map(_WORDS.__getitem__, words)) for words in sentences]
        self._sources, self._targets = sources[:_DEV_LINES], targets[:_DEV_LINES]
        (self.folder / "corpus").mkdir()
        for language, lines in (("hat", sources), ("eng", targets)):
            write_lines(self.folder / f"corpus/dev.{language}", lines[:_DEV_LINES])
            write_lines(self.folder / f"corpus/train.hat-eng.{language}", lines[_DEV_LINES:])

    def train(self) -> Iterator[Finding]:
        losses = self._losses("run", self.device, self.precision)
        with _without_kernels():
            expected = self._losses("reference", "cpu", "fp32", _COMPARED_STEPS)
        gap = fmean(abs(one / other - 1) for one, other in zip(losses, expected, strict=False))
        yield Finding(
            "Training",
            f"loss {losses[0]:.2f} to {losses[-1]:.2f} in {len(losses)} steps; "
            f"the first {len(expected)} differ from the CPU's fp32 by {gap:.2%}",
            gap <= _MAX_LOSS_GAP,
        )

    def _losses(self, out: str, device: str, precision: str | None, steps: int | None = None) -> list[float]:
        losses = []

        def keep(progress: TrainProgress) -> bool:
            if progress.loss is not None:
                losses.append(progress.loss)
            return progress.step == steps

        places: dict[str, Any] = {"data": self.folder / "corpus", "out": self.folder / out}
        train(**places, **_TRAINING, device=device, precision=precision, callback=keep)
        return losses

    def decode(self) -> Iterator[Finding]:
        translator = Translator.load(self.folder / "run", device=self.device, precision=self.precision)
        outputs = translator.translate(self._sources)
        right = sum(one == other for one, other in zip(outputs, self._targets, strict=True))
        text = f"{right} of {_DEV_LINES} unseen lines are translated rightly"
        yield Finding("Learning", text, right >= _MIN_SHARE_RIGHT * _DEV_LINES)
        with _without_kernels():
            reference = Translator.load(self.folder / "run", device="cpu", precision="fp32")
        for name, method in {"Beam search": "beam", "Diverse beam": "diverse", "Sampling": "sample"}.items():
            found = translator.nbest(self._sources, _LIST_SIZE, method=method, token_scores=True)
            with _without_kernels():
                expected = reference.nbest(self._sources, _LIST_SIZE, method=method, raw=True)
            same = [(a, b) for (a, *_), (b, *_) in zip(found, expected, strict=True) if a.text == b.text]
            # Both the search's own sum and forced decoding's.
            gaps = [abs(own - b.logprob) for a, b in same for own in (a.logprob, sum(a.token_logprobs))]
            gap = fmean(gaps or [0])
            yield Finding(
                name,
                f"{len(same)} of {_DEV_LINES} lines as in the CPU's fp32; logprobs differ by {gap:.3f}",
                len(same) >= _MIN_SHARE_SAME * _DEV_LINES and gap <= _MAX_LOGPROB_GAP,
            )


@contextmanager
def _without_kernels() -> Iterator[None]:
    before = os.environ.get("CREOLE_MT_KERNELS", "")
    os.environ["CREOLE_MT_KERNELS"] = "none"
    try:
        yield
    finally:
        os.environ["CREOLE_MT_KERNELS"] = before  # empty is the same as unset


@contextmanager
def _warnings_of_back_ends() -> Iterator[list[logging.LogRecord]]:
    """Collect those, such as of a CUDA graph that failed, and silence what is said of the toy itself."""
    package, back_ends = logging.getLogger("creole_mt"), logging.getLogger("creole_mt.backends")
    handler, levels = BufferingHandler(10_000), (package.level, back_ends.level)
    package.setLevel(logging.ERROR)
    back_ends.setLevel(logging.WARNING)
    back_ends.addHandler(handler)
    back_ends.propagate = False
    try:
        yield handler.buffer
    finally:
        back_ends.propagate = True
        back_ends.removeHandler(handler)
        package.setLevel(levels[0])
        back_ends.setLevel(levels[1])
