"""The optimizers: AdamW, Muon for the layers' matrices, and an EMA of the weights."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.linear import matmul_kernels
from creole_mt.backends.cpu.ops import Kernels
from creole_mt.config import TrainConfig
from creole_mt.model.transformer import Transformer

_MOMENTUM = 0.95
_UPDATE_RMS = 0.2  # about AdamW's
_ITERATIONS = 5
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al. 2024
_MIN_PARAMETER_SCALE = 1e-3  # Adafactor's, so that a weight can leave zero


def orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration: push the singular values of each matrix in [N, R, C] towards 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    a, b, c = _NEWTON_SCHULZ

    def gram_of(x: Tensor) -> Tensor:
        return x.mT @ x if tall else x @ x.mT

    if x.dtype != torch.float32 or max(x.shape[1:]) < 2 * min(x.shape[1:]):
        for _ in range(_ITERATIONS):
            gram = gram_of(x)
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
            x = torch.baddbmm(x, *((x, factor) if tall else (factor, x)), beta=a)
        return x
    # The same steps, taken on the small square alone: up to half the arithmetic, but too coarse in bf16.
    gram, product = gram_of(x), None
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        if remaining:
            gram = factor @ gram @ factor
    assert product is not None
    return x @ product.mT if tall else product @ x


class Muon(torch.optim.Optimizer):
    """Orthogonalized momentum, scaled to AdamW's update size.

    torch's own works in bf16 even on a CPU that must emulate it, and one matrix at a time.
    """

    def __init__(
        self, matrices: list[Tensor], learning_rate: Tensor, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": learning_rate, "weight_decay": weight_decay})
        self._dtype = torch.float32 if dtype == torch.float16 else dtype  # gradients are too small for fp16

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """It uses up the gradients."""
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        kernels = matmul_kernels(group["lr"].device, self._dtype)
        if kernels and all(matrix.is_contiguous() for matrix in group["params"]):
            parameters = [(m, m.grad, self.state[m]["momentum"]) for m in group["params"]]
            settings = _MOMENTUM, float(group["lr"]), _UPDATE_RMS, group["weight_decay"]
            return kernels.muon(parameters, self._dtype, _NEWTON_SCHULZ, *settings)
        torch._foreach_mul_(group["params"], 1 - group["lr"] * group["weight_decay"])
        for shape, matrices in by_shape.items():
            gradients, momenta = [m.grad for m in matrices], [self.state[m]["momentum"] for m in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov
            updates = orthogonalize(torch.stack(gradients).to(self._dtype)).float()
            torch._foreach_sub_(
                matrices, updates.mul_(group["lr"] * _UPDATE_RMS * math.sqrt(max(shape))).unbind()
            )


class EMA(torch.optim.Optimizer):
    """Exponential moving average of the weights. Until there have been `steps`, it is their plain mean."""

    def __init__(self, parameters: list[Tensor], steps: int) -> None:
        super().__init__(parameters, {})
        self._parameters, self._steps = parameters, steps

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        first = self._parameters[0]
        if not self.state:
            self.state.update({one: {"weights": torch.zeros_like(one)} for one in self._parameters})
            self.state[first]["steps"] = first.new_zeros(())
        new_weight = 1 / self.state[first]["steps"].add_(1).clamp_(max=self._steps)
        averages = [self.state[one]["weights"] for one in self._parameters]
        torch._foreach_mul_(averages, 1 - new_weight)
        torch._foreach_add_(averages, torch._foreach_mul(self._parameters, new_weight))

    @torch.no_grad()
    def swap(self) -> None:
        """In place, since a CUDA graph holds on to where they are."""
        for parameter, slots in self.state.items():
            current = parameter.clone()
            parameter.copy_(slots["weights"])
            slots["weights"].copy_(current)


@contextmanager
def _parameter_scaling(parameters: list[Tensor]) -> Iterator[None]:
    """Meanwhile, each row of these has an RMS of 1, so that an update is relative (Shazeer and Stern 2018).

    The sizes of T5's weights differ widely, even within a fused projection, so no one rate suits them.
    """
    with torch.no_grad():
        scales = [one.norm(dim=-1, keepdim=True).div_(math.sqrt(one.shape[-1])) for one in parameters]
        for parameter, scale in zip(parameters, scales, strict=True):
            parameter.div_(scale.clamp_(min=_MIN_PARAMETER_SCALE))
            if parameter.grad is not None:
                parameter.grad.mul_(scale)
    yield
    with torch.no_grad():
        for parameter, scale in zip(parameters, scales, strict=True):
            parameter.mul_(scale)


class ScaledAdamW(torch.optim.Optimizer):
    """torch's AdamW under `_parameter_scaling`, with the same state, on a CPU kernel."""

    def __init__(self, groups: list[dict[str, Any]], kernels: Kernels, **settings: Any) -> None:
        super().__init__(groups, settings)
        self._kernels = kernels

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            settings = float(group["lr"]), group["betas"], group["eps"], group["weight_decay"]
            for weights in (one for one in group["params"] if one.grad is not None):
                if not (state := self.state[weights]):
                    state.update({slot: torch.zeros_like(weights) for slot in ("exp_avg", "exp_avg_sq")})
                    state["step"] = torch.zeros(())
                moments, step = (state["exp_avg"], state["exp_avg_sq"]), float(state["step"].add_(1))
                self._kernels.scaled_adamw(
                    weights, weights.grad, moments, step, *settings, _MIN_PARAMETER_SCALE
                )


