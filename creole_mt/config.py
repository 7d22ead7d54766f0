"""The training config: its schema, its TOML files, and the resolver (defaults < preset < file < flags)."""

import json
import math
import os
import sys
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.layouts import LAYOUTS
from creole_mt.utils.arguments import (
    PathLike,
    argument,
    as_list,
    as_path,
    check_type,
    naming_flags,
    refuse_unknown,
)
from creole_mt.utils.languages import Pair, parse_tags

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Option:
    """What the schema knows of a field besides its type. The command line's flags are made from this."""

    help: str
    metavar: str | None = None
    choices: Collection[str] = ()
    minimum: float | None = None  # without one, a number must be above 0
    maximum: float = math.inf
    is_probability: bool = False  # at least 0 and below 1
    off_flag: str | None = None  # of a switch, where it is not `no-NAME`


def _probability(help: str) -> Option:
    return Option(help, "P", is_probability=True)


ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "swish")
STOPPING_METRICS = {"bleu": "BLEU", "weighted-f1": "weighted F1"}


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Every option of `train`, under the one name that it has as a flag, a keyword and a TOML key."""

    # What to train on, and where. These hold for one call, so a preset cannot set them.
    data: Annotated[PathLike | None, Option("A corpus folder, or a CreoleM2M folder.", "CORPUS")] = None
    out: Annotated[PathLike | None, Option("The run folder. The same one again resumes.", "RUN")] = None
    pair: Annotated[
        Sequence[str],
        Option("Repeatable, or all. The first is the model's default.  [default: the only one]", "SRC-TGT"),
    ] = ()
    vocab: Annotated[PathLike | None, Option("A vocabulary to slice.  [default: build one]", "FILE")] = None
    init: Annotated[
        PathLike | None, Option("Fine-tune this run, model, or transformers folder or name.", "MODEL")
    ] = None
    replay: Annotated[
        PathLike | None, Option("A corpus to replay in fine-tuning.  [default: the parent's]", "CORPUS")
    ] = None
    encoding: Annotated[str, Option("Encoding of the corpus, such as cp1252 or utf-16.", "NAME")] = "utf-8"
    device: Annotated[str | None, Option("cpu, cuda or cuda:N.  [default: cuda if any]", "NAME")] = None
    precision: Annotated[str | None, Option("fp32, bf16 or fp16.  [default: by the device]", "NAME")] = None

    preset: Annotated[str, Option("laptop, gpu, paper or a TOML file.  [default: by the device]", "NAME")] = (
        "laptop"
    )
    seed: Annotated[int, Option("For the weights, the data order and dropout.", minimum=0)] = 1

    # The model.
    both_directions: Annotated[bool, Option("Also learn each pair in reverse.", off_flag="one-direction")] = (
        True
    )
    vocab_size: Annotated[int, Option("Pieces that the model keeps; 0 keeps all.", minimum=0)] = 4_000
    encoder_layers: Annotated[int, Option("Encoder depth. Fine-tuning can lower it.")] = 3
    decoder_layers: Annotated[int, Option("Decoder depth. Fine-tuning can lower it.")] = 2
    width: Annotated[int, Option("Model width.")] = 256
    heads: Annotated[int, Option("Attention heads.")] = 4
    ffn_width: Annotated[int, Option("Feed-forward width.")] = 1_024
    activation: Annotated[str, Option("relu, gelu, gelu_tanh or swish.", "NAME", ACTIVATIONS)] = "relu"
    max_length: Annotated[int, Option("Skip pairs with more pieces on a side.", maximum=4_096)] = 256
    copying_start: Annotated[bool, Option("Initialize cross-attention to nearly copy the source.")] = True
    layout: Annotated[
        str | None, Option("Where language tags stand: mbart, yanmtt-mbart or yanmtt.", "NAME", LAYOUTS)
    ] = None
    length_penalty: Annotated[float, Option("The model's default when decoding.", minimum=0, maximum=10)] = (
        1.0
    )

    # Regularization and data augmentation. `fit_to_corpus` fills in those that are None.
    dropout: Annotated[float | None, _probability("Dropout rate.")] = None
    inner_dropout: Annotated[bool, Option("Apply dropout to attention weights and activations too.")] = False
    label_smoothing: Annotated[float, _probability("Probability spread over all pieces.")] = 0.1
    r_drop: Annotated[float, Option("R-Drop's alpha. Each batch then runs twice.", minimum=0)] = 0.0
    r_drop_after: Annotated[float, Option("Epochs before R-Drop begins.", minimum=0)] = 0.0
    subword_dropout: Annotated[float, _probability("Probability that a piece is cut in two.")] = 0.0
    made_up_names: Annotated[
        float | None, _probability("Share of pairs whose names and numbers are replaced, to teach copying.")
    ] = None
    word_swaps: Annotated[
        float | None, _probability("Probability of replacing a word and its translation with another pair.")
    ] = None
    typing_noise: Annotated[
        float | None,
        _probability("Share of sources retyped as people type: no accents, other case, and so on."),
    ] = None
    average_steps: Annotated[
        int | None, Option("Keep an EMA of the weights, over about this many steps.", minimum=2)
    ] = None
    rare_below: Annotated[
        int, Option("Look up source words rarer than this, in a million, in a lexicon; 0 is off.", minimum=0)
    ] = 0

    # Sampling the training data.
    respelt_targets: Annotated[
        float,
        Option(
            "The weight of pairs whose target is respelt text; 0 leaves them out.", minimum=0, maximum=100
        ),
    ] = 1.0
    pair_temperature: Annotated[
        float, Option("Above 1, small pairs are sampled more often than their size asks.", minimum=1)
    ] = 1.0
    set_sampling: Annotated[
        str,
        Option(
            "How to draw from an accepted set: weight, best, top-k or uniform.",
            "NAME",
            ("weight", "best", "top-k", "uniform"),
        ),
    ] = "weight"
    top_k: Annotated[int, Option("The k of top-k sampling from accepted sets.")] = 5

    # Optimization.
    optimizer: Annotated[str, Option("muon or adamw.", "NAME", ("muon", "adamw"))] = "muon"
    learning_rate: Annotated[float, Option("The peak learning rate.")] = 4e-3
    parameter_scaling: Annotated[
        bool, Option("Make the rate relative to the size of each row of weights, as Adafactor does.")
    ] = False
    warmup_steps: Annotated[int, Option("Steps to reach the peak learning rate.", minimum=0)] = 100
    weight_decay: Annotated[float, Option("Decoupled weight decay.", minimum=0)] = 0.1
    clip_norm: Annotated[float, Option("Largest gradient norm.")] = 1.0
    batch_tokens: Annotated[int, Option("Tokens on either side of a batch.")] = 3_000
    accumulate: Annotated[int, Option("Batches to accumulate gradients over.")] = 1
    sampled_pieces: Annotated[
        int, Option("On a CPU, a sampled softmax with this many negative pieces; 0 is off.", minimum=0)
    ] = 0

    # The budget, validation and early stopping.
    max_steps: Annotated[int | None, Option("A budget in optimizer steps, which resumes exactly.")] = None
    max_minutes: Annotated[float | None, Option("A budget in running time, resumes included.", "M")] = 30
    validate_every: Annotated[int | None, Option("Steps between validations.")] = None
    patience: Annotated[int, Option("Stop after this many validations with no gain.")] = 4
    halve_after: Annotated[
        Sequence[int], Option("Halve the learning rate after this many validations with no gain. Repeatable.")
    ] = (2,)
    stop_on: Annotated[str, Option("bleu or, for accepted sets, weighted-f1.", "NAME", STOPPING_METRICS)] = (
        "bleu"
    )
    dev_lines: Annotated[int | None, Option("Validate on an even sample of each dev set.")] = None
    dev_pair: Annotated[
        Sequence[str], Option("Validate on this direction. Repeatable.  [default: each pair]", "SRC-TGT")
    ] = ()

    # Fine-tuning.
    replay_share: Annotated[float, _probability("Share of the parent's text in training; 0 is off.")] = 0.0
    tag: Annotated[
        Sequence[str],
        Option("Put a language under a tag of the parent's: hat=fr_XX. Repeatable.", "CODE=TAG"),
    ] = ()
    borrowed_tag: Annotated[str | None, Option("The tag of each language that the parent lacks.", "TAG")] = (
        None
    )
    trim: Annotated[bool | None, Option("Drop the parent's unused pieces.  [default: if over 100,000]")] = (
        None
    )
    new_pieces: Annotated[
        int, Option("Add up to this many pieces, learnt from the text that is not English.", minimum=0)
    ] = 0
    aligned_embeddings: Annotated[
        bool, Option("Start a new language's pieces from their English translations; for the T5 family.")
    ] = False
    freeze_embeddings: Annotated[bool, Option("Of the embeddings, train only the new rows.")] = False
    lora_rank: Annotated[int | None, Option("Train only LoRA adapters, merged on saving.", maximum=1_024)] = (
        None
    )

    # Memory and speed. These do not change what is learnt.
    gradient_checkpointing: Annotated[bool, Option("Use less memory and more time.")] = False
    cuda_graphs: Annotated[bool, Option("Replay each step as CUDA graphs.")] = True
    mergeable_batches: Annotated[
        int, Option("A GPU with room runs accumulated batches as one, if there are at most this many.")
    ] = 1


# Each field's type and Option.
SCHEMA: dict[str, tuple[Any, Option]] = {
    name: typing.get_args(hint)
    for name, hint in typing.get_type_hints(TrainConfig, include_extras=True).items()
}
PER_CALL = ("data", "out", "pair", "vocab", "init", "replay", "encoding", "device", "precision")
MAY_CHANGE_ON_RESUME = (
    "max_steps", "max_minutes", "patience", "validate_every", "learning_rate", "batch_tokens", "accumulate",
    "gradient_checkpointing", "cuda_graphs", "mergeable_batches",
)  # fmt: skip
NEED_A_PARENT = (
    "replay", "replay_share", "tag", "borrowed_tag", "trim", "new_pieces", "aligned_embeddings",
    "freeze_embeddings", "lora_rank",
)  # fmt: skip
_PATHS = ("data", "out", "vocab", "init", "replay")
_TOKENS_A_MINUTE = 250_000  # what the default model trains on, with two fast cores
_BUDGETS = ("max_steps", "max_minutes")

PRESETS = {name: Path(__file__).with_name("presets") / f"{name}.toml" for name in ("laptop", "gpu", "paper")}
# A preset's tables. Each applies over those before it, when a new run is in that situation.
PRESET_TABLES = (
    "dictionary", "lexifier", "fine_tuning", "replaying", "new_language", "large_parent", "t5",
    "large_parent_lora",
)  # fmt: skip


def resolve(*layers: Mapping[str, Any]) -> TrainConfig:
    """The defaults, then the preset that the layers name, then each layer in turn."""
    options = merge(*layers)
    return override(load_preset(options.get("preset", TrainConfig.preset)), options)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options of all layers. A later one wins, and None stands for an option left out."""
    merged: dict[str, Any] = {}
    for layer in layers:
        refuse_unknown(layer, SCHEMA, "option")
        options = {name: _checked(name, value) for name, value in layer.items() if value is not None}
        if options.keys() & _BUDGETS:
            merged = {name: value for name, value in merged.items() if name not in _BUDGETS}
        merged |= options
    return merged


