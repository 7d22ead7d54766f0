"""Decoding on a CPU, where a beam's past is a list of places and reordering beams moves no keys.

Shapes: B sentences, K beams each, R distinct beams in all, P places, T positions, H heads, Dh = width / H.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.backends.cpu import Kernels
from creole_mt.model.layers import Attention, DecoderLayer
from creole_mt.model.spans import Spans, across
from creole_mt.model.transformer import Transformer


class SharedLogits(NamedTuple):
    """Logits [B, K, V], held once for beams that are alike."""

    distinct: Tensor  # [R, V]
    rows: Tensor  # [B, K]


def spread(logits: Tensor | SharedLogits) -> Tensor:
    return logits if isinstance(logits, Tensor) else F.embedding(logits.rows, logits.distinct)


def _for_many_queries(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    return across(keys.float()), values.float().contiguous()


class IndexedDecoder:
    """As `CachedDecoder`. The encoder's tokens lie end to end, with no padding."""

    def __init__(
        self, model: Transformer, sources: Sequence[Sequence[int]], prefix: Sequence[int], kernels: Kernels
    ) -> None:
        self._model, self._kernels = model, kernels
        self._layers = cast(list[DecoderLayer], list(model.decoder.layers))
        self._head = model.config.heads, model.config.width // model.config.heads
        self._sentences = torch.arange(len(sources))
        lengths = torch.tensor([len(ids) for ids in sources])
        self._source_starts = F.pad(lengths.cumsum(0), (1, 0))
        memory = self._encode(torch.tensor(list(chain(*sources))), lengths)
        self._memory = [
            _for_many_queries(*layer.cross_attention.project_memory(memory)) for layer in self._layers
        ]
        # Each layer's keys and values [H, P, 2, Dh], and for each beam [B, K, T] the places of its own.
        self._past = [self._new_places(0) for _ in self._layers]
        self._places = torch.empty((len(sources), 1, 0), dtype=torch.long)
        for token in prefix[:-1]:
            self._advance(torch.full((len(sources), 1), token))
        self._opening = torch.full((len(sources), 1), prefix[-1])

    def start(self) -> Tensor:
        return spread(self.step(self._opening))

    def step(self, tokens: Tensor) -> SharedLogits:
        states, rows = self._advance(tokens)
        return SharedLogits(self._model.logits(states), rows)

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        self._places = self._places[sentences[:, None], parents]
        self._sentences = self._sentences[sentences]

    def _encode(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        encoder, starts = self._model.encoder, self._source_starts
        positions = torch.arange(len(tokens)) - starts[:-1].repeat_interleave(lengths)
        return encoder(self._model.embed_source(tokens), positions, Spans(self._kernels, starts, starts))

    def _advance(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Decoder states [R, D] after `tokens` [B, K], and each beam's row [B, K]."""
        owners = self._sentences.repeat_interleave(tokens.shape[1])
        shape, tokens, places = tokens.shape, tokens.flatten(), self._places.flatten(0, 1)
        firsts, rows = self._distinct(owners, places, tokens)
        owners, places, tokens = owners[firsts], places.index_select(0, firsts), tokens[firsts]
        decoder, new = self._model.decoder, self._free_places(places, len(tokens))
        x = decoder.enter(self._model.embed_target(tokens), torch.tensor(places.shape[1]))
        places = torch.cat([places, new[:, None]], dim=1)
        self._places = places.index_select(0, rows).unflatten(0, shape)
        starts = torch.searchsorted(owners, torch.arange(len(self._source_starts)))
        source = Spans(self._kernels, starts, self._source_starts)
        for layer, past, (keys, values) in zip(self._layers, self._past, self._memory, strict=True):
            x = self._attend_to_past(layer.attention, x, past, places)
            x = layer.after_self_attention(x, keys, values, source)
        return decoder.final_norm(x), rows.view(shape)

    def _distinct(self, owners: Tensor, places: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """A beam for each distinct prefix, and each beam's row among those. Groups often hold the same."""
        parents = owners * self._past[0].shape[1] + places[:, -1] if places.shape[1] else owners
        prefixes, rows = (parents * self._model.config.vocab_size + tokens).unique(return_inverse=True)
        return prefixes.scatter_(0, rows, torch.arange(len(rows))), rows

    def _free_places(self, used: Tensor, count: int) -> Tensor:
        """Most beams die out soon. Taking their places keeps the cache small, and near the CPU."""
        room = self._past[0].shape[1]
        taken = torch.zeros(room + count, dtype=torch.bool).index_fill_(0, used.flatten(), True)
        free = (~taken).nonzero()[:count, 0]
        if free[-1] >= room:
            for layer, past in enumerate(self._past):
                self._past[layer] = self._new_places(2 * (room + count))
                self._past[layer][:, :room] = past
        return free

    def _new_places(self, count: int) -> Tensor:
        heads, width = self._head
        return torch.empty(heads, count, 2, width, dtype=torch.float32)

    def _attend_to_past(self, block: Attention, x: Tensor, past: Tensor, places: Tensor) -> Tensor:
        """`x` after the block. Its keys and values go into each row's last place."""
        fused = block.input(block.read(x)).float()
        mixed = fused.new_empty(x.shape)
        self._kernels.call(
            "attend", fused, len(x), *self._head, past, past.shape[1], places, places.shape[1], mixed
        )
        return block.add(x, block.output(mixed.to(x.dtype)))
