"""Training: start, fine-tune or resume a run."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, cast

from creole_mt.config import TrainConfig, merge, read_config
from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.model.locate import BEST
from creole_mt.training.state import DevScores, StopReason, TrainProgress
from creole_mt.utils.arguments import PathLike, argument, check_type, refuse_unknown
from creole_mt.utils.clock import running_clock
from creole_mt.utils.languages import Pair

_Parameters = ParamSpec("_Parameters")
_Callback = Callable[[TrainProgress], bool | None]


@dataclass(frozen=True)
class TrainResult:
    """How a run ended. It also serves as the path of the run, wherever a model is asked for."""

    run: Path
    model: Path  # the best model's folder, inside the run's
    directions: list[str]  # such as "hat-eng"; the first is the model's default
    step: int
    stop_reason: StopReason
    best_step: int
    dev_scores: DevScores | None  # of the best model; None without a dev set, or before any validation
    config: TrainConfig  # resolved
    parent_scores: DevScores | None = None  # before fine-tuning, on the same dev sets
    warnings: tuple[str, ...] = ()  # if the model is worse than its parent, or no better than copying

    def __fspath__(self) -> str:
        return str(self.run)


@dataclass(frozen=True, kw_only=True)
class _Arguments(TrainConfig):
    config: PathLike | None = None
    callback: _Callback | None = None


def _with_keywords_of(
    schema: Callable[_Parameters, object],
) -> Callable[[Callable[..., TrainResult]], Callable[_Parameters, TrainResult]]:
    """Show type checkers and `help` every option, without writing the schema a second time."""

    def decorate(function: Callable[..., TrainResult]) -> Callable[_Parameters, TrainResult]:
        signature = inspect.signature(schema).replace(return_annotation=TrainResult)
        cast(Any, function).__signature__ = signature
        return function

    return decorate


@_with_keywords_of(_Arguments)
def train(
    *positional: object, config: PathLike | None = None, callback: _Callback | None = None, **keywords: Any
) -> TrainResult:
    """Train a model from scratch or from another, or resume the run in `out`.

    The keywords are the flags of `creole-mt train`. They override the TOML file `config`, which overrides the
    preset. `callback` is given a `TrainProgress` after each step and each validation. If it returns True, the
    run is saved and stops, and the same call resumes it.
    """
    if positional:
        raise CreoleMTError("train() takes keywords only, such as data= and out=.")
    refuse_unknown(keywords, inspect.signature(train).parameters, "argument")
    check_type(argument("config"), config, PathLike | None)
    check_type(argument("callback"), callback, _Callback | None)
    options = merge(read_config(config) if config else {}, keywords)
    if missing := [argument(name) for name in ("data", "out") if not options.get(name)]:
        raise CreoleMTError(f"Give {' and '.join(missing)}, here or in a {argument('config')} file.")
    with running_clock() as clock:
        corpus = Corpus(Path(options["data"]), options.get("encoding", TrainConfig.encoding))
        pairs = choose_pairs(corpus, options.get("pair", ()))

        # These import torch, which takes seconds.
        from creole_mt.training.data.parallel_text import ParallelText
        from creole_mt.training.setup import run_training

        text = ParallelText(corpus, pairs)
        resolved, state, reason = run_training(options, text, callback, clock)
    run, directions = Path(options["out"]), list(dict.fromkeys(map(str, text.directions(resolved))))
    return TrainResult(
        run, run / BEST, directions, state.step, reason, state.best_step, state.best_scores, resolved,
        state.parent_scores, tuple(state.warnings),
    )  # fmt: skip


def choose_pairs(corpus: Corpus, names: Sequence[str]) -> list[Pair]:
    """The pairs named and, for `all` or no name, the corpus's others."""
    if not names and len(corpus.pairs) > 1:
        raise CreoleMTError(
            f"Choose a {argument('pair')}, or give {argument('pair', 'all')}: "
            f"{corpus.folder} has {', '.join(map(str, corpus.pairs))}."
        )
    pairs = [Pair.parse(name) for name in names if name != "all"]
    if not names or "all" in names:
        pairs += [one for one in corpus.pairs if one not in pairs and one.reverse not in pairs]
    return pairs
