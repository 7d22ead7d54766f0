"""A model's architecture. The switches' defaults are mBART's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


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
        if any(value is not None and not value > 0 for value in (self.head_size, self.attention_scale)):
            raise ValueError("head_size and attention_scale must be positive")


def stored_fields(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A `dict_factory` for `asdict`. It omits unset fields that earlier releases would refuse to read."""
    optional = ("head_size", "attention_scale")
    return {name: value for name, value in fields if value is not None or name not in optional}
