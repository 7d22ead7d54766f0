"""The procedure for CreoleVal's understanding tasks."""

from pathlib import Path
from typing import Any

from creole_mt.recipes.runner import Runner


def understand(runner: Runner, *tasks: str) -> None:
    """Score the fast methods, and any others that are asked for, in one table."""
    options = {name: runner.take(name) for name in runner.options}
    out = Path(options.get("out", "runs/creoleval"))
    defaults: dict[str, Any] = {"method": ["fast"], "out": out, "report": out / "report.html"}
    runner.command(
        "understand", **(defaults | options | {"task": [*tasks, *options.get("task", [])] or ["all"]})
    )
