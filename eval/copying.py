"""On text unlike a Bible, how often models copy the names and numbers that training never saw, and loop.

python eval/copying.py data/bible-hat-eng runs/hat-eng-bible [MODEL ...]

The text is MIT-Haiti's monolingual set, less whatever is close to a test line. It has no references.
A name is a capitalised word within a sentence, which the set never has in lower case. Some names are
better translated than copied, so 100% is not the aim.
"""

import argparse
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from creole_mt import Translator
from creole_mt.data.corpus import Corpus
from creole_mt.data.monolingual import read_open
from creole_mt.data.overlap import HeldOutIndex
from creole_mt.data.splits import stable_order
from creole_mt.inference.repetition import is_repetitive
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
WORD = re.compile(r"\w+")
KINDS = {
    "names": re.compile(r"(?<=[a-zàèò,] )[A-Z][a-zàèòé]{2,}\b"),
    "numbers": re.compile(r"\b\d+\b"),
}


def _lines(count: int) -> tuple[list[str], set[str]]:
    """A sample, and the words that the whole set has in lower case."""
    text = read_open("mit-haiti")
    lines = sorted(set(filter(None, text.lines)), key=stable_order)
    tested = {match.line for match in HeldOutIndex(text.held_out).matches(lines)}
    common = {word for line in lines for word in WORD.findall(line) if word.islower()}
    return [line for place, line in enumerate(lines) if place not in tested][:count], common


def _copied(wanted: Sequence[set[str]], outputs: Sequence[str]) -> str:
    found = sum(len(words & set(WORD.findall(line))) for words, line in zip(wanted, outputs, strict=True))
    total = sum(map(len, wanted))
    return f"{found / total:.0%} of {total}" if total else "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="that the models were trained on")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--lines", type=int, default=2_000)
    arguments = parser.parse_args()
    lines, common = _lines(arguments.lines)
    training = chain.from_iterable(Corpus(arguments.corpus).each("train", PAIR))
    seen = common | {word for line in training for word in WORD.findall(line.lower())}
    unseen = [
        [{word for word in kind.findall(line) if word.lower() not in seen} for line in lines]
        for kind in KINDS.values()
    ]

    print("| Model | Names copied | Numbers copied | Lines that loop: plain search | Default search |")
    print("|---" * 5 + "|")
    for model in arguments.models:
        translator = Translator.load(model)
        plain, guarded = (
            translator.translate(lines, *PAIR, no_repeat_ngram=size, raw=True) for size in (0, None)
        )
        looping = (
            f"{sum(map(is_repetitive, lines, outputs)) / len(lines):.1%}" for outputs in (plain, guarded)
        )
        cells = (model, *(_copied(wanted, guarded) for wanted in unseen), *looping)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
