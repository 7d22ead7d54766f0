"""Finds the results whose recipe no longer resolves to the config that they were measured with.

python benchmarks/config_drift.py

It trains nothing and reads no data. What a preset chooses by the corpus comes from the facts in the record.
"""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from creole_mt import config
from creole_mt.cli.recipe import training_options

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"

Record = Mapping[str, Any]

# A record lacks the options that are newer than it. Such an option counts as unchanged while it is off:
# false, zero, empty or None, or else the value given here.
_OFF = {"pair_temperature": 1.0, "respelt_targets": 1.0}
# A fine-tuned model takes these from its parent.
_FROM_THE_PARENT = (
    "vocab_size", "encoder_layers", "decoder_layers", "width", "heads", "ffn_width", "activation",
    "max_length", "both_directions", "trim", "length_penalty",
)  # fmt: skip
_PARENT_TABLES = ("fine_tuning", "large_parent", "large_parent_lora")


def read_records(folder: Path = RESULTS) -> dict[str, Record]:
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))}


def recipe_of(command: str) -> list[str] | None:
    """The recipe's file and its arguments, if the command is `bash RECIPE.sh` or `creole-mt recipe FILE`."""
    words = shlex.split(command)
    words = words[2:] if words[:2] == ["creole-mt", "recipe"] else words[1:] if words[0] == "bash" else []
    if words and (file := (ROOT / words[0]).with_suffix(".toml")).is_file():
        return [str(file), *words[1:]]
    return None


def config_drift(record: Record) -> list[str]:
    """A line for each training option that the record's command would now set otherwise."""
    runs = record.get("runs", [])
    if not runs:
        return []
    planned = []
    for command in record.get("recipe_commands", [record["command"]]):
        if not (recipe := recipe_of(command)):
            return [f"`{command}` is not a recipe, so its config cannot be resolved"]
        planned += training_options(recipe)
    if len(planned) != len(runs):
        return [f"the recipe trains {len(planned)} model(s), and the record has {len(runs)}"]
    return [line for run, options in zip(runs, planned, strict=True) for line in _run_drift(run, options)]


def _run_drift(run: Record, options: Mapping[str, Any]) -> list[str]:
    if options.get("init"):
        # The parent's size and text, which choose among these tables, are not known here.
        choices = [*(_PARENT_TABLES[:count] for count in (1, 2, 3)), ("fine_tuning", "replaying")]
        choices += [("fine_tuning", "new_language"), ("fine_tuning", "large_parent", "t5")]
    elif run["corpus"].get("has_respelt_text"):
        choices = [("lexifier",)]
    else:
        choices = [("dictionary",) if run["corpus"]["has_dictionary"] else ()]
    return min((list(dict.fromkeys(_differences(run, options, tables))) for tables in choices), key=len)


def _differences(run: Record, options: Mapping[str, Any], preset_tables: tuple[str, ...]) -> Iterator[str]:
    recorded, corpus, on_gpu = run["config"], run["corpus"], run["device"].startswith("cuda")
    preset = config.load_preset(options.get("preset", "gpu" if on_gpu else "laptop"), preset_tables)
    # Where the corpus's size is not known, the config must hold for a small one and for a large one.
    for tokens in [corpus["target_tokens"]] if "target_tokens" in corpus else [1, 10**9]:
        today = config.fit_to_corpus(config.override(preset, options), tokens, corpus["has_accepted_sets"])
        skipped = {*config.PER_CALL, *config.without_effect(today, on_gpu, True), *run.get("unknown", ())}
        skipped.update(_FROM_THE_PARENT if today.init else ())
        for name, value in json.loads(json.dumps(asdict(today), default=str)).items():
            is_same = value == recorded[name] if name in recorded else value == _OFF.get(name) or not value
            if name not in skipped and not is_same:
                yield f"{name} was {recorded.get(name, 'not an option')}, and is now {value}"


def unmarked_drift(records: Mapping[str, Record]) -> dict[str, list[str]]:
    """By name, the drift of each record that does not say that it is of an older version."""
    current = {name: record for name, record in records.items() if not record.get("older_version")}
    return {name: lines for name, record in current.items() if (lines := config_drift(record))}


def main() -> None:
    drift = unmarked_drift(read_records())
    for name, lines in drift.items():
        print(f"results/{name}.json: {'; '.join(lines)}")
    if drift:
        sys.exit('Measure each again, or add "older_version": "what differs" to its record.')
    print("Every record is either current or marked as of an older version.")


if __name__ == "__main__":
    main()
