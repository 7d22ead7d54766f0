"""Compares each pair's slice of a shared vocabulary with a vocabulary made for that pair.

python eval/vocabulary.py data/spm/shared-text data/spm/shared.model
"""

import argparse
from itertools import chain
from pathlib import Path

from creole_mt.data.corpus import Corpus
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.slicing import read_vocabulary, slice_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("vocabulary", type=Path)
    parser.add_argument("--size", type=int, default=4_000)
    arguments = parser.parse_args()
    corpus, shared = Corpus(arguments.corpus), read_vocabulary(arguments.vocabulary)
    print("pair     pieces a dev line: slice, own, difference")
    for pair in corpus.pairs:
        words = count_words(chain(*corpus.read("train", pair)))
        dev = list(chain(*corpus.read("dev", pair)))
        models = slice_vocabulary(shared, words, arguments.size), train_vocabulary(words, arguments.size)
        sliced, own = (
            sum(map(len, Vocabulary.from_sentencepiece(model).encode(dev))) / len(dev) for model in models
        )
        print(f"{pair}  {sliced:.2f}  {own:.2f}  {sliced / own - 1:+.1%}")


if __name__ == "__main__":
    main()
