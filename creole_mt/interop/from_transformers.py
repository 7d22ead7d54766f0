"""Importing a model from a transformers folder."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from creole_mt.data.catalogue import PRETRAINED_CREDIT, Source
from creole_mt.data.corpus import UNKNOWN_LICENCE
from creole_mt.errors import CreoleMTError
from creole_mt.interop import weights
from creole_mt.interop.checkpoints import count_parameters, read_weights
from creole_mt.interop.families import FAMILIES
from creole_mt.interop.families.family import STACKS, Family
from creole_mt.interop.from_tokenizer import open_tokenizer, read_tokenizer, reads_bytes
from creole_mt.interop.to_transformers import OUR_RECORD
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import DecodingDefaults, Model, Provenance
from creole_mt.model.locate import CONFIG
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.layouts import check_layout
from creole_mt.tokenization.vocabulary import UNK, Vocabulary
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, as_language, parse_tags
from creole_mt.utils.storage import interpreting

log = logging.getLogger(__name__)

# Kreyòl-MT fine-tuned mBART-50 with each Creole under the tag of an unrelated language.
_KREYOL_MT = ("jhu-clsp/kreyol-mt", "jhu-clsp/kreyol-mt-pubtrain")
_KREYOL_MT_TAGS = """
    acf=ar_AR aoa=gl_ES ara=cs_CZ aze=it_IT bah=xh_ZA brc=ur_PK bzj=hi_IN bzk=uk_UA cab=az_AZ ceb=et_EE
    cri=tl_XX crs=fi_FI dcr=th_TH deu=de_DE djk=gu_IN eng=en_XX fab=te_IN fng=ta_IN fpe=sw_KE fra=fr_XX
    gcf=ja_XX gcr=sv_SE gpe=ps_AF gul=kk_KZ gyn=pl_PL hat=ko_KR icr=lt_LT jam=lv_LV kea=my_MM kri=ne_NP
    ktu=nl_XX lou=mr_IN mfe=ru_RU mue=mn_MN nep=si_LK pap=tr_TR pcm=vi_VN por=pt_XX pov=ml_IN pre=mk_MK
    rcf=km_KH sag=af_ZA spa=es_XX srm=bn_IN srn=fa_IR svc=ka_GE tpi=he_IL trf=id_ID wes=zh_CN zho=hr_HR
    mart1259=ro_RO
