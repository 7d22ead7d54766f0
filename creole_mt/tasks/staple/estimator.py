"""An ensemble of small MLPs that estimates a probability from features. It is stored as plain tensors."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float64]

ENSEMBLE_SIZE = 4
_LAYERS = ("input", "input_bias", "output", "direct", "bias")
_HIDDEN_SIZE, _BATCH_SIZE = 48, 512
_VALIDATE_EVERY, _MAX_VALIDATIONS, _PATIENCE = 40, 40, 4


class Estimator:
    """A k-fold ensemble: each MLP holds out one fold of the prompts, and stops early on it."""

    PARTS = ("centre", "scale", *_LAYERS)

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = dict(tensors)

    @classmethod
    def fit(cls, features: Sequence[Floats], targets: Sequence[Floats]) -> "Estimator":
        """One array of rows, and one of targets from 0 to 1, for each prompt."""
        x, y = (torch.from_numpy(np.concatenate(parts)).float() for parts in (features, targets))
        fold = torch.from_numpy(np.repeat(np.arange(len(targets)) % ENSEMBLE_SIZE, list(map(len, targets))))
        std = x.std(dim=0, correction=0)
        scaling = {"centre": x.mean(dim=0), "scale": torch.where(std > 1e-5, 1 / std, 0.0)}
        x = _standardise(scaling, x)
        members = [_fit_member(x, y, fold == member, member) for member in range(ENSEMBLE_SIZE)]
        return cls(scaling | {name: torch.stack([one[name] for one in members]) for name in _LAYERS})

    def logits(self, features: Floats, prompt: int | None = None) -> Floats:
        """Given the index of one of `fit`'s prompts, the out-of-fold estimate: that of one member alone."""
        x = _standardise(self.tensors, torch.from_numpy(features).float())
        members = range(ENSEMBLE_SIZE) if prompt is None else [prompt % ENSEMBLE_SIZE]
        outputs = [_forward({name: self.tensors[name][one] for name in _LAYERS}, x) for one in members]
        return torch.stack(outputs).mean(dim=0).double().numpy()

    def estimate(self, features: Floats, prompt: int | None = None) -> Floats:
        return np.exp(-np.logaddexp(0, -self.logits(features, prompt)))


def _standardise(scaling: Mapping[str, Tensor], x: Tensor) -> Tensor:
    return ((x - scaling["centre"]) * scaling["scale"]).clamp(-6, 6)


def _forward(weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
    hidden = F.silu(x @ weights["input"] + weights["input_bias"])
    return hidden @ weights["output"] + x @ weights["direct"] + weights["bias"]


@torch.enable_grad()
def _fit_member(x: Tensor, y: Tensor, held_out: Tensor, seed: int) -> dict[str, Tensor]:
    rng, width = torch.Generator().manual_seed(seed), x.shape[1]
    rows = (~held_out).nonzero()[:, 0]
    weights = {
        "input": torch.randn(width, _HIDDEN_SIZE, generator=rng) / math.sqrt(width),
        "input_bias": torch.zeros(_HIDDEN_SIZE),
        "output": torch.zeros(_HIDDEN_SIZE),
        "direct": torch.zeros(width),
        "bias": ((y[rows].sum() + 0.01) / (len(rows) + 0.02)).logit(1e-6),
    }
    best = {name: tensor.clone() for name, tensor in weights.items()}
    if not len(rows) or not held_out.any():
        return best
    optimizer = torch.optim.AdamW(
        [w.requires_grad_() for w in weights.values()], 5e-3, weight_decay=0.1, fused=True
    )
    valid_x, valid_y, best_loss, bad_validations = x[held_out], y[held_out], math.inf, 0
    for _ in range(_MAX_VALIDATIONS):
        for batch in rows[torch.randint(len(rows), (_VALIDATE_EVERY, _BATCH_SIZE), generator=rng)]:
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(_forward(weights, x[batch]), y[batch]).backward()
            optimizer.step()
        current = {name: tensor.detach().clone() for name, tensor in weights.items()}
        loss = float(F.binary_cross_entropy_with_logits(_forward(current, valid_x), valid_y))
        if loss < best_loss:
            best, best_loss = current, loss
        elif (bad_validations := bad_validations + 1) == _PATIENCE:
            break
        else:
            optimizer.param_groups[0]["lr"] /= 2
    return best
