"""Exporting a model as a folder that stock transformers loads."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.interop.families import FAMILIES
from creole_mt.interop.families.family import STACKS, Family
from creole_mt.interop.families.t5 import T5
from creole_mt.interop.to_tokenizer import write_tokenizer
from creole_mt.interop.weights import export_activation, export_weights
from creole_mt.model.io import Model, write_tensors
from creole_mt.model.locate import CONFIG, WEIGHTS
from creole_mt.tokenization.vocabulary import BOS, EOS, PAD, SPECIALS
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import write_json

OUR_RECORD = "creole_mt"  # the config's key for what transformers has no place for


def write(model: Model, pair: Pair, folder: Path) -> None:
    config = model.network.config
    traits = (config.pre_norm, config.embedding_norm, config.is_t5)
    family = next(one for one in FAMILIES.values() if (one.pre_norm, one.embedding_norm, one is T5) == traits)
    loses_positions = config.learned_positions and family.position_offset is None and not config.is_t5
    if loses_positions or (_needs_output_bias(model) and not family.has_output_bias):
        raise CreoleMTError(
            "transformers has no architecture for this model: pre-norm with no embedding norm, and with "
            f"learned positions or two dictionaries. {argument('to', 'ctranslate2')} works."
        )
    write_tensors(folder / WEIGHTS, _weights(model, family), {"format": "pt"})
    write_json(folder / CONFIG, _config(model, pair, family))
    write_tokenizer(model, pair, folder)
    write_generation_config(model, pair, folder)


def _needs_output_bias(model: Model) -> bool:
    """T5's only masks a special token that it lacks, which an export suppresses anyway."""
    bias = model.network.output_bias
    return bias is not None and bool(bias[len(SPECIALS) :].any() or bias[EOS])


def _weights(model: Model, family: Family) -> dict[str, torch.Tensor]:
    config, ours = model.network.config, model.network.state_dict()
    names = family.weight_names
    inner = {
        key: part.clone() for key, part in export_weights(ours, config, names, family.position_offset).items()
    }
    head = {}
    if config.tied:
        inner[names.shared_embedding] = ours["embedding.weight"]
    elif config.tied_inputs:
        head[names.output_projection] = ours["embedding.weight"]
        inner[names.shared_embedding] = ours["source_embedding.weight"]
    else:
        head[names.output_projection] = ours["embedding.weight"]
        for stack, side in zip(STACKS, ("source", "target"), strict=True):
            inner[names.embedding.format(stack=stack)] = ours[f"{side}_embedding.weight"]
        if family.always_has_shared_embedding:
            inner[names.shared_embedding] = ours["source_embedding.weight"].clone()
    if family.has_output_bias:
        head[names.output_bias] = ours.get("output_bias", torch.zeros(config.vocab_size))[None]
    return {names.prefix + key: tensor for key, tensor in inner.items()} | head


def _token_ids(model: Model, pair: Pair) -> dict[str, int]:
    start = model.vocabulary.target_prefix(pair)[0]
    return {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": start}


def _config(model: Model, pair: Pair, family: Family) -> dict[str, Any]:
    config, vocabulary = model.network.config, model.vocabulary
    fields = asdict(config) | {"activation": export_activation(config.activation)}
    # Older releases read whether T5 scales its output from whether it is tied.
    t5_keys = {
        "feed_forward_proj": "gated-" * config.gated + fields["activation"],
        "tie_word_embeddings": config.scale_output,
    }
    return {
        "architectures": [family.model_class],
        "model_type": family.model_type,
        "is_encoder_decoder": True,
        **{key: fields[field] for field, keys in family.config_keys.items() for key in keys},
        "tie_word_embeddings": config.tied,
        "normalize_before": config.pre_norm,  # for CTranslate2's own converter
        **{key: getattr(config, field) for key, field in family.export_keys.items()},
        **(t5_keys if config.is_t5 else {}),
        **_token_ids(model, pair),
        OUR_RECORD: {
            "layout": vocabulary.layout_name,
            "languages": vocabulary.language_tags,
            "directions": [str(one) for one in dict.fromkeys([pair, *model.directions])],
            "decoding": asdict(model.decoding),
            "provenance": asdict(model.provenance),
        },
    }


def write_generation_config(model: Model, pair: Pair, folder: Path) -> None:
    """Greedy search with our suppressed tokens, in the default direction."""
    prefix = model.vocabulary.target_prefix(pair)
    settings = {
        **_token_ids(model, pair),
        **({"forced_bos_token_id": prefix[1]} if prefix[1:] else {}),
        # Not suppress_tokens, which would come after the forced tag and cancel it.
        "bad_words_ids": [[index] for index in model.vocabulary.suppressed_ids()],
        "min_length": len(prefix) + 1,
        "max_length": model.network.config.max_positions,
    }
    write_json(folder / "generation_config.json", settings)
