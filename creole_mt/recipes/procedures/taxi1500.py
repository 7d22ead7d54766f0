"""The procedure for Taxi1500."""

import subprocess
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.recipes.procedures.creolem2m import OPEN_CREOLES
from creole_mt.recipes.recipe import UsageError
from creole_mt.recipes.runner import Runner, command_line
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import language

_FOLDER = Path("data/taxi1500")
_STDERR = 2


def classify(runner: Runner, *languages: str, zero_shot: bool = False) -> None:
    """Label each language's Bible, train topic classifiers, and print one table."""
    codes = [language(code) for code in languages or OPEN_CREOLES]
    options = {name: runner.take(name) for name in runner.options}
    options["test"] = [*(_FOLDER / code for code in codes), *options.get("test", [])]
    if zero_shot and "train" in options:
        raise UsageError(
            f"{argument('zero_shot')} trains on English, so it cannot go with {argument('train')}."
        )
    if zero_shot or ("model" in options and "train" not in options):
        options["train"] = _FOLDER / "eng"
        codes.append("eng")

    for code in codes:
        folder = _FOLDER / code
        if not (folder / "train.tsv").is_file():
            try:
                runner.command("taxi project", stdout=_STDERR, lang=code, out=folder)
            except subprocess.CalledProcessError:
                own = command_line("taxi project", {"bible": "PATH", "lang": code, "out": folder})
                raise CreoleMTError(f"For a Bible of your own: creole-mt {' '.join(own)}") from None
    runner.command("taxi run", **options)
