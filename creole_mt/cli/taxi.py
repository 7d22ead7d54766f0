"""`taxi project` and `taxi run`."""

import json
import logging
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import Command, Device, Encoding, Json, Versification, option, refuse_options
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair, language

log = logging.getLogger(__name__)

_BUILT_IN = {"ngrams": "ngrams", "ngram": "ngrams", "distilled": "distilled"}
_FATES = {
    "missing": "missing",
    "merged": "merged with unlabelled verses, and kept with their text",
    "merged_with_labelled": "merged with each other, and left out",
}
_FOR_ENCODERS = ("learning_rate", "max_steps", "max_minutes", "mlm_steps")

app = typer.Typer(
    no_args_is_help=True,
    help="""Taxi1500: topic classification for any language with a Bible.

    \b
    creole-mt taxi project --lang hat --out data/taxi1500/hat
    creole-mt taxi run --test data/taxi1500/hat
    """,
)


@app.command(cls=Command)
def project(
    context: typer.Context,
    out: Annotated[Path, option("The folder to make.", "DIR")],
    bible: Annotated[
        Path | None,
        option("A Paratext or USFM folder, or a USFM, PBC or eBible file.  [default: the open one]", "PATH"),
    ] = None,
    lang: Annotated[str | None, option("The Bible's language.", "CODE")] = None,
    versification: Versification = None,
    licence: Annotated[str | None, option("The licence of --bible, for the record.", "TEXT")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Label a Bible's verses, in the official splits.

    \b
    creole-mt taxi project --lang hat --out data/taxi1500/hat
    creole-mt taxi project --bible MyProject --lang jam --out data/taxi1500/jam
    """
    from creole_mt.data import catalogue, verses
    from creole_mt.data.corpus import SPLITS, UNKNOWN_LICENCE, PreparedPair
    from creole_mt.data.published import read_bible
    from creole_mt.tasks.taxi1500 import projection
    from creole_mt.tasks.taxi1500.folder import write_benchmark

    code = lang and language(lang)
    if not bible:
        refuse_options(context, ("versification", "licence"), "is for --bible")
        if code not in catalogue.DEFAULT_EDITIONS:
            raise CreoleMTError(
                f"Give --bible, or the --lang of an open Bible: {', '.join(catalogue.DEFAULT_EDITIONS)}."
            )
    references, account = verses.verse_list(), PreparedPair(Pair(code or "und", "eng"), [])
    edition = bible or catalogue.bible(str(code))
    lines = read_bible(
        edition, references, account, "src", licence or UNKNOWN_LICENCE, encoding, versification
    )
    labels = {split: verses.taxi_labels(split) for split in SPLITS}
    found = projection.project(lines, references, labels, code)

    counts = {split: len(kept) for split, kept in found.benchmark.splits.items()}
    name, kept, total = account.origin, sum(counts.values()), sum(map(len, labels.values()))
    print(f"{name}: {kept:,} of {total:,} verses: {', '.join(f'{n} {split}' for split, n in counts.items())}")
    for key, fate in _FATES.items():
        which = found.problems[key]
        print(f"  {len(which):,} {fate}" + (f", such as {', '.join(which[:3])}" if which else ""))
    for reason, count in (+account.dropped).items():
        print(f"  dropped {count:,} of the whole Bible: {reason}")
    for note in account.notes:
        log.warning("%s", note)
    if kept < projection.MIN_VERSES or not all(counts.values()):
        raise CreoleMTError(
            f"{name} has {kept:,} of the {total:,} labelled verses, and Taxi1500 leaves out a language with "
            f"fewer than {projection.MIN_VERSES}, or with an empty split.\n"
            "They run from John to Revelation. Nothing was written."
        )
    sources = [asdict(source) for source in (*account.sources, catalogue.TAXI1500.source)]
    facts = {"sources": sources, "counts": counts, **found.problems}
    log.info("Wrote %s." if write_benchmark(out, found.benchmark, facts) else "%s already holds this.", out)


@app.command(cls=Command)
def run(
    context: typer.Context,
    test: Annotated[list[Path], option("A folder from `taxi project`. Repeatable.", "DIR")],
    train: Annotated[
        Path | None, option("Train on this one, as for zero-shot.  [default: each --test]", "DIR")
    ] = None,
    classifier: Annotated[
        str | None, option("distilled, ngrams, or an encoder's name or folder.  [default: distilled]", "NAME")
    ] = None,
    shots: Annotated[int | None, option("Verses to train on.  [default: all]", "N", min=6)] = None,
    seeds: Annotated[int, option("Train this many times.", "N", min=1, max=100)] = 3,
    split: Annotated[str, option("Score on test or dev.", "NAME")] = "test",
    model: Annotated[
        str | None, option("Translate into --train's language first, with this.", "MODEL")
    ] = None,
    src: Annotated[str | None, option("The language of --test.  [default: as it records]", "CODE")] = None,
    tgt: Annotated[str | None, option("The language of --train.  [default: as it records]", "CODE")] = None,
    mlm_steps: Annotated[
        int | None, option("First, masked-language training of the encoder on the Bible.", "N", min=0)
    ] = None,
    learning_rate: Annotated[float | None, option("For an encoder.  [default: 2e-5]", "X", min=0)] = None,
    max_steps: Annotated[int | None, option("Of fine-tuning.  [default: 3000]", "N", min=1)] = None,
    max_minutes: Annotated[float | None, option("Of fine-tuning, for each seed.", "M", min=0)] = None,
    device: Device = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Train a topic classifier, and print its macro F1.

    \b
    creole-mt taxi run --test data/taxi1500/hat
    creole-mt taxi run --test data/taxi1500/hat --classifier FacebookAI/xlm-roberta-base
    creole-mt taxi run --test data/taxi1500/hat --train data/taxi1500/eng --model runs/hat-eng
    """
    split, built_in = split.lower(), _BUILT_IN.get((classifier or "").lower().replace("-", ""))
    if split not in ("test", "dev"):
        raise CreoleMTError(f"--split is test or dev, not {split}.")
    if built_in or not classifier:
        refuse_options(context, _FOR_ENCODERS, "is for an encoder: give one as --classifier")
    if not model:
        refuse_options(context, ("src", "tgt"), "is for translating with --model")
    elif not train:
        raise CreoleMTError("--model needs --train: a folder in the language to translate into.")
    from creole_mt.tasks.taxi1500.folder import read_benchmark

    distinct = {folder.resolve(): folder for folder in test}.values()
    tests = {str(folder): read_benchmark(folder, encoding, src) for folder in distinct}
    training = read_benchmark(train, encoding, tgt) if train else None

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
    given = {name: context.params[name] for name in _FOR_ENCODERS if context.params[name] is not None}
    folders = {**experiment.tests, **({str(train): training} if training else {})}
    name, learner = choose_classifier(built_in or classifier, folders, device, given)
    if name == "ngrams" and training and not model:
        for folder, benchmark in tests.items():
            if benchmark != training and benchmark.language != (training.language or "unknown"):
                log.warning("N-grams do not carry across languages: %s may score near chance.", folder)
    report = {"classifier": name, "train": train and str(train), "model": model, **experiment.run(learner)}
    print(json.dumps(report, ensure_ascii=False) if as_json else _table(report))


def _table(report: dict[str, Any]) -> str:
    from creole_mt.evaluation.tables import TextTable

    def overall(scores: dict[str, Any]) -> list[str]:
        return [
            f"{scores['macro_f1']:.3f}",
            "-" if scores["macro_f1_sd"] is None else f"{scores['macro_f1_sd']:.3f}",
        ]

    results = report["results"]
    topics = sorted({topic for result in results for topic in result["per_class"]})
    rows = []
    for one in results:
        each = (f"{found['f1']:.2f}" if found else "-" for found in map(one["per_class"].get, topics))
        rows.append([one["test"], str(one["shots"]), str(one["verses"]), *overall(one), *each])
    if len(rows) > 1:
        rows.append(["mean", "", "", *overall(report), *[""] * len(topics)])
    title = f"{report['classifier']}, " + (
        f"trained on {report['train']}" if report["train"] else "in-language"
    )
    title += f", translated by {report['model']}" if report["model"] else ""
    note = (
        f"Means and standard deviation over {len(report['macro_f1_by_seed'])} seed(s). Topics have their F1."
    )
    return str(
        TextTable(title, ["folder", "shots", report["split"], "macro F1", "sd", *topics], rows, 1, [note])
    )
