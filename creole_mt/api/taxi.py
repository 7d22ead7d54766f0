"""Taxi1500: label a Bible's verses with topics, and train and score a classifier on them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from creole_mt.data import catalogue, verses
from creole_mt.data.corpus import SPLITS, UNKNOWN_LICENCE, PreparedPair
from creole_mt.data.published import read_bible
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import read_benchmark, write_benchmark
from creole_mt.tasks.taxi1500.projection import MIN_VERSES, Projection, project
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, language

log = logging.getLogger(__name__)

_BUILT_IN = {"ngrams": "ngrams", "ngram": "ngrams", "distilled": "distilled"}
_PROBLEMS = {
    "missing": "missing",
    "merged": "merged with unlabelled verses, and kept with their text",
    "merged_with_labelled": "merged with each other, and left out",
}


@dataclass(frozen=True)
class LabelledBible:
    """A Bible with Taxi1500's labels. As a string, it counts the verses that were kept and lost."""

    projection: Projection
    reading: PreparedPair  # the Bible's sources, and what reading it dropped
    total: int  # of Taxi1500's verses

    @property
    def counts(self) -> dict[str, int]:
        return {split: len(kept) for split, kept in self.projection.benchmark.splits.items()}

    def __str__(self) -> str:
        splits = ", ".join(f"{count} {split}" for split, count in self.counts.items())
        lines = [f"{self.reading.origin}: {sum(self.counts.values()):,} of {self.total:,} verses: {splits}"]
        for key, problem in _PROBLEMS.items():
            which = self.projection.problems[key]
            lines.append(
                f"  {len(which):,} {problem}" + (f", such as {', '.join(which[:3])}" if which else "")
            )
        for reason, count in (+self.reading.dropped).items():
            lines.append(f"  dropped {count:,} of the whole Bible: {reason}")
        return "\n".join(lines)

    def refuse_too_few(self) -> None:
        kept = sum(self.counts.values())
        if kept < MIN_VERSES or not all(self.counts.values()):
            raise CreoleMTError(
                f"{self.reading.origin} has {kept:,} of the {self.total:,} labelled verses, and Taxi1500 "
                f"leaves out a language with fewer than {MIN_VERSES}, or with an empty split.\n"
                "They run from John to Revelation. Nothing was written."
            )

    def save(self, out: Path) -> bool:
        """Write the Taxi1500 folder. False if it holds just this already."""
        self.refuse_too_few()
        sources = [asdict(source) for source in (*self.reading.sources, catalogue.TAXI1500.source)]
        facts = {"sources": sources, "counts": self.counts, **self.projection.problems}
        return write_benchmark(out, self.projection.benchmark, facts)


def label_bible(
    *,
    bible: Path | None = None,
    lang: str | None = None,
    versification: str | None = None,
    licence: str | None = None,
    encoding: str = "utf-8",
) -> LabelledBible:
    """Project the labels onto a Bible, or onto the open one of `lang`, as `creole-mt taxi project` does."""
    code = lang and language(lang)
    if not bible:
        _refuse({"versification": versification, "licence": licence}, f"is for {argument('bible')}")
        if code not in catalogue.DEFAULT_EDITIONS:
            raise CreoleMTError(
                f"Give {argument('bible')}, or the {argument('lang')} of an open Bible: "
                f"{', '.join(catalogue.DEFAULT_EDITIONS)}."
            )
    references, reading = verses.verse_list(), PreparedPair(Pair(code or "und", "eng"), [])
    edition = bible or catalogue.bible(str(code))
    lines = read_bible(
        edition, references, reading, "src", licence or UNKNOWN_LICENCE, encoding, versification
    )
    for note in reading.notes:
        log.warning("%s", note)
    labels = {split: verses.taxi_labels(split) for split in SPLITS}
    return LabelledBible(project(lines, references, labels, code), reading, sum(map(len, labels.values())))


def built_in_classifier(name: str | None) -> str | None:
    return _BUILT_IN.get((name or "").lower().replace("-", ""))


def classify_topics(
    *,
    test: Sequence[Path],
    train: Path | None = None,
    classifier: str | None = None,
    shots: int | None = None,
    seeds: int = 3,
    split: str = "test",
    model: str | None = None,
    src: str | None = None,
    tgt: str | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    **fine_tuning: float | None,
) -> dict[str, Any]:
    """Train and score a classifier, and give the report that `creole-mt taxi run` prints as JSON.

    `fine_tuning` has `mlm_steps` and fields of FineTuningConfig, for an encoder.
    """
    split, built_in = split.lower(), built_in_classifier(classifier)
    if split not in ("test", "dev"):
        raise CreoleMTError(f"{argument('split')} is test or dev, not {split}.")
    if built_in or not classifier:
        _refuse(fine_tuning, f"is for an encoder: give one as {argument('classifier')}")
    if not model:
        _refuse({"src": src, "tgt": tgt}, f"is for translating with {argument('model')}")
    elif not train:
        raise CreoleMTError(
            f"{argument('model')} needs {argument('train')}: a folder in the language to translate into."
        )
    distinct = {folder.resolve(): folder for folder in test}.values()
    tests = {str(folder): read_benchmark(folder, encoding, src) for folder in distinct}
    training = read_benchmark(train, encoding, tgt) if train else None

    # These import scikit-learn or torch, so mistakes are refused first.
    if not find_spec("sklearn"):
        raise CreoleMTError("The classifiers need another library: pip install scikit-learn")
    from creole_mt.tasks.taxi1500.classifiers import choose_classifier
    from creole_mt.tasks.taxi1500.experiment import Experiment

    experiment = Experiment(training, tests, split, shots, seeds)
    if device:
        from creole_mt.backends.device import choose_device

        choose_device(device)
    if model and training:
        from creole_mt.tasks.taxi1500.translate_test import translate_tests

        experiment = replace(experiment, tests=translate_tests(model, tests, split, training, device))
    given = {name: value for name, value in fine_tuning.items() if value is not None}
    folders = {**experiment.tests, **({str(train): training} if training else {})}
    name, learner = choose_classifier(built_in or classifier, folders, device, given)
    if name == "ngrams" and training and not model:
        for folder, benchmark in tests.items():
            if benchmark != training and benchmark.language != (training.language or "unknown"):
                log.warning("N-grams do not carry across languages: %s may score near chance.", folder)
    return {"classifier": name, "train": train and str(train), "model": model, **experiment.run(learner)}


def _refuse(options: Mapping[str, object], reason: str) -> None:
    """An option that would have no effect is refused, never ignored."""
    for name, value in options.items():
        if value is not None:
            raise CreoleMTError(f"{argument(name)} {reason}.")
