"""Fine-tuning: fitting a parent model's config, vocabulary and weights to a new run."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from creole_mt.config import TrainConfig, describe_option, load_preset
from creole_mt.errors import CreoleMTError
from creole_mt.interop.checkpoints import weight_files
from creole_mt.interop.hub import find_model
from creole_mt.interop.opening import open_model
from creole_mt.interop.weights import MASKED_BIAS
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import DecodingDefaults, Model, Provenance
from creole_mt.model.transformer import embedding_names
from creole_mt.tokenization.adapting import add_characters, add_pieces, add_tags, fit_pieces
from creole_mt.tokenization.layouts import DEFAULT_LAYOUT, MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import SPECIALS, Vocabulary
from creole_mt.training.aligned_embeddings import link_pieces, start_from_translations
from creole_mt.training.data.dataset import Dataset
from creole_mt.utils.arguments import argument, as_path
from creole_mt.utils.languages import Pair, parse_tags, relatives
from creole_mt.utils.storage import hash_files

log = logging.getLogger(__name__)

_DEPTHS = ("encoder_layers", "decoder_layers")
_SHAPE = (*_DEPTHS, "width", "heads", "ffn_width", "activation")
_LAYER = re.compile(r"(encoder|decoder)\.layers\.(\d+)\.(.+)")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”«»–—", '\'\'""""--')
_LARGE_PARENT = 50_000_000  # parameters
_TRIM_ABOVE = 100_000  # pieces; smaller vocabularies were made for a few languages already


