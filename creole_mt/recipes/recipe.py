"""The recipe file: its format, and reading it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from creole_mt import config
from creole_mt.api.backtranslate import backtranslate
from creole_mt.api.evaluate import evaluate
from creole_mt.api.prepare import prepare
from creole_mt.api.vocab import build_vocabulary
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import check_type, naming_flags, refuse_unknown

SCRATCH = "scratch"  # [train.scratch] applies to each training that has no parent model.
_HEADER = {"description": str, "procedure": str, "languages": Sequence[str]}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "prepare": prepare, "vocab": build_vocabulary, "backtranslate": backtranslate, "evaluate": evaluate,
}  # fmt: skip


class UsageError(CreoleMTError):
    """The arguments or options do not suit this recipe."""


@dataclass(frozen=True)
class Procedure:
    """A recipe's control flow."""

    function: Callable[..., None]
    tables: Sequence[str] = ()  # Those that it reads. In `NAME.*`, the recipe chooses the stages' names.
    flags_of: Sequence[str] = ("prepare", "train")  # The commands whose flags the user may give.
    has_default_languages: bool = False


@dataclass(frozen=True)
class Recipe:
    """An experiment's settings. A table such as [train] holds a step's, and [train.first] one stage's."""

    path: Path
    procedure: Procedure
    description: str
    languages: Sequence[str]
    tables: Mapping[str, Mapping[str, Any]]  # By dotted name.

    def table(self, step: str, stage: str | None = None) -> Mapping[str, Any]:
        return self.tables.get(f"{step}.{stage}" if stage else step, {})

    def stages(self, step: str) -> list[str]:
        return [name.removeprefix(f"{step}.") for name in self.tables if name.startswith(f"{step}.")]


def read_recipe(path: Path, procedures: Mapping[str, Procedure]) -> Recipe:
    """Read a recipe, refusing any key or table that its procedure would not use."""
    content = config.read_toml(path)
    try:
        with naming_flags(False):
            return _checked_recipe(path, content, procedures)
    except CreoleMTError as error:
        raise CreoleMTError(f"{path}: {error}") from None


def _checked_recipe(path: Path, content: dict[str, Any], procedures: Mapping[str, Procedure]) -> Recipe:
    header = {name: content.pop(name) for name in _HEADER if name in content}
    for name, value in header.items():
        check_type(f"`{name}`", value, _HEADER[name])
    chosen = header.get("procedure", "simple")
    refuse_unknown([chosen], procedures, "procedure")
    procedure = procedures[chosen]
    if "languages" in header and not procedure.has_default_languages:
        raise CreoleMTError(f"The procedure `{chosen}` takes no `languages`.")

    refuse_unknown(content, [*_HEADER, *(name.partition(".")[0] for name in procedure.tables)], "key")
    tables: dict[str, dict[str, Any]] = {}
    for step, table in content.items():
        check_type(f"`{step}`", table, Mapping[str, Any])
        # `weight` and `tag` are the only options whose value may be a table.
        stages = [key for key in table if isinstance(table[key], dict) and key not in ("weight", "tag")]
        tables |= {f"{step}.{stage}": table.pop(stage) for stage in stages}
        if table:
            tables[step] = table
    for name, table in tables.items():
        step, _, stage = name.partition(".")
        if not (stage and f"{step}.*" in procedure.tables):
            refuse_unknown([name], procedure.tables, "table")
        try:
            _check_table(step, table)
        except CreoleMTError as error:
            raise CreoleMTError(f"In [{name}]: {error}") from None
        if stage and (misplaced := sorted(table.keys() & {"data", "out"})):
            raise CreoleMTError(f"[{name}] cannot set `{misplaced[0]}`: the procedure chooses it.")
    return Recipe(path, procedure, header.get("description", "").strip(), header.get("languages", ()), tables)


def _check_table(step: str, table: Mapping[str, Any]) -> None:
    """Check against the library's own definitions. The command line checks the tables of other commands."""
    if step in ("train", "variants"):
        config.merge(table)
    elif step in _FUNCTIONS:
        parameters = inspect.signature(_FUNCTIONS[step]).parameters
        refuse_unknown(table, parameters, "option")
        for name, value in table.items():
            check_type(f"`{name}`", value, parameters[name].annotation)
