"""`understand` and `annotate`."""

import json
import sys
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from creole_mt.cli.options import Device, Encoding, Json, option
from creole_mt.errors import CreoleMTError
from creole_mt.utils.file_kinds import is_table, suffix_of


def understand(
    task: Annotated[
        list[str], option("mctest, relations, pos, ner, sentiment, nli, matching, all; or topics.", "NAME")
    ],
    lang: Annotated[list[str] | None, option("Only this language. Repeatable.", "CODE")] = None,
    dataset: Annotated[
        list[str] | None, option("Only this one, such as masakhaner2. Repeatable.", "NAME")
    ] = None,
    folder: Annotated[
        Path | None, option("Holds the task's upstream files.  [default: download them]", "DIR")
    ] = None,
    open_only: Annotated[
        bool, option("Leave out data whose licence is unclear.", None, "--open-only")
    ] = False,
    train: Annotated[list[Path] | None, option("Your own labelled examples. Repeatable.", "FILE")] = None,
    dev: Annotated[
        list[Path] | None, option("Your own, to choose an encoder's best epoch by.", "FILE")
    ] = None,
    test: Annotated[list[Path] | None, option("Your own, to score on. Repeatable.", "FILE")] = None,
    split: Annotated[str, option("Score on test or dev.", "NAME")] = "test",
    method: Annotated[
        list[str] | None, option("fast, encoder or translate-test. Repeatable.  [default: fast]", "NAME")
    ] = None,
    encoder: Annotated[
        list[str] | None, option("A Hugging Face encoder. Repeatable.  [default: XLM-R base]", "NAME")
    ] = None,
    preset: Annotated[
        str | None, option("An encoder's: cpu or paper.  [default: paper on a GPU]", "NAME")
    ] = None,
    learning_rate: Annotated[
        float | None, option("An encoder's, in place of the preset's.", "X", min=0)
    ] = None,
    epochs: Annotated[int | None, option("Likewise.", "N", min=1)] = None,
    max_steps: Annotated[int | None, option("Likewise.", "N", min=1)] = None,
    max_minutes: Annotated[float | None, option("End each fine-tuning early.", "M", min=0)] = None,
    seed: Annotated[int | None, option("For fine-tuning.", "N", min=0, max=2**32 - 1)] = None,
    model: Annotated[
        list[str] | None, option("Translate with this model first. Repeatable.", "MODEL")
    ] = None,
    src: Annotated[str | None, option("Translate as if the text were in this language.", "CODE")] = None,
    english_model: Annotated[
        str | None, option("Answers from the translations.  [default: google/flan-t5-base]", "NAME")
    ] = None,
    save: Annotated[Path | None, option("Keep the fitted model here, for `annotate`.", "DIR")] = None,
    out: Annotated[Path | None, option("Keep the scores here, so that a rerun resumes.", "DIR")] = None,
    report: Annotated[Path | None, option("Also write the table as .html, .md or .tex.", "FILE")] = None,
    device: Device = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score CreoleVal's understanding tasks, or fit a tagger or classifier to your own labels.

    \b
    creole-mt understand --task ner --dataset masakhaner2 --save runs/pcm-ner
    creole-mt understand --task mctest --model runs/hat-eng
    creole-mt understand --task sentiment --train mine.csv --test held-out.csv
    """
    from creole_mt.api.understand import understand

    result = understand(
        task=task, lang=lang or (), dataset=dataset or (), folder=folder, open_only=open_only,
        train=train or (), dev=dev or (), test=test or (), split=split, method=method or (),
        encoder=encoder or (), preset=preset, model=model or (), src=src, english_model=english_model,
        save=save, out=out, report=report, device=device, encoding=encoding, learning_rate=learning_rate,
        epochs=epochs, max_steps=max_steps, max_minutes=max_minutes, seed=seed,
    )  # fmt: skip
    if as_json or result.scores:
        print(json.dumps(asdict(result), ensure_ascii=False) if as_json else result)


def annotate(
    model: Annotated[Path, option("A folder from `understand --save`.", "DIR")],
    input: Annotated[Path | None, option("A text a line.  [default: standard input]", "FILE")] = None,
    output: Annotated[Path | None, option("Tab-separated text.  [default: standard output]", "FILE")] = None,
    device: Device = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Tag or classify your own text with a saved model.

    For nli, relations and mctest, --input is a file in the task's format, which needs no labels.

    \b
    echo "Buhari don land for Lagos." | creole-mt annotate --model runs/pcm-ner
    """
    from creole_mt.api.annotate import STRUCTURED, annotate_file, annotate_lines
    from creole_mt.tasks.understanding.saving import load_annotator
    from creole_mt.utils.storage import refuse_overwriting, text_output
    from creole_mt.utils.text import each_raw_line, refuse_table, stream_lines

    if output and is_table(output) and suffix_of(output) != ".tsv":
        raise CreoleMTError(f"The output is tab-separated text, so name it .tsv or .txt, not {output.name}.")
    refuse_overwriting(output, "--output", [input])
    annotator = load_annotator(model, device)
    if annotator.task.name in STRUCTURED:
        if not input:
            raise CreoleMTError(f"A model for {annotator.task.name} reads that task's format: give --input.")
        rows = annotate_file(annotator, input, encoding)
    elif input:
        refuse_table(input, encoding)
        rows = annotate_lines(annotator, each_raw_line(input, encoding))
    else:
        stdin: Any = sys.stdin.buffer
        rows = annotate_lines(annotator, chain.from_iterable(stream_lines(stdin, "standard input", encoding)))
    with text_output(output) as file:
        file.writelines(f"{row}\n" for row in rows)
