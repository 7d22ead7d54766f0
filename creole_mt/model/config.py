"""A model's shape."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int  # pieces and language tags
    encoder_layers: int
    decoder_layers: int
    width: int
    heads: int
    ffn_width: int
    activation: str  # "relu" or "gelu"
    max_positions: int
