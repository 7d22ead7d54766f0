"""BART, mBART and M2M-100 (with NLLB). They descend from fairseq, and keep the names of its layers."""

from creole_mt.interop.families.family import Family, WeightNames

POSITION_OFFSET = 2  # fairseq counts positions from just past its padding id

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
WEIGHT_NAMES = WeightNames(
    prefix="model.",
    layer="{stack}.layers.{index}",
    encoder_layer=_LAYER,
    decoder_layer=_LAYER | _CROSS_ATTENTION,
    embedding_norm="{stack}.layernorm_embedding",
    final_norm="{stack}.layer_norm",
    parameters=("weight", "bias"),
    shared_embedding="shared.weight",
    embedding="{stack}.embed_tokens.weight",
    output_projection="lm_head.weight",
    output_bias="final_logits_bias",
    positions="{stack}.embed_positions.weight",
    ignored=("version", "_float_tensor", "embed_positions.weights"),
)
CONFIG_KEYS = {
    "vocab_size": ("vocab_size",),
    "width": ("d_model",),
    "encoder_layers": ("encoder_layers",),
    "decoder_layers": ("decoder_layers",),
    "heads": ("encoder_attention_heads", "decoder_attention_heads"),
    "ffn_width": ("encoder_ffn_dim", "decoder_ffn_dim"),
    "activation": ("activation_function",),
    "max_positions": ("max_position_embeddings",),
    "scale_embedding": ("scale_embedding",),
}

MBART = Family(
    model_type="mbart",
    title="mBART",
    model_class="MBartForConditionalGeneration",
    weight_names=WEIGHT_NAMES,
    config_keys=CONFIG_KEYS,
    pre_norm=True,
    embedding_norm=True,
    sinusoids=None,
    position_offset=POSITION_OFFSET,
)
BART = Family(
    model_type="bart",
    title="BART",
    model_class="BartForConditionalGeneration",
    weight_names=WEIGHT_NAMES,
    config_keys=CONFIG_KEYS,
    pre_norm=False,
    embedding_norm=True,
    sinusoids=None,
    position_offset=POSITION_OFFSET,
)
M2M_100 = Family(
    model_type="m2m_100",
    title="NLLB and M2M-100",
    model_class="M2M100ForConditionalGeneration",
    weight_names=WEIGHT_NAMES,
    config_keys=CONFIG_KEYS,
    pre_norm=True,
    embedding_norm=False,
    sinusoids="fairseq",
    position_offset=None,
    has_output_bias=False,
)
