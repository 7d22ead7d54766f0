"""`recipe`. A recipe's flags are parsed by the definitions of the commands that it runs."""

import inspect
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from creole_mt.cli import prepare, staple, taxi, train, understand
from creole_mt.cli.options import Command, option
from creole_mt.config import TrainConfig, resolve
from creole_mt.utils.arguments import refuse_unknown

if TYPE_CHECKING:
    from creole_mt.recipes.recipe import Recipe

# Everything after the file is the recipe's to parse.
CONTEXT_SETTINGS = {"allow_extra_args": True, "allow_interspersed_args": False}

_COMMANDS: dict[str, Callable[..., None]] = {
    "prepare": prepare.prepare, "train": train.train, "taxi run": taxi.run,
    "understand": understand.understand,
}  # fmt: skip
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_ARGUMENTS = Annotated[list[str] | None, typer.Argument(metavar="[ARGUMENT]...")]
_DRY_RUN = Annotated[bool, option("Print the steps, and do nothing.", None, "--dry-run")]


class _RecipeCommand(Command):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"{self.help}\n")


def recipe(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The recipe.", metavar="FILE.toml [ARGUMENT]... [FLAGS]")],
) -> None:
    """Run or resume an experiment that a TOML file describes.

    The flags of `prepare` and `train` override the recipe's settings. After the file, --help describes
    the recipe, and --dry-run prints its steps.

    \b
    creole-mt recipe my.toml --max-minutes 10
    creole-mt recipe recipes/creolem2m/train.toml hat eng --dry-run
    """
    from creole_mt.recipes.recipe import UsageError
    from creole_mt.recipes.runner import plan, run_recipe

    chosen, arguments, options = _parse(file, context.args)
    try:
        if options.pop("dry_run", False):
            print(*plan(chosen, arguments, options), sep="\n")
        else:
            run_recipe(chosen, arguments, options)
    except UsageError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    except subprocess.CalledProcessError as error:
        raise typer.Exit(error.returncode if error.returncode > 0 else 128 - error.returncode) from None


def training_configs(command_line: Sequence[str | Path]) -> list[TrainConfig]:
    """The resolved config of each training in a recipe's command line, without running it.

    The first word is the recipe's .toml or .sh file. What a preset chooses by the corpus or the parent model
    is not filled in, and without a preset the laptop one is assumed.
    """
    return [resolve(options) for options in training_options(command_line)]


def training_options(command_line: Sequence[str | Path]) -> list[Mapping[str, Any]]:
    """As `training_configs`, but only the options that the recipe and its flags set."""
    from creole_mt.recipes.runner import plan

    file, *words = command_line
    steps = plan(*_parse(Path(file).with_suffix(".toml"), [str(word) for word in words]))
    return [step.options for step in steps if step.name == "train"]


def _parse(file: Path, words: list[str]) -> tuple["Recipe", list[str], dict[str, Any]]:
    """The recipe, its arguments, and the options that were given, by their flags' names."""
    from creole_mt.recipes.procedures import PROCEDURES
    from creole_mt.recipes.recipe import read_recipe

    chosen = read_recipe(file, PROCEDURES)
    selector_flags = _command("", "", _flags_of(staple.fit_selector)).params
    known = [_keyword(flag) for one in selector_flags for flag in (*one.opts, *one.secondary_opts)]
    for name, table in chosen.tables.items():
        if name.startswith("fit-selector"):
            refuse_unknown(table, known, f"option in [{name}] of {file},")

    flags = [_parameter("arguments", _ARGUMENTS), _parameter("dry_run", _DRY_RUN)]
    for command in chosen.procedure.flags_of:
        flags += _flags_of(_COMMANDS[command])
    for own in inspect.signature(chosen.procedure.function).parameters.values():
        if own.kind == _KEYWORD:
            declared = option("", None, "--" + own.name.replace("_", "-"))
            flags.append(_parameter(own.name, Annotated[own.annotation, declared]))
    description = chosen.description or f"Usage: creole-mt recipe {file} [prepare and train options]"
    parser = _command(file.name, description, flags)
    context = parser.make_context(f"creole-mt recipe {file}", list(words), help_option_names=["-h", "--help"])
    options = {
        _keyword(one.opts[0]): context.params[one.name]
        for one in parser.params
        if context.get_parameter_source(one.name).name == "COMMANDLINE"
    }
    return chosen, list(options.pop("arguments", None) or ()), options


def _flags_of(command: Callable[..., None]) -> list[inspect.Parameter]:
    """A command's flags, all made optional, as the recipe gives what is left out."""
    parameters = inspect.signature(command).parameters.values()
    return [
        _parameter(one.name, one.annotation) for one in parameters if one.name not in ("context", "help_all")
    ]


def _command(name: str, description: str, parameters: Sequence[inspect.Parameter]) -> Any:
    """Of two flags with one name, such as --out, the later is kept."""

    def function() -> None: ...

    by_name = {one.name: one for one in parameters}
    cast(Any, function).__signature__ = inspect.Signature(list(by_name.values()))
    function.__annotations__ = {one.name: one.annotation for one in by_name.values()}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=_RecipeCommand, help=description)(function)
    return typer.main.get_command(app)


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, _KEYWORD, default=None, annotation=annotation)


def _keyword(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
