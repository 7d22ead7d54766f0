"""What describes a model family. It is plain data, so that looking a family up needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

STACKS = ("encoder", "decoder")

# From a module of ours to theirs. Where there are several, ours is their concatenation, as with fused QKV.
Modules = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class WeightNames:
    """The keys of a family's state dict. `{stack}` is "encoder" or "decoder"."""

    prefix: str  # before the keys of all but the output layer
    layer: str  # the path of layer `{index}`
    encoder_layer: Modules
    decoder_layer: Modules
    embedding_norm: str
    final_norm: str
    parameters: tuple[str, ...]  # those of each module above
    shared_embedding: str
    embedding: str
    output_projection: str
    output_bias: str
    positions: str
    ignored: tuple[str, ...]  # the endings of keys that hold no weights
    gated_layers: tuple[Modules, Modules] | None = None  # the encoder's and the decoder's, with a GLU
    relative_bias: str = ""


@dataclass(frozen=True)
class Family:
    model_type: str  # as in a transformers config
    title: str  # for messages
    model_class: str  # in transformers
    weight_names: WeightNames
    # From a field of ModelConfig to their config's key, or to the encoder's and the decoder's.
    config_keys: Mapping[str, tuple[str, ...]]
    pre_norm: bool
    embedding_norm: bool
    sinusoids: Literal["fairseq", "marian"] | None  # None: the positions are learned
    position_offset: int | None  # the row of position 0 in their table; None: the table is not saved
    has_output_bias: bool = True
    may_store_stale_output: bool = False  # a tied model's file may hold an untrained output layer
    always_has_shared_embedding: bool = True  # transformers expects that key even of an untied model
    switches: Mapping[str, Any] = field(default_factory=dict)  # fields of ModelConfig that its config lacks
    # More keys for an export's config, each with the field of ModelConfig that it repeats.
    export_keys: Mapping[str, str] = field(default_factory=dict)