def override(config: TrainConfig, options: Mapping[str, Any]) -> TrainConfig:
    """`config` with the options from `merge`, if they can go together."""
    config = _replace(config, options)
    if not config.init and options.keys() & {"width", "heads"}:  # a parent's heads may have their own size
        check_heads(config)
    if config.r_drop and config.dropout == 0:
        raise CreoleMTError(
            f"{argument('r_drop')} compares two draws of dropout, "
            f"so it cannot go with {argument('dropout', 0)}."
        )
    if config.init and config.vocab:
        raise CreoleMTError(
            f"{argument('vocab')} cannot go with {argument('init')}, whose model has a vocabulary already."
        )
    return config


def check_heads(config: TrainConfig) -> None:
    if config.width % config.heads:
        width, heads = argument("width", config.width), argument("heads", config.heads)
        raise CreoleMTError(f"{width} must be a multiple of {heads}.")


def _replace(config: TrainConfig, options: Mapping[str, Any]) -> TrainConfig:
    if options.keys() & _BUDGETS:
        # A budget replaces the old one of either kind: with a clock left running, steps would not be exact.
        config = replace(config, max_steps=None, max_minutes=None)
    return replace(config, **options)


def load_preset(preset: str, situations: Collection[str] = ()) -> TrainConfig:
    """The defaults, under a preset and those of its tables that `situations` names."""
    path = PRESETS.get(preset, Path(preset))
    content = read_toml(path)
    refuse_unknown(content, [*SCHEMA, *PRESET_TABLES], f"key of {path},")
    tables = {name: content.pop(name, {}) for name in PRESET_TABLES}
    config = TrainConfig(preset=preset)
    for name, table in {"": content, **tables}.items():
        check_type(f"[{name}] in {path}", table, Mapping[str, Any])
        options = _checked_file(table, path)
        if misplaced := sorted(options.keys() & {*PER_CALL, "preset"}):
            raise CreoleMTError(f"{path}: a preset cannot set `{misplaced[0]}`. A config file can.")
        if not name or name in situations:
            config = _replace(config, options)
    return config


