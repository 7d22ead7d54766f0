"""A model's architecture. The switches' defaults are mBART's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_type_hints

from creole_mt.config import ACTIVATIONS
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import check_type

_MAX_LAYERS = 1_000  # a mistyped depth would otherwise take hours to fail


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int  # pieces and tags
    encoder_layers: int
    decoder_layers: int
    width: int  # d_model
    heads: int
    ffn_width: int
    activation: str
    max_positions: int
    pre_norm: bool = True  # a norm before each sublayer and after the last layer; else one after each
    embedding_norm: bool = True
    scale_embedding: bool = True
    learned_positions: bool = True  # else the position embeddings are fixed
    tied: bool = True  # one embedding for the source, the target and the output
    output_bias: bool = False  # fixed
    head_size: int | None = None  # by default width / heads
    attention_scale: float | None = None  # multiplies the attention scores; by default 1 / sqrt(head size)
    # T5 differs in these too.
    rms_norm: bool = False
    norm_epsilon: float = 1e-5
    linear_bias: bool = True
    gated: bool = False  # the feed-forward layer is a GLU
    relative_buckets: int | None = None  # with these, a relative-position bias replaces position embeddings
    relative_max_distance: int | None = None
    scale_output: bool = False  # the decoder's states are divided by sqrt(width)
    tied_inputs: bool = False  # of an untied model: the source and the target share one embedding

    def __post_init__(self) -> None:
        check_fields(self)
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {self.activation!r}")
        if max(self.encoder_layers, self.decoder_layers) > _MAX_LAYERS:
            raise ValueError(f"encoder_layers and decoder_layers must be at most {_MAX_LAYERS:,}")
        if self.head_size is None and self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")
        if self.relative_buckets and not 4 <= self.relative_buckets < 2 * (self.relative_max_distance or 0):
            raise ValueError("relative_buckets must be at least 4, and below twice relative_max_distance")

    @property
    def is_t5(self) -> bool:
        return self.relative_buckets is not None


_NAMES = list(get_type_hints(ModelConfig))
_LATER_FIELDS = {name: getattr(ModelConfig, name) for name in _NAMES[_NAMES.index("head_size") :]}


def check_fields(record: Any, any_sign: Iterable[str] = ()) -> None:
    """A dataclass's fields must have their annotated types, and its numbers must be finite and positive."""
    for name, annotation in get_type_hints(type(record)).items():
        value = getattr(record, name)
        try:
            check_type(name, value, annotation)
        except CreoleMTError as error:
            raise TypeError(str(error).removesuffix(".")) from None  # for the reader to add the file's name
        if type(value) in (int, float) and name not in any_sign and not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")


def stored_fields(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A `dict_factory` for `asdict`. It omits unset fields that earlier releases would refuse to read."""
    return {
        name: value for name, value in fields if name not in _LATER_FIELDS or value != _LATER_FIELDS[name]
    }
