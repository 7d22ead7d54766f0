"""What the background jobs do. Each function runs in a new process, and writes only to its job's folder."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from creole_mt import CreoleMTError, Translator, prepare, train
from creole_mt.server.languages import Direction, code_of

DOCUMENTS = [".docx", ".txt", ".md", ".markdown", ".html", ".htm", ".xhtml", ".srt", ".vtt", ".po", ".pot",
             ".xlf", ".xliff", ".json"]  # fmt: skip
_SHOWN, _BLOCK_LINES = 5, 50
_MAX_FLAGGED = 200

_Report = Callable[[float], None]


def translate_file(
    folder: Path, report: _Report, *, path: Path, model: str, device: str | None, direction: Direction,
    encoding: str, tables: dict[str, Any],
) -> dict[str, Any]:  # fmt: skip
    logging.getLogger("creole_mt.inference").setLevel(logging.ERROR)  # The result lists these warnings.
    translator, output = Translator.load(model, device=device), folder / f"output{path.suffix}"
    if path.suffix == ".txt":
        translate = partial(translator.translate_checked, src=direction.src, tgt=direction.tgt, **tables)
        flagged = _translate_lines(path, output, encoding, partial(translate, split_sentences=True), report)
    else:
        flagged = translator.translate_document(
            path, output, *direction, encoding=encoding, callback=lambda done, total: report(done / total),
            **tables,
        ).warnings  # fmt: skip
    path.unlink()
    shown = [{"q": q, "warnings": describe_warnings(own)} for q, own in islice(flagged.items(), _MAX_FLAGGED)]
    return {"target": code_of(direction.tgt), "flagged": len(flagged), "sentences": shown}


def describe_warnings(warnings: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"kind": kind, "message": message} for kind, message in warnings]


def respaced(line: str, translation: str) -> str:
    """The translation, with the indent and the ending of its line."""
    before, text, after = line.partition(line.strip() or line)
    return before + translation + after if text.strip() else line


def _translate_lines(
    path: Path, output: Path, encoding: str, translate: Callable[[list[str]], Any], report: _Report
) -> Any:
    try:
        text = path.read_bytes().decode(encoding)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise CreoleMTError(f"{path} is not {encoding} text. Save it as UTF-8, or choose its `encoding`.")
    lines, flagged = text.splitlines(keepends=True), dict[str, Any]()
    with output.open("w", encoding="utf-8", newline="") as sink:
        for start in range(0, len(lines), _BLOCK_LINES):
            block = lines[start : start + _BLOCK_LINES]
            for line, result in zip(block, translate(block), strict=True):
                sink.write(respaced(line, result.text))
                flagged |= {line.strip(): result.warnings} if result.warnings else {}
            report((start + len(block)) / len(lines))
    return flagged


def read_table(
    folder: Path, _: _Report, *, path: Path, direction: Direction, **options: Any
) -> dict[str, Any]:
    """Make a corpus of an uploaded table, and say what was found and dropped."""
    corpus = prepare(pair=str(direction), table=path, out=folder / "corpus", **options)
    path.unlink()
    dropped = []
    if corpus.dropped_file:
        with corpus.dropped_file.open(encoding="utf-8", newline="\n") as file:
            dropped = list(map(json.loads, islice(file, _MAX_FLAGGED)))
    (summary,) = corpus.pairs
    return {
        "direction": direction,
        "languages": list(map(code_of, direction)),
        "columns": [(code_of(code), *rest) for code, *rest in dict.fromkeys(corpus.columns)],
        "counts": {"train": summary.train, "dev": summary.dev},
        "sample": read_split(corpus.path, "train", direction)[:_SHOWN],
        "dropped": dict(summary.dropped),
        "droppedRows": [[one[key] for key in ("id", "src", "tgt", "reason")] for one in dropped],
    }


def read_split(corpus: Path, split: str, direction: Direction) -> list[tuple[str, str]]:
    sides = ("src", "tgt") if direction.src == direction.tgt else direction
    texts = ((corpus / f"{split}.{direction}.{side}").read_text("utf-8") for side in sides)
    return list(zip(*(text.split("\n")[:-1] for text in texts), strict=True))


def fine_tune(folder: Path, report: _Report, *, direction: Direction, held_out: int, **options: Any) -> Any:
    table, pair = folder / "corrections.tmx", str(direction)
    prepare(pair=pair, table=table, dev_size=held_out, test_size=0, out=folder / "corpus")
    return train_model(folder, report, direction=direction, **options)


def train_model(folder: Path, report: _Report, *, direction: Direction, **options: Any) -> dict[str, Any]:
    """Train on the folder's corpus. The result has the scores, and a few held-out lines to judge by eye."""
    options |= {"data": folder / "corpus", "out": folder / "run"}
    run = train(**options, callback=lambda progress: report(progress.budget_used))
    parents = run.parent_scores.sets if run.parent_scores else ()
    before = {(one.name, one.direction): one.chrf for one in parents}
    scores = [
        {
            "set": one.name,
            "old": one.of_parent,
            "languages": list(map(code_of, one.direction.split("-"))),
            "before": before.get((one.name, one.direction)),
            "after": one.chrf,
        }
        for one in (run.dev_scores.sets if run.dev_scores else ())
    ]
    held_out = read_split(folder / "corpus", "dev", direction)
    examples = [{"q": q, "s": s} for q, s in held_out[:_SHOWN]]
    for key, model in {"before": options.get("init"), "after": run}.items():
        if model:
            translator = Translator.load(model, device=options.get("device"))
            texts = translator.translate([one["q"] for one in examples], *direction, split_sentences=True)
            examples = [one | {key: text} for one, text in zip(examples, texts, strict=True)]
    trained = len(read_split(folder / "corpus", "train", direction))
    counts = {"train": trained, "dev": len(held_out), "steps": run.step}
    found = {"counts": counts, "scores": scores, "examples": examples, "warned": bool(run.warnings)}
    return found | {"languages": list(map(code_of, direction))}
