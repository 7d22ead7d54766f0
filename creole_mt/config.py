"""Training settings, their presets, and which may change when a run resumes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.layouts import LAYOUTS


@dataclass(frozen=True)
class TrainConfig:
    """The defaults are the laptop preset."""

    preset: str = "laptop"
    both_directions: bool = True
    vocab_size: int | None = 4_000  # None: the whole vocabulary
    encoder_layers: int = 3
    decoder_layers: int = 2
    width: int = 256
    heads: int = 4
    ffn_width: int = 1_024
    activation: str = "relu"
    max_length: int = 256  # pieces on either side of a training pair
    copying_start: bool = True
    dropout: float | None = None  # None: by the corpus's size
    inner_dropout: bool = False  # also on attention weights and activations
    label_smoothing: float = 0.1
    sampled_pieces: int = 0  # 0: the whole softmax
    r_drop: float = 0.0
    r_drop_after: float = 0.0  # epochs
    subword_dropout: float = 0.0
    made_up_names: float | None = None  # None: by the corpus's kind
    word_swaps: float | None = None  # None: by its kind and size
    pair_temperature: float = 1.0
    average_steps: int | None = None
    optimizer: str = "muon"
    learning_rate: float = 4e-3
    warmup_steps: int = 100
    weight_decay: float = 0.1
    clip_norm: float = 1.0
    batch_tokens: int = 3_000
    accumulate: int = 1
    max_steps: int | None = None
    max_minutes: float | None = 30
    validate_every: int | None = None  # None: by the corpus's size
    stop_on: str = "bleu"
    patience: int = 4
    halve_after: tuple[int, ...] = (2,)  # validations in a row without a gain
    length_penalty: float = 1.0
    set_sampling: str = "weight"
    top_k: int = 5
    seed: int = 1
    dev_lines: int | None = None  # None: validate on all
    dev_pair: tuple[str, ...] = ()  # none: those asked for
    layout: str | None = None  # None: the parent's, else mBART-50's
    gradient_checkpointing: bool = False
    cuda_graphs: bool = True
    # These need a parent.
    tag: tuple[str, ...] = ()
    borrowed_tag: str | None = None  # for every language that the parent lacks
    trim: bool | None = None  # None: by the size of the parent's vocabulary
    freeze_embeddings: bool = False
    lora_rank: int | None = None


PRESETS = {
    "laptop": TrainConfig(),
    "gpu": TrainConfig(
        preset="gpu",
        vocab_size=8_000,
        encoder_layers=4,
        decoder_layers=4,
        batch_tokens=8_000,
        max_minutes=8,
        patience=8,
        halve_after=(3, 6),
    ),
    "paper": TrainConfig(
        preset="paper",
        both_directions=False,
        vocab_size=None,
        encoder_layers=6,
        decoder_layers=6,
        width=512,
        heads=8,
        ffn_width=2_048,
        activation="gelu",
        copying_start=False,
        dropout=0.1,
        inner_dropout=True,
        made_up_names=0.0,
        word_swaps=0.0,
        optimizer="adamw",
        learning_rate=1e-3,
        warmup_steps=16_000,
        weight_decay=1e-5,
        batch_tokens=2_048,
        accumulate=4,
        max_steps=500_000,
        max_minutes=None,
        validate_every=1_000,
        patience=20,
        halve_after=(11, 16),
        length_penalty=0.8,
    ),
}

_FEWEST_ENTRIES = 5_000
_LARGE_PARENT = 50_000_000  # parameters
_GENTLE = {
    "optimizer": "adamw", "learning_rate": 1e-4, "weight_decay": 0.01, "dropout": 0.1,
    "made_up_names": 0.0, "word_swaps": 0.0,
}  # fmt: skip
_FOR_LARGE_PARENTS: dict[str, dict[str, Any]] = {
    "laptop": {**_GENTLE, "batch_tokens": 1_024, "validate_every": 200, "dev_lines": 100},
    "gpu": {**_GENTLE, "batch_tokens": 2_048, "warmup_steps": 500, "max_minutes": 60},
}
_PAPER_FINE_TUNING: dict[str, Any] = {
    "learning_rate": 3e-5, "warmup_steps": 2_500, "batch_tokens": 512, "dropout": 0.3,
    "layout": "yanmtt-mbart", "borrowed_tag": "fr_XX", "trim": False,
}  # fmt: skip

NEED_A_PARENT = ("tag", "trim", "freeze_embeddings", "lora_rank")
MAY_CHANGE = frozenset(
    {
        "max_steps",
        "max_minutes",
        "patience",
        "validate_every",
        "learning_rate",
        "batch_tokens",
        "accumulate",
        "gradient_checkpointing",
        "cuda_graphs",
    }
)
STOPPING_METRICS = {"bleu": "BLEU", "weighted-f1": "weighted F1"}
_CHOICES: dict[str, Collection[str]] = {
    "preset": PRESETS,
    "optimizer": ("muon", "adamw"),
    "stop_on": STOPPING_METRICS,
    "set_sampling": ("weight", "best", "top-k", "uniform"),
    "layout": LAYOUTS,
}
_FRACTIONS = ("dropout", "label_smoothing", "subword_dropout", "made_up_names", "word_swaps")
_MAY_BE_ZERO = (
    "warmup_steps",
    "weight_decay",
    "seed",
    "r_drop",
    "r_drop_after",
    "sampled_pieces",
    *_FRACTIONS,
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_overrides(overrides: Mapping[str, Any]) -> None:
    for name, value in overrides.items():
        choices = _CHOICES.get(name)
        if choices and value not in choices:
            raise CreoleMTError(f"Unknown {flag(name)} {value!r}. Choose from {', '.join(choices)}.")
        if isinstance(value, (bool, str, tuple)):
            continue
        if name in _FRACTIONS and not 0 <= value < 1:
            raise CreoleMTError(f"{flag(name)} must be at least 0 and below 1, not {value}.")
        if not (0 < value < math.inf or (value == 0 and name in _MAY_BE_ZERO)):
            bound = "0 or more" if name in _MAY_BE_ZERO else "above 0"
            raise CreoleMTError(f"{flag(name)} must be {bound}, not {value}.")


def override(settings: TrainConfig, overrides: Mapping[str, Any]) -> TrainConfig:
    if overrides.keys() & {"max_steps", "max_minutes"}:
        # A budget replaces the old one of either kind: with a clock left running, steps would not be exact.
        settings = replace(settings, max_steps=None, max_minutes=None)
    settings = replace(settings, **overrides)
    if settings.width % settings.heads:
        raise CreoleMTError(f"--width {settings.width} must be a multiple of --heads {settings.heads}.")
    if settings.r_drop and settings.dropout == 0:
        raise CreoleMTError("--r-drop compares two draws of dropout, so it cannot go with --dropout 0.")
    return settings


def fine_tuning(preset: TrainConfig, parameters: int, lora: bool) -> TrainConfig:
    """The preset, for starting from a model with this many parameters."""
    if preset.preset == "paper":
        return replace(preset, **_PAPER_FINE_TUNING)
    if parameters <= _LARGE_PARENT:
        return replace(preset, learning_rate=1e-3)
    settings = replace(preset, **_FOR_LARGE_PARENTS[preset.preset])
    return replace(settings, learning_rate=5e-4) if lora else settings


def fit_to_entries(preset: TrainConfig, entries: int, pairs: int) -> TrainConfig:
    """An entry teaches its word best when that is one piece, so a dictionary gets a larger vocabulary."""
    if preset.vocab_size and entries >= max(_FEWEST_ENTRIES, pairs / 4):
        return replace(preset, vocab_size=16_000, sampled_pieces=2_500)
    return preset


def fit_to_corpus(settings: TrainConfig, tokens_per_epoch: int, has_sets: bool) -> TrainConfig:
    """Fill in the settings that depend on how often training will meet the same sentence."""
    large = tokens_per_epoch > 1_200_000
    if settings.made_up_names is None:
        settings = replace(settings, made_up_names=0.0 if has_sets else 0.1)
    if settings.word_swaps is None:
        settings = replace(settings, word_swaps=0.0 if has_sets or large else 0.5)
    if settings.dropout is None:
        on_a_laptop = 0.1 if large else 0.2 if settings.word_swaps else 0.3
        settings = replace(settings, dropout=on_a_laptop if settings.preset == "laptop" else 0.3)
    if settings.validate_every is None:
        two_epochs = 2 * tokens_per_epoch / (settings.batch_tokens * settings.accumulate)
        settings = replace(settings, validate_every=min(max(50 * round(two_epochs / 50), 100), 500))
    return settings
