"""The folder of a fitted tagger or classifier. Nothing in it is pickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import load, save

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding.examples import Predictor
from creole_mt.tasks.understanding.methods import FAST_MODELS
from creole_mt.tasks.understanding.tasks import TASKS, Task
from creole_mt.utils.storage import hash_files, interpreting, read_record, replacing, write_record

FORMAT_VERSION = 1
_KIND, _RECORD, _FIELDS, _ARRAYS = "annotator", "annotator.json", "features.json", "weights.safetensors"


@dataclass(frozen=True)
class Annotator:
    task: Task
    predictor: Predictor
    relations: Mapping[str, str]  # the candidates' descriptions, for that task
    clitics: Sequence[str] = ()  # the endings that a tagger's training set splits off


def save_annotator(folder: Path, annotator: Annotator, trained_on: Mapping[str, Any]) -> None:
    predictor: Any = annotator.predictor
    is_fast = isinstance(predictor, FAST_MODELS[annotator.task.name])
    with replacing(folder) as partial:
        partial.mkdir()
        if is_fast:
            fields, arrays = predictor.state()
            (partial / _ARRAYS).write_bytes(save(arrays))
        else:
            fields = predictor.save(partial)
        write_record(partial / _FIELDS, "features", FORMAT_VERSION, fields)
        record = {
            "task": annotator.task.name, "method": "fast" if is_fast else "encoder", "trained_on": trained_on,
            "relations": dict(annotator.relations), "clitics": list(annotator.clitics),
            "sha256": {file.name: hash_files([file]) for file in sorted(partial.glob("*.safetensors"))},
        }  # fmt: skip
        write_record(partial / _RECORD, _KIND, FORMAT_VERSION, record)


def load_annotator(folder: Path, device: str | None) -> Annotator:
    if not (folder / _RECORD).is_file():
        raise CreoleMTError(f"{folder} has no {_RECORD}. Give a folder from `creole-mt understand --save`.")
    record = read_record(folder / _RECORD, _KIND, FORMAT_VERSION)
    fields = read_record(folder / _FIELDS, "features", FORMAT_VERSION)
    with interpreting(folder):
        task = TASKS[record["task"]]
        for file in folder.glob("*.safetensors"):
            if hash_files([file]) != record["sha256"][file.name]:
                raise CreoleMTError(f"{file} is damaged: it fails its checksum. Copy it again.")
        if record["method"] == "fast":
            predictor = FAST_MODELS[task.name].from_state(
                fields, load((folder / _ARRAYS).read_bytes()), device
            )
        else:
            from creole_mt.tasks.understanding.fine_tuning import FineTunedEncoder

            predictor = FineTunedEncoder.load(folder, task, fields, device)
        return Annotator(task, predictor, dict(record["relations"]), list(record.get("clitics", ())))
