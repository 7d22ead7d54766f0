"""The parallel text of one run, as its corpus has it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, repeat, starmap
from typing import NamedTuple

import numpy as np

from creole_mt.config import TrainConfig
from creole_mt.data.corpus import DISTILLATION, RETRANSLATED, Corpus, Example
from creole_mt.data.merging import is_dictionary_entry
from creole_mt.data.staple_files import Prompt
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Provenance
from creole_mt.tokenization.build import count_words
from creole_mt.training.data.accepted_sets import AcceptedSets
from creole_mt.training.data.dataset import LineMetadata, temperature_factors, with_reverses
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.spool import Spool
from creole_mt.utils.text import in_blocks

log = logging.getLogger(__name__)

_TOO_FEW_PAIRS = 2_000
_MIN_DICTIONARY_ENTRIES = 5_000
DEV = "dev"  # the name of a corpus's dev split among its dev sets
_LINES_OF_SEVERAL_DEV_SETS = 150  # of each, so that validation takes little of the budget
_LINES_OF_A_PARENTS_DEV_SET = 300  # enough to tell a loss of 1 BLEU from noise


class DevSet(NamedTuple):
    """One dev set in one direction."""

    name: str
    pair: Pair
    rows: list[tuple[str, str]]
    max_lines: int | None = None  # to validate on, unless the config says
    of_parent: bool = False
    chooses: bool = True  # whether it counts in the mean that chooses the best model

    @property
    def reverse(self) -> "DevSet":
        return self._replace(pair=self.pair.reverse, rows=[(b, a) for a, b in self.rows])


class ParallelText:
    def __init__(self, corpus: Corpus, pairs: Sequence[Pair]) -> None:
        self.pairs, self.corpus = list(pairs), corpus
        self.replayed: dict[Pair, Corpus] = {}
        self._parent_dev: list[DevSet] = []
        dev = {p: _complete_pairs(zip(*corpus.read_best("dev", p), strict=True), p, "dev") for p in pairs}
        self.dev = {pair: list(rows) for pair, rows in dev.items() if rows}
        self.extra_dev = [
            DevSet(name, pair, list(whole))
            for pair in pairs
            for name, rows in corpus.extra_dev_sets(pair).items()
            if (whole := _complete_pairs(rows, pair, name))
        ]
        self._train_sets = {pair: sets for pair in pairs if (sets := corpus.read_sets("train", pair))}
        # Read backwards, a set has one right answer.
        forward = (pair for pair in pairs if pair in corpus.pairs)
        self.dev_sets = {pair: sets for pair in forward if (sets := corpus.read_sets("dev", pair))}

    def add_replay(self, corpus: Corpus) -> None:
        """From here on, `train` has this corpus's lines after its own, and its dev sets are the parent's."""
        for pair in (pair for pair in self.pairs if {pair, pair.reverse} & {*corpus.pairs}):
            if any(corpus.each("train", pair)):
                self.replayed[pair] = corpus
            for name, rows in corpus.extra_dev_sets(pair).items():
                self._parent_dev.append(
                    DevSet(name, pair, rows, _LINES_OF_A_PARENTS_DEV_SET, True, pair in self.replayed)
                )
        for name in ("train", "metadata") if self.replayed else ():
            vars(self).pop(name, None)

    def _corpora(self, pair: Pair) -> list[Corpus]:
        return [self.corpus, self.replayed[pair]] if pair in self.replayed else [self.corpus]

    def provenance(self) -> Provenance:
        parts = [(corpus, pair) for pair in self.pairs for corpus in self._corpora(pair)]
        return Provenance(
            list(dict.fromkeys(source for corpus, pair in parts for source in corpus.sources(pair))),
            sorted({verse for corpus, pair in parts for verse in corpus.training_verses(pair)}),
        )

    @cached_property
    def train(self) -> dict[Pair, Spool[tuple[str, str]]]:
        """Read only when needed: a resumed run has it encoded already."""
        bitext = {
            pair: _complete_pairs(chain(*(c.each("train", pair) for c in self._corpora(pair))), pair, "train")
            for pair in self.pairs
        }
        if empty := [pair for pair, rows in bitext.items() if not rows]:
            raise CreoleMTError(
                f"{self.corpus.folder} has no {empty[0]} training pair with text on both sides."
            )
        return bitext

    @cached_property
    def metadata(self) -> dict[Pair, LineMetadata]:
        """For the lines of `train`, of those pairs that have any."""
        metadata = {}
        for pair in self.pairs:
            corpora = self._corpora(pair)
            if not any(corpus.has_weighted_or_synthetic(pair) for corpus in corpora):
                continue
            whole = (one for c in corpora for one in c.examples("train", pair) if one.src and one.tgt)
            rows = (_metadata_row(one, pair) for one in whole)
            table = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 8)
            # A column with no mark is None, so that it is no part of the fingerprint.
            rare = (table[:, 3:5] > 0, table[:, 5:7] > 0, table[:, 7] > 0)
            metadata[pair] = LineMetadata(
                table[:, 0], table[:, 1:3] > 0, *(column if column.any() else None for column in rare)
            )
        return metadata

    def _distinct(self, pair: Pair) -> Iterator[tuple[str, str]]:
        """The lines of `train`, less a teacher's translations of the others, which are no more text."""
        marks = self.metadata[pair].retranslated if pair in self.metadata else None
        return iter(self.train[pair]) if marks is None else compress(self.train[pair], ~marks)

    def has_respelt_text(self) -> bool:
        return any(one.respelt is not None for one in self.metadata.values())

    def has_dictionary(self) -> bool:
        """Whether many of the training pairs, and a quarter of all, are dictionary entries."""
        is_entry = Counter(starmap(is_dictionary_entry, chain(*map(self._distinct, self.pairs))))
        return is_entry[True] >= max(_MIN_DICTIONARY_ENTRIES, is_entry.total() / 4)

    def directions(self, config: TrainConfig) -> list[Pair]:
        return with_reverses(self.pairs) if config.both_directions else self.pairs

    def validation_data(
        self, config: TrainConfig, both_ways: bool = False
    ) -> tuple[list[DevSet], dict[Pair, list[Prompt]]]:
        """The lines, and any accepted sets, to validate on."""
        dev = [*(DevSet(DEV, pair, rows) for pair, rows in self.dev.items()), *self.extra_dev]
        if self.extra_dev:
            dev = [one._replace(max_lines=_LINES_OF_SEVERAL_DEV_SETS) for one in dev]
        dev += self._parent_dev
        both = [*dev, *(one.reverse for one in dev if one.pair.reverse not in self.pairs)]
        directions = self.pairs
        if config.dev_pair:
            scorable = {one.pair for one in both}
            known = [str(pair) for pair in self.directions(config) if pair in scorable]
            if unknown := [name for name in config.dev_pair if name not in known]:
                raise CreoleMTError(
                    f"{argument('dev_pair', unknown[0])} must be trained and have a dev set. "
                    f"Those that do: {', '.join(known) or 'none'}."
                )
            directions = list(map(Pair.parse, config.dev_pair))
        elif both_ways or self.extra_dev:
            directions = self.directions(config)
        dev = [one for pair in dict.fromkeys(directions) for one in both if one.pair == pair]
        wanted = config.stop_on == "weighted-f1"
        return dev, {pair: sets for pair, sets in self.dev_sets.items() if wanted and pair in directions}

    def fingerprint(self) -> str:
        """Of the clean text, so that it outlasts a change of line ends or encoding."""
        digest = hashlib.sha256()
        splits: list[Iterable[tuple[str, str]]] = [*self.train.values(), *self.dev.values()]
        for rows in chain(splits, (one.rows for one in self.extra_dev)):
            for side in (0, 1):
                for block in in_blocks(row[side] for row in rows):
                    digest.update("\n".join(block).encode() + b"\n")
                digest.update(b"\n")
        for prompt in chain(*self._train_sets.values(), *self.dev_sets.values()):
            digest.update(repr(prompt.translations).encode())
        for column in chain(*self.metadata.values()):
            if column is not None:
                digest.update(column.tobytes())
        return digest.hexdigest()

    def check_options(self, config: TrainConfig) -> None:
        if config.pair_temperature != 1 and len(self.pairs) == 1 and not self.metadata:
            raise CreoleMTError(
                f"{argument('pair_temperature')} balances several pairs, but there is one {argument('pair')}."
            )
        _, dev_sets = self.validation_data(config)
        wanting = {"stop_on": dev_sets, "set_sampling": self._train_sets, "top_k": self._train_sets}
        for name, sets in wanting.items():
            if not sets and (value := getattr(config, name)) != getattr(TrainConfig, name):
                raise CreoleMTError(
                    f"{argument(name, value)} needs accepted sets{' in dev' * (name == 'stop_on')}, "
                    "from `creole-mt prepare --gold`, trained from prompt to translation."
                )

    def accepted_sets(self, config: TrainConfig) -> dict[Pair, AcceptedSets]:
        return {
            pair: AcceptedSets.from_prompts(prompts, config.set_sampling, config.top_k)
            for pair, prompts in self._train_sets.items()
        }

    def word_counts(self, config: TrainConfig) -> Counter[str]:
        """Word counts of about one epoch, so that a prompt with 500 translations does not count 500 times."""
        sets, of_pairs = self.accepted_sets(config), []
        for pair, rows in self.train.items():
            sampled: Iterable[tuple[str, str]] = rows
            if pair in sets:
                draws = np.bincount(sets[pair].draw(np.random.default_rng(0)), minlength=len(rows))
                sampled = chain.from_iterable(map(repeat, rows, draws))
            of_pairs.append(count_words(chain.from_iterable(sampled)))
        factors = np.ones(len(of_pairs))
        if config.pair_temperature != 1:
            sizes = np.array([counts.total() for counts in of_pairs], np.float64)
            factors = temperature_factors(sizes, config.pair_temperature)
            factors *= 10 / factors.min()  # counts are whole numbers, and this keeps the rounding small
        words = Counter[str]()
        for counts, factor in zip(of_pairs, factors.tolist(), strict=True):
            words.update({word: round(count * factor) for word, count in counts.items()})
        return words

    def warn(self, config: TrainConfig, from_scratch: bool) -> None:
        validated = {*self.dev, *(one.pair for one in self.extra_dev)}
        for pair, rows in self.train.items():
            count = len(self._train_sets.get(pair, rows))
            if (marks := self.metadata.get(pair)) and marks.distilled is not None:
                count = sum(1 for _ in self._distinct(pair))
                if pair.reverse not in self.directions(config) and (unused := marks.distilled[:, 0].sum()):
                    log.warning(
                        "Skipping %d distilled pair(s): they teach %s, not %s.", unused, pair.reverse, pair
                    )
            if from_scratch and count < _TOO_FEW_PAIRS:
                log.warning(
                    "%d %s sentences are too few to learn to translate from scratch; expect poor output. "
                    "A New Testament, about 8,000, is a usable start.", count, pair,
                )  # fmt: skip
            if pair not in validated and not config.dev_pair:
                log.warning(
                    "There is no %s dev set, so it has no say in which model is kept or when to stop.", pair
                )
            elif seen := len(set(self.dev.get(pair, ())).intersection(rows)):
                log.warning(
                    "%d %s dev pair(s) are also in training, so dev scores will be too high.", seen, pair
                )


def _metadata_row(one: Example, pair: Pair) -> tuple[float, ...]:
    """The columns of `LineMetadata`, side by side."""
    written, distilled = one.model_written, ""
    if one.origin.startswith(DISTILLATION):
        written, distilled = distilled, written
    sides = (mark == code for mark in (written, one.respelt, distilled) for code in pair)
    return one.weight, *sides, one.origin == RETRANSLATED


def _complete_pairs(rows: Iterable[tuple[str, str]], pair: Pair, split: str) -> Spool[tuple[str, str]]:
    """Those with text on both sides."""
    kept: Spool[tuple[str, str]] = Spool(tuple)
    skipped = 0
    for row in rows:
        if all(row):
            kept.append(row)
        else:
            skipped += 1
    if skipped:
        log.info("Skipping %d %s %s pair(s) with an empty side.", skipped, pair, split)
    return kept
