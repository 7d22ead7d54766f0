"""From a data set's files, downloaded or in a user's folder, or from a user's own, to examples."""

import csv
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from creole_mt.data import download
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding import readers
from creole_mt.tasks.understanding.datasets import PROPERTIES, UNCLEAR, Dataset, TestSet, datasets
from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.tasks.understanding.tasks import TASKS
from creole_mt.utils.arguments import argument
from creole_mt.utils.text import each_raw_line

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Located:
    """A data set whose files are on this machine."""

    dataset: Dataset
    paths: Mapping[str, Path]
    encoding: str = "utf-8"
    own: frozenset[str] = frozenset()  # the files that a user gave as their own

    def read(self, files: Sequence[str]) -> list[Example]:
        task, examples = TASKS[self.dataset.task], []
        for file in files:
            found = task.read(self.paths[file], self.encoding if file in self.own else "utf-8")
            if not found:
                raise CreoleMTError(f"{self.paths[file]} has no examples.")
            examples += found
        return examples


@dataclass
class Data:
    train: list[Example]
    dev: list[Example]
    tests: dict[TestSet, list[Example]] = field(default_factory=dict)


def files_of(dataset: Dataset) -> list[str]:
    return [
        *dataset.train,
        *dataset.dev,
        *dataset.others,
        *(one for test in dataset.tests for one in test.files),
    ]


def fetch(dataset: Dataset) -> Located:
    remotes = {file: dataset.remote(file) for file in files_of(dataset)}
    try:
        with download.offline():
            return Located(dataset, {file: download.fetch(remote) for file, remote in remotes.items()})
    except download.NotDownloaded:
        pass
    if dataset.licence == UNCLEAR:
        log.warning(
            "The licence of %s (%s) is unclear: check that you may use it. "
            "Downloading it now; %s leaves it out.",
            dataset.name, dataset.credit, argument("open_only", True),
        )  # fmt: skip
    else:
        log.info("%s: %s (%s).", dataset.name, dataset.licence, dataset.credit)
    try:
        return Located(dataset, {file: download.fetch(remote) for file, remote in remotes.items()})
    except download.NotDownloaded as error:
        advice = f"With no network, give its files' folder as {argument('folder')}."
        raise download.NotDownloaded(f"{str(error).splitlines()[0]} {advice}") from None


def find_in(folder: Path, wanted: Sequence[Dataset]) -> list[Located]:
    """The data sets, with those of their tests that the folder holds. It may be laid out in any way.

    Several sets have a `train.txt`, so a file is known by its checksum, or else by the folders above it.
    """
    if not folder.is_dir():
        raise CreoleMTError(f"{folder} is not a folder.")
    by_name: dict[str, list[download.RemoteFile]] = {}
    for dataset in datasets():
        for file in files_of(dataset):
            by_name.setdefault(Path(file).name.lower(), []).append(dataset.remote(file))
    asked = {one.remote(file) for one in wanted for file in files_of(one)}
    found: dict[download.RemoteFile, tuple[float, Path]] = {}
    for path in sorted(folder.rglob("*")):
        remotes = by_name.get(path.name.lower(), [])
        if not (asked.intersection(remotes) and path.is_file()):
            continue
        likeness = {remote: _likeness(path, remote) for remote in remotes}
        best = [one for one in remotes if likeness[one] == max(likeness.values()) and one in asked]
        if len(best) > 1:
            raise CreoleMTError(
                f"{path} differs from upstream's file, and could be {best[0].name} or {best[1].name}.\nKeep "
                f"upstream's folders, name one {argument('dataset')}, or give it as {argument('test')}."
            )
        for remote in best:
            found[remote] = max(found.get(remote, (0, path)), (likeness[remote], path))
    return [located for dataset in wanted if (located := _held(dataset, found, folder))]


def _likeness(path: Path, remote: download.RemoteFile) -> float:
    if remote.is_intact(path):
        return float("inf")
    parts = [part.lower() for part in reversed(path.resolve().parts)]
    tails = (
        zip(parts, reversed(name.lower().split("/")), strict=False) for name in (remote.name, remote.url)
    )
    return max(len(list(takewhile(lambda pair: pair[0] == pair[1], tail))) for tail in tails)