def fit_to_corpus(config: TrainConfig, tokens_per_epoch: int, has_accepted_sets: bool) -> TrainConfig:
    """Fill in the options that depend on how often training will meet the same sentence."""
    large = tokens_per_epoch > 1_200_000
    if has_accepted_sets:  # they mix with no other text
        config = replace(config, replay_share=0.0)
    if config.made_up_names is None:
        config = replace(config, made_up_names=0.0 if has_accepted_sets else 0.1)
    if config.typing_noise is None:
        config = replace(config, typing_noise=0.0 if has_accepted_sets else 0.15)
    if config.word_swaps is None:
        config = replace(config, word_swaps=0.0 if has_accepted_sets or large else 0.5)
    budget = (config.max_minutes or math.inf) * _TOKENS_A_MINUTE
    budget = min(budget, (config.max_steps or math.inf) * config.batch_tokens * config.accumulate)
    if config.dropout is None and large and budget < 2 * tokens_per_epoch and not config.r_drop:
        config = replace(config, dropout=0.0)  # Text that is read so seldom is not learnt by heart.
    if config.dropout is None:
        config = replace(config, dropout=0.1 if large else 0.2 if config.word_swaps else 0.3)
    if config.validate_every is None:
        two_epochs = 2 * tokens_per_epoch / (config.batch_tokens * config.accumulate)
        config = replace(config, validate_every=min(max(50 * round(two_epochs / 50), 100), 500))
    return config


