"""Layer normalization, and RMSNorm (Zhang and Sennrich 2019), which T5 has in its place."""

import torch.nn.functional as F
from torch import Tensor, nn

from creole_mt.model.config import ModelConfig


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        # Under autocast the weight is fp32 and the input is not, which torch's fused kernel refuses.
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps)


def make_norm(config: ModelConfig) -> nn.Module:
    return (RMSNorm if config.rms_norm else nn.LayerNorm)(config.width, config.norm_epsilon)
