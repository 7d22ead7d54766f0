"""Dropout that is cheap on a CPU, where drawing a mask costs more than the matrix product beside it."""

from functools import lru_cache

import torch
from torch import Tensor, nn

_POOL_SIZE = 1 << 24


@lru_cache(maxsize=4)
def _mask_pool(rate: float, dtype: torch.dtype) -> Tensor:
    # Its own generator, so that the pool is the same whenever a run makes it.
    kept = torch.rand(_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= rate
    return kept.to(dtype).div_(1 - rate)


class Dropout(nn.Dropout):
    """On a CPU, each mask is a window at a random place in one pool of ready-made values."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if input.device.type != "cpu" or input.numel() > _POOL_SIZE // 2:
            return super().forward(input)
        start = int(torch.randint(_POOL_SIZE - input.numel(), ()))
        return input * _mask_pool(self.p, input.dtype)[start : start + input.numel()].view(input.shape)
