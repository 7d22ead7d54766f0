"""`evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from creole_mt.cli.options import (
    BatchSize,
    Beam,
    Device,
    Encoding,
    Ensemble,
    Json,
    Layout,
    LengthPenalty,
    Mbr,
    NoRepeatNgram,
    Precision,
    Tags,
    option,
    refuse_options,
)
from creole_mt.cli.output import refuse_overwriting
from creole_mt.errors import CreoleMTError
from creole_mt.model.locate import BEST, default_model
from creole_mt.search.options import SearchOptions
from creole_mt.utils.languages import Pair, parse_tags

if TYPE_CHECKING:
    from creole_mt.evaluation.results import Result
    from creole_mt.evaluation.suites import EvaluationSet

_FOR_MODELS = (
    "outputs", "beam", "length_penalty", "no_repeat_ngram", "mbr", "layout", "tag", "batch_size", "device",
    "precision",
)  # fmt: skip


def evaluate(
    context: typer.Context,
    model: Annotated[
        list[str] | None, option("As for decode. Repeatable.  [default: decode's, if no --hyp]", "MODEL")
    ] = None,
    hyp: Annotated[
        list[Path] | None,
        option("Translations to score: a file, or a folder from --outputs. Repeatable.", "PATH"),
    ] = None,
    suite: Annotated[
        list[str] | None, option("bible, mit-haiti, kreolmorisien or flores. Repeatable.", "NAME")
    ] = None,
    data: Annotated[Path | None, option("Score on this corpus's own held-out set.", "CORPUS")] = None,
    src_file: Annotated[Path | None, option("Your own test set's source, a sentence a line.", "FILE")] = None,
    ref: Annotated[Path | None, option("Its reference, line for line.", "FILE")] = None,
    pair: Annotated[list[str] | None, option("Repeatable.  [default: all of the models']", "SRC-TGT")] = None,
    split: Annotated[str, option("test, or dev to tune on.", "NAME")] = "test",
    train_data: Annotated[
        list[Path] | None,
        option("Look for test text here. Repeatable.  [default: each run's corpus]", "CORPUS"),
    ] = None,
    no_overlap: Annotated[
        bool, option("Do not look for test text in training.", None, "--no-overlap")
    ] = False,
    outputs: Annotated[
        Path | None, option("Keep the sources, translations and references here.", "FOLDER")
    ] = None,
    report: Annotated[Path | None, option("Write an HTML report.", "FILE")] = None,
    as_json: Json = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    no_repeat_ngram: NoRepeatNgram = None,
    mbr: Mbr = None,
    ensemble: Ensemble = None,
    layout: Layout = None,
    tag: Tags = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Score models, or other systems' translations, on test sets.

    \b
    creole-mt evaluate --model runs/hat-eng --suite bible --suite mit-haiti --report report.html
    creole-mt evaluate --pair hat-eng --src-file test.hat --ref test.eng --hyp ours.txt --hyp theirs.txt
    """
    from creole_mt.data.corpus import Corpus
    from creole_mt.evaluation import checking, leakage, results, suites, systems
    from creole_mt.evaluation.report import check_report, write_report

    if bool(src_file) != bool(ref):
        raise CreoleMTError("--src-file and --ref go together.")
    if not (suite or data or ref):
        raise CreoleMTError(
            f"Give --data CORPUS, --src-file and --ref, or a --suite from {', '.join(suites.NAMES)}."
        )
    if no_overlap:
        refuse_options(context, ["train_data"], "cannot go with --no-overlap")
    request = suites.Request.choose(suite or [], split, data, encoding)
    training = [leakage.TrainingText.all_of(Corpus(folder, encoding)) for folder in train_data or []]
    options = SearchOptions.choose(
        beam=beam, length_penalty=length_penalty, no_repeat_ngram=no_repeat_ngram, mbr=mbr
    )
    asked, files = list(dict.fromkeys(map(Pair.parse, pair or []))), list(dict.fromkeys(hyp or []))
    inputs = [src_file, ref, *files, *(file for path in files for file in path.glob("*.hyp"))]
    if report:
        check_report(report)
        refuse_overwriting(report, "--report", inputs)
    names = list(dict.fromkeys(model or ([] if files else [default_model()])))
    if ensemble and len(names) != 1:
        raise CreoleMTError("--ensemble joins one --model, so give exactly one.")

    if names:
        from creole_mt.evaluation.models import Models
        from creole_mt.inference.pipeline import Engine

        settings = device, precision, batch_size, layout, parse_tags(tag or []), ensemble or ()
        models = Models(names, asked, lambda name: Engine.load(name, *settings))
    else:
        refuse_options(context, _FOR_MODELS, "needs a --model")
    pairs = asked or list(dict.fromkeys([*(models.pairs if names else []), *systems.pairs_kept_in(files)]))
    if not pairs:
        raise CreoleMTError("Name the direction that --hyp translates with --pair, such as hat-eng.")
    tests = request.own_sets(src_file, ref, asked or pairs[:1]) if src_file and ref else []
    tests += request.sets(pairs)
    from_files = [systems.read_system(path, tests, encoding) for path in files]
    folders = _output_folders(outputs, names, tests, inputs) if outputs else {}

    scored = [models.translate(name, tests, options, folders.get(name)) for name in names]
    for member in ensemble or []:
        scored[0].join(member)
    for system in scored if mbr else []:
        system.name += f" --mbr {mbr}"
    scored = [system for system in (*scored, *from_files) if system.outputs]
    checks = checking.check_systems(scored, training, not no_overlap, encoding)
    found = [result for test in tests for result in results.score_set(test, scored, checks)]
    _print(found, as_json)
    if report:
        write_report(report, found)


def _output_folders(
    outputs: Path, names: Sequence[str], tests: Sequence["EvaluationSet"], inputs: Sequence[Path | None]
) -> dict[str, Path]:
    """With several models, one inside for each; numbered, as their names may end alike."""
    from creole_mt.evaluation.systems import kept_files

    folders = {}
    for place, name in enumerate(names, 1):
        path = Path(name).resolve()
        own = f"{place}-{path.parent.name if path.name == BEST else path.name}"
        folders[name] = outputs / own if len(names) > 1 else outputs
        for file in (file for test in tests for file in kept_files(folders[name], test)):
            refuse_overwriting(file, "--outputs", inputs)
        folders[name].mkdir(parents=True, exist_ok=True)
    return folders


def _print(results: Sequence["Result"], as_json: bool) -> None:
    from creole_mt.evaluation.summary import summarise
    from creole_mt.evaluation.tables import signatures, tables

    records = [result.record for result in results]
    if as_json:
        means = [mean for summary in summarise(records) for mean in summary.means()]
        print(json.dumps({"results": records, "means": means}))
    else:
        print(*tables(records), "\n".join(signatures(records)), sep="\n\n")
