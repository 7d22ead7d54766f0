"""`evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from creole_mt.cli.options import (
    BatchSize,
    Beam,
    Device,
    Encoding,
    Json,
    Layout,
    LengthPenalty,
    ModelPath,
    NoRepeatNgram,
    Precision,
    Tags,
    option,
)
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair, parse_tags
from creole_mt.search.options import SearchOptions
from creole_mt.text import write_lines


def evaluate(
    model: ModelPath = None,
    suite: Annotated[
        list[str] | None, option("bible, mit-haiti or kreolmorisien. Repeatable.", "NAME")
    ] = None,
    data: Annotated[Path | None, option("Score on this corpus's own held-out set.", "CORPUS")] = None,
    pair: Annotated[list[str] | None, option("Repeatable.  [default: all of the model's]", "SRC-TGT")] = None,
    split: Annotated[str, option("test, or dev to tune on.", "NAME")] = "test",
    outputs: Annotated[
        Path | None, option("Keep the sources, translations and references here.", "FOLDER")
    ] = None,
    as_json: Json = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    no_repeat_ngram: NoRepeatNgram = 0,
    layout: Layout = None,
    tag: Tags = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Translate test sets and score the result.

    \b
    creole-mt evaluate --model runs/hat-eng --suite bible --suite mit-haiti
    """
    from creole_mt.data.corpus import Corpus
    from creole_mt.data.published import READERS

    names, split = list(dict.fromkeys(name.lower() for name in suite or [])), split.lower()
    if not (names or data) or not set(names) <= set(READERS):
        raise CreoleMTError(f"Give --data CORPUS, or a --suite from {', '.join(READERS)}.")
    if split not in ("dev", "test"):
        raise CreoleMTError(f"--split is dev or test, not {split}.")
    options = SearchOptions.choose(beam=beam, length_penalty=length_penalty, no_repeat_ngram=no_repeat_ngram)
    if outputs:
        outputs.mkdir(parents=True, exist_ok=True)

    from creole_mt.evaluation import suites
    from creole_mt.search.engine import Engine

    engine = Engine.load(model, device, precision, batch_size, layout, parse_tags(tag or []))
    pairs = [engine.direction(*Pair.parse(name)) for name in pair or []] or engine.model.directions
    if not pairs:
        raise CreoleMTError("This model has no default direction: give --pair, such as hat-eng.")
    tests = suites.corpus_sets(Corpus(data, encoding), split, pairs) if data else []
    for name in names:
        tests += suites.published_sets(name, split, pairs, engine.model.provenance)
    results = []
    for test in tests:
        result, translations = suites.evaluate(engine, test, options)
        results.append(result)
        if outputs:
            for ending, lines in (("src", test.sources), ("hyp", translations), ("ref", test.references)):
                write_lines(outputs / f"{test.suite}.{split}.{test.pair}.{ending}", lines)
    print(json.dumps({"results": results}) if as_json else _table(results))


def _table(results: Sequence[dict[str, Any]]) -> str:
    from creole_mt.metrics import LABELS

    width = max(len(result["suite"]) for result in results) + 7
    rows = [f"{'set':{width}}pair      lines    BLEU    chrF  chrF++   copying the source (BLEU / chrF)"]
    for result in results:
        name, copying = f"{result['suite']} {result['split']}", result["copy_source"]
        scores = "".join(f"{result[metric]:8.2f}" for metric in LABELS)
        baseline = f"{copying['bleu']:.2f} / {copying['chrf']:.2f}"
        rows.append(f"{name:{width}}{result['pair']}{result['lines']:8}{scores}   {baseline}")
    signatures = [f"{label:7}{results[0]['signatures'][metric]}" for metric, label in LABELS.items()]
    return "\n".join([*rows, "", *signatures])