def without_effect(config: TrainConfig, on_gpu: bool, has_dev_set: bool) -> dict[str, str]:
    """The options that change nothing in this run, each with the reason."""
    rules = [
        (["r_drop_after"], not config.r_drop, f"without {argument('r_drop')}"),
        (["top_k"], config.set_sampling != "top-k", f"without {argument('set_sampling', 'top-k')}"),
        (["copying_start"], config.init, f"with {argument('init')}, whose weights are kept"),
        (["inner_dropout"], config.dropout == 0, f"with {argument('dropout', 0)}"),
        (["freeze_embeddings"], config.lora_rank, f"with {argument('lora_rank')}, which freezes them anyway"),
        (["sampled_pieces"], on_gpu, "on a GPU"),
        (["cuda_graphs", "mergeable_batches"], not on_gpu, "on a CPU"),
        (["patience", "halve_after", "dev_lines"], not has_dev_set, "without a dev set"),
    ]
    return {name: reason for names, applies, reason in rules if applies for name in names}


def describe_option(name: str, value: Any) -> str:
    """An option and its value, as the caller would write them."""
    if value is False:
        return argument(name, value, flag=SCHEMA[name][1].off_flag or f"no-{name}")
    return argument(name, " ".join(map(str, value)) if isinstance(value, tuple) else value)


