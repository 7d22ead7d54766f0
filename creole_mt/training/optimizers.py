"""AdamW, and Muon for the layers' matrices."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from creole_mt.model.transformer import Transformer
from creole_mt.training.settings import Settings

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al. 2024


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in [N, R, C] towards 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).contiguous()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum, scaled to AdamW's update size.

    torch's own works in bf16 even on a CPU that must emulate it, and one matrix at a time.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            directions = matrices[0].new_empty((len(matrices), *shape), dtype=self._dtype)
            for matrix, direction in zip(matrices, directions, strict=True):
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
                momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                direction.copy_(matrix.grad.lerp(momentum, _MOMENTUM))  # Nesterov
            for matrix, update in zip(matrices, orthogonalise(directions), strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * 0.2 * math.sqrt(max(shape)))


class Optimizers:
    """All of a network's optimisers, at one rate."""

    def __init__(self, network: Transformer, settings: Settings, dtype: torch.dtype) -> None:
        trained = {
            name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad
        }
        matrices: list[Tensor] = [p for name, p in trained.items() if p.ndim == 2 and ".layers." in name]
        tables: list[Tensor] = [p for name, p in trained.items() if p.ndim == 2 and ".layers." not in name]
        vectors = [parameter for parameter in trained.values() if parameter.ndim == 1]
        muon = settings.optimizer == "muon"
        groups = [
            {"params": tables if muon else tables + matrices, "weight_decay": settings.weight_decay},
            {"params": vectors, "weight_decay": 0.0},
        ]
        betas = (0.9, 0.98 if muon else 0.999)
        self._parts: dict[str, torch.optim.Optimizer] = {
            "adamw": torch.optim.AdamW(groups, betas=betas, eps=1e-9, fused=True)
        }
        if muon:
            self._parts["muon"] = Muon(matrices, settings.weight_decay, dtype)
        self._names: dict[Tensor, str] = {parameter: name for name, parameter in network.named_parameters()}

    def step(self, rate: float) -> None:
        for optimizer in self._parts.values():
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Keyed `optimiser/parameter/slot`, which does not depend on the order of anything."""
        return {
            f"{kind}/{self._names[parameter]}/{slot}": value
            for kind, optimizer in self._parts.items()
            for parameter, slots in optimizer.state.items()
            for slot, value in slots.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        parameters = {name: parameter for parameter, name in self._names.items()}
        for key, value in state.items():
            kind, name, slot = key.split("/")
            self._parts[kind].state[parameters[name]][slot] = value.to(parameters[name].device)
