"""The model folder: JSON, safetensors and a vocabulary. Nothing in it is code."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from creole_mt.data.catalogue import Source
from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig, check_fields, stored_fields
from creole_mt.model.locate import CONFIG, PROVENANCE, WEIGHTS
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.files import load_vocabulary, save_vocabulary
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.lexicon import Lexicon, load_lexicons, save_lexicons
from creole_mt.tokenization.seen_words import SeenWords
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.arguments import argument, check_type
from creole_mt.utils.languages import Pair, language
from creole_mt.utils.storage import interpreting, read_record, replacing, utf8_alias, write_record

FORMAT_VERSION = 1
_CHECKSUM = "crc32"  # its key in the metadata of a safetensors file


@dataclass(frozen=True)
class DecodingDefaults:
    length_penalty: float
    longest_source: int  # pieces; training taught nothing about positions past it
    length_ratio: float  # output may have this many pieces for each piece in, plus a few

    def __post_init__(self) -> None:
        check_fields(self, any_sign=["length_penalty"])
        if not -10 <= self.length_penalty <= 10:
            raise ValueError(f"length_penalty must be between -10 and 10, not {self.length_penalty}")

    @classmethod
    def for_foreign(cls, config: ModelConfig) -> "DecodingDefaults":
        """For a model whose training text we never saw."""
        return cls(1.0, min(config.max_positions - MAX_SPECIAL_TOKENS, 200), 2.5)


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
    directions: list[Pair]  # the first is the default; with none, any that its tags allow
    decoding: DecodingDefaults
    provenance: Provenance
    dev_scores: dict[str, float] = field(default_factory=dict)
    seen_words: SeenWords | None = field(default=None, kw_only=True)  # None for an older or imported model
    lexicons: dict[Pair, Lexicon] = field(default_factory=dict, kw_only=True)  # by direction

    def direction(self, src: str | None, tgt: str | None) -> Pair:
        """The first trained direction that fits the languages given."""
        wanted = [code and language(code) for code in (src, tgt)]
        if not self.directions:
            return self._tagged_direction(*wanted)
        for pair in self.directions:
            if all(not code or code == own for code, own in zip(wanted, pair, strict=True)):
                return pair
        asked = " ".join(
            f"{word} {code}" for word, code in zip(("from", "into"), wanted, strict=True) if code
        )
        languages = ", ".join(dict.fromkeys(code for pair in self.directions for code in pair))
        raise CreoleMTError(
            f"This model does not translate {asked}. "
            f"Its languages are {languages}: {', '.join(map(str, self.directions))}. "
            f"{argument('path', flag='model')} chooses another."
        )

    def with_lexicon(self, text: str, pair: Pair) -> str:
        """A source as the model was trained to read it: with its rare words looked up."""
        return self.lexicons[pair].replace_rare_words(text) if pair in self.lexicons else text

    def _tagged_direction(self, src: str | None, tgt: str | None) -> Pair:
        if not (src and tgt):
            raise CreoleMTError(
                f"This model has no default direction: give {argument('src')} and {argument('tgt')}."
            )
        if missing := self.vocabulary.untagged(Pair(src, tgt)):
            raise CreoleMTError(
                f"This model has no tag for {missing[0]}. If it was trained under another language's, "
                f"give {argument('tags', flag='tag')} {missing[0]}=TAG.\n"
                f"Its languages are {', '.join(self.vocabulary.languages) or 'none'}."
            )
        return Pair(src, tgt)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """The file holds its own checksum, so no interruption can leave the two in disagreement."""
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    metadata = {**(metadata or {}), _CHECKSUM: _checksum(tensors)}
    with replacing(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors would let only the owner read
        try:
            with utf8_alias(partial.parent) as folder:
                safetensors.torch.save_file(dict(tensors), folder / partial.name, metadata)
        except SafetensorError as error:
            raise CreoleMTError(f"Could not write {path}: {error}. What was saved before is whole.") from None
        _sort_metadata(partial)
        partial.chmod(usual_mode)


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    """CRC-32 of the tensors' bytes in order of name. It finds damage, and is quick on any CPU."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].detach().flatten().view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def _sort_metadata(path: Path) -> None:
    """safetensors writes metadata in a random order, and equal runs must give equal files."""
    with path.open("rb+") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        file.seek(8)
        file.write(json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode().ljust(size))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with utf8_alias(path) as alias, safe_open(alias, framework="pt") as file:
            # Copies, so that nothing keeps the file mapped when training replaces it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise CreoleMTError(f"{path} is damaged: {error}.") from None
    if _CHECKSUM in metadata:
        if metadata.pop(_CHECKSUM) != _checksum(tensors):
            raise CreoleMTError(f"{path} is damaged: its weights do not match its checksum. Copy it again.")
    # An older file has no checksum. A copy that broke off leaves zeros, and no norm is trained to those.
    elif any(name.endswith("norm.weight") and not tensor.any() for name, tensor in tensors.items()):
        raise CreoleMTError(f"{path} is damaged: part of it is all zeros. Copy it again.")
    return tensors, metadata


