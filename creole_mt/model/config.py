"""A model's shape. The switches' defaults are mBART's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int  # pieces and tags
    encoder_layers: int
    decoder_layers: int
    width: int
    heads: int
    ffn_width: int
    activation: str  # "relu", "gelu" or "swish"
    max_positions: int
    pre_norm: bool = True  # a norm before each block and after the last layer; else one after each block
    embedding_norm: bool = True
    scale_embedding: bool = True
    learned_positions: bool = True  # else their table is fixed
    tied: bool = True  # one embedding for the source, the target and the output
    output_bias: bool = False  # fixed
