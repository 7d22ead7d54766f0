"""An mBART-style Transformer: pre-norm, learned positions, one embedding shared three ways.

Shapes: B rows, S source and T target positions, D width, H heads, Dh = D / H.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.model.config import ModelConfig
from creole_mt.model.dropout import Dropout


class Rows(NamedTuple):
    """Sentences laid end to end in rows, so that little is padding. All three are [B, T]."""

    tokens: Tensor
    positions: Tensor  # within the token's own sentence
    sentences: Tensor  # which of its row's sentences the token belongs to; 0 is padding

    def to(self, device: torch.device) -> "Rows":
        return Rows(*(tensor.to(device) for tensor in self))


class DropoutRates(NamedTuple):
    residual: float = 0.0
    inner: float = 0.0  # on attention weights and feed-forward activations


def same_sentence(queries: Rows, keys: Rows) -> Tensor:
    """[B, 1, T, S]. Padding may look anywhere, so that no softmax is over nothing."""
    asking = queries.sentences[:, None, :, None]
    return (asking == keys.sentences[:, None, None, :]) | (asking == 0)


class Attention(nn.Module):
    """Projections are fused: self-attention has one for all three parts, cross-attention two."""

    def __init__(self, config: ModelConfig, dropout: float, cross: bool) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, dropout
        self.norm = nn.LayerNorm(config.width)
        self.input = nn.Linear(config.width, (1 if cross else 3) * config.width)
        if cross:
            self.memory = nn.Linear(config.width, 2 * config.width)
        self.output = nn.Linear(config.width, config.width)

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        """Queries and, for self-attention, keys and values; each [B, H, T, Dh]."""
        return self._split(self.input(self.norm(x)))

    def project_memory(self, memory: Tensor) -> tuple[Tensor, ...]:
        return self._split(self.memory(memory))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, dropout_p=dropout)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def _split(self, fused: Tensor) -> tuple[Tensor, ...]:
        parts = fused.unflatten(-1, (-1, self.heads, self.output.in_features // self.heads)).unbind(2)
        return tuple(part.transpose(1, 2) for part in parts)


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.input = nn.Linear(config.width, config.ffn_width)
        self.activation = {"relu": nn.ReLU, "gelu": nn.GELU}[config.activation]()
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(config.ffn_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(self.activation(self.input(self.norm(x)))))


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: DropoutRates) -> None:
        super().__init__()
        self.attention = Attention(config, dropout.inner, cross=False)
        self.feed_forward = FeedForward(config, dropout.inner)
        self.dropout = Dropout(dropout.residual)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        queries, keys, values = self.attention.project(x)
        x = x + self.dropout(self.attention.attend(queries, keys, values, mask))
        return x + self.dropout(self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: DropoutRates) -> None:
        super().__init__()
        self.attention = Attention(config, dropout.inner, cross=False)
        self.cross_attention = Attention(config, dropout.inner, cross=True)
        self.feed_forward = FeedForward(config, dropout.inner)
        self.dropout = Dropout(dropout.residual)

    def forward(self, x: Tensor, mask: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        queries, keys, values = self.attention.project(x)
        x = x + self.dropout(self.attention.attend(queries, keys, values, mask))
        keys, values = self.cross_attention.project_memory(memory)
        return self.after_self_attention(x, keys, values, memory_mask)

    def after_self_attention(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """The part that treats each position alone, which decoding shares."""
        (queries,) = self.cross_attention.project(x)
        x = x + self.dropout(self.cross_attention.attend(queries, keys, values, mask))
        return x + self.dropout(self.feed_forward(x))


class Stack(nn.Module):
    """The encoder or the decoder."""

    def __init__(self, config: ModelConfig, layers: list[nn.Module], dropout: float) -> None:
        super().__init__()
        self.scale = math.sqrt(config.width)
        self.positions = nn.Embedding(config.max_positions, config.width)
        self.embedding_norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(layers)
        self.final_norm = nn.LayerNorm(config.width)

    def enter(self, embedded: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(self.embedding_norm(embedded * self.scale + self.positions(positions)))

    def forward(self, embedded: Tensor, positions: Tensor, *context: Tensor) -> Tensor:
        x = self.enter(embedded, positions)
        for layer in self.layers:
            x = layer(x, *context)
        return self.final_norm(x)


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: DropoutRates = DropoutRates()) -> None:  # noqa: B008
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.width)
        encoders: list[nn.Module] = [EncoderLayer(config, dropout) for _ in range(config.encoder_layers)]
        decoders: list[nn.Module] = [DecoderLayer(config, dropout) for _ in range(config.decoder_layers)]
        self.encoder = Stack(config, encoders, dropout.residual)
        self.decoder = Stack(config, decoders, dropout.residual)

    @torch.no_grad()
    def initialise(self) -> None:
        """Random weights, to train from scratch."""
        for module in self.modules():
            if isinstance(module, (nn.Linear, nn.Embedding)):
                module.weight.normal_(std=0.02)
            if isinstance(module, nn.Linear):
                module.bias.zero_()
        # Small corpora are slow to teach word order, so positions start as sinusoids
        # of about the size of the scaled embeddings.
        width = self.config.width
        angles = torch.outer(
            torch.arange(self.config.max_positions), 1e4 ** -(torch.arange(0, width, 2) / width)
        )
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]
        for stack in (self.encoder, self.decoder):
            stack.positions.weight.copy_(waves * 0.02 * math.sqrt(2 * width))

    def encode(self, source: Rows) -> Tensor:
        return self.encoder(self.embedding(source.tokens), source.positions, same_sentence(source, source))

    def forward(self, source: Rows, target: Rows) -> Tensor:
        """Decoder states [B, T, D]; times the embedding matrix, they are the logits."""
        context = same_sentence(target, target).tril(), self.encode(source), same_sentence(target, source)
        return self.decoder(self.embedding(target.tokens), target.positions, *context)
