"""The run folder: its config, the checkpoint to resume from and the best model, with one writer at a time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from creole_mt.config import MAY_CHANGE_ON_RESUME, PER_CALL, TrainConfig, describe_option, load_preset
from creole_mt.errors import CreoleMTError
from creole_mt.model.config import stored_fields
from creole_mt.model.io import Model, read_tensors, save_model, save_weights, write_tensors
from creole_mt.model.locate import BEST, RUN_FORMAT_VERSION, RUN_RECORD, WARNINGS
from creole_mt.training.finetune import ParentRecord
from creole_mt.training.state import DevScores, TrainState
from creole_mt.utils.arguments import argument, as_path
from creole_mt.utils.storage import interpreting, read_record, remove_partials, write_record, write_text

_CONFIG, _CHECKPOINT, _LOCK = "config.toml", "state.safetensors", ".lock"
_NETWORK = "network/"
# The fields of TrainState that a checkpoint stores under other names.
_STORED_NAMES = {
    "examples_seen": "position",
    "best_scores": "best",
    "bad_validations": "misses",
    "learning_rate_halvings": "halvings",
}


@dataclass(frozen=True)
class RunRecord:
    """What run.json holds: all that a resumed run must keep."""

    config: TrainConfig  # stored as `settings`, without the options that hold for one call
    pairs: list[str]
    corpus_sha256: str
    vocab_sha256: str | None  # of the vocabulary that was sliced
    parent: ParentRecord | None = None
    files_sha256: str | None = None  # while this holds, the corpus need not be read again
    corpus: str | None = None  # where it last was, for the overlap report
    vocab: str | None = None  # where it last was, for config.toml

    def refuse_changes(self, asked: "RunRecord", folder: Path) -> None:
        old, new, init = _settings(self.config), _settings(asked.config), asked.config.init
        changes = [
            f"{describe_option(name, new[name])} (it has {old[name]})"
            for name in old
            if old[name] != new[name] and name not in MAY_CHANGE_ON_RESUME
        ]
        if asked.pairs != self.pairs:
            changes.append(f"{argument('pair', ' '.join(asked.pairs))} (it has {' '.join(self.pairs)})")
        elif asked.corpus_sha256 != self.corpus_sha256:
            changes.append(f"another corpus (the text in {argument('data')} differs)")
        if asked.vocab_sha256 not in (None, self.vocab_sha256):
            changes.append(f"another vocabulary ({argument('vocab')} differs)")
        if init and not (self.parent and self.parent.is_from(str(init))):
            changes.append(f"another parent ({argument('init')} differs)")
        replay = asked.config.replay
        if replay and str(as_path(replay).resolve()) != (self.parent and self.parent.replay):
            changes.append(f"other text to replay ({argument('replay')} differs)")
        if changes:
            raise CreoleMTError(
                f"{folder} cannot resume with {', '.join(changes)}. Use a new {argument('out')}."
            )


def _settings(config: TrainConfig) -> dict[str, Any]:
    return {name: value for name, value in asdict(config).items() if name not in PER_CALL}


def _migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 lacks some options, and has null for the whole vocabulary."""
    if "mergeable_batches" not in settings:
        settings["mergeable_batches"] = load_preset(settings["preset"]).mergeable_batches
    return {"word_swaps": 0.0, "typing_noise": 0.0, **settings, "vocab_size": settings["vocab_size"] or 0}


@dataclass
class Checkpoint:
    state: TrainState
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
        out = argument("out")
        if self.path.is_file():
            raise CreoleMTError(f"{self.path} is a file; {out} needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        if any(self.path.glob("[!.]*")) and not (self.path / RUN_RECORD).exists():
            raise CreoleMTError(f"{self.path} holds files and is not a run. Choose another {out}.")
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise CreoleMTError(
                f"Another process is training in {self.path}. Wait, or use a new {out}."
            ) from None
        try:
            remove_partials(self.path)
            yield
        finally:
            lock.release()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / _CHECKPOINT).exists()

    def read_record(self) -> RunRecord | None:
        """None until the run has saved something: before that, it may start again in any way."""
        if not self.has_checkpoint:
            if self.best.exists():
                raise CreoleMTError(
                    f"{self.path} has a model but no {_CHECKPOINT} to resume. Use a new {argument('out')}."
                )
            return None
        fields = read_record(self.path / RUN_RECORD, "run", RUN_FORMAT_VERSION)
        with interpreting(self.path / RUN_RECORD):
            settings = _migrate_settings(dict(fields.pop("settings")))
            settings |= {name: tuple(value) for name, value in settings.items() if isinstance(value, list)}
            parent = ParentRecord.from_record(fields["parent"]) if fields.get("parent") else None
            return RunRecord(**{**fields, "config": TrainConfig(**settings), "parent": parent})

    def write_record(self, record: RunRecord) -> None:
        fields = asdict(record, dict_factory=stored_fields)
        del fields["config"]
        write_record(
            self.path / RUN_RECORD,
            "run",
            RUN_FORMAT_VERSION,
            {"settings": _settings(record.config), **fields},
        )

    def write_config(self, toml: str) -> None:
        """This file is for users: resuming reads run.json."""
        heading = "# The resolved config of this run. Train with it and a new `out` to run it again.\n"
        write_text(self.path / _CONFIG, heading + toml)

    def read_checkpoint(self) -> Checkpoint:
        tensors, metadata = read_tensors(self.path / _CHECKPOINT)
        with interpreting(self.path / _CHECKPOINT):
            fields: dict[str, Any] = json.loads(metadata["progress"])
            for name, stored_name in _STORED_NAMES.items():
                fields[name] = fields.pop(stored_name)
            for name in ("best_scores", "parent_scores"):
                fields[name] = DevScores.from_stored(fields[name]) if fields.get(name) else None
            state = TrainState(**fields)
        network = {
            key.removeprefix(_NETWORK): tensors.pop(key) for key in list(tensors) if key.startswith(_NETWORK)
        }
        return Checkpoint(state, network, tensors)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """One file, so that its parts can never be from different steps."""
        tensors = {_NETWORK + name: tensor for name, tensor in checkpoint.network.items()}
        fields = {_STORED_NAMES.get(name, name): value for name, value in asdict(checkpoint.state).items()}
        write_tensors(
            self.path / _CHECKPOINT, {**tensors, **checkpoint.optimizers}, {"progress": json.dumps(fields)}
        )

    def write_best(self, model: Model, warnings: Sequence[str] = ()) -> None:
        if warnings:
            write_text(self.path / WARNINGS, "".join(f"{line}\n" for line in warnings))
        (save_weights if self.best.exists() else save_model)(model, self.best)
        if not warnings:
            (self.path / WARNINGS).unlink(missing_ok=True)
