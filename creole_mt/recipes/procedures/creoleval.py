"""The procedure for CreoleVal's understanding tasks."""

from pathlib import Path
from typing import Any

from creole_mt.recipes.runner import Runner


def understand(runner: Runner, *tasks: str) -> None:
    """Score the fast methods, and any others that are asked for, in one table."""
    options = {name: runner.take(name) for name in runner.options}
    out = Path(options.get("out", "runs/creoleval"))
    chosen: dict[str, Any] = {"method": ["fast"], "out": out, "report": out / "report.html", **options}
    chosen["task"] = [*tasks, *options.get("task", [])] or ["all"]
    runner.command("understand", **chosen)
