"""The Transformer and its incremental decoding. Switches make it mBART, M2M-100, BART, Marian, T5 and more.

Shapes: B rows or sentences, S source and T target positions, N tokens in all, D width, H heads,
K beams for each sentence, V tokens in the vocabulary.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.fused import geglu
from creole_mt.backends.cpu.linear import linear, relu_feed_forward
from creole_mt.backends.cpu.ops import Kernels
from creole_mt.backends.cpu.paged_kv_cache import PagedDecoderCache
from creole_mt.backends.cpu.varlen import VarlenMask
from creole_mt.model.attention import Attention, Dropout, LayerCache, Linear, Mask, Sublayer, attention_mask
from creole_mt.model.config import ModelConfig
from creole_mt.model.kv_cache import DenseDecoderCache
from creole_mt.model.norm import make_norm
from creole_mt.model.relative_bias import RelativeBias
from creole_mt.tokenization.vocabulary import PAD

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_tanh": partial(nn.GELU, "tanh"),
    "swish": nn.SiLU,
}


class DropoutRates(NamedTuple):
    residual: float = 0.0
    inner: float = 0.0  # on attention weights and feed-forward activations


NO_DROPOUT = DropoutRates()


class PackedSequences(NamedTuple):
    """Sentences packed end to end in rows, so that little is padding. All three are [B, T]."""

    tokens: Tensor
    positions: Tensor  # within the token's own sentence
    segment_ids: Tensor  # which of its row's sentences the token belongs to; 0 is padding

    @classmethod
    def padded(cls, sentences: Sequence[Sequence[int]]) -> "PackedSequences":
        """One sentence a row."""
        longest = max(map(len, sentences))
        tokens = torch.tensor([[*ids, *[PAD] * (longest - len(ids))] for ids in sentences])
        positions = torch.arange(longest)[None]
        # Padding is found by length, as Marian starts its targets with PAD.
        return cls(tokens, positions, positions < torch.tensor([[len(ids)] for ids in sentences]))

    def to(self, device: torch.device) -> "PackedSequences":
        return PackedSequences(*(tensor.to(device) for tensor in self))

    def unpadded(self) -> "PackedSequences":
        """All sentences in one row, [N]."""
        real = self.segment_ids != 0
        return PackedSequences(*(tensor.expand_as(real)[real] for tensor in self))

    def cu_seqlens(self) -> Tensor:
        """Cumulative sequence lengths: where each unpadded sentence starts, and then where the last ends."""
        return (F.pad(self.positions, (0, 1)) == 0).nonzero().flatten()


class FeedForward(Sublayer):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__(config)
        self.gated = config.gated  # `input` then makes the gate, and after it what the gate multiplies
        self.input = Linear(config.width, (1 + config.gated) * config.ffn_width, config.linear_bias)
        self.activation = _ACTIVATIONS[config.activation]()
        self.dropout = Dropout(dropout)
        self.output = Linear(config.ffn_width, config.width, config.linear_bias)

    def forward(self, x: Tensor) -> Tensor:
        is_plain = isinstance(self.input, Linear) and not (self.gated or (self.training and self.dropout.p))
        if is_plain and isinstance(self.activation, nn.ReLU):
            return relu_feed_forward(self.norm_input(x), self.input, self.output)
        hidden = self.input(self.norm_input(x))
        if self.gated and getattr(self.activation, "approximate", None) == "tanh":
            return self.output(self.dropout(geglu(hidden)))
        if self.gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            return self.output(self.dropout(self.activation(gate) * hidden))
        in_place = isinstance(self.activation, nn.ReLU) and hidden.ndim == 2  # on a view, autograd would copy
        return self.output(self.dropout(hidden.relu_() if in_place else self.activation(hidden)))


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: DropoutRates) -> None:
        super().__init__()
        self.attention = Attention(config, dropout.inner, cross=False)
        self.feed_forward = FeedForward(config, dropout.inner)
        self.dropout = Dropout(dropout.residual)

    def forward(self, x: Tensor, mask: Mask, bias: Tensor | None) -> Tensor:
        x = self.attention.add_residual(x, self.dropout(self.attention(x, mask, bias=bias)))
        return self.feed_forward.add_residual(x, self.dropout(self.feed_forward(x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: DropoutRates) -> None:
        super().__init__()
        self.attention = Attention(config, dropout.inner, cross=False)
        self.cross_attention = Attention(config, dropout.inner, cross=True)
        self.feed_forward = FeedForward(config, dropout.inner)
        self.dropout = Dropout(dropout.residual)

    def forward(
        self,
        x: Tensor,
        mask: Mask,
        bias: Tensor | None,
        memory: Tensor | None,
        memory_mask: Mask,
        cache: LayerCache | None = None,
    ) -> Tensor:
        attention, cross_attention, feed_forward = self.attention, self.cross_attention, self.feed_forward
        dropout = self.dropout
        x = attention.add_residual(x, dropout(attention(x, mask, bias=bias, cache=cache)))
        x = cross_attention.add_residual(x, dropout(cross_attention(x, memory_mask, memory, cache=cache)))
        return feed_forward.add_residual(x, dropout(feed_forward(x)))


class DecoderCache(Protocol):
    """A batch's KV caches: `kv_cache.DenseDecoderCache`, or the CPU back end's `PagedDecoderCache`."""

    length: int  # positions so far

    @property
    def layers(self) -> Sequence[LayerCache]: ...

    @property
    def memory_mask(self) -> Mask: ...

    def begin_step(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """Make room for `tokens` [B, K]. Gives those to compute and, if it merged beams, each beam's row."""

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        """Keep these sentences [B]; each new beam continues the old beam in `parents` [B, K]."""


