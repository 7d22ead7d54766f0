"""Procedures for STAPLE: a submission from the task's archive, and cross-validation on its dev prompts."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.recipes.recipe import UsageError
from creole_mt.recipes.runner import Runner, command_line
from creole_mt.utils.arguments import argument
from creole_mt.utils.storage import replacing, write_bytes

_TRACKS = ("hu", "ja", "ko", "pt", "vi")
_SYSTEMS = ("neural", "anchor")
_RULES = ("expected-f1", "top-k", "threshold", "all")
_FOLDS = ("1", "2", "3", "4", "5")
_DATA, _RUNS = Path("data/staple-pt"), Path("runs/staple-pt")
_SINGLES = _DATA / "singles.gold.txt"


def submission(runner: Runner, archive: str, track: str, *, no_aws: bool = False) -> None:
    """From the archive to a scored zip for CodaLab."""
    code = track.lower().removeprefix("en_").removeprefix("en-")
    if code not in _TRACKS:
        raise UsageError(f"The track is hu, ja, ko, pt or vi, not {track}.")
    track = f"en_{code}"
    files, run = Path("data/staple", track), Path(runner.take("out") or f"runs/staple-{track}")
    train, dev, test = (files / f"{split}.{track}.gold.txt" for split in ("train", "dev", "test"))
    if Path(archive).exists() or not files.is_dir():
        runner.script("unpack.py", archive, track, files)

    runner.say("== Train on the accepted sets, stopping on dev weighted F1")
    runner.prepare(f"{files}-corpus", with_user_options=True, pair=f"en-{code}", gold=[train], dev_gold=dev)
    runner.train(f"{files}-corpus", str(run), pair=f"en-{code}")

    anchors = [] if no_aws else sorted(files.glob("*.aws.txt"))
    if not no_aws and files / f"test.{track}.aws.txt" not in anchors:
        runner.note("The archive has no AWS translations of the test prompts, so none are used.")
        anchors = []
    work = run / ("aws" if anchors else "own")
    selector, zipped, predictions = (
        work / "selector",
        work / "submission.zip",
        f"results/test.{track}.pred.txt",
    )
    sources: dict[str, Any] = {"model": run, "anchors": anchors, **runner.device_options}
    fitting = {**sources, **runner.recipe.table("fit-selector"), "gold": dev, "train": train, "out": selector}
    choices = [files / f"test.{track}.{kind}.txt" for kind in ("prompts", "gold", "aws")]
    prompts = next((path for path in choices if path.is_file()), choices[0])

    def decode() -> None:
        output = work / predictions
        runner.command("decode", format="staple", selector=selector, **sources, input=prompts, output=output)
        if not runner.dry_run:
            with (
                replacing(zipped) as partial,
                zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as zip_file,
            ):
                zip_file.write(output.parent, "results")
                zip_file.write(output, predictions)

    runner.say("== Fit a selector on dev, and decode the test prompts")
    inputs = [run / "best", *anchors]
    runner.cached(selector, [*inputs, train, dev], fitting, lambda: runner.command("fit-selector", **fitting))
    runner.cached(zipped, [*inputs, selector, prompts], sources, decode)
    if test.is_file():
        runner.command("score", gold=test, pred=zipped)
    else:
        runner.say(f"The archive has no test gold; the dev figures are in {selector}/selector.json.")
    runner.say(f"Submit {zipped}")


def cross_validation(runner: Runner, folder: str | None = None, *, only: str | None = None) -> None:
    """Five-fold cross-validation on the Portuguese dev prompts. A process runs fold.toml for each fold."""
    if only is not None and only not in _SYSTEMS:
        raise UsageError(f"{argument('only')} is anchor or neural.")
    systems, jobs, steps = [only] if only else _SYSTEMS, _count_in("JOBS") or 2, _count_in("STEPS")
    track = Path(folder or Path(os.environ.get("CREOLE_MT_MIRROR") or ".", "staple/en_pt"))
    if not (runner.dry_run or track.is_dir()):
        raise CreoleMTError(f"{track} is not a folder. Name the en_pt folder of STAPLE's archive.")
    runner.script("folds.py", track, _DATA)

    if "neural" in systems:
        runner.say("== Train on the single translations, which all folds share")
        runner.prepare(str(_DATA / "singles"), gold=[_SINGLES])
        runner.train(str(_DATA / "singles"), str(_RUNS / "base"), max_steps=steps)
    if runner.dry_run:
        return

    failed = threading.Event()

    def run_fold(system: str, fold: str) -> None:
        if failed.is_set():
            return
        log = _RUNS / f"fold{fold}/{system}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        recipe = runner.recipe.path.with_name("fold.toml")
        command: list[Any] = [sys.executable, "-m", "creole_mt", "recipe", recipe, track, system, fold]
        one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}  # The folds run side by side.
        with log.open("ab") as file:
            status = subprocess.run(command, stdout=file, stderr=file, env=one_thread).returncode
        if status:
            failed.set()
            raise CreoleMTError("\n".join([f"A fold failed. {log} ends:", *runner.lines_of(log)[-3:]]))
        runner.note(f"{system}, fold {fold}: done")

    runner.say(f"== Fit and decode each fold; the logs are in {_RUNS}")
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda job: run_fold(*job), product(systems, _FOLDS)))

    def score(predictions: Path) -> dict[str, float]:
        gold = min(track.glob("dev.*.gold.txt"))
        command = command_line("score", {"gold": gold, "pred": predictions, "oracle": True, "json": True})
        result = subprocess.run([sys.executable, "-m", "creole_mt", *command], capture_output=True, text=True)
        if result.returncode:
            raise CreoleMTError(f"{predictions} could not be scored. {result.stderr.strip()}")
        return json.loads(result.stdout)

    row = "{:8} {:>12} {:>8} {:>10} {:>8} {:>8}".format
    aws = score(track / "dev.en_pt.aws_baseline.pred.txt")["weighted_macro_f1"]
    runner.say("", "Weighted macro F1, each prompt held out:", row("", *_RULES, "oracle"), f"AWS {aws:17.2f}")
    for system in systems:
        scores = [score(_join_folds(system, rule)) for rule in _RULES]
        figures = [*(one["weighted_macro_f1"] for one in scores), scores[-1]["oracle_f1"]]
        runner.say(row(system, *(f"{figure:.2f}" for figure in figures)))
    runner.say("The task's winner has 55.2, on the test set, with a large pretrained model.")


def one_fold(runner: Runner, folder: str, system: str, fold: str) -> None:
    """One system on one fold. It never reads the fold's own gold."""
    if system not in _SYSTEMS or fold not in _FOLDS:
        raise UsageError("The system is anchor or neural, and the fold is 1 to 5.")
    data, run = _DATA / f"fold{fold}", _RUNS / f"fold{fold}"
    selector, prompts = run / f"{system}-selector", data / "scored.prompts.txt"
    source: dict[str, Any]
    fitting: dict[str, Any]
    if system == "anchor":
        anchors = [Path(folder, f"{split}.en_pt.aws_baseline.pred.txt") for split in ("dev", "train")]
        source, inputs = {"anchors": anchors[0]}, [*anchors, data / "rest.gold.txt"]
        fitting = {"anchors": anchors, "gold": data / "rest.gold.txt", "train": [_SINGLES], "out": selector}
    else:
        seen, unseen, model = data / "seen.gold.txt", data / "unseen.gold.txt", run / "model"
        runner.prepare(str(data / "corpus"), gold=[seen, _SINGLES], dev_gold=unseen)
        runner.train(str(data / "corpus"), str(model), init=str(_RUNS / "base"))
        source, inputs = {"model": model}, [model / "best", seen, unseen]
        fitting = {**source, "gold": unseen, "train": [seen, _SINGLES], "out": selector}
    fitting |= runner.recipe.table("fit-selector", system)
    decoding: dict[str, Any] = {**source, "selector": selector, "input": prompts}

    def decode() -> None:
        runner.command("decode", format="staple", **decoding, output=run / f"{system}.expected-f1.txt")
        runner.script("baselines.py", *command_line("", {**decoding, "prefix": run / system}))

    runner.cached(selector, [*inputs, _SINGLES], fitting, lambda: runner.command("fit-selector", **fitting))
    runner.cached(run / f"{system}.all.txt", [*inputs, selector, prompts], decoding, decode)


def _join_folds(system: str, rule: str) -> Path:
    joined = _RUNS / f"{system}.{'pred' if rule == 'expected-f1' else rule}.txt"
    write_bytes(joined, b"".join((_RUNS / f"fold{n}/{system}.{rule}.txt").read_bytes() for n in _FOLDS))
    return joined


def _count_in(variable: str) -> int | None:
    text = os.environ.get(variable)
    if text and not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"{variable} must be a whole number above 0, not {text!r}.")
    return int(text) if text else None
