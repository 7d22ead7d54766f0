"""Importing a fairseq Transformer checkpoint, with no fairseq installed."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from torch import Tensor

from creole_mt.data.catalogue import FAIRSEQ_CREDIT, Source
from creole_mt.data.corpus import UNKNOWN_LICENCE
from creole_mt.errors import CreoleMTError
from creole_mt.interop.checkpoints import read_pickled, require_tensors
from creole_mt.interop.families.bart import POSITION_OFFSET, WEIGHT_NAMES
from creole_mt.interop.families.family import STACKS
from creole_mt.interop.to_fairseq import TAGGED_TASK
from creole_mt.interop.weights import (
    import_activation,
    import_embeddings,
    import_network,
    require_symmetric,
    sinusoids,
)
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import DecodingDefaults, Model, Provenance
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.slicing import read_vocabulary
from creole_mt.tokenization.tokenizers import SentencePieceTokenizer
from creole_mt.tokenization.vocabulary import SPECIALS, UNK, Vocabulary
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, as_language, language
from creole_mt.utils.storage import interpreting
from creole_mt.utils.text import read_raw_lines

_UNSUPPORTED = ("no_token_positional_embeddings", "cross_self_attention", "lang_tok_replacing_bos_eos")
_MAX_POSITIONS = 1_024  # of a fixed table; fairseq lets it be any size


def load_fairseq(
    checkpoint: Path, dictionaries: Sequence[Path], spm_files: Sequence[Path], pair: Pair | None
) -> Model:
    """`dictionaries` and `spm_files` are the source's and the target's, which may be the same."""
    state = read_pickled(checkpoint)
    if not isinstance(state.get("model"), dict) or not (state.get("cfg") or state.get("args")):
        raise CreoleMTError(f"{checkpoint} is not a fairseq checkpoint.")
    settings, weights = _settings(state), dict(state["model"])
    require_tensors(weights, checkpoint)
    if (
        "encoder.layers.0.self_attn.q_proj.weight" not in weights
        or "decoder.embed_tokens.weight" not in weights
    ):
        raise CreoleMTError(f"{checkpoint} is not an encoder-decoder Transformer of fairseq 0.10 or later.")
    if option := next((name for name in _UNSUPPORTED if settings.get(name)), None):
        raise CreoleMTError(
            f"{checkpoint} was trained with --{option.replace('_', '-')}, which is not supported."
        )

    tags = _language_tags(settings, checkpoint)
    sides = [[*SPECIALS, *_read_dictionary(path), *tags.values()] for path in dictionaries]
    for path, tokens, stack in zip(dictionaries, sides, STACKS, strict=True):
        if len(tokens) != (rows := len(weights[f"{stack}.embed_tokens.weight"])):
            raise CreoleMTError(
                f"{path} gives {len(tokens):,} tokens, but the checkpoint's {stack} has {rows:,}."
            )
    vocabulary = _vocabulary(sides, dictionaries, spm_files, tags)
    with interpreting(checkpoint):
        network = _network(weights, settings, sides, vocabulary, str(checkpoint))
    provenance = Provenance([Source(checkpoint.name, UNKNOWN_LICENCE, FAIRSEQ_CREDIT)], [])
    directions = _directions(settings, pair, vocabulary, dictionaries)
    return Model(network, vocabulary, directions, DecodingDefaults.for_foreign(network.config), provenance)


def _settings(state: Mapping[str, Any]) -> dict[str, Any]:
    """Under their flags' names, whether fairseq kept them in a Namespace or in nested groups."""

    def as_dict(group: Any) -> dict[str, Any]:
        return vars(group) if isinstance(group, Namespace) else dict(group or {})

    groups = as_dict(state.get("cfg"))
    task, model = as_dict(groups.get("task")), as_dict(groups.get("model") or state.get("args"))
    nested = {f"{stack}_{key}": value for stack in STACKS for key, value in as_dict(model.get(stack)).items()}
    settings = {"task": task.get("_name")}
    for group in (task, nested, model):
        settings |= {key: value for key, value in group.items() if value is not None}
    return settings


def _as_list(value: str | Sequence[str]) -> list[str]:
    return value.split(",") if isinstance(value, str) else list(value)


def _language_tags(settings: Mapping[str, Any], checkpoint: Path) -> dict[str, str]:
    """The tokens that the task adds after the dictionary's."""
    if settings["task"] == "translation":
        return {}
    tagged = (
        settings.get("encoder_langtok") == "src" and settings.get("decoder_langtok") and settings.get("langs")
    )
    if settings["task"] != TAGGED_TASK or not tagged:
        raise CreoleMTError(
            f"{checkpoint} has the task {settings['task']}. Supported are translation, and {TAGGED_TASK} "
            "with --langs, --encoder-langtok src and --decoder-langtok."
        )
    return {language(code.partition("_")[0]): f"__{code}__" for code in _as_list(settings["langs"])}


