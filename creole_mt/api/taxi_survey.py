"""Taxi1500 across languages: a score for every Bible in a folder, grouped as the paper groups them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from creole_mt.api.taxi import built_in_classifier, label_bible
from creole_mt.data.cache_keys import cache_key
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.report import check_report, write_tables
from creole_mt.evaluation.tables import TextTable
from creole_mt.tasks.taxi1500 import groups
from creole_mt.tasks.taxi1500.classifiers import choose_classifier
from creole_mt.tasks.taxi1500.experiment import Experiment, Learner
from creole_mt.tasks.taxi1500.folder import TOPICS, Benchmark
from creole_mt.tasks.understanding.examples import Example, Predictor
from creole_mt.utils.arguments import argument, refuse_unused
from creole_mt.utils.storage import hash_files, read_record, write_record
from creole_mt.utils.text import readable_name

log = logging.getLogger(__name__)

_KIND, _FORMAT_VERSION = "taxi1500 score", 1


@dataclass(frozen=True)
class Survey:
    title: str
    results: list[dict[str, Any]]  # as `taxi run` has them, with `language`, `seen` and `family`
    left_out: list[str]

    def grouped(self, by: str) -> dict[str, list[float]]:
        names = sorted({one[by] for one in self.results})
        return {name: [one["macro_f1"] for one in self.results if one[by] == name] for name in names}

    def tables(self) -> list[TextTable]:
        rows = [
            [
                one["test"],
                groups.language_name(one["language"]),
                one["family"],
                one["seen"],
                f"{one['macro_f1']:.3f}",
            ]
            for one in self.results
        ]
        notes = [f"Left out: {reason}" for reason in self.left_out]
        tables = [
            TextTable(self.title, ["Bible", "language", "group", "encoder", "macro F1"], rows, 4, notes)
        ]
        for by, title in (
            ("seen", "By whether the encoder saw the language"),
            ("family", "By lexifier or family"),
        ):
            rows = [
                [name, str(len(scores)), *(f"{figure(scores):.3f}" for figure in (fmean, median, min, max))]
                for name, scores in self.grouped(by).items()
            ]
            tables.append(
                TextTable(title, ["group", "Bibles", "mean", "median", "lowest", "highest"], rows, 1)
            )
        return tables

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))


@dataclass
class _FittedOnce:
    """Zero-shot, one classifier for each seed serves every language."""

    learner: Learner
    fitted: dict[int, Predictor] = field(default_factory=dict)
    pretrains_on_test_bible: bool = False

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        """It was chosen because it has no pretraining."""

    def fit(self, train: Sequence[Example], dev: Sequence[Example], seed: int) -> Predictor:
        if seed not in self.fitted:
            self.fitted[seed] = self.learner.fit(train, dev, seed)
        return self.fitted[seed]


def survey(
    *,
    bibles: Path,
    out: Path,
    zero_shot: bool = False,
    classifier: str | None = None,
    seeds: int = 1,
    families: Path | None = None,
    report: Path | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    **fine_tuning: float | None,
) -> Survey:
    """As `creole-mt taxi survey`. One Bible is in memory at a time, and `out` keeps each one's score."""
    built_in = built_in_classifier(classifier)
    if built_in or not classifier:
        refuse_unused(f"is for an encoder: give one as {argument('classifier')}", **fine_tuning)
    if not bibles.is_dir():
        raise CreoleMTError(f"{bibles} is not a folder of Bibles.")
    check_report(report := report or out / "report.html")
    family_of = dict(groups.read_families(families, encoding)) if families else {}
    given = {name: value for name, value in fine_tuning.items() if value is not None}
    name, learner = choose_classifier(built_in or classifier, {}, device, given)
    if zero_shot and name == "ngrams":
        log.warning("N-grams do not carry across languages: most Bibles will score near chance.")
    training = label_bible(lang="eng").projection.benchmark if zero_shot else None
    if zero_shot and not learner.pretrains_on_test_bible:
        learner = _FittedOnce(learner)
    seen = groups.languages_seen(classifier) if classifier and not built_in else None
    setting = cache_key(
        [name], {"classifier": name, "zero_shot": zero_shot, "seeds": seeds, "encoding": encoding, **given}
    )

    results, left_out = [], []
    paths = [one for one in sorted(bibles.iterdir()) if one.name[0] != "." and one.resolve() != out.resolve()]
    for number, path in enumerate(paths, 1):
        title, code = readable_name(path.name), path.name[:3].lower()
        files = [one for one in (path, *sorted(path.rglob("*"))) if one.is_file()]
        kept = out / "scores" / f"{title[:60]}-{hash_files(files, setting + title)[:12]}.json"
        if kept.exists():
            result = read_record(kept, _KIND, _FORMAT_VERSION)
        else:
            log.info("%d of %d: %s", number, len(paths), title)
            try:
                if not re.fullmatch("[a-z]{3}", code):
                    raise CreoleMTError("Its name must start with its language's three-letter code.")
                labelled = label_bible(bible=path, lang=code, encoding=encoding)
                labelled.refuse_too_few()
            except CreoleMTError as error:
                left_out.append(f"{title}: {str(error).splitlines()[0]}")
                log.warning("Leaving out %s", left_out[-1])
                continue
            experiment = Experiment(training, {title: labelled.projection.benchmark}, "test", None, seeds)
            (result,) = experiment.run(learner)["results"]
            write_record(kept, _KIND, _FORMAT_VERSION, result)
        family = family_of.get(code) or groups.lexifier(code)
        results.append({**result, "language": code, "seen": groups.exposure(code, seen), "family": family})
    if not results:
        raise CreoleMTError(f"{bibles} has no Bible that can be scored. {' '.join(left_out[:2])}")
    setting_name = "trained on English" if zero_shot else "in-language"
    found = Survey(f"{name}, {setting_name}", results, left_out)
    _write_report(report, found)
    return found


def _write_report(path: Path, found: Survey) -> None:
    from creole_mt.evaluation import charts

    confusion = np.sum([one["confusion"] for one in found.results], 0)
    pictures = {
        "Bibles by macro F1": charts.score_histogram(found.grouped("seen"), "macro F1", "Bibles"),
        "Confusion matrix, over all the Bibles' test verses": charts.confusion_chart(confusion, TOPICS),
    }
    write_tables(path, "Taxi1500", found.tables(), pictures)
    log.info("Wrote %s.", path)
