"""Decoding one token at a time, without recomputing anything.

Shapes: B sentences, K beams each, S source and T target positions, H heads, V tokens.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from creole_mt.model.layers import DecoderLayer
from creole_mt.model.transformer import Rows, Transformer


class CachedDecoder:
    """The state of a batch being decoded. It starts with one beam a sentence, after `prefix`."""

    def __init__(self, model: Transformer, sources: Sequence[Sequence[int]], prefix: Sequence[int]) -> None:
        self._model = model
        self._layers = cast(list[DecoderLayer], list(model.decoder.layers))
        self.device = model.embedding.weight.device
        source = Rows.padded(sources).to(self.device)
        memory = model.encode(source)
        self._memory_mask = source.sentences[:, None, None, :]
        # Held once for a sentence, [B, H, S, Dh]: its K beams ask as K queries of one row.
        self._memory = [
            [part.contiguous() for part in layer.cross_attention.project_memory(memory)]
            for layer in self._layers
        ]
        # Each layer's keys and values so far, [T, B * K, 2, H, Dh].
        config = model.config
        empty = (0, len(sources), 2, config.heads, config.width // config.heads)
        self._past = [memory.new_empty(empty) for _ in self._layers]
        self._spare = memory.new_empty(0)
        self._parents = torch.arange(len(sources), device=self.device)
        for token in prefix[:-1]:
            self._advance(torch.full((len(sources), 1), token, device=self.device))
        self._opening = torch.full((len(sources), 1), prefix[-1], device=self.device)

    def start(self) -> Tensor:
        return self.step(self._opening)

    def step(self, tokens: Tensor) -> Tensor:
        return self._model.logits(self._advance(tokens))

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        beams = self._past[0].shape[1] // len(self._memory_mask)
        self._parents = (sentences[:, None] * beams + parents).flatten()
        if len(sentences) < len(self._memory_mask):
            self._memory_mask = self._memory_mask[sentences]
            self._memory = [[part[sentences] for part in parts] for parts in self._memory]

    def _advance(self, tokens: Tensor) -> Tensor:
        """Decoder states [B, K, D] after `tokens` [B, K]."""
        decoder = self._model.decoder
        position = torch.tensor(len(self._past[0]), device=self.device)
        x = decoder.enter(self._model.embed_target(tokens), position)
        for index, layer in enumerate(self._layers):
            queries, keys, values = layer.attention.project(x.flatten(0, 1)[:, None])  # [B * K, H, 1, Dh]
            past = self._extend(index, keys, values).permute(2, 1, 3, 0, 4)  # [2, B * K, H, T, Dh]
            x = layer.attention.add(x, layer.attention.attend(queries, past[0], past[1], None).view(x.shape))
            keys, values = self._memory[index]
            x = layer.after_self_attention(x, keys, values, self._memory_mask)
        self._parents = torch.arange(tokens.numel(), device=self.device)
        return decoder.final_norm(x)

    def _extend(self, layer: int, keys: Tensor, values: Tensor) -> Tensor:
        """Reorder the layer's past and append to it, in a single copy."""
        past = self._past[layer]
        shape = (len(past) + 1, len(self._parents), *past.shape[2:])
        # Touching fresh memory costs more than the copy, so the buffers take turns, with room to grow.
        if self._spare.untyped_storage().nbytes() < math.prod(shape) * past.element_size():
            self._spare = past.new_empty(math.prod(shape) * 3 // 2)
        grown, self._spare = self._spare.resize_(shape), past
        torch.index_select(past, 1, self._parents, out=grown[:-1])
        grown[-1, :, 0], grown[-1, :, 1] = keys[:, :, 0], values[:, :, 0]
        self._past[layer] = grown
        return grown
