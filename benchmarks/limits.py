"""How quickly input past a limit is refused, and how `prepare` and `score` grow with their input.

python benchmarks/limits.py

The text is made up. Times are of the whole process, and need a quiet machine.
"""

import gzip
import json
import os
import random
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from multiprocessing import Process
from pathlib import Path
from string import ascii_lowercase

from measuring import measure

PROGRAM = (sys.executable, "-m", "creole_mt")
PREPARE = ("prepare", "--pair", "hat-eng", "--out")
USUAL_PAIRS, USUAL_SCORED = 30_000, 2_000  # a Bible, and a test set
REFUSALS = {
    "a line of 300 MB, `prepare`": (*PREPARE, "x", "--src-file", "line.txt", "--tgt-file", "line.txt"),
    "the same, `score`": ("score", "--hyp", "line.txt", "--ref", "line.txt"),
    "the same, `decode`": ("decode", "--input", "line.txt"),
    "a line of 900,000 characters with no space, `decode`": ("decode", "--input", "unspaced.txt"),
    "`--nbest 1000000`": ("decode", "--nbest", 1_000_000, "--input", "gold.txt"),
    "1 GB in a gzip file": (*PREPARE, "x", "--table", "bomb.csv.gz"),
    "1 GB in an xlsx": (*PREPARE, "x", "--table", "bomb.xlsx"),
    "1 GB in a zip of predictions": ("score", "--gold", "gold.txt", "--pred", "bomb.zip"),
    "XML entities that make 10 GB": (*PREPARE, "x", "--table", "entities.tmx"),
    "a TMX unit of 300 MB": (*PREPARE, "x", "--table", "unit.tmx"),
}


def _write_past_limits() -> None:
    Path("line.txt").write_bytes(b"a" * 300_000_000)
    Path("unspaced.txt").write_bytes(b"a" * 900_000)
    Path("unit.tmx").write_bytes(b"<tmx><body><tu><tuv><seg>" + b"a" * 300_000_000)
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"\n" * 100_000_000) * 10)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", b"\n" * 1_000_000_000)
    os.link("bomb.zip", "bomb.xlsx")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    Path("entities.tmx").write_text(f'<!DOCTYPE tmx [<!ENTITY e0 "a">{entities}]><tmx>&e10;</tmx>')
    Path("gold.txt").write_text("1|a\nb|1.0\n")


def _pairs(count: int) -> Iterator[list[str]]:
    chance = random.Random(0)
    words = ["".join(chance.choices(ascii_lowercase, k=chance.randint(2, 8))) for _ in range(10_000)]
    for _ in range(count):
        length = chance.randint(4, 40)
        yield [" ".join(chance.choices(words, k=length)) for _ in range(2)]


def _write_text(times: int) -> None:
    import openpyxl

    rows = list(_pairs(times * USUAL_PAIRS))
    for side, code in enumerate(("hat", "eng")):
        Path(code).write_text("".join(f"{row[side]}\n" for row in rows))
        Path(f"few.{code}").write_text("".join(f"{row[side]}\n" for row in rows[: times * USUAL_SCORED]))
    Path("t.csv").write_text("hat;eng\n" + "".join(f"{a};{b}\n" for a, b in rows))
    Path("t.jsonl").write_text("".join(json.dumps({"ht": a, "en": b}) + "\n" for a, b in rows))
    unit = '<tu><tuv xml:lang="ht"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>\n'
    Path("t.tmx").write_text(f"<tmx><body>{''.join(unit.format(*row) for row in rows)}</body></tmx>")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (["hat", "eng"], *rows):
        sheet.append(row)
    book.save("t.xlsx")


def _apart(writer: Process) -> None:
    """So that this process stays small: its size would count in every peak."""
    writer.start()
    writer.join()


def main() -> None:
    if sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        _apart(Process(target=_write_past_limits))
        for name, command in REFUSALS.items():
            print(f"| {name} | {measure(*PROGRAM, *command, status=1)} |", flush=True)
        costs: dict[str, list[str]] = {}
        for times in (1, 10):
            _apart(Process(target=_write_text, args=(times,)))
            commands = {
                "`prepare`, two files": (*PREPARE, f"lines{times}", "--src-file", "hat", "--tgt-file", "eng"),
                **{
                    f"`prepare`, {kind}": (*PREPARE, f"{kind}{times}", "--table", f"t.{kind}")
                    for kind in ("csv", "jsonl", "tmx", "xlsx")
                },
                "`score`": ("score", "--hyp", "few.hat", "--ref", "few.eng"),
            }
            for name, command in commands.items():
                costs.setdefault(name, []).append(str(measure(*PROGRAM, *command)))
        for name, both in costs.items():
            print(f"| {name} | {' | '.join(both)} |")


if __name__ == "__main__":
    main()
