"""`score`."""

import json
import logging
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from creole_mt.cli.options import Encoding, Json, option, refuse_options
from creole_mt.cli.output import refuse_overwriting
from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import text_output
from creole_mt.utils.text import read_aligned

log = logging.getLogger(__name__)


def score(
    context: typer.Context,
    hyp: Annotated[Path | None, option("Translations, one a line.", "FILE")] = None,
    ref: Annotated[list[Path] | None, option("References, line for line. Repeatable.", "FILE")] = None,
    gold: Annotated[Path | None, option("Accepted sets, in STAPLE's format.", "FILE")] = None,
    pred: Annotated[Path | None, option("Predicted sets: a file, a results folder or a zip.", "PATH")] = None,
    track: Annotated[str | None, option("Such as en_pt.  [default: from the gold's name]", "NAME")] = None,
    per_prompt: Annotated[
        Path | None, option("Write each prompt's result here as JSON Lines.", "FILE")
    ] = None,
    oracle: Annotated[
        bool, option("Add the F1 of keeping just the right predictions.", None, "--oracle")
    ] = False,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score translations with BLEU and chrF, or sets of them with weighted F1.

    \b
    creole-mt score --hyp out.txt --ref ref.txt
    creole-mt score --gold dev.en_pt.gold.txt --pred submission.zip
    """
    if hyp and ref and not (gold or pred):
        refuse_options(context, ("track", "per_prompt", "oracle"), "is for --gold and --pred")
        _score_lines(hyp, ref, as_json, encoding)
    elif gold and pred and not (hyp or ref):
        refuse_overwriting(per_prompt, "--per-prompt", [gold, pred])
        _score_sets(gold, pred, track, per_prompt, oracle, as_json, encoding)
    else:
        raise CreoleMTError("Give --hyp and --ref to score lines, or --gold and --pred to score sets.")


def _score_lines(hyp: Path, ref: list[Path], as_json: bool, encoding: str) -> None:
    from creole_mt.metrics import bleu_chrf

    hypotheses, *references = read_aligned([hyp, *ref], encoding)
    if tokenised := bleu_chrf.count_tokenised(hypotheses):
        log.warning("%d line(s) of %s contain ▁ or @@ and look tokenised. Score plain text.", tokenised, hyp)
    referenced = [any(row) for row in zip(*references, strict=True)]
    if blank := sum(wanted and not line for line, wanted in zip(hypotheses, referenced, strict=True)):
        log.warning("%d line(s) of %s are blank; they are scored as missed.", blank, hyp)
    if unreferenced := referenced.count(False):
        log.warning("%d line(s) have only a blank reference.", unreferenced)
    scores = bleu_chrf.score(hypotheses, references)
    if as_json:
        print(json.dumps(scores))
        return
    for name, label in bleu_chrf.LABELS.items():
        print(f"{label:7}{scores[name]:6.2f}  {scores['signatures'][name]}")


def _score_sets(
    gold: Path,
    pred: Path,
    track: str | None,
    per_prompt: Path | None,
    oracle: bool,
    as_json: bool,
    encoding: str,
) -> None:
    from creole_mt.data.staple_files import read_gold
    from creole_mt.metrics.weighted_f1 import LABELS, match_files, summarise
    from creole_mt.tasks.staple.submission import read_predictions

    results = match_files(read_gold(gold, encoding), read_predictions(pred, gold, track, encoding))
    scores = summarise([match for _, match in results])
    if oracle:
        scores["oracle_f1"] = 100 * fmean(match.oracle_f1 for _, match in results)
    if per_prompt:
        with text_output(None if per_prompt == Path("-") else per_prompt) as sink:
            for prompt, match in results:
                counts = {name: getattr(match, name) for name in ("accepted", "predicted", "matched")}
                names = ("precision", "recall", "weighted_recall", "weighted_f1", "oracle_f1")
                figures = {name: 100 * getattr(match, name) for name in names}
                record = {"id": prompt.id, "prompt": prompt.text, **counts, **figures}
                print(json.dumps(record, ensure_ascii=False), file=sink)
    if as_json:
        print(json.dumps(scores))
        return
    for name, figure in scores.items():
        print(f"{LABELS.get(name, 'oracle F1'):18}{figure:6.2f}")
