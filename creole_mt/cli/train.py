"""`train`. Its flags are made from the config's schema."""

import inspect
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import Command, option
from creole_mt.config import SCHEMA

# The groups of the help. `--help` shows the options before the bar, and `--help-all` those after it too.
_GROUPS = {
    "Data and run": "data out pair config preset vocab seed"
    " | encoding respelt_targets pair_temperature set_sampling top_k",
    "Budget and validation": "max_minutes max_steps patience validate_every dev_lines"
    " | dev_pair stop_on halve_after",
    "Model": "both_directions vocab_size encoder_layers decoder_layers width"
    " | heads ffn_width activation max_length copying_start layout length_penalty",
    "Optimization": "learning_rate batch_tokens accumulate"
    " | optimizer parameter_scaling warmup_steps weight_decay clip_norm sampled_pieces",
    "Regularization and augmentation": "dropout"
    " | inner_dropout label_smoothing r_drop r_drop_after subword_dropout made_up_names word_swaps"
    " typing_noise rare_below average_steps",
    "Fine-tuning": "init replay replay_share lora_rank new_pieces"
    " | tag borrowed_tag trim aligned_embeddings freeze_embeddings",
    "Hardware": "device precision | gradient_checkpointing cuda_graphs mergeable_batches",
    "Help": "help help_all |",
}


class TrainCommand(Command):
    def groups(self) -> dict[str, str]:
        return _GROUPS

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = {parameter.name: parameter for parameter in self.get_params(ctx)}
        for title, names in self.groups().items():
            common, _, others = names.partition("|")
            shown = (common + others if ctx.meta.get("help_all") else common).split()
            with formatter.section(title):
                formatter.write_dl([parameters[name].get_help_record(ctx) for name in shown])


def _print_all_options(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        context.meta["help_all"] = True
        print(context.get_help())
        raise typer.Exit


def _flag(name: str) -> inspect.Parameter:
    """Every flag defaults to None, so that a config file or the preset can fill it in."""
    annotation, about = SCHEMA[name]
    kind, flag, declared = (*typing.get_args(annotation), annotation)[0], name.replace("_", "-"), []
    metavar = about.metavar or {int: "N", float: "X"}.get(kind)
    if kind is bool:
        declared = [f"--{flag}/--{about.off_flag or f'no-{flag}'}"]
    if typing.get_origin(annotation) is Sequence:
        kind = list[kind]  # type: ignore[valid-type]
    typed = Annotated[kind | None, option(about.help, metavar, *declared)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=typed)


def train(
    config: Annotated[Path | None, option("A TOML file of these options. Flags override it.", "FILE")] = None,
    help_all: Annotated[
        bool,
        option("Show every option and exit.", None, "--help-all", callback=_print_all_options, is_eager=True),
    ] = False,
    **options: Any,
) -> None:
    """Train a model from scratch or from another, or resume a run.

    Options left out come from --config, then from the preset or, on resuming, from the run.

    \b
    creole-mt train --data data/hat --pair hat-eng --out runs/hat-eng --max-minutes 10
    creole-mt train --config runs/hat-eng/config.toml --out runs/again --seed 2
    creole-mt train --data data/hat --out runs/mbart --init facebook/mbart-large-50-many-to-many-mmt
    torchrun --nproc-per-node 4 -m creole_mt train --data data/hat --out runs/paper --preset paper
    """
    from creole_mt.api.train import train

    train(config=config, **options)


*_own, _ = inspect.signature(train).parameters.values()
train.__signature__ = inspect.Signature([*_own, *map(_flag, SCHEMA)])  # type: ignore[attr-defined]
train.__annotations__ = {name: one.annotation for name, one in inspect.signature(train).parameters.items()}