class Optimizers:
    """All of a network's optimizers, at one learning rate."""

    def __init__(self, network: Transformer, config: TrainConfig, dtype: torch.dtype) -> None:
        trained = {
            name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad
        }
        matrices: list[Tensor] = [p for name, p in trained.items() if p.ndim == 2 and ".layers." in name]
        embeddings: list[Tensor] = [
            p for name, p in trained.items() if p.ndim == 2 and ".layers." not in name
        ]
        vectors = [parameter for parameter in trained.values() if parameter.ndim == 1]
        muon = config.optimizer == "muon"
        groups: list[dict[str, Any]] = [
            {"params": embeddings if muon else embeddings + matrices, "weight_decay": config.weight_decay},
            {"params": vectors, "weight_decay": 0.0},
        ]
        self.learning_rate = torch.zeros((), device=network.device)
        settings: dict[str, Any] = {
            "lr": self.learning_rate,
            "betas": (0.9, 0.98 if muon else 0.999),
            "eps": 1e-9,
        }
        self._scaled: list[Tensor] = list(trained.values()) if config.parameter_scaling else []
        self._optimizers: dict[str, torch.optim.Optimizer] = {}
        suits_kernel = all(one.dtype == torch.float32 and one.is_contiguous() for one in self._scaled)
        if self._scaled and not muon and suits_kernel and (kernels := kernels_for(network.device)):
            self._optimizers["adamw"], self._scaled = ScaledAdamW(groups, kernels, **settings), []
        else:
            capturable = self.learning_rate.is_cuda
            self._optimizers["adamw"] = torch.optim.AdamW(
                groups, **settings, fused=True, capturable=capturable
            )
        if muon:
            self._optimizers["muon"] = Muon(matrices, self.learning_rate, config.weight_decay, dtype)
        if config.average_steps:
            self._optimizers["average"] = EMA(list(trained.values()), config.average_steps)
        self._names: dict[Tensor, str] = {parameter: name for name, parameter in network.named_parameters()}

    def step(self) -> None:
        with _parameter_scaling(self._scaled):
            for optimizer in self._optimizers.values():
                if not isinstance(optimizer, EMA):
                    optimizer.step()
        if "average" in self._optimizers:
            self._optimizers["average"].step()

    @contextmanager
    def ema_weights(self) -> Iterator[None]:
        """Meanwhile, the network has the EMA's weights, if there are any."""
        average = self._optimizers.get("average")
        swap = average.swap if isinstance(average, EMA) else lambda: None
        swap()
        try:
            yield
        finally:
            swap()

    def state_dict(self) -> dict[str, Tensor]:
        """Keyed `optimizer/parameter/slot`, which does not depend on the order of anything."""
        return {
            f"{kind}/{self._names[parameter]}/{slot}": value
            for kind, optimizer in self._optimizers.items()
            for parameter, slots in optimizer.state.items()
            for slot, value in slots.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        parameters = {name: parameter for parameter, name in self._names.items()}
        for key, value in state.items():
            kind, name, slot = key.split("/")
            self._optimizers[kind].state[parameters[name]][slot] = value.to(parameters[name].device)
