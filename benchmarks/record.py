"""Writes results/NAME.json, the record of a measurement, so that no figure is typed in.

bash recipes/creolem2m/train.sh hat eng
creole-mt evaluate --model runs/hat-eng --suite bible --suite mit-haiti --json > scores.json
python benchmarks/record.py haitian-everyday scores.json --run runs/hat-eng \\
    --command "bash recipes/creolem2m/train.sh hat eng"

FIGURES is the --json output of `evaluate`, `understand`, `taxi run` or `score`, or any JSON object or list.
Run this on the machine and at the commit that measured. Then run benchmarks/tables.py.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from config_drift import RESULTS, ROOT, config_drift, recipe_of

from creole_mt import config
from creole_mt.cli.recipe import training_options
from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import write_json

_OF_EVALUATE = ("suite", "split", "pair", "lines", "bleu", "chrf", "intervals", "copy_source", "signatures")


def figure_rows(figures: Any) -> list[dict[str, Any]]:
    """Flat rows. A nested object's keys are joined with dots, and a `results` list gives a row an item."""
    if isinstance(figures, dict) and isinstance(figures.get("results"), list):
        rows = figures["results"]
        if rows and all("signatures" in row for row in rows):
            if len({row["system"] for row in rows}) > 1:
                raise CreoleMTError("The scores are of several systems. A record is of one.")
            rows = [{key: row[key] for key in _OF_EVALUATE} for row in rows]
        elif summary := {key: value for key, value in figures.items() if key != "results"}:
            rows = [*rows, summary]
    elif isinstance(figures, dict) and isinstance(figures.get("scores"), list):
        rows = figures["scores"]
    else:
        rows = figures if isinstance(figures, list) else [figures]
    if not rows or not all(isinstance(row, dict) and row for row in rows):
        raise CreoleMTError("The figures must be a JSON object, or a list of objects.")
    return [dict(_flatten(row)) for row in rows]


def _flatten(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def describe_run(folder: Path) -> dict[str, Any]:
    """A finished run's steps and resolved config, and the facts of its corpus that the config depends on."""
    from creole_mt.data.corpus import Corpus
    from creole_mt.tokenization.files import load_vocabulary
    from creole_mt.training import replay
    from creole_mt.training.builders import build_dataset
    from creole_mt.training.checkpoint import RunFolder
    from creole_mt.training.data.encoded import open_encoded
    from creole_mt.training.data.parallel_text import ParallelText
    from creole_mt.training.schedule import stop_reason
    from creole_mt.utils.languages import Pair

    run = RunFolder(folder)
    stored = run.read_record()
    if not (stored and stop_reason(state := run.read_checkpoint().state, stored.config)):
        raise CreoleMTError(f"{folder} is not a finished run.")
    call = config.read_config(folder / "config.toml")
    text = ParallelText(Corpus(Path(call["data"]), call["encoding"]), list(map(Pair.parse, stored.pairs)))
    if replayed := replay.stored(folder):
        text.add_replay(replayed)
    dataset = build_dataset(text, open_encoded(run.encoded), load_vocabulary(folder), stored.config)
    options = {name: value for name, value in asdict(stored.config).items() if name not in config.PER_CALL}
    return {
        "steps": state.step,
        "minutes": round(state.seconds / 60, 1),
        "device": call["device"],
        "precision": call["precision"],
        "corpus": {
            "target_tokens": int(dataset.distinct_target_tokens),
            "has_dictionary": text.has_dictionary(),
            "has_respelt_text": text.has_respelt_text(),
            "has_accepted_sets": dataset.accepted_sets is not None,
        },
        "config": json.loads(json.dumps(options)),
    }


def _commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    commit = git("rev-parse", "--short", "HEAD")
    if not commit or git("status", "--porcelain", "--", "creole_mt", "recipes"):
        raise CreoleMTError("The code is not all committed. Commit it, or give the --commit that measured.")
    return commit


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return named[1] if named else platform.processor()


def make_record(arguments: argparse.Namespace) -> dict[str, Any]:
    try:
        figures = json.loads(arguments.figures.read_bytes())
    except (OSError, ValueError) as error:
        raise CreoleMTError(f"Cannot read {arguments.figures} as JSON: {error}") from None
    if not arguments.run and (recipe := recipe_of(arguments.command)) and training_options(recipe):
        raise CreoleMTError("That recipe trains a model. Give its --run, so that its config is recorded.")
    record = {
        "command": arguments.command,
        "recipe_commands": arguments.recipe_command,
        "commit": arguments.commit or _commit(),
        "cpu": arguments.cpu or _cpu(),
        "cores": arguments.cores,
        "precision": arguments.precision,
        "note": arguments.note,
        "runs": [describe_run(folder) for folder in arguments.run],
        "figures": figure_rows(figures),
    }
    record = {key: value for key, value in record.items() if value}
    if drift := config_drift(record):
        raise CreoleMTError(f"That command does not give this run: {'; '.join(drift)}. Nothing was written.")
    return record


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", help="a record of this name is replaced")
    parser.add_argument("figures", type=Path, metavar="FIGURES")
    parser.add_argument("--command", required=True, help="what a reader types to measure this again")
    parser.add_argument(
        "--run", type=Path, action="append", default=[], help="each that it trained, in order"
    )
    parser.add_argument("--recipe-command", action="append", help="the recipes that --command starts, if any")
    parser.add_argument("--commit", help="default: HEAD")
    parser.add_argument("--cpu", help="default: this machine's; give its generation if that is vague")
    parser.add_argument("--cores", type=int, default=os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
    parser.add_argument("--precision", help="of decoding, or of the benchmark; a run knows its own")
    parser.add_argument("--note")
    parser.add_argument("--folder", type=Path, default=RESULTS)
    arguments = parser.parse_args(words)
    try:
        record = make_record(arguments)
    except CreoleMTError as error:
        sys.exit(f"Error: {error}")
    write_json(path := arguments.folder / f"{arguments.name}.json", record)
    print(f"Wrote {path}. Now run benchmarks/tables.py.")


if __name__ == "__main__":
    main()