def _read_dictionary(path: Path) -> list[str]:
    tokens = []
    for number, line in enumerate(read_raw_lines(path), 1):
        entry = line.removeprefix("\ufeff") if number == 1 else line
        token, _, count = entry.rstrip().removesuffix(" #fairseq:overwrite").rpartition(" ")
        if token and count.lstrip("-").isdecimal():
            tokens.append(token)
        elif entry.strip():
            raise CreoleMTError(f"{path}, line {number}: a fairseq dictionary has lines of `token count`.")
    return tokens


def _vocabulary(
    sides: Sequence[list[str]], dictionaries: Sequence[Path], spm_files: Sequence[Path], tags: dict[str, str]
) -> Vocabulary:
    tokenizers = {path: SentencePieceTokenizer(read_vocabulary(path)) for path in spm_files}
    tokens = dict.fromkeys(chain(*sides))
    # fairseq pads a dictionary to a multiple of eight.
    not_text = [token for token in tokens if token.startswith("madeupword") or token in tags.values()]
    for side, dictionary, path in zip(sides, dictionaries, spm_files, strict=True):
        text = set(side).difference(SPECIALS, not_text)
        if (unknown := len(text.difference(tokenizers[path].pieces))) > len(text) / 10:
            raise CreoleMTError(
                f"{path} lacks {unknown:,} of the {len(text):,} pieces in {dictionary}. "
                "Give the SentencePiece model that the training text was tokenized with."
            )
    pieces = [token for token in tokens if token not in not_text]
    return Vocabulary(list(tokenizers.values()), pieces, not_text, tags, "mbart" if tags else "fairseq")


def _network(
    weights: dict[str, Tensor],
    settings: Mapping[str, Any],
    sides: Sequence[list[str]],
    vocabulary: Vocabulary,
    origin: str,
) -> Transformer:
    def both(name: str) -> list[Any]:
        return [settings.get(f"{stack}_{name}", False) for stack in STACKS]

    require_symmetric(origin, **{name: both(name) for name in ("attention_heads", "normalize_before")})
    source, target = (weights.pop(f"{stack}.embed_tokens.weight") for stack in STACKS)
    output = weights.pop("decoder.output_projection.weight", target)
    row_of_token = ({token: row for row, token in enumerate(side)} for side in sides)
    source_rows, target_rows = ([rows.get(token) for token in vocabulary.tokens] for rows in row_of_token)
    tables = import_embeddings(source, target, output, None, source_rows, target_rows, UNK)

    width, offset = source.shape[1], POSITION_OFFSET
    learned = [weights.pop(f"{stack}.embed_positions.weight", None) for stack in STACKS]
    count = min((len(table) - offset for table in learned if table is not None), default=_MAX_POSITIONS)
    for stack, table in zip(STACKS, learned, strict=True):
        positions = sinusoids(count, width) if table is None else table[offset : offset + count].clone()
        tables[f"{stack}.positions.weight"] = positions

    encoders, decoders = (sum(k.startswith(s) and k.endswith(".fc1.bias") for k in weights) for s in STACKS)
    config = ModelConfig(
        len(vocabulary), encoders, decoders, width, settings["encoder_attention_heads"],
        len(weights["encoder.layers.0.fc1.bias"]),
        import_activation(settings.get("activation_fn", "relu"), origin), count,
        pre_norm=both("normalize_before")[0],
        embedding_norm="encoder.layernorm_embedding.weight" in weights,
        scale_embedding=not settings.get("no_scale_embedding"),
        learned_positions=any(table is not None for table in learned),
        tied="source_embedding.weight" not in tables,
        output_bias="output_bias" in tables,
    )  # fmt: skip
    return import_network(weights, tables, config, WEIGHT_NAMES, origin)


def _directions(
    settings: Mapping[str, Any], pair: Pair | None, vocabulary: Vocabulary, dictionaries: Sequence[Path]
) -> list[Pair]:
    if vocabulary.languages:
        codes = (name.split("-") for name in _as_list(settings["lang_pairs"]))
        trained = [Pair(*(language(code.partition("_")[0]) for code in two)) for two in codes]
    else:
        given = [settings.get(f"{side}_lang") for side in ("source", "target")]
        if not all(given) and dictionaries[0] != dictionaries[1]:  # fairseq too goes by file names then
            given = [
                path.stem.removeprefix("dict.") if path.match("dict.*.txt") else "" for path in dictionaries
            ]
        src, tgt = (as_language(code or "") for code in given)
        # Many runs name their sides src and tgt, which says nothing.
        trained = [Pair(src, tgt)] if src and tgt and src != "src" else []
    if not trained and not pair:
        raise CreoleMTError(
            f"The checkpoint does not name its languages: give {argument('pair')}, such as hat-eng."
        )
    if pair and pair not in trained and (vocabulary.languages or pair.reverse in trained):
        raise CreoleMTError(
            f"{argument('pair', pair)} does not fit: the checkpoint has {', '.join(map(str, trained))}."
        )
    if pair and not vocabulary.languages:
        return [pair]
    return sorted(trained, key=lambda one: one != pair)
