"""Training only part of a network: frozen embeddings, and LoRA (Hu et al. 2022)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from creole_mt.model.transformer import Transformer, embedding_names

_LORA_SCALE = 2.0  # alpha over rank


class LowRank(nn.Module):
    """A frozen linear layer, plus a product of two thin matrices that starts at zero."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        bound, device = base.in_features**-0.5, base.weight.device
        self.down = nn.Parameter(torch.empty(rank, base.in_features, device=device).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(base.out_features, rank, device=device))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias) + F.linear(F.linear(x, self.down) * _LORA_SCALE, self.up)

    def merged(self) -> Tensor:
        return torch.addmm(self.weight, self.up, self.down, alpha=_LORA_SCALE)


class _NewRows(nn.Module):
    """Lays trainable rows over a frozen table: new tags and letters have yet to be learnt."""

    places: Tensor

    def __init__(self, table: Tensor, rows: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("places", torch.tensor(rows), persistent=False)
        self.rows = nn.Parameter(
            table.new_empty(len(rows), table.shape[1]) if table.is_meta else table[self.places]
        )

    def forward(self, table: Tensor) -> Tensor:
        return table.index_copy(0, self.places, self.rows)


def restrict(
    network: Transformer, freeze_embeddings: bool, rank: int | None, new_rows: Sequence[int]
) -> None:
    """With a rank, the adapters and the new rows are all that train."""
    if rank:
        network.requires_grad_(False)
        for name, module in list(network.named_modules()):
            if isinstance(module, nn.Linear):
                network.set_submodule(name, LowRank(module, rank))
    if rank or freeze_embeddings:
        for table in map(network.get_submodule, embedding_names(network.config)):
            weight = table.requires_grad_(False).get_parameter("weight")
            if new_rows:
                parametrize.register_parametrization(table, "weight", _NewRows(weight, new_rows), unsafe=True)


@torch.no_grad()
def plain(network: Transformer) -> Transformer:
    """The same function with no adapters or dropout. It shares every tensor that it can."""
    weights = {
        name: tensor
        for name, tensor in network.state_dict().items()
        if ".parametrizations." not in name and not name.endswith((".down", ".up"))
    }
    for name, module in network.named_modules():
        if isinstance(module, LowRank):
            weights[f"{name}.weight"] = module.merged()
        elif isinstance(module, nn.Embedding):
            weights[f"{name}.weight"] = module.weight.detach()
    return Transformer.holding(network.config, weights).eval()
