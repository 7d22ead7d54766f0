"""State-dict conversion between our Transformer and a model family, by the family's table of names."""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.interop.families.bart import POSITION_OFFSET
from creole_mt.interop.families.family import STACKS, WeightNames
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import Transformer

MASKED_BIAS = -1e4  # the output bias of a token that the original model cannot write
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "swish": "swish", "silu": "swish"}


def _name_map(names: WeightNames, config: ModelConfig) -> Iterator[tuple[str, list[str]]]:
    """Each of our weights but the embeddings, with those of theirs that it concatenates."""
    modules, depths = {}, (config.encoder_layers, config.decoder_layers)
    layers = (config.gated and names.gated_layers) or (names.encoder_layer, names.decoder_layer)
    for stack, depth, layer_modules in zip(STACKS, depths, layers, strict=True):
        if config.relative_buckets:
            modules[f"{stack}.relative_bias"] = [names.relative_bias.format(stack=stack)]
        if config.embedding_norm:
            modules[f"{stack}.embedding_norm"] = [names.embedding_norm.format(stack=stack)]
        if config.pre_norm:
            modules[f"{stack}.final_norm"] = [names.final_norm.format(stack=stack)]
        for index in range(depth):
            layer = names.layer.format(stack=stack, index=index)
            for ours, theirs in layer_modules.items():
                modules[f"{stack}.layers.{index}.{ours}"] = [f"{layer}.{name}" for name in theirs]
    for ours, theirs in modules.items():
        for kind in names.parameters:
            yield f"{ours}.{kind}", [f"{name}.{kind}" for name in theirs]


def export_weights(
    weights: Mapping[str, Tensor], config: ModelConfig, names: WeightNames, offset: int | None
) -> dict[str, Tensor]:
    """All but the token embeddings. Positions start at row `offset`; None leaves them out."""
    named = {
        name: part
        for ours, theirs in _name_map(names, config)
        for name, part in zip(theirs, weights[ours].chunk(len(theirs)), strict=True)
    }
    for stack in STACKS if offset is not None else ():
        table = weights[f"{stack}.positions.weight"]
        named[names.positions.format(stack=stack)] = torch.cat(
            [table.new_zeros(offset or 0, config.width), table]
        )
    return named


def import_network(
    theirs: dict[str, Tensor],
    embeddings: Mapping[str, Tensor],
    config: ModelConfig,
    names: WeightNames,
    origin: str,
    dtype: torch.dtype = torch.float32,
) -> Transformer:
    """From their layers, which it uses up, and our `embeddings`. A weight that is left over is refused.

    Matrices are converted to `dtype` one at a time, so the whole is never held in another.
    """

    def converted(tensor: Tensor) -> Tensor:
        return tensor.to(dtype if tensor.ndim == 2 else torch.float32)

    weights = {name: converted(table) for name, table in embeddings.items()}
    try:
        for ours, keys in _name_map(names, config):
            parts = [converted(theirs.pop(key)) for key in keys]
            weights[ours] = torch.cat(parts) if len(parts) > 1 else parts[0]
        if unused := [name for name in theirs if not name.endswith(names.ignored)]:
            raise CreoleMTError(f"{origin} is not a plain translation model: it has a weight {unused[0]}.")
        return Transformer.from_state_dict(config, weights)
    except KeyError as error:
        raise CreoleMTError(f"{origin} is incomplete or not supported: it has no weight {error}.") from None
    except RuntimeError:
        raise CreoleMTError(
            f"The weights in {origin} do not have the shapes that its settings give."
        ) from None


def import_activation(name: object, origin: str) -> str:
    if name not in _ACTIVATIONS:
        raise CreoleMTError(
            f"{origin} has the activation {name}; only {', '.join(_ACTIVATIONS)} are supported."
        )
    return _ACTIVATIONS[str(name)]


def export_activation(name: str) -> str:
    return next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == name)


def require_symmetric(origin: str, **sides: Sequence[object]) -> None:
    for name, (encoder, decoder) in sides.items():
        if encoder != decoder:
            raise CreoleMTError(
                f"{origin} is not supported: its encoder and decoder differ in {name} ({encoder}, {decoder})."
            )


def sinusoids(count: int, width: int, marian: bool = False) -> Tensor:
    """Sinusoidal position embeddings [count, width], those of fairseq and M2M-100, or of Marian."""
    half = width // 2
    if marian:
        angles = torch.outer(torch.arange(count).double(), 1e4 ** -(torch.arange(half).double() / half))
    else:
        frequencies = torch.exp(torch.arange(half).float() * -(math.log(1e4) / (half - 1)))
        angles = torch.outer(torch.arange(count).float() + POSITION_OFFSET, frequencies)
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


def import_embeddings(
    source: Tensor,
    target: Tensor,
    output: Tensor,
    bias: Tensor | None,
    source_rows: Sequence[int | None],
    target_rows: Sequence[int | None],
    unknown_row: int,
    may_tie_inputs: bool = False,
) -> dict[str, Tensor]:
    """Their token embeddings in the order of our ids. The rows give each token's id in theirs, if any.

    A token that a side lacks is read as unknown, and never written.
    """
    input_rows, output_rows = (
        [unknown_row if row is None else row for row in rows] for rows in (source_rows, target_rows)
    )
    absent = torch.tensor([row is None for row in target_rows])
    embeddings = {"embedding.weight": output[output_rows]}
    if not (input_rows == output_rows and torch.equal(source, output) and torch.equal(target, output)):
        embeddings["source_embedding.weight"] = source[input_rows]
        if not (may_tie_inputs and torch.equal(source, target)):
            embeddings["target_embedding.weight"] = target[output_rows]
    bias = torch.zeros(len(output_rows)) if bias is None else bias.flatten()[output_rows].float()
    if absent.any() or bias.any():
        embeddings["output_bias"] = bias.masked_fill(absent, MASKED_BIAS)
    return embeddings
