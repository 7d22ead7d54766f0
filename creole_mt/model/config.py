"""A model's architecture. The switches' defaults are mBART's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_type_hints

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import check_type

_ACTIVATIONS = ("relu", "gelu", "swish")
_MAX_LAYERS = 1_000  # a mistyped depth would otherwise take hours to fail


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int  # pieces and tags
    encoder_layers: int
    decoder_layers: int
    width: int  # d_model
    heads: int
    ffn_width: int
    activation: str  # "relu", "gelu" or "swish"
    max_positions: int
    pre_norm: bool = True  # a norm before each sublayer and after the last layer; else one after each
    embedding_norm: bool = True
    scale_embedding: bool = True
    learned_positions: bool = True  # else the position embeddings are fixed
    tied: bool = True  # one embedding for the source, the target and the output
    output_bias: bool = False  # fixed
    head_size: int | None = None  # by default width / heads
    attention_scale: float | None = None  # multiplies the attention scores; by default 1 / sqrt(head size)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(_ACTIVATIONS)}, not {self.activation!r}")
        if max(self.encoder_layers, self.decoder_layers) > _MAX_LAYERS:
            raise ValueError(f"encoder_layers and decoder_layers must be at most {_MAX_LAYERS:,}")
        if self.head_size is None and self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")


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
    optional = ("head_size", "attention_scale")
    return {name: value for name, value in fields if value is not None or name not in optional}
