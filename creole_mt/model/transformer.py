"""An mBART-style Transformer: pre-norm, learned positions, one embedding shared three ways.

Shapes: B rows, S source and T target positions, D width, H heads, Dh = D / H.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.model.config import ModelConfig
from creole_mt.model.dropout import Dropout
from creole_mt.vocab.vocabulary import PAD


class Rows(NamedTuple):
    """Sentences laid end to end in rows, so that little is padding. All three are [B, T]."""

    tokens: Tensor
    positions: Tensor  # within the token's own sentence
    sentences: Tensor  # which of its row's sentences the token belongs to; 0 is padding

    @classmethod
    def padded(cls, sentences: Sequence[Sequence[int]]) -> "Rows":
        """One sentence a row."""
        width = max(map(len, sentences))
        tokens = torch.tensor([[*ids, *[PAD] * (width - len(ids))] for ids in sentences])
        return cls(tokens, torch.arange(width)[None], tokens != PAD)

    def to(self, device: torch.device) -> "Rows":
        return Rows(*(tensor.to(device) for tensor in self))


class DropoutRates(NamedTuple):
    residual: float = 0.0
    inner: float = 0.0  # on attention weights and feed-forward activations


def attention_mask(queries: Rows, keys: Rows, causal: bool = False) -> Tensor:
    """[B, 1, T, S]: 0 within a sentence, else -inf. Padding looks anywhere, so no softmax is over nothing."""
    asking = queries.sentences[:, None, :, None]
    allowed = (asking == keys.sentences[:, None, None, :]) | (asking == 0)
    return torch.where(allowed.tril() if causal else allowed, 0.0, -math.inf)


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
        if queries.requires_grad and queries.device.type == "cpu" and mask is not None:
            # With its backward pass, the CPU's fused kernel takes three times as long on rows this short.
            scores = (queries @ keys.mT).mul_(queries.shape[-1] ** -0.5).add_(mask)
            mixed = F.dropout(scores.softmax(dim=-1), dropout) @ values
        else:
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
        if torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # an fp32 stream would be converted on its way into every block
        context = tuple(tensor.to(x.dtype) for tensor in context)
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
        return self.encoder(self.embedding(source.tokens), source.positions, attention_mask(source, source))

    def forward(self, source: Rows, target: Rows) -> Tensor:
        """Decoder states [B, T, D]; times the embedding matrix, they are the logits."""
        context = (
            attention_mask(target, target, causal=True),
            self.encode(source),
            attention_mask(target, source),
        )
        return self.decoder(self.embedding(target.tokens), target.positions, *context)
