"""From a command's options to the data sets that it runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from creole_mt.data.download import NotDownloaded
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding import loading
from creole_mt.tasks.understanding.datasets import UNCLEAR, Dataset, TestSet, datasets
from creole_mt.tasks.understanding.loading import Located
from creole_mt.tasks.understanding.tasks import TASKS
from creole_mt.utils.arguments import argument, refuse_unknown, refuse_unused

log = logging.getLogger(__name__)


def known_names(given: Sequence[str], known: Sequence[str], what: str) -> list[str]:
    names = [name.strip().lower().replace("_", "-") for one in given for name in one.split(",")]
    refuse_unknown(names, known, what)
    return list(dict.fromkeys(names))


def choose_own(
    tasks: Sequence[str], train: Sequence[Path], dev: Sequence[Path], test: Sequence[Path],
    codes: Sequence[str], split: str, saves: bool, translates: bool, encoding: str,
) -> Located:  # fmt: skip
    if len(tasks) > 1 or "all" in tasks or len(codes) > 1:
        raise CreoleMTError(f"Your own files are of one {argument('task')} and one {argument('lang')}.")
    head = TASKS[tasks[0]].head
    if not head:
        refuse_unused("has no use in matching, which trains nothing", train=list(train), dev=list(dev))
    if not train and head in ("sequence", "token") and not translates:
        raise CreoleMTError(f"{tasks[0]} needs labelled examples to learn from: give {argument('train')}.")
    if not (saves or (test if split == "test" else dev)):
        raise CreoleMTError(f"Give {argument(split)} to score the model, or {argument('save')} to keep it.")
    return loading.own_files(tasks[0], train, dev, test, next(iter(codes), None), encoding)


def choose_catalogued(
    tasks: Sequence[str], codes: Sequence[str], names: Sequence[str], folder: Path | None, open_only: bool,
    left_out: list[str],
) -> list[Located]:  # fmt: skip
    if "topics" in tasks:
        if not folder or len(tasks) > 1:
            raise CreoleMTError(
                f"Run topics alone, with a {argument('folder')} from `creole-mt taxi project`."
            )
        train, dev, test = ([folder / f"{split}.tsv"] for split in ("train", "dev", "test"))
        return [loading.own_files("topics", train, dev, test, next(iter(codes), None), "utf-8")]
    of_tasks = [one for one in datasets() if one.task in tasks or "all" in tasks]
    task_of = {name: one.task for one in datasets() for name in (one.name, *(t.name for t in one.tests))}
    names = known_names(names, list(task_of), "data set")
    if other := [name for name in names if task_of[name] not in {one.task for one in of_tasks}]:
        raise CreoleMTError(f"{other[0]} is a data set of {argument('task', task_of[other[0]])}.")
    wanted = []
    for one in of_tasks:
        named = [test for test in one.tests if not names or {one.name, test.name} & {*names}]
        if tests := tuple(test for test in named if not codes or test.language in codes):
            wanted.append(replace(one, tests=tests))
    if absent := set(codes) - {test.language for one in wanted for test in one.tests}:
        known = sorted({str(test.language) for one in of_tasks for test in one.tests})
        raise CreoleMTError(
            f"There is no such data set in {min(absent)}; {', '.join(tasks)} has {', '.join(known)}.\n"
            f"Your own labelled files go in {argument('train')} and {argument('test')}."
        )
    if open_only and (unclear := [one.name for one in wanted if one.licence == UNCLEAR]):
        left_out.append(f"{', '.join(unclear)}: the licence is unclear.")
        wanted = [one for one in wanted if one.licence != UNCLEAR]
    if folder:
        if not (found := loading.find_in(folder, wanted)):
            example = f", such as {wanted[0].tests[0].files[0]}" if wanted else ""
            raise CreoleMTError(f"{folder} does not hold all of a data set's upstream files{example}.")
        return found
    places = []
    for one in wanted:
        try:
            if all(one.remote(file).expected for file in one.train):
                places.append(loading.fetch(one))
            elif one.name in names:
                left_out.append(f"{one.name} is read only from {argument('folder')}.")
        except NotDownloaded as error:
            if len(wanted) == 1:
                raise
            log.warning("%s", error)
            left_out.append(f"{one.name} could not be downloaded.")
    return places


def on_dev(dataset: Dataset) -> Dataset:
    code = "eng" if dataset.name == "mctest" else next((test.language for test in dataset.tests), None)
    return replace(dataset, tests=(TestSet(dataset.name, code, dataset.dev),))
