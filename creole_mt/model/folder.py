"""The model folder: JSON, safetensors and a SentencePiece file. Nothing in it is code."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from creole_mt.data.catalogue import Source
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.model.config import ModelConfig
from creole_mt.model.locate import CONFIG, WEIGHTS
from creole_mt.model.transformer import Transformer
from creole_mt.storage import interpreting, read_record, replacing, write_record
from creole_mt.vocab.vocabulary import Vocabulary

FORMAT_VERSION = 1
VOCABULARY = "sentencepiece.model"
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class DecodingDefaults:
    length_penalty: float
    longest_source: int  # pieces; training taught nothing about positions past it
    length_ratio: float  # output may have this many pieces for each piece in, plus a few


@dataclass(frozen=True)
class Provenance:
    """What a model was trained on."""

    sources: list[Source]
    verses: list[str]

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> "Provenance":
        return cls([Source(**source) for source in fields["sources"]], fields["verses"])


@dataclass
class Model:
    network: Transformer
    vocabulary: Vocabulary
    directions: list[Pair]  # the first is the default
    decoding: DecodingDefaults
    provenance: Provenance


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as partial:
        try:
            safetensors.torch.save_file(dict(tensors), partial, metadata)
        except SafetensorError as error:
            raise CreoleMTError(f"Could not write {path}: {error}. What was saved before is whole.") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, framework="pt") as file:
            # Copies, so that nothing keeps the file mapped when training replaces it.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()  # noqa: SIM118
    except SafetensorError as error:
        raise CreoleMTError(f"{path} is damaged: {error}.") from None


def save_model(model: Model, folder: Path) -> None:
    """Write a new model folder."""
    with replacing(folder) as partial:
        partial.mkdir()
        config = {
            "architecture": asdict(model.network.config),
            "languages": model.vocabulary.languages,
            "directions": [str(pair) for pair in model.directions],
            "decoding": asdict(model.decoding),
            "vocabulary_sha256": hashlib.sha256(model.vocabulary.serialized).hexdigest(),
        }
        write_record(partial / CONFIG, "model", FORMAT_VERSION, config)
        write_record(partial / PROVENANCE, "provenance", FORMAT_VERSION, asdict(model.provenance))
        (partial / VOCABULARY).write_bytes(model.vocabulary.serialized)
        save_weights(model, partial)


def save_weights(model: Model, folder: Path) -> None:
    """Weights are all that changes as a model trains, so one rename updates its folder."""
    write_tensors(folder / WEIGHTS, model.network.state_dict())


def load_model(folder: Path) -> Model:
    config = read_record(folder / CONFIG, "model", FORMAT_VERSION)
    serialized = (folder / VOCABULARY).read_bytes()
    with interpreting(folder / CONFIG):
        if hashlib.sha256(serialized).hexdigest() != config["vocabulary_sha256"]:
            raise CreoleMTError(
                f"{folder / VOCABULARY} is not the vocabulary that this model was trained with."
            )
        vocabulary = Vocabulary(serialized, config["languages"])
        directions = [Pair.parse(name) for name in config["directions"]]
        decoding = DecodingDefaults(**config["decoding"])
        network = Transformer(ModelConfig(**config["architecture"]))
    try:
        network.load_state_dict(read_tensors(folder / WEIGHTS)[0], assign=True)
    except RuntimeError:
        raise CreoleMTError(f"{folder / WEIGHTS} does not have the shape that {CONFIG} gives.") from None
    record = read_record(folder / PROVENANCE, "provenance", FORMAT_VERSION)
    with interpreting(folder / PROVENANCE):
        provenance = Provenance.from_record(record)
    return Model(network, vocabulary, directions, decoding, provenance)
