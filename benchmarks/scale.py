"""Time and memory on a large corpus, on many lines, on long lines and on one line.

python benchmarks/scale.py data/kreolmorisien-mfe-eng runs/speed

The text is the corpus's own, joined at random. It needs 4 GB in the temporary folder, and a quiet machine.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from string import ascii_lowercase

from measuring import measure, stage

from creole_mt.data.corpus import Corpus
from creole_mt.utils.text import write_lines

PROGRAM = (sys.executable, "-m", "creole_mt")
VERSE_CHARACTERS, LONG_CHARACTERS = 100, 600  # the least; a verse then comes to about 140
NEW_WORD_SHARE = 0.1  # of lines: a large corpus has many rare words


def joined(corpus: Corpus, characters: int) -> Iterator[tuple[str, str]]:
    rows, chance = list(zip(*corpus.read("train", corpus.pairs[0]), strict=True)), random.Random(0)
    while True:
        parts = [("".join(chance.choices(ascii_lowercase, k=8)),) * 2] * (chance.random() < NEW_WORD_SHARE)
        while len(parts) < 2 or sum(len(src) for src, _ in parts) < characters:
            parts.append(chance.choice(rows))
        src, tgt = map(" ".join, zip(*parts, strict=True))
        yield src, tgt


def large_corpus(corpus: Corpus, pairs: int, work: Path) -> None:
    src, tgt = work / "large.src", work / "large.tgt"
    with src.open("w", encoding="utf-8") as sources, tgt.open("w", encoding="utf-8") as targets:
        for source, target in islice(joined(corpus, VERSE_CHARACTERS), pairs):
            sources.write(f"{source}\n")
            targets.write(f"{target}\n")
    print(f"{pairs:,} pairs, {(src.stat().st_size + tgt.stat().st_size) / 1e6:,.0f} MB")
    files = ("--src-file", src, "--tgt-file", tgt)
    train = (*PROGRAM, "train", "--data", work / "corpus", "--out", work / "run", "--dev-lines", 8)
    costs = (
        stage("prepare", *PROGRAM, "prepare", "--pair", corpus.pairs[0], *files, "--out", work / "corpus"),
        stage("vocabulary, encoding, a step and a validation", *train, "--max-steps", 1),
    )
    print(f"together: {sum(cost.seconds for cost in costs) / 60:.1f} minutes")
    stage("resuming for another", *train, "--max-steps", 2)


def ten_times(name: str, lines: list[str], work: Path, *decode: object) -> None:
    costs = []
    for copies in (1, 10):
        write_lines(work / "in.txt", lines * copies)
        costs.append(stage(f"{name}, {copies * len(lines):,} lines", *decode, "--input", work / "in.txt"))
    seconds, gigabytes = (more / fewer for fewer, more in zip(*costs, strict=True))
    print(f"{seconds:.1f} times the time, {gigabytes:.2f} times the memory")


def start_up(line: str, work: Path, *decode: object) -> None:
    write_lines(work / "in.txt", [line])
    commands = {
        "import torch": (sys.executable, "-c", "import torch"),
        "decode, one line": (*decode, "--input", work / "in.txt"),
        "--version": (*PROGRAM, "--version"),
    }
    turns = [[measure(*command).seconds for command in commands.values()] for _ in range(9)]
    for name, seconds in zip(commands, zip(*turns, strict=True), strict=True):
        print(f"{name}: {median(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="trained on the corpus")
    parser.add_argument("--pairs", type=int, default=3_400_000)
    parser.add_argument("--lines", type=int, default=2_000)
    arguments = parser.parse_args()
    corpus = Corpus(arguments.corpus)
    verses, long_lines = (
        [src for src, _ in islice(joined(corpus, characters), count)]
        for characters, count in ((VERSE_CHARACTERS, arguments.lines), (LONG_CHARACTERS, 10))
    )
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        decode = (*PROGRAM, "decode", "--model", arguments.model, "--output", work / "out.txt")
        start_up(verses[0], work, *decode)
        ten_times("beam 4", verses, work, *decode)
        ten_times("50-best of long lines", long_lines, work, *decode, "--nbest", 50)
        large_corpus(corpus, arguments.pairs, work)


if __name__ == "__main__":
    main()
