"""The `creole-mt` program."""

import errno
import io
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from creole_mt import __version__
from creole_mt.cli import (
    backtranslate,
    data,
    decode,
    distil,
    doctor,
    evaluate,
    exchange,
    overlap,
    prepare,
    recipe,
    score,
    serve,
    staple,
    taxi,
    train,
    understand,
)
from creole_mt.cli.options import Command
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import naming_flags

app = typer.Typer(
    help="Train, decode and score translation models for Creole languages.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_CLASSES: dict[object, type[Command]] = {train.train: train.TrainCommand, distil.distil: distil.DistilCommand}
for command in (
    prepare.prepare,
    data.vocab,
    train.train,
    backtranslate.backtranslate,
    distil.distil,
    decode.decode,
    decode.paraphrase,
    serve.serve,
    staple.fit_selector,
    score.score,
    evaluate.evaluate,
    overlap.overlap,
    understand.understand,
    understand.annotate,
    exchange.export,
    data.download,
    doctor.doctor,
):
    app.command(cls=_CLASSES.get(command, Command))(command)
app.command("import", cls=Command)(exchange.import_fairseq)
app.command(context_settings=recipe.CONTEXT_SETTINGS)(recipe.recipe)
app.add_typer(taxi.app, name="taxi")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"creole-mt {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    # A terminated job then removes its half-written output. Other commands may be deep in a library call.
    if context.invoked_subcommand in ("decode", "paraphrase"):
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        context.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("creole_mt")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        try:
            with naming_flags():
                app(arguments, prog_name="creole-mt")
        finally:
            sys.stdout.flush()
    except CreoleMTError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        windows_pipe = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if isinstance(error, BrokenPipeError) or windows_pipe:
            # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
