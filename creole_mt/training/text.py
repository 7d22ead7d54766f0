"""All the text of one run, as its corpus has it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.training.sets import Sets
from creole_mt.training.settings import Settings, flag
from creole_mt.vocab.build import count_words

log = logging.getLogger(__name__)

Bitext = Mapping[Pair, tuple[list[str], list[str]]]
_TOO_FEW_PAIRS = 2_000


class RunText:
    def __init__(self, corpus: Corpus, pairs: Sequence[Pair]) -> None:
        self.train, self.dev = (_read_split(corpus, split, pairs) for split in ("train", "dev"))
        self._train_sets = {pair: sets for pair in pairs if (sets := corpus.read_sets("train", pair))}
        # Read backwards, a set has one right answer.
        forward = (pair for pair in pairs if pair in corpus.pairs)
        self.dev_sets = {pair: sets for pair in forward if (sets := corpus.read_sets("dev", pair))}

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for lines in chain(*self.train.values(), *self.dev.values()):
            digest.update("\n".join(lines).encode() + b"\n\n")
        for prompt in chain(*self._train_sets.values(), *self.dev_sets.values()):
            digest.update(repr(prompt.translations).encode())
        return digest.hexdigest()

    def check_fit(self, settings: Settings) -> None:
        wanting = {"stop_on": self.dev_sets, "set_sampling": self._train_sets, "top_k": self._train_sets}
        for name, sets in wanting.items():
            if not sets and (value := getattr(settings, name)) != getattr(Settings, name):
                raise CreoleMTError(
                    f"{flag(name)} {value} needs accepted sets{' in dev' * (name == 'stop_on')}, "
                    "from `creole-mt prepare --gold`, trained from prompt to translation."
                )

    def sets(self, settings: Settings) -> dict[Pair, Sets]:
        return {
            pair: Sets.weigh(prompts, settings.set_sampling, settings.top_k)
            for pair, prompts in self._train_sets.items()
        }

    def words(self, settings: Settings) -> Counter[str]:
        """Word counts of about one epoch, so that a prompt with 500 translations does not count 500 times."""
        sets, words = self.sets(settings), Counter[str]()
        for pair, sides in self.train.items():
            shown = sets[pair].draw(np.random.default_rng(0)) if pair in sets else range(len(sides[0]))
            words += count_words(side[line] for side in sides for line in shown)
        return words

    def warn(self, from_scratch: bool) -> None:
        for pair, (src, tgt) in self.train.items():
            count = len(self._train_sets.get(pair, src))
            if from_scratch and count < _TOO_FEW_PAIRS:
                log.warning(
                    "%d %s sentences are too few to learn to translate from scratch; expect poor output. "
                    "A New Testament, about 8,000, is a usable start.", count, pair,
                )  # fmt: skip
            if pair not in self.dev:
                log.warning(
                    "There is no %s dev set, so it has no say in which model is kept or when to stop.", pair
                )
            elif seen := len(set(zip(*self.dev[pair], strict=True)).intersection(zip(src, tgt, strict=True))):
                log.warning(
                    "%d %s dev pair(s) are also in training, so dev scores will be too high.", seen, pair
                )


def _read_split(corpus: Corpus, split: str, pairs: Sequence[Pair]) -> Bitext:
    bitext = {}
    for pair in pairs:
        src, tgt = corpus.read(split, pair) if split == "train" else corpus.read_best(split, pair)
        kept = [line for line, sides in enumerate(zip(src, tgt, strict=True)) if all(sides)]
        if len(kept) < len(src):
            log.info("Skipping %d %s %s pair(s) with an empty side.", len(src) - len(kept), pair, split)
        if kept:
            bitext[pair] = [src[line] for line in kept], [tgt[line] for line in kept]
        elif split == "train":
            raise CreoleMTError(f"{corpus.folder} has no {pair} training pair with text on both sides.")
    return bitext
