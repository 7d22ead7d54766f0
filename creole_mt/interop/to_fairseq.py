"""Exporting a model as a checkpoint and dictionaries that fairseq-interactive runs."""

from pathlib import Path
from typing import Any

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.interop.families.bart import POSITION_OFFSET, WEIGHT_NAMES
from creole_mt.interop.families.family import STACKS
from creole_mt.interop.weights import export_weights
from creole_mt.model.io import Model
from creole_mt.tokenization.tokenizers import SentencePieceTokenizer
from creole_mt.tokenization.vocabulary import EOS, SPECIALS
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import write_lines

# The fairseq task that can put a tag before the source, and force one as the first output.
TAGGED_TASK = "translation_multi_simple_epoch"


def _task(model: Model, pair: Pair) -> dict[str, Any]:
    """fairseq's options for this model's layout."""
    vocabulary = model.vocabulary
    if vocabulary.layout_name == "fairseq":
        return {"task": "translation"}
    if vocabulary.layout_name not in ("mbart", "yanmtt-mbart"):
        raise CreoleMTError(f"No fairseq task has this model's token layout, {vocabulary.layout_name}.")
    forced = vocabulary.layout_name == "mbart"
    pairs = list(dict.fromkeys([pair, *model.directions])) if forced else [pair]
    return {
        "task": TAGGED_TASK,
        "langs": ",".join(sorted({code for one in pairs for code in one})),
        "lang_pairs": ",".join(map(str, pairs)),
        "encoder_langtok": "src",
        **({"decoder_langtok": True} if forced else {}),
    }


def command(model: Model, pair: Pair) -> str:
    """What translates with the export, from inside its folder."""
    options = {**_task(model, pair), "source_lang": pair.src, "target_lang": pair.tgt}
    flags = (f"--{name.replace('_', '-')} {value}".removesuffix(" True") for name, value in options.items())
    files = "--path model.pt --bpe sentencepiece --sentencepiece-model sentencepiece.model"
    return f"fairseq-interactive . {files} {' '.join(flags)}"


def write(model: Model, pair: Pair, folder: Path) -> None:
    vocabulary, config, task = model.vocabulary, model.network.config, _task(model, pair)
    if not isinstance(vocabulary.tokenizers[0], SentencePieceTokenizer):
        raise CreoleMTError(f"{argument('to', 'fairseq')} needs a model with a SentencePiece vocabulary.")
    if config.is_t5:
        raise CreoleMTError("fairseq has no architecture for T5.")
    if config.output_bias:
        raise CreoleMTError("fairseq's Transformer has no output bias, and this model needs one.")
    ours = model.network.state_dict()
    # fairseq adds a row for each of --langs after the dictionary's.
    tagged = task["langs"].split(",") if "langs" in task else []
    rows = [*range(vocabulary.piece_count), *map(vocabulary.tag, tagged)]
    output = source = target = ours["embedding.weight"][rows]
    if not config.tied:
        source, target = ours["source_embedding.weight"][rows], ours["target_embedding.weight"][rows]
    if (start := vocabulary.target_prefix(pair)[0]) != EOS:
        # fairseq's decoder always starts from </s>, and never reads it again.
        target = target.clone()
        target[EOS] = model.network.embed_target(torch.tensor(start)).detach()

    weights = export_weights(ours, config, WEIGHT_NAMES, POSITION_OFFSET)
    weights |= {"encoder.embed_tokens.weight": source, "decoder.embed_tokens.weight": target}
    weights["decoder.output_projection.weight"] = output
    # Without a version, fairseq takes a checkpoint for an old one and drops its final norms.
    weights |= {f"{stack}.version": torch.tensor([3.0]) for stack in STACKS}
    checkpoint = {
        # Plain data, so that any torch loads it with no need to trust it.
        "cfg": {"model": _settings(model, tied=target is output), "task": {"_name": task["task"], **task}},
        "model": weights,
        "optimizer_history": [{"optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 0}],
        "extra_state": {"train_iterator": {"epoch": 1}},
    }
    with (folder / "model.pt").open("wb") as file:  # Given a path, torch would not say that the disk is full.
        torch.save(checkpoint, file)
    for code in tagged or pair:
        write_lines(
            folder / f"dict.{code}.txt", (f"{piece} 1" for piece in vocabulary.pieces[len(SPECIALS) :])
        )
    (folder / "sentencepiece.model").write_bytes(vocabulary.tokenizers[0].serialized)


def _settings(model: Model, tied: bool) -> dict[str, Any]:
    config = model.network.config
    each_stack = {
        "embed_dim": config.width,
        "ffn_embed_dim": config.ffn_width,
        "attention_heads": config.heads,
        "normalize_before": config.pre_norm,
        "learned_pos": True,
    }
    return {
        "_name": "transformer",
        "arch": "transformer",
        **{f"{stack}_{name}": value for stack in STACKS for name, value in each_stack.items()},
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "activation_fn": config.activation.replace("tanh", "accurate"),
        "layernorm_embedding": config.embedding_norm,
        "no_scale_embedding": not config.scale_embedding,
        "share_all_embeddings": tied,
        "max_source_positions": config.max_positions,
        "max_target_positions": config.max_positions,
    }
