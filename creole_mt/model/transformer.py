"""The Transformer. A few switches make it mBART, M2M-100, BART, Marian or fairseq's.

Shapes: B rows, S source and T target positions, D width.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from creole_mt.backends.cpu import Kernels
from creole_mt.model.config import ModelConfig
from creole_mt.model.dropout import Dropout
from creole_mt.model.layers import NO_DROPOUT, DecoderLayer, DropoutRates, EncoderLayer, Mask
from creole_mt.model.spans import Spans
from creole_mt.tokenization.vocabulary import PAD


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
        positions = torch.arange(width)[None]
        # By length, as Marian starts its targets with PAD.
        return cls(tokens, positions, positions < torch.tensor([[len(ids)] for ids in sentences]))

    def to(self, device: torch.device) -> "Rows":
        return Rows(*(tensor.to(device) for tensor in self))

    def unpadded(self) -> "Rows":
        real = self.sentences != 0
        return Rows(*(tensor.expand_as(real)[real] for tensor in self))

    def starts(self) -> Tensor:
        """Where each sentence of an unpadded row starts, and then where the last ends."""
        return (F.pad(self.positions, (0, 1)) == 0).nonzero().flatten()


def embedding_names(config: ModelConfig) -> tuple[str, ...]:
    """The tables that have a row for each token."""
    return ("embedding",) if config.tied else ("embedding", "source_embedding", "target_embedding")


def attention_mask(queries: Rows, keys: Rows, causal: bool = False) -> Tensor:
    """[B, 1, T, S]: 0 within a sentence, else -inf. Padding looks anywhere, so no softmax is over nothing."""
    asking = queries.sentences[:, None, :, None]
    allowed = (asking == keys.sentences[:, None, None, :]) | (asking == 0)
    return torch.where(allowed.tril() if causal else allowed, 0.0, -math.inf)


class Table(nn.Embedding):
    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # drawing even no numbers there takes torch a second of imports
            super().reset_parameters()


class Stack(nn.Module):
    """The encoder or the decoder."""

    def __init__(self, config: ModelConfig, layers: list[nn.Module], dropout: float) -> None:
        super().__init__()
        self.scale = math.sqrt(config.width) if config.scale_embedding else 1.0
        self.positions = Table(config.max_positions, config.width).requires_grad_(config.learned_positions)
        self.embedding_norm = nn.LayerNorm(config.width) if config.embedding_norm else nn.Identity()
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(layers)
        self.final_norm = nn.LayerNorm(config.width) if config.pre_norm else nn.Identity()
        self.recompute = False  # gradient checkpointing: keep only each layer's input for the backward pass

    def enter(self, embedded: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(self.embedding_norm(embedded * self.scale + self.positions(positions)))

    def forward(self, embedded: Tensor, positions: Tensor, *context: Mask) -> Tensor:
        x = self.enter(embedded, positions)
        if torch.is_autocast_enabled("cpu"):
            x = x.to(torch.get_autocast_dtype("cpu"))  # else it is converted on its way into every block
        context = tuple(part.to(x.dtype) if isinstance(part, Tensor) else part for part in context)
        for layer in self.layers:
            x = checkpoint(layer, x, *context, use_reentrant=False) if self.recompute else layer(x, *context)
        return self.final_norm(x)


class Transformer(nn.Module):
    embedding: Table  # the output's and, if tied, the inputs' too
    source_embedding: Table
    target_embedding: Table
    output_bias: Tensor | None

    def __init__(self, config: ModelConfig, dropout: DropoutRates = NO_DROPOUT) -> None:
        super().__init__()
        self.config = config
        for name in embedding_names(config):
            self.add_module(name, Table(config.vocab_size, config.width, padding_idx=PAD))
        self.register_buffer("output_bias", torch.zeros(config.vocab_size) if config.output_bias else None)
        encoders: list[nn.Module] = [EncoderLayer(config, dropout) for _ in range(config.encoder_layers)]
        decoders: list[nn.Module] = [DecoderLayer(config, dropout) for _ in range(config.decoder_layers)]
        self.encoder = Stack(config, encoders, dropout.residual)
        self.decoder = Stack(config, decoders, dropout.residual)
        self.projection: nn.Module | None = None  # a faster stand-in for the product with the embedding

    @classmethod
    def holding(
        cls,
        config: ModelConfig,
        weights: Mapping[str, Tensor],
        dropout: DropoutRates = NO_DROPOUT,
    ) -> "Transformer":
        """A network over these very tensors, with no copy and no random start."""
        with torch.device("meta"):
            network = cls(config, dropout)
        network.load_state_dict(weights, assign=True)
        return network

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

    @torch.no_grad()
    def start_copying(self) -> None:
        """Make cross-attention look at source states like its own, and pass them on unchanged.

        With positions and tied embeddings, that is nearly a copy (after Trockman and Kolter 2023).
        """
        for layer in self.decoder.layers:
            assert isinstance(layer, DecoderLayer)
            attention = layer.cross_attention
            keys, values = attention.memory.weight.chunk(2)
            for matrix in (attention.input.weight, keys):
                matrix.diagonal().add_(0.7)
            for matrix in (values, attention.output.weight):
                matrix.diagonal().add_(1.0)

    def encode(self, source: Rows) -> Tensor:
        return self.encoder(
            self.embed_source(source.tokens), source.positions, attention_mask(source, source)
        )

    def embed_source(self, tokens: Tensor) -> Tensor:
        return (self.embedding if self.config.tied else self.source_embedding)(tokens)

    def embed_target(self, tokens: Tensor) -> Tensor:
        return (self.embedding if self.config.tied else self.target_embedding)(tokens)

    def logits(self, states: Tensor) -> Tensor:
        if self.projection:
            return self.projection(states)
        return F.linear(states, self.embedding.weight, self.output_bias)

    def forward(self, source: Rows, target: Rows) -> Tensor:
        """Decoder states [B, T, D]."""
        context = (
            attention_mask(target, target, causal=True),
            self.encode(source),
            attention_mask(target, source),
        )
        return self.decoder(self.embed_target(target.tokens), target.positions, *context)

    def forward_unpadded(self, source: Rows, target: Rows, kernels: Kernels) -> Tensor:
        """The same for unpadded rows, [N, D]. Both sides' sentences must be in one order."""
        read, written = source.starts(), target.starts()
        memory = self.encoder(self.embed_source(source.tokens), source.positions, Spans(kernels, read, read))
        context = Spans(kernels, written, written, causal=True), memory, Spans(kernels, written, read)
        return self.decoder(self.embed_target(target.tokens), target.positions, *context)
