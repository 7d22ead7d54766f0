"""Exporting a model for CTranslate2, whose layers are fused just as ours are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.interop.to_tokenizer import write_tokenizer
from creole_mt.interop.to_transformers import write_generation_config
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import Model
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair


def write(model: Model, pair: Pair, folder: Path) -> None:
    try:
        from ctranslate2 import specs
    except ImportError:
        raise CreoleMTError(
            f"{argument('to', 'ctranslate2')} needs that library: pip install ctranslate2"
        ) from None

    config, vocabulary, weights = model.network.config, model.vocabulary, model.network.float().state_dict()
    spec = specs.TransformerSpec.from_config(
        (config.encoder_layers, config.decoder_layers),
        config.heads,
        pre_norm=config.pre_norm,
        activation=specs.Activation[
            "GELUTanh" if config.activation == "gelu_tanh" else config.activation.upper()
        ],
        layernorm_embedding=config.embedding_norm,
        ffn_glu=config.gated,
        relative_attention_bias=config.is_t5,
        rms_norm=config.rms_norm,
    )
    output = weights["embedding.weight"]
    spec.encoder.embeddings[0].weight = source = weights.get("source_embedding.weight", output)
    spec.decoder.embeddings.weight = weights.get("target_embedding.weight", source)
    if config.scale_output:
        spec.decoder.scale_outputs = config.width**-0.5
    spec.config.layer_norm_epsilon = config.norm_epsilon
    spec.decoder.projection.weight = output
    if config.output_bias:
        spec.decoder.projection.bias = weights["output_bias"]
    for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.scale_embeddings = config.scale_embedding
        if not config.is_t5:
            stack.position_encodings.encodings = weights[f"{name}.positions.weight"]
        _fill_stack(stack, name, weights, config)
    spec.register_source_vocabulary(vocabulary.tokens)
    spec.register_target_vocabulary(vocabulary.tokens)
    spec.config.decoder_start_token = vocabulary.tokens[vocabulary.target_prefix(pair)[0]]
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    write_tokenizer(model, pair, folder)
    write_generation_config(model, pair, folder)


def _fill_stack(stack: Any, name: str, weights: Mapping[str, Tensor], config: ModelConfig) -> None:
    norms = {f"{name}.embedding_norm": "layernorm_embedding", f"{name}.final_norm": "layer_norm"}
    parts = {ours: getattr(stack, theirs) for ours, theirs in norms.items() if hasattr(stack, theirs)}
    for index, layer in enumerate(stack.layer):
        self_attention, feed_forward = layer.self_attention, layer.ffn
        blocks = {
            "attention": dict(
                zip(
                    ("norm", "input", "output"),
                    (self_attention.layer_norm, *self_attention.linear),
                    strict=True,
                )
            ),
            "feed_forward": {
                "norm": feed_forward.layer_norm,
                "input": feed_forward.linear_0,
                "output": feed_forward.linear_1,
            },
        }
        if name == "decoder":
            cross = (layer.attention.layer_norm, *layer.attention.linear)
            blocks["cross_attention"] = dict(zip(("norm", "input", "memory", "output"), cross, strict=True))
        if config.is_t5:
            self_attention.relative_attention_bias = weights[f"{name}.relative_bias.weight"]
            self_attention.relative_attention_max_distance = np.int32(config.relative_max_distance or 0)
        if config.attention_scale:
            for attention in (self_attention, *([layer.attention] if name == "decoder" else [])):
                attention.queries_scale = float(config.attention_scale)
        for block, modules in blocks.items():
            parts |= {f"{name}.layers.{index}.{block}.{module}": part for module, part in modules.items()}
    for ours, part in parts.items():
        scale, shift = ("gamma", "beta") if ours.endswith("norm") else ("weight", "bias")
        setattr(part, scale, weights[f"{ours}.weight"])
        if f"{ours}.bias" in weights:
            setattr(part, shift, weights[f"{ours}.bias"])
    for layer in stack.layer if config.gated else ():
        layer.ffn.linear_0.weight, layer.ffn.linear_0_noact.weight = layer.ffn.linear_0.weight.chunk(2)