"""
# OPUS-MT's names for groups that hold Creoles or their lexifiers; they look like language codes.
_LANGUAGE_GROUPS = {"cpf", "cpp", "gem", "gmw", "ine", "itc", "mul", "roa"}
_LARGE_MODEL = 250_000_000  # parameters: a gigabyte in fp32


def load_transformers(folder: Path, name: str, layout: str | None, dtype_if_large: torch.dtype) -> Model:
    from transformers import AutoConfig

    try:
        their_config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # its checks of field types raise classes of their own
        raise CreoleMTError(f"Cannot read {folder / CONFIG}: {' '.join(str(error).split())}") from None
    family = FAMILIES[their_config.model_type]
    with interpreting(folder / CONFIG):
        config = _model_config(their_config, family, name)
        decoding = DecodingDefaults.for_foreign(config)
    tokenizer = open_tokenizer(folder, name)
    vocabulary, rows = read_tokenizer(tokenizer, folder, name, their_config.vocab_size, layout)
    dtype = dtype_if_large if count_parameters(folder) > _LARGE_MODEL else torch.float32
    network = _network(folder, name, family, config, rows, their_config.tie_word_embeddings, dtype)
    if record := getattr(their_config, OUR_RECORD, None):
        with interpreting(folder / CONFIG):
            return _as_exported(network, vocabulary, record)

    if config.is_t5 and not layout:
        starts_from_unk = getattr(their_config, "decoder_start_token_id", None) == rows[UNK]
        tagged = "madlad" if starts_from_unk else "t5-tagged"
        vocabulary = replace(vocabulary, layout_name=tagged if vocabulary.languages else "t5")
        if reads_bytes(tokenizer):
            decoding = replace(decoding, longest_source=config.max_positions // 2)
    if name.lower() in _KREYOL_MT:
        vocabulary = replace(vocabulary, language_tags={}, layout_name=layout or "yanmtt")
        vocabulary = vocabulary.with_language_tags(parse_tags(_KREYOL_MT_TAGS.split()))
    if not layout and their_config.model_type == "mbart":
        log.info(
            "Taking %s to have the %s token layout; %s changes that.",
            name,
            vocabulary.layout_name,
            argument("layout"),
        )
    provenance = Provenance([_source(folder, name)], [])
    directions = _directions(tokenizer, vocabulary)
    return Model(network, vocabulary, directions, decoding, provenance)


def _model_config(their_config: Any, family: Family, name: str) -> ModelConfig:
    values = {
        field: [getattr(their_config, key) for key in keys] for field, keys in family.config_keys.items()
    }
    weights.require_symmetric(name, **{field: sides for field, sides in values.items() if len(sides) == 2})
    fields = {field: sides[0] for field, sides in values.items()}
    fields["activation"] = weights.import_activation(fields["activation"], name)
    return ModelConfig(
        **fields,
        **family.switches,
        pre_norm=family.pre_norm,
        embedding_norm=family.embedding_norm,
        learned_positions=family.sinusoids is None,
    )


def _network(
    folder: Path,
    name: str,
    family: Family,
    config: ModelConfig,
    rows: list[int | None],
    ties_output: bool,
    dtype: torch.dtype,
) -> Transformer:
    names = family.weight_names
    theirs = {key.removeprefix(names.prefix): tensor for key, tensor in read_weights(folder).items()}
    # A file has a tied embedding under any one of these names, or under several.
    by_stack = (names.embedding.format(stack=stack) for stack in STACKS)
    found = [theirs.pop(key, None) for key in (names.shared_embedding, *by_stack, names.output_projection)]
    shared = next((table for table in found if table is not None), None)
    if shared is None or len(shared) != config.vocab_size:
        raise CreoleMTError(
            f"{name} has no embedding of the {config.vocab_size:,} tokens that its config gives."
        )
    source, target, output = (shared if table is None else table for table in found[1:])
    if ties_output and family.may_store_stale_output:
        output = target
    bias = theirs.pop(names.output_bias, None)
    tables = weights.import_embeddings(source, target, output, bias, rows, rows, rows[UNK] or 0, config.is_t5)
    tied = "source_embedding.weight" not in tables
    config = replace(
        config, vocab_size=len(rows), tied=tied, output_bias="output_bias" in tables,
        tied_inputs=not tied and "target_embedding.weight" not in tables,
    )  # fmt: skip
    for stack in () if config.is_t5 else STACKS:
        stored = theirs.pop(names.positions.format(stack=stack), None)
        tables[f"{stack}.positions.weight"] = _positions(stored, family, config, name)
    return weights.import_network(theirs, tables, config, names, name, dtype)


def _positions(stored: Tensor | None, family: Family, config: ModelConfig, name: str) -> Tensor:
    if stored is not None:
        return stored[family.position_offset or 0 :].clone()
    if config.learned_positions:
        raise CreoleMTError(f"{name} is incomplete or not supported: it has no learned positions.")
    return weights.sinusoids(config.max_positions, config.width, marian=family.sinusoids == "marian")


def _directions(tokenizer: Any, vocabulary: Vocabulary) -> list[Pair]:
    """Without tags a model has one direction, if its files say which."""
    if vocabulary.languages:
        return []
    if vocabulary.layout_name in ("bart", "t5"):
        return [Pair("eng", "eng")]
    src, tgt = (as_language(getattr(tokenizer, side, None) or "") for side in ("source_lang", "target_lang"))
    return [Pair(src, tgt)] if src and tgt and _LANGUAGE_GROUPS.isdisjoint((src, tgt)) else []


def _source(folder: Path, name: str) -> Source:
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    try:
        licence = (metadata_load(folder / "README.md") or {}).get("license")
    except (OSError, ValueError, YAMLError):
        licence = None
    label = folder.resolve().name if Path(name).expanduser().exists() else name
    return Source(label, str(licence or UNKNOWN_LICENCE), PRETRAINED_CREDIT)


def _as_exported(network: Transformer, vocabulary: Vocabulary, record: dict[str, Any]) -> Model:
    return Model(
        network,
        replace(vocabulary, language_tags=record["languages"], layout_name=check_layout(record["layout"])),
        [Pair.parse(pair) for pair in record["directions"]],
        DecodingDefaults(**record["decoding"]),
        Provenance.from_record(record["provenance"]),
    )
