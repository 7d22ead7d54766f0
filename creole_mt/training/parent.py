"""Starting from another model's weights: `--init`."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.model.folder import DecodingDefaults, Model, Provenance, load_model
from creole_mt.model.locate import WEIGHTS, locate_model
from creole_mt.training.examples import FRAME
from creole_mt.training.settings import Settings, flag
from creole_mt.vocab.slicing import slice_vocabulary
from creole_mt.vocab.vocabulary import Vocabulary

_SHAPE = ("encoder_layers", "decoder_layers", "width", "heads", "ffn_width", "activation")
_FINE_TUNING_RATE = 1e-3


@dataclass(frozen=True)
class Inheritance:
    """What a run keeps of its parent, so that it can resume without it."""

    weights_sha256: str
    languages: list[str]
    decoding: DecodingDefaults
    provenance: Provenance

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> "Inheritance":
        decoding, provenance = (
            DecodingDefaults(**fields["decoding"]),
            Provenance.from_record(fields["provenance"]),
        )
        return cls(fields["weights_sha256"], fields["languages"], decoding, provenance)

    def pass_on(self, model: Model) -> None:
        own, inherited = model.provenance, self.provenance
        model.provenance = Provenance(
            list(dict.fromkeys(inherited.sources + own.sources)), sorted({*inherited.verses, *own.verses})
        )
        model.decoding = replace(
            model.decoding,
            longest_source=max(model.decoding.longest_source, self.decoding.longest_source),
            length_ratio=max(model.decoding.length_ratio, self.decoding.length_ratio),
        )


class Parent:
    def __init__(self, path: Path) -> None:
        folder = locate_model(path)
        self._model = model = load_model(folder)
        digest = hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()
        self.inheritance = Inheritance(digest, model.vocabulary.languages, model.decoding, model.provenance)

    def adapt(self, preset: Settings, overrides: Mapping[str, Any]) -> Settings:
        """The preset with the parent's shape, and a gentler rate."""
        config = self._model.network.config
        shape = {name: getattr(config, name) for name in _SHAPE}
        shape |= {
            "max_length": config.max_positions - FRAME,
            "vocab_size": self._model.vocabulary.piece_count,
        }
        for name in shape.keys() & overrides.keys():
            if overrides[name] != shape[name]:
                raise CreoleMTError(
                    f"The --init model has {flag(name)} {shape[name]}; leave that option out."
                )
        return replace(preset, **shape, learning_rate=min(preset.learning_rate, _FINE_TUNING_RATE))

    def vocabulary(self, words: Counter[str]) -> bytes:
        """The parent's pieces under their old ids, then any letters that it lacked."""
        return slice_vocabulary(self._model.vocabulary.serialized, words, None)

    def copy_into(self, model: Model) -> None:
        """Rows for new letters and tags keep their random start."""
        weights = self._model.network.state_dict()
        embedding = model.network.embedding.weight.detach().clone()
        embedding[_rows(self._model.vocabulary, model.vocabulary)] = weights["embedding.weight"]
        model.network.load_state_dict({**weights, "embedding.weight": embedding})


def _rows(old: Vocabulary, new: Vocabulary) -> Sequence[int]:
    return [*range(old.piece_count), *map(new.tag, old.languages)]