@dataclass(frozen=True)
class ParentRecord:
    """What a run keeps of its parent, so that it can resume without it."""

    name: str
    weights_sha256: str
    architecture: ModelConfig
    decoding: DecodingDefaults
    provenance: Provenance
    new_rows: Sequence[int] = ()  # the run's tokens that the parent had not learnt
    replay: str | None = None  # the corpus that the user named
    is_baseline: bool = False  # False in an older run, which validates as if it had no parent

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> "ParentRecord":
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
        return Path(name).expanduser().resolve() == Path(self.name).expanduser().resolve()

    def inherit_into(self, model: Model) -> None:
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
    """The model that a new run starts from. `options` are those that the user gave."""

    def __init__(self, options: Mapping[str, Any], frozen_dtype: torch.dtype = torch.float32) -> None:
        """A large model's layers are held in `frozen_dtype`, which suits only those that will not train."""
        self._options, name = options, options["init"]
        model = open_model(name, options.get("layout"), parse_tags(options.get("tag", ())), frozen_dtype)
        self._parts_of_new_pieces: dict[str, list[str]] = {}
        self._vocabulary, self._weights = model.vocabulary, model.network.state_dict()
        self.seen_words, self.directions = model.seen_words, model.directions
        self.lexicons = model.lexicons
        replay = str(as_path(options["replay"]).resolve()) if options.get("replay") else None
        self.record = ParentRecord(
            name, _fingerprint(name), model.network.config, model.decoding, model.provenance,
            replay=replay, is_baseline=True,
        )  # fmt: skip

    def adapt(self, preset: str, replaying: bool = False, pairs: Sequence[Pair] = ()) -> TrainConfig:
        """The preset's config for fine-tuning on `pairs`, with the parent's shape."""
        architecture, vocabulary, options = self.record.architecture, self._vocabulary, self._options
        shape: dict[str, Any] = {name: getattr(architecture, name) for name in _SHAPE}
        shape["vocab_size"] = vocabulary.piece_count
        model = f"The {argument('init')} model"
        for name in shape.keys() & options.keys():
            if options[name] > shape[name] if name in _DEPTHS else options[name] != shape[name]:
                advice = "give fewer" if name in _DEPTHS else "leave that option out"
                raise CreoleMTError(f"{model} has {argument(name, shape[name])}; {advice}.")
        room = architecture.max_positions - MAX_SPECIAL_TOKENS
        if options.get("max_length", 0) > room:
            raise CreoleMTError(f"{model} has positions for {argument('max_length', room)} at most.")
        if len(vocabulary.tokenizers) > 1 and options.get("both_directions"):
            raise CreoleMTError(
                f"{model} tokenizes source and target differently: "
                f"leave {describe_option('both_directions', True)} out."
            )
        situations = ["fine_tuning"]
        if self._parameter_count() > _LARGE_PARENT or architecture.is_t5:
            situations += ["large_parent", *["t5"] * architecture.is_t5]
            if options.get("lora_rank") or load_preset(preset, situations).lora_rank:
                situations.append("large_parent_lora")
        elif replaying:
            situations.append("replaying")
        elif {code for pair in pairs for code in pair} - self._languages():
            situations.append("new_language")
        config = load_preset(preset, situations)
        if config.borrowed_tag and config.borrowed_tag not in vocabulary.tags:
            # A preset's borrowed tag and its layout are for one family, as the paper's are for mBART-50.
            config = replace(config, layout=None, borrowed_tag=None)
        if self.lexicons:  # It still reads as its parent did, and so leaves out as much.
            config = replace(config, length_penalty=self.record.decoding.length_penalty)
        return replace(
            config,
            **shape,
            max_length=min(config.max_length, room),
            both_directions=config.both_directions and vocabulary.layout.uses("src"),
            trim=vocabulary.piece_count > _TRIM_ABOVE if config.trim is None else config.trim,
        )

    def _languages(self) -> set[str]:
        return {*self._vocabulary.languages, *(code for pair in self.directions for code in pair)}

    def _parameter_count(self) -> int:
        return sum(tensor.numel() for tensor in self._weights.values())

    def fit_vocabulary(
        self,
        words: Counter[str],
        words_by_language: Mapping[str, Counter[str]],
        directions: Sequence[Pair],
        config: TrainConfig,
    ) -> Vocabulary:
        vocabulary = add_characters(self._vocabulary, words)
        if config.new_pieces:
            vocabulary, self._parts_of_new_pieces = add_pieces(
                vocabulary, words_by_language, directions, config.new_pieces
            )
        vocabulary = fit_pieces(vocabulary, words, bool(config.trim), self._parts_of_new_pieces)
        vocabulary = replace(vocabulary, layout_name=config.layout or vocabulary.layout_name)
        targets = list(dict.fromkeys(pair.tgt for pair in directions))
        if len(targets) > 1 and not vocabulary.layout.uses("tgt"):
            layout = "t5-tagged" if vocabulary.layout_name == "t5" else DEFAULT_LAYOUT
            log.info("Several target languages need tags, so the model takes the %s layout.", layout)
            vocabulary = replace(vocabulary, layout_name=layout)
        missing = list(dict.fromkeys(code for pair in directions for code in vocabulary.untagged(pair)))
        if config.borrowed_tag:
            vocabulary = vocabulary.with_language_tags(dict.fromkeys(missing, config.borrowed_tag))
        else:
            vocabulary = add_tags(vocabulary, missing)
        if len(targets) > 1 and len(set(map(vocabulary.tag, targets))) < len(targets):
            raise CreoleMTError(
                f"Two of the target languages {', '.join(targets)} share a tag. Give each its own."
            )
        return vocabulary

    def take_weights(self, dataset: Dataset, config: TrainConfig) -> tuple[dict[str, Tensor], ParentRecord]:
        """Its weights, fitted to the run's vocabulary and depth, and their record. It keeps nothing."""
        old, vocabulary, before = self._vocabulary, dataset.vocabulary, self._parameter_count()
        rows = [old.ids.get(token) for token in vocabulary.tokens]
        new_rows = [index for index, row in enumerate(rows) if row is None]
        initial_rows = self._initial_rows(vocabulary, new_rows)
        taken = torch.tensor([row or 0 for row in rows])
        unrelated = [index for index in new_rows if index not in initial_rows]
        weights, self._weights = self._weights, {}
        for name in (f"{table}.weight" for table in embedding_names(self.record.architecture)):
            table = weights[name]
            std, mean = torch.std_mean(table, dim=0)
            weights[name] = weights[name][taken].float()
            weights[name][unrelated] = mean + 0.5 * std * torch.randn(len(unrelated), len(mean))
            for index, parts in initial_rows.items():
                weights[name][index] = table[parts].mean(dim=0)
        if config.aligned_embeddings:
            new_rows = sorted({*new_rows, *self._align_embeddings(weights, dataset)})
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
        weights = _with_fewer_layers(weights, self.record.architecture, config)
        # Only the frozen layers under LoRA may stay in 16 bits.
        weights = {
            name: tensor if config.lora_rank and ".layers." in name else tensor.float()
            for name, tensor in weights.items()
        }
        architecture = replace(self.record.architecture, **{name: getattr(config, name) for name in _DEPTHS})
        return weights, replace(self.record, new_rows=new_rows, architecture=architecture)

    def _align_embeddings(self, weights: Mapping[str, Tensor], dataset: Dataset) -> list[int]:
        """Change the source embedding in place, and list the rows that changed."""
        if self.record.architecture.tied:  # It would write a piece as readily as that piece's translation.
            log.info("The parent reads and writes with one embedding, so that is not aligned.")
            return []
        if all(len(piece) == 1 or piece in SPECIALS for piece in self._vocabulary.pieces):
            log.info("The parent reads English a byte at a time, so its embedding is not aligned.")
            return []
        known = {*self._vocabulary.languages, *(pair.src for pair in self.directions)}
        rows = start_from_translations(weights["source_embedding.weight"], link_pieces(dataset, known))
        log.info("%s pieces start from their English translations.", f"{len(rows):,}")
        return rows

    def _initial_rows(self, vocabulary: Vocabulary, new_rows: Sequence[int]) -> dict[int, list[int]]:
        """For each new token's id, the parent's rows whose mean it starts from, if there are any.

        A piece takes those that it replaces, a character its plain form, and a tag that of a relative.
        """
        old, initial_rows = self._vocabulary, {}
        for index in new_rows:
            token = vocabulary.tokens[index]
            parts = (
                one if one in old.ids else _plain(one)
                for one in self._parts_of_new_pieces.get(token, [token])
            )
            if known := [old.ids[part] for part in parts if part in old.ids]:
                initial_rows[index] = known
        for code, tag in vocabulary.language_tags.items():
            if tag not in old.ids:
                relative = next((other for other in relatives(code) if other in old.language_tags), None)
                log.info("New tag for %s%s.", code, f", started from that of {relative}" if relative else "")
                if relative:
                    initial_rows[vocabulary.tag(code)] = [old.tag(relative)]
        return initial_rows


def _plain(piece: str) -> str:
    """A character without its accent, or as a keyboard has it."""
    return unicodedata.normalize("NFD", piece)[0].translate(_PLAIN_PUNCTUATION) if len(piece) == 1 else piece


def _with_fewer_layers(
    weights: dict[str, Tensor], parent: ModelConfig, config: TrainConfig
) -> dict[str, Tensor]:
    """Keep evenly spaced layers, the first and the last among them (Shleifer and Rush 2020)."""
    places: dict[tuple[str, str], int] = {}
    for depth in _DEPTHS:
        had, wanted = getattr(parent, depth), getattr(config, depth)
        kept = (round(place * (had - 1) / max(wanted - 1, 1)) for place in range(wanted))
        places |= {(depth.removesuffix("_layers"), str(layer)): place for place, layer in enumerate(kept)}
    renamed = {}
    for name, tensor in weights.items():
        if not (match := _LAYER.fullmatch(name)):
            renamed[name] = tensor
        elif (match[1], match[2]) in places:
            renamed[f"{match[1]}.layers.{places[match[1], match[2]]}.{match[3]}"] = tensor
    return renamed
