"""Our weights under the names that transformers and fairseq share, and back."""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import Transformer

STACKS = ("encoder", "decoder")
POSITION_OFFSET = 2  # fairseq counts positions from just past its padding id, and its descendants kept that
ABSENT = -1e4  # the output bias of a token that the original model cannot write

_LAYER = {
    "attention.norm": ["self_attn_layer_norm"],
    "attention.input": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention.output": ["self_attn.out_proj"],
    "feed_forward.norm": ["final_layer_norm"],
    "feed_forward.input": ["fc1"],
    "feed_forward.output": ["fc2"],
}
_CROSS_ATTENTION = {
    "cross_attention.norm": ["encoder_attn_layer_norm"],
    "cross_attention.input": ["encoder_attn.q_proj"],
    "cross_attention.memory": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_attention.output": ["encoder_attn.out_proj"],
}
_NOT_WEIGHTS = ("version", "_float_tensor", "embed_positions.weights")
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}


def _names(config: ModelConfig) -> Iterator[tuple[str, list[str]]]:
    """Each of our weights but the tables, and theirs that it joins end to end."""
    modules = {}
    for stack, depth in zip(STACKS, (config.encoder_layers, config.decoder_layers), strict=True):
        if config.embedding_norm:
            modules[f"{stack}.embedding_norm"] = [f"{stack}.layernorm_embedding"]
        if config.pre_norm:
            modules[f"{stack}.final_norm"] = [f"{stack}.layer_norm"]
        for layer in (f"{stack}.layers.{index}" for index in range(depth)):
            for ours, theirs in (_LAYER | _CROSS_ATTENTION if stack == "decoder" else _LAYER).items():
                modules[f"{layer}.{ours}"] = [f"{layer}.{name}" for name in theirs]
    for ours, theirs in modules.items():
        for kind in ("weight", "bias"):
            yield f"{ours}.{kind}", [f"{name}.{kind}" for name in theirs]


def their_weights(
    weights: Mapping[str, Tensor], config: ModelConfig, offset: int | None
) -> dict[str, Tensor]:
    """All but the token tables. Positions start at row `offset`; None leaves them out."""
    named = {
        name: part
        for ours, theirs in _names(config)
        for name, part in zip(theirs, weights[ours].chunk(len(theirs)), strict=True)
    }
    for stack in STACKS if offset is not None else ():
        table = weights[f"{stack}.positions.weight"]
        named[f"{stack}.embed_positions.weight"] = torch.cat(
            [table.new_zeros(offset or 0, config.width), table]
        )
    return named


def our_network(
    theirs: dict[str, Tensor], tables: Mapping[str, Tensor], config: ModelConfig, origin: str
) -> Transformer:
    """From their layers, which it uses up, and our `tables`. A weight left over would be a silent misread."""
    weights = {name: table.float() for name, table in tables.items()}
    try:
        for ours, names in _names(config):
            parts = [theirs.pop(name).float() for name in names]
            weights[ours] = torch.cat(parts) if len(parts) > 1 else parts[0]
        if unused := [name for name in theirs if not name.endswith(_NOT_WEIGHTS)]:
            raise CreoleMTError(f"{origin} is not a plain translation model: it has a weight {unused[0]}.")
        return Transformer.holding(config, weights)
    except KeyError as error:
        raise CreoleMTError(f"{origin} is incomplete or not supported: it has no weight {error}.") from None
    except RuntimeError:
        raise CreoleMTError(
            f"The weights in {origin} do not have the shapes that its settings give."
        ) from None


def our_activation(name: object, origin: str) -> str:
    if name not in _ACTIVATIONS:
        raise CreoleMTError(
            f"{origin} has the activation {name}; only {', '.join(_ACTIVATIONS)} are supported."
        )
    return _ACTIVATIONS[str(name)]


def require_alike(origin: str, **sides: Sequence[object]) -> None:
    for name, (encoder, decoder) in sides.items():
        if encoder != decoder:
            raise CreoleMTError(
                f"{origin} is not supported: its encoder and decoder differ in {name} ({encoder}, {decoder})."
            )


def sinusoids(count: int, width: int, marian: bool = False) -> Tensor:
    """The fixed position table [count, width] of fairseq and M2M-100, or of Marian."""
    half = width // 2
    if marian:
        angles = torch.outer(torch.arange(count).double(), 1e4 ** -(torch.arange(half).double() / half))
    else:
        rates = torch.exp(torch.arange(half).float() * -(math.log(1e4) / (half - 1)))
        angles = torch.outer(torch.arange(count).float() + POSITION_OFFSET, rates)
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


def token_tables(
    source: Tensor,
    target: Tensor,
    output: Tensor,
    bias: Tensor | None,
    source_rows: Sequence[int | None],
    target_rows: Sequence[int | None],
    unknown_row: int,
) -> dict[str, Tensor]:
    """Their token tables in our order. The rows say where each of our tokens is in theirs, if anywhere.

    A token that a side lacks is read as unknown, and never written.
    """
    read, written = (
        [unknown_row if row is None else row for row in rows] for rows in (source_rows, target_rows)
    )
    absent = torch.tensor([row is None for row in target_rows])
    tables = {"embedding.weight": output[written]}
    if not (read == written and torch.equal(source, output) and torch.equal(target, output)):
        tables |= {"source_embedding.weight": source[read], "target_embedding.weight": target[written]}
    bias = torch.zeros(len(written)) if bias is None else bias.flatten()[written].float()
    if absent.any() or bias.any():
        tables["output_bias"] = bias.masked_fill(absent, ABSENT)
    return tables
