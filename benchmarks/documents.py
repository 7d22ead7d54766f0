"""How the time and memory of translating a Word file grow with its pages.

python benchmarks/documents.py
python benchmarks/documents.py --model runs/hat-eng-bible --text data/hat-eng/train.hat-eng.hat

Without a model, each segment is copied in capitals, so the cost is that of reading and rewriting every
paragraph. Without a text, the words are made up. Times are CPU times of the whole process.
It prints JSON for benchmarks/record.py.
"""

import argparse
import json
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from multiprocessing import Process
from pathlib import Path
from string import ascii_lowercase

from measuring import measure

from creole_mt.documents.formats import open_document
from creole_mt.documents.translating import translate_document
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import read_lines

WORDS_A_PAGE = 500


def _sentences(text: Path | None) -> Iterator[str]:
    if text:
        yield from cycle(filter(None, read_lines(text)))
    rng = random.Random(1)
    while True:
        words = (
            "".join(rng.choices(ascii_lowercase, k=rng.randint(2, 8))) for _ in range(rng.randint(8, 25))
        )
        yield " ".join(words).capitalize() + "."


def _write_document(path: Path, pages: int, text: Path | None) -> None:
    """Each page has a heading, a table's row, and paragraphs cut into short runs, as editing leaves them."""
    import docx

    document, sentences = docx.Document(), _sentences(text)
    for _ in range(pages):
        document.add_heading(" ".join(next(sentences).split()[:6]), 1)
        for cell in document.add_table(1, 2).rows[0].cells:
            cell.text = next(sentences)
        written = 0
        while written < WORDS_A_PAGE:
            words = " ".join(next(sentences) for _ in range(3)).split()
            paragraph, written = document.add_paragraph(), written + len(words)
            for start in range(0, len(words), 3):
                paragraph.add_run(" ".join(words[start : start + 3]) + " ").bold = start == 3 or None
    document.save(str(path))


def _copy(source: Path, output: Path) -> None:
    """Capitals, because a paragraph that comes back unchanged is not rewritten."""

    def capitals(segments: list[str]) -> list[str]:
        return [re.sub(r"(?:^|>)[^<]+", lambda text: text[0].upper(), segment) for segment in segments]

    translate_document(open_document(source), output, Pair("hat", "eng"), capitals)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pages", type=int, nargs="+", default=[30, 100, 300])
    parser.add_argument("--model", help="run `creole-mt decode` with this model, in its first direction")
    parser.add_argument("--text", type=Path, help="sentences in the model's source language, one a line")
    parser.add_argument("--copy", type=Path, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.copy:
        _copy(*options.copy)
        return
    if options.model and not options.text:
        parser.error("--model needs --text, since made-up words would not show a model's real cost")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.docx"), Path(folder, "out.docx")
        files = ("--input", source, "--output", output)
        decode = ("-m", "creole_mt", "decode", "--model", options.model, *files)
        for pages in options.pages:
            # In a process of its own, because a measured process starts from this one's memory.
            writer = Process(target=_write_document, args=(source, pages, options.text))
            writer.start()
            writer.join()
            if writer.exitcode:
                sys.exit("The Word file could not be written.")
            cost = measure(
                sys.executable, *(decode if options.model else (__file__, "--copy", source, output))
            )
            rows.append({
                "Translator": "the model" if options.model else "none", "Pages": pages,
                "CPU seconds": round(cost.cpu_seconds, 1),
                "ms a page": round(1000 * cost.cpu_seconds / pages), "Peak GB": round(cost.gigabytes, 2),
            })  # fmt: skip
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