def _held(
    dataset: Dataset, found: Mapping[download.RemoteFile, tuple[float, Path]], folder: Path
) -> Located | None:
    remotes = {file: dataset.remote(file) for file in files_of(dataset)}
    paths = {file: found[remote][1] for file, remote in remotes.items() if remote in found}
    tests = [test for test in dataset.tests if paths.keys() & test.files]
    needed = [*dataset.train, *dataset.dev, *(file for test in tests for file in test.files)]
    if not tests:
        return None
    if missing := [file for file in needed if file not in paths]:
        log.warning("%s is left out: %s has no %s.", dataset.name, folder, missing[0])
        return None
    if changed := [one for one in needed if remotes[one].expected and not remotes[one].is_intact(paths[one])]:
        log.warning("%s differs from upstream's file, so no published score is shown.", paths[changed[0]])
        tests = [test._replace(published=None) for test in tests]
        dataset = replace(
            dataset, licence=f"unknown: the files differ from those of {dataset.name}", credit=""
        )
    return Located(replace(dataset, tests=tuple(tests)), paths)


def own_files(
    task: str,
    train: Sequence[Path],
    dev: Sequence[Path],
    tests: Sequence[Path],
    language: str | None,
    encoding: str,
) -> Located:
    """Where a task trains on English, a user's test set needs no training set of its own."""
    paths = {str(path): path for path in (*train, *dev, *tests)}
    test_sets = tuple(TestSet(str(path), language, (str(path),)) for path in tests)
    dataset = Dataset("own", task, "", "", "", "", test_sets, tuple(map(str, train)), tuple(map(str, dev)))
    english = {}
    if task in ("mctest", "relations") and not train:
        open_set = fetch(replace(next(one for one in datasets() if one.task == task), tests=()))
        dataset = replace(dataset, train=open_set.dataset.train, dev=dataset.dev or open_set.dataset.dev)
        english = dict(open_set.paths)
    return Located(dataset, english | paths, encoding, frozenset(paths))


def load(located: Located) -> Data:
    dataset = located.dataset
    data = Data(located.read(dataset.train), located.read(dataset.dev))
    if dataset.task == "relations":
        return _relations(located, data)
    return replace(data, tests={test: located.read(test.files) for test in dataset.tests})


def _relations(located: Located, data: Data) -> Data:
    """Without a list of candidates, they are the relations of the file, and of a user's training set."""
    from creole_mt.tasks.understanding.relation_templates import english_relations

    descriptions = readers.read_properties(located.paths[PROPERTIES]) if PROPERTIES in located.paths else {}

    def offered(examples: list[Example]) -> list[Example]:
        return readers.with_candidates(examples, labels_of([*data.train, *examples]), descriptions)

    tests = {}
    for test in located.dataset.tests:
        examples = located.read(test.files[:1])
        if len(test.files) == 1:
            tests[test] = offered(examples)
            continue
        sentences, table, candidates = (located.paths[file] for file in test.files)
        relations = readers.read_json(candidates, "utf-8")
        if not (isinstance(relations, list) and all(isinstance(one, str) for one in relations) and relations):
            raise CreoleMTError(f"{candidates} is not a list of Wikidata's properties.")
        tests[test] = readers.with_candidates(_oriented(examples, sentences, table), relations, descriptions)
    return Data(offered(data.train or english_relations()), offered(data.dev), tests)


def _oriented(examples: Sequence[Example], sentences: Path, table: Path) -> list[Example]:
    """Chavacano's JSON has most subjects and objects the wrong way round. The CSV has them right."""
    subjects = [str(row.get("ENT1")) for row in csv.DictReader(each_raw_line(table))]
    if len(subjects) != len(examples):
        raise CreoleMTError(f"{table} has {len(subjects)} sentences, and {sentences} has {len(examples)}.")
    return [
        one._replace(texts=(one.texts[0], *one.texts[:0:-1]), spans=one.spans[::-1])
        if one.texts[2] == subject.strip() != one.texts[1]
        else one
        for one, subject in zip(examples, subjects, strict=True)
    ]
