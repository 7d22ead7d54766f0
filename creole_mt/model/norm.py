"""Layer normalization, and RMSNorm (Zhang and Sennrich 2019), which T5 has in its place."""

from torch import Tensor, nn

from creole_mt.backends.cpu.fused import rms_norm
from creole_mt.model.config import ModelConfig


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps or 0.0)


def make_norm(config: ModelConfig) -> nn.Module:
    return (RMSNorm if config.rms_norm else nn.LayerNorm)(config.width, config.norm_epsilon)
