"""`taxi project`, `taxi run` and `taxi survey`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import Command, Device, Encoding, Json, Versification, option

log = logging.getLogger(__name__)

_Classifier = Annotated[
    str | None, option("distilled, ngrams, or an encoder's name or folder.  [default: distilled]", "NAME")
]
_LearningRate = Annotated[float | None, option("For an encoder.  [default: 2e-5]", "X", min=0)]
_MaxSteps = Annotated[int | None, option("Of fine-tuning.  [default: 3000]", "N", min=1)]
_MaxMinutes = Annotated[float | None, option("Of fine-tuning, for each seed.", "M", min=0)]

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
    from creole_mt.api.taxi import label_bible

    labelled = label_bible(
        bible=bible, lang=lang, versification=versification, licence=licence, encoding=encoding
    )
    print(labelled)
    log.info("Wrote %s." if labelled.save(out) else "%s already holds this.", out)


@app.command(cls=Command)
def run(
    test: Annotated[list[Path], option("A folder from `taxi project`. Repeatable.", "DIR")],
    train: Annotated[
        Path | None, option("Train on this one, as for zero-shot.  [default: each --test]", "DIR")
    ] = None,
    classifier: _Classifier = None,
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
    learning_rate: _LearningRate = None,
    max_steps: _MaxSteps = None,
    max_minutes: _MaxMinutes = None,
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
    from creole_mt.api.taxi import classify_topics

    report = classify_topics(
        test=test, train=train, classifier=classifier, shots=shots, seeds=seeds, split=split, model=model,
        src=src, tgt=tgt, device=device, encoding=encoding,
        mlm_steps=mlm_steps, learning_rate=learning_rate, max_steps=max_steps, max_minutes=max_minutes,
    )  # fmt: skip
    print(json.dumps(report, ensure_ascii=False) if as_json else _table(report))


@app.command(cls=Command)
def survey(
    bibles: Annotated[Path, option("Bibles, each named with its language's code first.", "DIR")],
    out: Annotated[Path, option("Keeps each score, so that a rerun resumes.", "DIR")] = Path("runs/taxi1500"),
    zero_shot: Annotated[bool, option("Train on English, not on each Bible.", None, "--zero-shot")] = False,
    classifier: _Classifier = None,
    seeds: Annotated[int, option("Train this many times.", "N", min=1, max=100)] = 1,
    families: Annotated[Path | None, option("A table with a language and a family column.", "FILE")] = None,
    report: Annotated[Path | None, option("[default: report.html in --out]", "FILE")] = None,
    learning_rate: _LearningRate = None,
    max_steps: _MaxSteps = None,
    max_minutes: _MaxMinutes = None,
    device: Device = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score every Bible in a folder, and compare groups of languages.

    \b
    creole-mt taxi survey --bibles ebible/corpus
    creole-mt taxi survey --bibles ebible/corpus --zero-shot --classifier FacebookAI/xlm-roberta-base
    """
    from creole_mt.api.taxi_survey import survey

    found = survey(
        bibles=bibles, out=out, zero_shot=zero_shot, classifier=classifier, seeds=seeds, families=families,
        report=report, device=device, encoding=encoding,
        learning_rate=learning_rate, max_steps=max_steps, max_minutes=max_minutes,
    )  # fmt: skip
    print(json.dumps(asdict(found), ensure_ascii=False) if as_json else found)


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
