"""Parameter-efficient fine-tuning: LoRA (Hu et al. 2022), and frozen embeddings."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from creole_mt.backends.cpu.linear import linear
from creole_mt.model.transformer import Transformer, embedding_names

_LORA_SCALE = 2.0  # alpha over rank


class LoRALinear(nn.Module):
    """A frozen linear layer, plus a low-rank product that starts at zero: `down` is A, and `up` is B."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        bound, device = base.in_features**-0.5, base.weight.device
        self.down = nn.Parameter(torch.empty(rank, base.in_features, device=device).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(base.out_features, rank, device=device))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias) + F.linear(F.linear(x, self.down) * _LORA_SCALE, self.up)

    def merged_weight(self) -> Tensor:
        return torch.addmm(self.weight.float(), self.up, self.down, alpha=_LORA_SCALE).to(self.weight.dtype)


class _TrainableRows(nn.Module):
    """Lays trainable rows over a frozen embedding: new tokens, whose ids rise, have yet to be learnt."""

    token_ids: Tensor

    def __init__(self, weight: Tensor, token_ids: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("token_ids", torch.tensor(token_ids), persistent=False)
        self.rows = nn.Parameter(
            weight.new_empty(len(token_ids), weight.shape[1]) if weight.is_meta else weight[self.token_ids]
        )

    def forward(self, weight: Tensor, tokens: Tensor | None = None) -> Tensor:
        """The whole table, or the rows of these tokens."""
        if tokens is None:
            return weight.index_copy(0, self.token_ids, self.rows)
        places = torch.searchsorted(self.token_ids, tokens.contiguous()).clamp(max=len(self.rows) - 1)
        is_trained = (self.token_ids[places] == tokens)[..., None]
        return torch.where(is_trained, F.embedding(places, self.rows), F.embedding(tokens, weight))


def freeze_embeddings(network: Transformer, new_rows: Sequence[int]) -> None:
    """Freeze the token embeddings, but for the rows of new tokens."""
    for embedding in map(network.get_submodule, embedding_names(network.config)):
        weight = embedding.requires_grad_(False).get_parameter("weight")
        if new_rows:
            rows = _TrainableRows(weight, new_rows)
            parametrize.register_parametrization(embedding, "weight", rows, unsafe=True)


def apply_lora(network: Transformer, rank: int, new_rows: Sequence[int]) -> None:
    """Give each linear layer an adapter. Those and the embeddings of new tokens are all that train."""
    network.requires_grad_(False)
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, LoRALinear(module, rank))
    freeze_embeddings(network, new_rows)


@torch.no_grad()
def merge_lora(network: Transformer) -> Transformer:
    """A network for decoding, with any adapters and new rows merged in. It shares each tensor that it can."""
    weights = {
        name: tensor
        for name, tensor in network.state_dict().items()
        if ".parametrizations." not in name and not name.endswith((".down", ".up"))
    }
    for name, module in network.named_modules():
        if isinstance(module, LoRALinear):
            weights[f"{name}.weight"] = module.merged_weight()
        elif isinstance(module, nn.Embedding):
            weights[f"{name}.weight"] = module.weight.detach()
    return Transformer.from_state_dict(network.config, weights).eval()