class Embedding(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        if parametrize.is_parametrized(
            self
        ):  # It is partly frozen, and too large to put together for a few rows.
            parts = cast(nn.ModuleDict, self.parametrizations)["weight"]
            return parts.get_submodule("0")(parts.get_parameter("original"), input)
        return super().forward(input)

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # drawing even no numbers there takes torch a second of imports
            super().reset_parameters()


def embedding_names(config: ModelConfig) -> tuple[str, ...]:
    """The embeddings that have a row for each token."""
    inputs = ("source_embedding",) if config.tied_inputs else ("source_embedding", "target_embedding")
    return ("embedding",) if config.tied else ("embedding", *inputs)


class Stack(nn.Module):
    """The encoder or the decoder."""

    def __init__(
        self, config: ModelConfig, layers: list[nn.Module], dropout: float, is_decoder: bool
    ) -> None:
        super().__init__()
        self.embedding_scale = math.sqrt(config.width) if config.scale_embedding else 1.0
        self.output_scale = config.width**-0.5 if is_decoder and config.scale_output else None
        # A stack knows positions in one of two ways.
        self.relative_bias = RelativeBias(config, causal=is_decoder) if config.relative_buckets else None
        if not self.relative_bias:
            self.positions = Embedding(config.max_positions, config.width)
            self.positions.requires_grad_(config.learned_positions)
        self.embedding_norm = make_norm(config) if config.embedding_norm else nn.Identity()
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(layers)
        self.final_norm = make_norm(config) if config.pre_norm else nn.Identity()
        self.gradient_checkpointing = False  # keep only each layer's input for the backward pass

    def forward(self, embedded: Tensor, positions: Tensor, mask: Mask, *memory_and_mask: Mask) -> Tensor:
        """States [B, T, D] of whole sentences. The decoder also takes the encoder's output and its mask."""
        x = self._add_positions(embedded, positions)
        if torch.is_autocast_enabled("cpu"):
            x = x.to(torch.get_autocast_dtype("cpu"))  # else it is converted on its way into every sublayer
        bias = None
        if self.relative_bias:  # Packing keeps the distances within a sentence, so one bias serves them all.
            if isinstance(mask, VarlenMask):
                bias = self.relative_bias(mask.max_kv_len())
            else:
                bias = self.relative_bias.square(x.shape[1])
        inputs = [one.to(x.dtype) if isinstance(one, Tensor) else one for one in (mask, *memory_and_mask)]
        inputs.insert(1, bias)
        for layer in self.layers:
            if self.gradient_checkpointing:
                x = checkpoint(layer, x, *inputs, use_reentrant=False)
            else:
                x = layer(x, *inputs)
        return self._finish(x)

    def step(self, embedded: Tensor, cache: DecoderCache) -> Tensor:
        """The decoder's states at the newest position of the cache."""
        position = torch.tensor(cache.length - 1, device=embedded.device)
        x, bias = self._add_positions(embedded, position), None
        if self.relative_bias:
            bias = self.relative_bias(cache.length)[:, None, : cache.length]
        for layer, layer_cache in zip(self.layers, cache.layers, strict=True):
            x = layer(x, None, bias, None, cache.memory_mask, layer_cache)
        return self._finish(x)

    def _add_positions(self, embedded: Tensor, positions: Tensor) -> Tensor:
        x = embedded * self.embedding_scale
        return self.dropout(self.embedding_norm(x if self.relative_bias else x + self.positions(positions)))

    def _finish(self, x: Tensor) -> Tensor:
        return self.final_norm(x) * self.output_scale if self.output_scale else self.final_norm(x)


class Transformer(nn.Module):
    embedding: Embedding  # the output's and, if tied, the inputs' too
    source_embedding: Embedding
    target_embedding: Embedding
    output_bias: Tensor | None

    def __init__(self, config: ModelConfig, dropout: DropoutRates = NO_DROPOUT) -> None:
        super().__init__()
        self.config = config
        for name in embedding_names(config):
            self.add_module(name, Embedding(config.vocab_size, config.width, padding_idx=PAD))
        self.register_buffer("output_bias", torch.zeros(config.vocab_size) if config.output_bias else None)
        encoders: list[nn.Module] = [EncoderLayer(config, dropout) for _ in range(config.encoder_layers)]
        decoders: list[nn.Module] = [DecoderLayer(config, dropout) for _ in range(config.decoder_layers)]
        self.encoder = Stack(config, encoders, dropout.residual, is_decoder=False)
        self.decoder = Stack(config, decoders, dropout.residual, is_decoder=True)
        self.output_projection: nn.Module | None = None  # if set, it replaces the product with the embedding
        self.fused_start: Callable[..., IncrementalDecoder] | None = None  # see `int8_network.fuse`

    @classmethod
    def from_state_dict(
        cls, config: ModelConfig, weights: Mapping[str, Tensor], dropout: DropoutRates = NO_DROPOUT
    ) -> "Transformer":
        """A network over these very tensors, with no copy and no random initialisation."""
        with torch.device("meta"):
            network = cls(config, dropout)
        network.load_state_dict(weights, assign=True)
        return network

    @torch.no_grad()
    def init_weights(self) -> None:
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
        sinusoids = torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]
        for stack in (self.encoder, self.decoder):
            stack.positions.weight.copy_(sinusoids * 0.02 * math.sqrt(2 * width))

    @torch.no_grad()
    def init_copying(self) -> None:
        """Mimetic initialisation (after Trockman and Kolter 2023), which starts the network near a copier.

        Cross-attention looks at source states like its own, and passes them on unchanged.
        """
        for attention in self._cross_attentions():
            keys, values = attention.memory.weight.chunk(2)
            for matrix in (attention.input.weight, keys):
                matrix.diagonal().add_(0.7)
            for matrix in (values, attention.output.weight):
                matrix.diagonal().add_(1.0)

    @property
    def device(self) -> torch.device:
        return next(self.embedding.parameters()).device

    @property
    def source_table(self) -> Embedding:
        return self.embedding if self.config.tied else self.source_embedding

    @property
    def target_table(self) -> Embedding:
        return self.source_table if self.config.tied or self.config.tied_inputs else self.target_embedding

    def embed_source(self, tokens: Tensor) -> Tensor:
        return self.source_table(tokens)

    def embed_target(self, tokens: Tensor) -> Tensor:
        return self.target_table(tokens)

    def logits(self, states: Tensor) -> Tensor:
        if self.output_projection:
            return self.output_projection(states)
        return linear(states, self.embedding.weight, self.output_bias)

    def encode(self, source: PackedSequences) -> Tensor:
        mask = attention_mask(source.segment_ids, source.segment_ids)
        return self.encoder(self.embed_source(source.tokens), source.positions, mask)

    def forward(self, source: PackedSequences, target: PackedSequences) -> Tensor:
        """Decoder states [B, T, D], under teacher forcing."""
        memory, memory_mask = self.encode(source), attention_mask(target.segment_ids, source.segment_ids)
        mask = attention_mask(target.segment_ids, target.segment_ids, causal=True)
        return self.decoder(self.embed_target(target.tokens), target.positions, mask, memory, memory_mask)

    def forward_varlen(self, source: PackedSequences, target: PackedSequences, kernels: Kernels) -> Tensor:
        """The same [N, D] of unpadded sentences, by variable-length attention. Both sides keep one order."""
        src, tgt = source.cu_seqlens(), target.cu_seqlens()
        memory = self.encoder(
            self.embed_source(source.tokens), source.positions, VarlenMask(kernels, src, src)
        )
        mask, memory_mask = VarlenMask(kernels, tgt, tgt, causal=True), VarlenMask(kernels, tgt, src)
        return self.decoder(self.embed_target(target.tokens), target.positions, mask, memory, memory_mask)

    def varlen_kernels(self, longest: int) -> Kernels | None:
        """The CPU kernels, if they serve this network's device and sentences of this length."""
        kernels, attention = kernels_for(self.device), self._cross_attentions()[0]
        return kernels if kernels and kernels.can_attend(attention.head_size, longest) else None

    def start_decoding(self, sources: Sequence[Sequence[int]], prefix: Sequence[int]) -> "IncrementalDecoder":
        """Encode the sources, and give each one beam that holds `prefix`."""
        lengths, device = [len(ids) for ids in sources], self.device
        cache: DecoderCache
        if kernels := self.varlen_kernels(max(lengths)):
            if self.fused_start:
                return self.fused_start(sources, prefix)
            cu_seqlens = torch.tensor([0, *lengths]).cumsum(0)
            mask, tokens = VarlenMask(kernels, cu_seqlens, cu_seqlens), torch.tensor(list(chain(*sources)))
            positions = torch.arange(len(tokens)) - cu_seqlens[:-1].repeat_interleave(cu_seqlens.diff())
            encoded = self.encoder(self.embed_source(tokens), positions, mask)
            memory = (attention.project_memory(encoded) for attention in self._cross_attentions())
            cache = PagedDecoderCache(mask, memory, self.config.vocab_size)
        else:
            source = PackedSequences.padded(sources).to(device)
            encoded = self.encode(source)
            memory = (attention.project_memory(encoded) for attention in self._cross_attentions())
            cache = DenseDecoderCache(encoded, source.segment_ids, memory)
        prefixes = torch.tensor([list(prefix)] * len(sources), device=device)
        return IncrementalDecoder(partial(self._step, cache), cache.reorder, prefixes)

    def _step(self, cache: DecoderCache, tokens: Tensor) -> "Tensor | UniqueLogits":
        tokens, rows = cache.begin_step(tokens)
        logits = self.logits(self.decoder.step(self.embed_target(tokens), cache))
        return logits if rows is None else UniqueLogits(logits, rows)

    def _cross_attentions(self) -> list[Attention]:
        return [cast(DecoderLayer, layer).cross_attention for layer in self.decoder.layers]


class UniqueLogits(NamedTuple):
    """Logits [B, K, V], held once for beams that have the same prefix."""

    unique: Tensor  # [R, V]
    rows: Tensor  # [B, K] each beam's row of them


def expand_logits(logits: Tensor | UniqueLogits) -> Tensor:
    """[B, K, V]."""
    return logits if isinstance(logits, Tensor) else F.embedding(logits.rows, logits.unique)


class IncrementalDecoder:
    """A batch being decoded one token at a time, over a KV cache. It is the `Decoder` that search drives."""

    def __init__(
        self,
        step: Callable[[Tensor], Tensor | UniqueLogits],
        reorder: Callable[[Tensor, Tensor], None],
        prefixes: Tensor,
    ) -> None:
        self.step, self.reorder = step, reorder
        *earlier, self._last_of_prefix = prefixes.split(1, dim=1)
        for tokens in earlier:
            step(tokens)

    def start(self) -> Tensor:
        return expand_logits(self.step(self._last_of_prefix))
