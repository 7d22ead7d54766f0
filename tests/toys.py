"""Small made-up data, and ways to run the command line."""

import json
import math
import random
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROGRAM = [sys.executable, "-m", "creole_mt"]
LEXICON = {
    "chen": "dog", "chat": "cat", "dlo": "water", "dife": "fire", "kay": "house", "solèy": "sun",
    "lalin": "moon", "pen": "bread", "wouj": "red", "ble": "blue", "gwo": "big", "piti": "small",
}  # fmt: skip
TINY = [
    "--preset", "laptop", "--width", "32", "--heads", "2", "--ffn-width", "64", "--encoder-layers", "1",
    "--decoder-layers", "1", "--batch-tokens", "200", "--vocab-size", "400", "--device", "cpu",
]  # fmt: skip


def changed(command, flag, value):
    """The command with this value for the flag, since a second input or output is refused."""
    place = command.index(flag) if flag in command else len(command)
    return [*command[:place], flag, value, *command[place + 2 :]]


def word_for_word(count, seed=0):
    """Distinct sentences, and their word-for-word translations."""
    rng, sentences = random.Random(seed), {}
    while len(sentences) < count:
        words = rng.sample(list(LEXICON), rng.randint(2, 7))
        sentences[" ".join(words)] = " ".join(LEXICON[word] for word in words)
    return list(sentences), list(sentences.values())


SYNONYMS = {"dog": "hound", "big": "large", "house": "home"}


def accepted_sets(count, seed=0, name="p"):
    """{id: (prompt, {translation: weight})}: word for word, with each synonym a third as likely."""
    sets = {}
    for number, (src, tgt) in enumerate(zip(*word_for_word(count, seed), strict=True)):
        choices = [[(w, 0.75), (SYNONYMS[w], 0.25)] if w in SYNONYMS else [(w, 1)] for w in tgt.split()]
        rows = (zip(*row, strict=True) for row in product(*choices))
        sets[f"{name}{number}"] = src, {" ".join(words): math.prod(shares) for words, shares in rows}
    return sets


def blocks(sets, weights=True, most=None):
    """Lines in STAPLE's format."""
    lines = []
    for id, (prompt, translations) in sets.items():
        rows = [f"{text}|{translations[text]}" if weights else text for text in translations]
        lines += [f"{id}|{prompt}", *rows[:most], ""]
    return lines


def read_blocks(text):
    rows = [block.split("\n") for block in text.strip().split("\n\n")]
    return {header.split("|")[0]: translations for header, *translations in rows}


def write(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def lines_of(path):
    return path.read_bytes().decode().split("\n")[:-1]


def bare_corpus(folder, train=120, dev=8, seed=0):
    """A folder named the way CreoleM2M's is, without test files."""
    folder.mkdir()
    for language, lines in zip(("hat", "eng"), word_for_word(train + dev, seed), strict=True):
        write(folder / f"train.hat-eng.{language}", lines[:train])
        if dev:
            write(folder / f"dev.{language}", lines[train:])
    return folder


def events(run, kind):
    return [event for event in map(json.loads, lines_of(run / "log.jsonl")) if event["event"] == kind]


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def run_program(*arguments, **options):
    return subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, timeout=240, **options)


# For Taxi1500: only unlabelled verses tell that each of these means what one of the first six words does.
CUE_SYNONYMS = ["zzq", "xxv", "jjk", "mmf", "bbt", "rrg"]
