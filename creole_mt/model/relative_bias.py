"""T5's relative-position bias (Raffel et al. 2020): each head learns a score for each bucket of distances.

A distance is a key's position less its query's. Shapes: H heads, L positions.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.model.config import ModelConfig


class RelativeBias(nn.Module):
    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__()
        assert config.relative_buckets and config.relative_max_distance
        self.weight = nn.Parameter(torch.zeros(config.relative_buckets, config.heads))
        self._causal, self._max_distance = causal, config.relative_max_distance

    def forward(self, length: int) -> Tensor:
        """[H, 2 L - 1], for the distances from 1 - L to L - 1."""
        distances = torch.arange(1 - length, length, device=self.weight.device)
        return F.embedding(self._buckets(distances), self.weight).T.contiguous()

    def square(self, length: int) -> Tensor:
        """[H, L, L], for each query and key."""
        return self(length).unfold(1, length, 1).flip(1).contiguous()

    def _buckets(self, distances: Tensor) -> Tensor:
        """Near distances have a bucket each, and far ones share buckets that widen geometrically."""
        count = len(self.weight) if self._causal else len(self.weight) // 2  # for one direction
        size, near = (-distances).clamp(min=0) if self._causal else distances.abs(), count // 2
        share = (size.clamp(min=near) / near).log() / math.log(self._max_distance / near)
        buckets = torch.where(
            size < near, size, (near + (share * (count - near)).long()).clamp(max=count - 1)
        )
        return buckets if self._causal else buckets + count * (distances > 0)
