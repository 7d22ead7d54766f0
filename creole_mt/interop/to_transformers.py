"""One of our models as a folder that stock transformers loads."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.interop import names
from creole_mt.interop.to_tokenizer import write_tokenizer
from creole_mt.model.io import Model, write_tensors
from creole_mt.model.locate import CONFIG, WEIGHTS
from creole_mt.tokenization.vocabulary import BOS, EOS, PAD
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import write_json

# Each model type's pre_norm and embedding_norm.
NORMS = {"mbart": (True, True), "bart": (False, True), "m2m_100": (True, False), "marian": (False, False)}
OUR_RECORD = "creole_mt"  # the config's key for what transformers has no place for
_CLASSES = {
    "mbart": "MBartForConditionalGeneration",
    "bart": "BartForConditionalGeneration",
    "m2m_100": "M2M100ForConditionalGeneration",
    "marian": "MarianMTModel",
}


def write(model: Model, pair: Pair, folder: Path) -> None:
    config = model.network.config
    kind = next(kind for kind, norms in NORMS.items() if norms == (config.pre_norm, config.embedding_norm))
    if kind == "m2m_100" and (config.learned_positions or config.output_bias):
        raise CreoleMTError(
            "transformers has no architecture for this model: pre-norm with no embedding norm, and with "
            "learned positions or two dictionaries. --to ctranslate2 works."
        )
    write_tensors(folder / WEIGHTS, _weights(model, kind), {"format": "pt"})
    write_json(folder / CONFIG, _config(model, pair, kind))
    write_tokenizer(model, pair, folder)
    write_generation_config(model, pair, folder)


def _weights(model: Model, kind: str) -> dict[str, torch.Tensor]:
    config, ours = model.network.config, model.network.state_dict()
    offset = {"m2m_100": None, "marian": 0}.get(kind, names.POSITION_OFFSET)
    weights = {
        f"model.{name}": part.clone() for name, part in names.their_weights(ours, config, offset).items()
    }
    if config.tied:
        weights["model.shared.weight"] = ours["embedding.weight"]
    else:
        weights["lm_head.weight"] = ours["embedding.weight"]
        weights["model.encoder.embed_tokens.weight"] = ours["source_embedding.weight"]
        weights["model.decoder.embed_tokens.weight"] = ours["target_embedding.weight"]
        if kind != "marian":
            weights["model.shared.weight"] = ours["source_embedding.weight"].clone()  # expected, and not used
    if kind != "m2m_100":
        weights["final_logits_bias"] = ours.get("output_bias", torch.zeros(config.vocab_size))[None]
    return weights


def _token_ids(model: Model, pair: Pair) -> dict[str, int]:
    start = model.vocabulary.target_prefix(pair)[0]
    return {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": start}


def _config(model: Model, pair: Pair, kind: str) -> dict[str, Any]:
    config, vocabulary = model.network.config, model.vocabulary
    marian = {"decoder_vocab_size": config.vocab_size, "share_encoder_decoder_embeddings": config.tied}
    return {
        "architectures": [_CLASSES[kind]],
        "model_type": kind,
        "is_encoder_decoder": True,
        "vocab_size": config.vocab_size,
        "d_model": config.width,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        **{f"{stack}_attention_heads": config.heads for stack in names.STACKS},
        **{f"{stack}_ffn_dim": config.ffn_width for stack in names.STACKS},
        "activation_function": config.activation,
        "max_position_embeddings": config.max_positions,
        "scale_embedding": config.scale_embedding,
        "tie_word_embeddings": config.tied,
        "normalize_before": config.pre_norm,  # for CTranslate2's own converter
        **(marian if kind == "marian" else {}),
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
    """Greedy search under our rules, in the default direction."""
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
