"""Marian (OPUS-MT). transformers gives it BART's weight names."""

from creole_mt.interop.families import bart
from creole_mt.interop.families.family import Family

MARIAN = Family(
    model_type="marian",
    title="Marian",
    model_class="MarianMTModel",
    weight_names=bart.WEIGHT_NAMES,
    config_keys=bart.CONFIG_KEYS,
    pre_norm=False,
    embedding_norm=False,
    sinusoids="marian",
    position_offset=0,
    may_store_stale_output=True,  # see https://github.com/huggingface/transformers/issues/26216
    always_has_shared_embedding=False,
    export_keys={"decoder_vocab_size": "vocab_size", "share_encoder_decoder_embeddings": "tied"},
)