def read_config(path: PathLike) -> dict[str, Any]:
    """The checked options of a config file."""
    return _checked_file(read_toml(path), path)


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(as_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CreoleMTError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise CreoleMTError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def to_toml(config: TrainConfig, leave_out: Iterable[str] = ()) -> str:
    """A config file with every option that has a value. JSON spells these values as TOML does."""
    values = {name: getattr(config, name) for name in SCHEMA if name not in leave_out}
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
        for name, value in values.items()
        if value is not None
    )


def _checked_file(content: Mapping[str, Any], path: PathLike) -> dict[str, Any]:
    try:
        with naming_flags(False):
            return merge(content)
    except CreoleMTError as error:
        raise CreoleMTError(f"{path}: {error}") from None


def _checked(name: str, value: Any) -> Any:
    """The value in the one form that is stored and compared, if it has the right type and range."""
    annotation, option = SCHEMA[name]
    if typing.get_origin(annotation) is not Sequence:
        return _checked_value(name, value, annotation, option)
    items = [_checked_value(name, item, typing.get_args(annotation)[0], option) for item in as_list(value)]
    if name == "tag":
        items = [f"{code}={tag}" for code, tag in parse_tags(items).items()]
    elif name in ("pair", "dev_pair"):
        items = ["all" if name == "pair" and one.lower() == "all" else str(Pair.parse(one)) for one in items]
    return tuple(dict.fromkeys(items))


def _checked_value(name: str, value: Any, annotation: Any, option: Option) -> Any:
    if name == "preset":
        return _preset_name(value)
    check_type(argument(name), value, annotation)
    kinds = typing.get_args(annotation) or (annotation,)
    if bool in kinds:
        return bool(value)
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if name in _PATHS and text.startswith("~"):  # neither Python nor a TOML file has a shell to expand it
            text = str(as_path(text))
        if option.choices and text.lower() not in option.choices:
            raise CreoleMTError(
                f"Unknown {argument(name)} {text!r}. Choose from {', '.join(option.choices)}."
            )
        return text.lower() if option.choices else text
    if option.is_probability:
        fits, bounds = 0 <= value < 1, "at least 0 and below 1"
    elif option.minimum is None:
        fits, bounds = value > 0, "above 0"
    else:
        fits, bounds = value >= option.minimum, f"{option.minimum} or more"
    if not fits or value > option.maximum or value == math.inf:
        bounds += f", and at most {option.maximum:,}" if option.maximum < math.inf else ""
        raise CreoleMTError(f"{argument(name)} must be {bounds}, not {value}.")
    return int(value) if int in kinds else float(value)


def _preset_name(value: Any) -> str:
    """A built-in preset's name, or the absolute path of a user's."""
    check_type(argument("preset"), value, PathLike)
    name = os.fspath(value)
    if name.lower() in PRESETS:
        return name.lower()
    if not name.lower().endswith(".toml"):
        raise CreoleMTError(
            f"Unknown {argument('preset')} {name!r}. Choose from {', '.join(PRESETS)}, or name a .toml file."
        )
    return str(as_path(name).resolve())
