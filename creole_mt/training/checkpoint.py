"""The run folder: settings, resumable state and the best model, with one writer at a time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from creole_mt.config import MAY_CHANGE, TrainConfig, flag
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model, read_tensors, save_model, save_weights, write_tensors
from creole_mt.model.locate import BEST
from creole_mt.training.finetune import Inheritance
from creole_mt.training.progress import DevScores, Progress
from creole_mt.utils.storage import interpreting, read_record, remove_partials, write_record

FORMAT_VERSION = 1
_RECORD, _STATE, _LOCK = "run.json", "state.safetensors", ".lock"
_NETWORK = "network/"


@dataclass(frozen=True)
class RunRecord:
    settings: TrainConfig
    pairs: list[str]
    corpus_sha256: str
    vocab_sha256: str | None  # of the file given as --vocab
    parent: Inheritance | None = None
    files_sha256: str | None = None  # while this holds, the corpus need not be read again
    corpus: str | None = None  # where it last was, for the overlap report

    def refuse_changes(self, asked: "RunRecord", init: str | None, folder: Path) -> None:
        old, new = asdict(self.settings), asdict(asked.settings)
        changes = [
            f"{flag(name)} {new[name]} (it has {old[name]})"
            for name in old
            if old[name] != new[name] and name not in MAY_CHANGE
        ]
        if asked.pairs != self.pairs:
            changes.append(f"--pair {' '.join(asked.pairs)} (it has {' '.join(self.pairs)})")
        elif asked.corpus_sha256 != self.corpus_sha256:
            changes.append("another corpus (the text in --data differs)")
        if asked.vocab_sha256 not in (None, self.vocab_sha256):
            changes.append("another vocabulary (--vocab differs)")
        if init and not (self.parent and self.parent.is_from(init)):
            changes.append("another parent (--init differs)")
        if changes:
            raise CreoleMTError(f"{folder} cannot resume with {', '.join(changes)}. Use a new --out.")


@dataclass
class Checkpoint:
    progress: Progress
    network: Mapping[str, Tensor]
    optimizers: Mapping[str, Tensor]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / BEST
        self.encoded = path / "encoded"
        self.log = path / "log.jsonl"
        self.tensorboard = path / "tensorboard"

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.path.is_file():
            raise CreoleMTError(f"{self.path} is a file; --out needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        if any(self.path.glob("[!.]*")) and not (self.path / _RECORD).exists():
            raise CreoleMTError(f"{self.path} holds files and is not a run. Choose another --out.")
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise CreoleMTError(
                f"Another process is training in {self.path}. Wait, or use a new --out."
            ) from None
        try:
            remove_partials(self.path)
            yield
        finally:
            lock.release()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / _STATE).exists()

    def read_record(self) -> RunRecord | None:
        """None until the run has saved something: before that, it may start again in any way."""
        if not self.has_checkpoint:
            if self.best.exists():
                raise CreoleMTError(f"{self.path} has a model but no {_STATE} to resume. Use a new --out.")
            return None
        fields = read_record(self.path / _RECORD, "run", FORMAT_VERSION)
        with interpreting(self.path / _RECORD):
            settings: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in fields["settings"].items()
            }
            settings.setdefault("word_swaps", 0.0)  # a record need not have it
            parent = Inheritance.from_record(fields["parent"]) if fields.get("parent") else None
            return RunRecord(**{**fields, "settings": TrainConfig(**settings), "parent": parent})

    def write_record(self, record: RunRecord) -> None:
        write_record(self.path / _RECORD, "run", FORMAT_VERSION, asdict(record))

    def read_checkpoint(self) -> Checkpoint:
        tensors, metadata = read_tensors(self.path / _STATE)
        with interpreting(self.path / _STATE):
            fields: dict[str, Any] = json.loads(metadata["progress"])
            progress = Progress(**{**fields, "best": fields["best"] and DevScores(*fields["best"])})
        network = {
            key.removeprefix(_NETWORK): tensors.pop(key) for key in list(tensors) if key.startswith(_NETWORK)
        }
        return Checkpoint(progress, network, tensors)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """One file, so that its parts can never be from different steps."""
        tensors = {_NETWORK + name: tensor for name, tensor in checkpoint.network.items()}
        metadata = {"progress": json.dumps(asdict(checkpoint.progress))}
        write_tensors(self.path / _STATE, {**tensors, **checkpoint.optimizers}, metadata)

    def write_best(self, model: Model) -> None:
        (save_weights if self.best.exists() else save_model)(model, self.best)