def save_model(model: Model, folder: Path) -> None:
    """Write a new model folder."""
    with replacing(folder) as partial:
        partial.mkdir()
        config = {
            "architecture": asdict(model.network.config, dict_factory=stored_fields),
            "directions": [str(pair) for pair in model.directions],
            "decoding": asdict(model.decoding),
        }
        write_record(partial / CONFIG, "model", FORMAT_VERSION, config)
        write_record(partial / PROVENANCE, "provenance", FORMAT_VERSION, asdict(model.provenance))
        save_vocabulary(model.vocabulary, partial)
        if model.seen_words:
            model.seen_words.save(partial)
        save_lexicons(model.lexicons, partial)
        save_weights(model, partial)


def save_weights(model: Model, folder: Path) -> None:
    """Weights and their scores are all that changes as a model trains, so one rename updates its folder."""
    write_tensors(folder / WEIGHTS, model.network.state_dict(), {"dev": json.dumps(model.dev_scores)})


def load_model(folder: Path) -> Model:
    config = read_record(folder / CONFIG, "model", FORMAT_VERSION)
    vocabulary = load_vocabulary(folder)
    record = read_record(folder / PROVENANCE, "provenance", FORMAT_VERSION)
    with interpreting(folder / PROVENANCE):
        provenance = Provenance.from_record(record)
    weights, metadata = read_tensors(folder / WEIGHTS)
    with interpreting(folder / CONFIG):
        directions = _read_directions(config["directions"], vocabulary)
        architecture = ModelConfig(**config["architecture"])
        decoding = DecodingDefaults(**config["decoding"])
        if decoding.longest_source > architecture.max_positions:
            raise ValueError(f"longest_source must be at most max_positions, {architecture.max_positions}")
        try:
            network = Transformer.from_state_dict(architecture, weights)
        except RuntimeError:
            raise CreoleMTError(f"{folder / WEIGHTS} does not have the shape that {CONFIG} gives.") from None
    if len(vocabulary) != network.config.vocab_size:
        raise CreoleMTError(f"The vocabulary in {folder} is not the one that this model was trained with.")
    scores = json.loads(metadata.get("dev", "{}"))
    return Model(
        network, vocabulary, directions, decoding, provenance, scores,
        seen_words=SeenWords.load(folder), lexicons=load_lexicons(folder),
    )  # fmt: skip


def _read_directions(names: Any, vocabulary: Vocabulary) -> list[Pair]:
    try:
        check_type("directions", names, list[str])
        directions = [Pair.parse(name) for name in names]
    except CreoleMTError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    if untagged := [pair for pair in directions if vocabulary.untagged(pair)]:
        raise ValueError(f"directions has {untagged[0]}, which the vocabulary has no tags for")
    return directions
