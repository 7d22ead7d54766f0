"""Starting from another model's weights: `--init`."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from creole_mt.config import TrainConfig, fine_tuning, flag
from creole_mt.errors import CreoleMTError
from creole_mt.interop.checkpoints import weight_files
from creole_mt.interop.hub import find_model
from creole_mt.interop.opening import open_model
from creole_mt.interop.weights import MASKED_BIAS
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import DecodingDefaults, Model, Provenance
from creole_mt.model.transformer import embedding_names
from creole_mt.tokenization.adapting import add_tags, fit_pieces
from creole_mt.tokenization.layouts import DEFAULT_LAYOUT, MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.languages import Pair, parse_tags, relatives
from creole_mt.utils.storage import hash_files

log = logging.getLogger(__name__)

_SHAPE = ("encoder_layers", "decoder_layers", "width", "heads", "ffn_width", "activation")
_TRIM_ABOVE = 100_000  # pieces; smaller vocabularies were made for a few languages already


@dataclass(frozen=True)
class Inheritance:
    """What a run keeps of its parent, so that it can resume without it."""

    name: str
    weights_sha256: str
    architecture: ModelConfig
    decoding: DecodingDefaults
    provenance: Provenance
    new_rows: Sequence[int] = ()  # the run's tokens that the parent had not learnt

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> "Inheritance":
        parts = {
            "architecture": ModelConfig(**fields["architecture"]),
            "decoding": DecodingDefaults(**fields["decoding"]),
            "provenance": Provenance.from_record(fields["provenance"]),
        }
        return cls(**{**fields, **parts})

    def is_from(self, name: str) -> bool:
        """By its weights if it is a folder here; else by name, as it may be gone or the network down."""
        if Path(name).expanduser().is_dir():
            return _fingerprint(name) == self.weights_sha256
        return Path(name) == Path(self.name)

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


def _fingerprint(name: str) -> str:
    return hash_files(weight_files(find_model(name)))


class Parent:
    def __init__(self, name: str, overrides: Mapping[str, Any]) -> None:
        self._overrides = overrides
        model = open_model(name, overrides.get("layout"), parse_tags(overrides.get("tag", ())))
        self._vocabulary, self._weights = model.vocabulary, model.network.state_dict()
        self.inheritance = Inheritance(
            name, _fingerprint(name), model.network.config, model.decoding, model.provenance
        )

    def adapt(self, preset: TrainConfig) -> TrainConfig:
        """The preset's settings for fine-tuning, with the parent's shape."""
        config, vocabulary = self.inheritance.architecture, self._vocabulary
        shape: dict[str, Any] = {name: getattr(config, name) for name in _SHAPE}
        shape["vocab_size"] = vocabulary.piece_count
        for name in shape.keys() & self._overrides.keys():
            if self._overrides[name] != shape[name]:
                raise CreoleMTError(
                    f"The --init model has {flag(name)} {shape[name]}; leave that option out."
                )
        room = config.max_positions - MAX_SPECIAL_TOKENS
        if self._overrides.get("max_length", 0) > room:
            raise CreoleMTError(f"The --init model has positions for --max-length {room} at most.")
        settings = fine_tuning(preset, self._parameter_count(), "lora_rank" in self._overrides)
        if len(vocabulary.tokenizers) > 1 and self._overrides.get("both_directions"):
            raise CreoleMTError(
                "The --init model cuts source and target differently: leave --both-directions out."
            )
        if settings.borrowed_tag not in vocabulary.tags:  # the paper's tag and layout are for mBART-50
            settings = replace(settings, layout=None, borrowed_tag=None)
        return replace(
            settings,
            **shape,
            max_length=min(settings.max_length, room),
            both_directions=settings.both_directions and vocabulary.layout.uses("src"),
            trim=vocabulary.piece_count > _TRIM_ABOVE if settings.trim is None else settings.trim,
        )

    def _parameter_count(self) -> int:
        return sum(tensor.numel() for tensor in self._weights.values())

    def vocabulary(
        self, words: Counter[str], directions: Sequence[Pair], settings: TrainConfig
    ) -> Vocabulary:
        vocabulary = fit_pieces(self._vocabulary, words, bool(settings.trim))
        vocabulary = replace(vocabulary, layout_name=settings.layout or vocabulary.layout_name)
        targets = list(dict.fromkeys(pair.tgt for pair in directions))
        if len(targets) > 1 and not vocabulary.layout.uses("tgt"):
            log.info("Several target languages need tags, so the model takes the %s layout.", DEFAULT_LAYOUT)
            vocabulary = replace(vocabulary, layout_name=DEFAULT_LAYOUT)
        missing = list(dict.fromkeys(code for pair in directions for code in vocabulary.untagged(pair)))
        if settings.borrowed_tag:
            vocabulary = vocabulary.with_language_tags(dict.fromkeys(missing, settings.borrowed_tag))
        else:
            vocabulary = add_tags(vocabulary, missing)
        if len(targets) > 1 and len(set(map(vocabulary.tag, targets))) < len(targets):
            raise CreoleMTError(
                f"Two of the target languages {', '.join(targets)} share a tag. Give each its own."
            )
        return vocabulary

    def hand_over(self, vocabulary: Vocabulary) -> tuple[dict[str, Tensor], list[int]]:
        """Its weights, fitted to the run's vocabulary, and the rows that are new. It keeps nothing."""
        old, before = self._vocabulary, self._parameter_count()
        rows = [old.ids.get(token) for token in vocabulary.tokens]
        new_rows = [index for index, row in enumerate(rows) if row is None]
        starts = self._tag_starts(vocabulary)
        taken = torch.tensor([starts.get(index, row or 0) for index, row in enumerate(rows)])
        unrelated = [index for index in new_rows if index not in starts]
        weights, self._weights = self._weights, {}
        for name in (f"{table}.weight" for table in embedding_names(self.inheritance.architecture)):
            spread, middle = torch.std_mean(weights[name], dim=0)
            weights[name] = weights[name][taken]
            weights[name][unrelated] = middle + 0.5 * spread * torch.randn(len(unrelated), len(middle))
        if "output_bias" in weights:
            # What the parent could not write becomes merely unlikely.
            bias = weights["output_bias"][taken]
            bias[new_rows] = MASKED_BIAS
            new_rows = (bias == MASKED_BIAS).nonzero().flatten().tolist()
            bias[new_rows] = bias[bias > MASKED_BIAS].min()
            weights["output_bias"] = bias
        if vocabulary.piece_count < old.piece_count:
            gone = 1 - sum(tensor.numel() for tensor in weights.values()) / before
            sizes = (f"{one.piece_count:,}" for one in (old, vocabulary))
            log.info(
                "Trimmed the vocabulary from %s to %s pieces: %.0f%% of the parameters go.",
                *sizes,
                100 * gone,
            )
        return weights, new_rows

    def _tag_starts(self, vocabulary: Vocabulary) -> dict[int, int]:
        """For the id of each new tag that has a relative's to start from, the parent's id of that."""
        old, starts = self._vocabulary, {}
        for code, tag in vocabulary.language_tags.items():
            if tag not in old.ids:
                relative = next((other for other in relatives(code) if other in old.language_tags), None)
                log.info("New tag for %s%s.", code, f", started from that of {relative}" if relative else "")
                if relative:
                    starts[vocabulary.tag(code)] = old.tag(relative)
        return starts
