"""`score`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import Encoding, Json, arguments_of, option


def score(
    context: typer.Context,
    hyp: Annotated[Path | None, option("Translations, one a line.", "FILE")] = None,
    ref: Annotated[list[Path] | None, option("References, line for line. Repeatable.", "FILE")] = None,
    table: Annotated[Path | None, option("Or a CSV, TSV, xlsx or JSON Lines file with both.", "FILE")] = None,
    hyp_column: Annotated[str | None, option("Its translations' heading or number.", "NAME")] = None,
    ref_column: Annotated[list[str] | None, option("Its references'. Repeatable.", "NAME")] = None,
    tokenize: Annotated[
        str | None,
        option("sacreBLEU's tokenizer, such as intl, char, zh or ja-mecab.  [default: 13a]", "NAME"),
    ] = None,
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
    creole-mt score --table out.xlsx --hyp-column "eng (model)" --ref-column English
    creole-mt score --gold dev.en_pt.gold.txt --pred submission.zip
    """
    from creole_mt.api.score import score

    to_stdout = per_prompt == Path("-") and bool(gold)
    # A string that names no file would get advice that is meant for Python, so the files go as paths.
    files: dict[str, Any] = {"hyp": hyp, "ref": ref or None, "per_prompt": None if to_stdout else per_prompt}
    result = score(**arguments_of(context, "as_json") | files)
    if to_stdout:
        print(*(prompt.to_json() for prompt in result.prompts), sep="\n")
    print(json.dumps(result.to_dict()) if as_json else result)
