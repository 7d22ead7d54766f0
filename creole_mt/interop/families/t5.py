"""T5, flan-T5, ByT5 and MADLAD-400, which are one model type, and mT5."""

from dataclasses import replace

from creole_mt.interop.families.family import Family, Modules, WeightNames

# Their config has no limit. This is what ByT5 trained on; the others trained on 512.
_MAX_POSITIONS = 1_024


def _layer(is_decoder: bool, gated: bool) -> Modules:
    own, cross, dense = "0.SelfAttention", "1.EncDecAttention", f"{1 + is_decoder}.DenseReluDense"
    modules = {
        "attention.norm": ["0.layer_norm"],
        "attention.input": [f"{own}.q", f"{own}.k", f"{own}.v"],
        "attention.output": [f"{own}.o"],
        "feed_forward.norm": [f"{1 + is_decoder}.layer_norm"],
        "feed_forward.input": [f"{dense}.wi_0", f"{dense}.wi_1"] if gated else [f"{dense}.wi"],
        "feed_forward.output": [f"{dense}.wo"],
    }
    cross_attention = {
        "cross_attention.norm": ["1.layer_norm"],
        "cross_attention.input": [f"{cross}.q"],
        "cross_attention.memory": [f"{cross}.k", f"{cross}.v"],
        "cross_attention.output": [f"{cross}.o"],
    }
    return modules | cross_attention if is_decoder else modules


_WEIGHT_NAMES = WeightNames(
    prefix="",
    layer="{stack}.block.{index}.layer",
    encoder_layer=_layer(is_decoder=False, gated=False),
    decoder_layer=_layer(is_decoder=True, gated=False),
    gated_layers=(_layer(is_decoder=False, gated=True), _layer(is_decoder=True, gated=True)),
    embedding_norm="",
    final_norm="{stack}.final_layer_norm",
    parameters=("weight",),
    shared_embedding="shared.weight",
    embedding="{stack}.embed_tokens.weight",
    output_projection="lm_head.weight",
    output_bias="",
    positions="",
    relative_bias="{stack}.block.0.layer.0.SelfAttention.relative_attention_bias",
    ignored=("EncDecAttention.relative_attention_bias.weight",),  # the first checkpoints have it, unused
)
_CONFIG_KEYS = {
    "vocab_size": ("vocab_size",),
    "width": ("d_model",),
    "encoder_layers": ("num_layers",),
    "decoder_layers": ("num_decoder_layers",),
    "heads": ("num_heads",),
    "head_size": ("d_kv",),
    "ffn_width": ("d_ff",),
    "activation": ("dense_act_fn",),
    "gated": ("is_gated_act",),
    "relative_buckets": ("relative_attention_num_buckets",),
    "relative_max_distance": ("relative_attention_max_distance",),
    "norm_epsilon": ("layer_norm_epsilon",),
}

T5 = Family(
    model_type="t5",
    title="T5, flan-T5, ByT5, MADLAD-400",
    model_class="T5ForConditionalGeneration",
    weight_names=_WEIGHT_NAMES,
    config_keys=_CONFIG_KEYS | {"scale_output": ("scale_decoder_outputs",)},
    pre_norm=True,
    embedding_norm=False,
    sinusoids=None,
    position_offset=None,
    has_output_bias=False,
    switches={
        "max_positions": _MAX_POSITIONS,
        "scale_embedding": False,
        "attention_scale": 1.0,
        "rms_norm": True,
        "linear_bias": False,
    },
)
MT5 = replace(
    T5, model_type="mt5", title="mT5", model_class="MT5ForConditionalGeneration", config_keys=_CONFIG_KEYS
)
