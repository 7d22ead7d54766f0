"""Paraphrases held-out verses of one edition, and compares the result with another edition and the input.

python eval/paraphrase.py data/hat-hat runs/hat-eng-bible runs/hat-hat
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from creole_mt import Translator
from creole_mt.data.corpus import Corpus
from creole_mt.metrics import bleu_chrf


def chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    return bleu_chrf.score(hypotheses, [references], ["chrf"])["chrf"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="two editions, from `prepare --pair hat-hat`")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--lines", type=int, default=200, help="verses, evenly spaced")
    arguments = parser.parse_args()
    corpus = Corpus(arguments.corpus)
    pair = corpus.pairs[0]
    sides = corpus.read(arguments.split, pair)
    inputs, others = (side[:: max(len(side) // arguments.lines, 1)][: arguments.lines] for side in sides)

    print(f"chrF of the first paraphrase, {len(inputs)} {arguments.split} verses")
    print(f"{'':24}{'other edition':>15}{'input':>8}")
    print(f"{'copying the input':24}{chrf(inputs, others):15.1f}{chrf(inputs, inputs):8.1f}", flush=True)
    for model in arguments.models:
        lists = Translator.load(model).paraphrase(inputs, lang=pair.src)
        outputs = [found[0].text if found else "" for found in lists]
        print(f"{model!s:24}{chrf(outputs, others):15.1f}{chrf(outputs, inputs):8.1f}", flush=True)


if __name__ == "__main__":
    main()
