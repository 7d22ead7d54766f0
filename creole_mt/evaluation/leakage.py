"""Train-test leakage: which lines of a test set are in a model's training text."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from creole_mt.data.corpus import Corpus
from creole_mt.data.overlap import HeldOutIndex
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import in_blocks

log = logging.getLogger(__name__)


class TrainingText(NamedTuple):
    corpus: Corpus
    pairs: tuple[Pair, ...]
    has_parent: bool = False  # then there was other text too

    @classmethod
    def all_of(cls, corpus: Corpus) -> "TrainingText":
        return cls(corpus, tuple(corpus.pairs))


class NearestMatch(NamedTuple):
    """The training line that is most like a test line."""

    similarity: float
    exact: bool
    corpus: str
    pair: str
    training_line: int  # from 1
    training_text: str


@dataclass
class Overlap:
    lines: int
    # For each line that overlaps, by its index: its text, and the nearest training line.
    nearest: dict[int, tuple[str, NearestMatch]] = field(default_factory=dict)

    @classmethod
    def of(cls, sides: Sequence[Sequence[str]], nearest: Mapping[str, NearestMatch]) -> "Overlap":
        """A line overlaps if any of its sides does: a model that has seen the reference can recite it."""
        overlap = cls(len(sides[0]))
        for index, texts in enumerate(zip(*sides, strict=True)):
            if found := [(text, nearest[text]) for text in texts if text in nearest]:
                overlap.nearest[index] = max(found, key=lambda one: one[1].similarity)
        return overlap

    def counts(self) -> dict[str, int]:
        exact = sum(match.exact for _, match in self.nearest.values())
        return {"exact": exact, "near": len(self.nearest) - exact, "clean": self.lines - len(self.nearest)}

    def matches(self) -> list[dict[str, Any]]:
        return [
            {"line": index + 1, "text": text, **match._asdict()}
            for index, (text, match) in self.nearest.items()
        ]


def find_nearest_matches(lines: Iterable[str], training: Sequence[TrainingText]) -> dict[str, NearestMatch]:
    """Each line's nearest training line, if one is near. A sentence learnt in any language pair counts."""
    texts = list(dict.fromkeys(lines))
    held_out = HeldOutIndex(texts)
    nearest: dict[str, NearestMatch] = {}
    for corpus, pairs, _ in training:
        log.info("Looking for test text in %s.", corpus.folder)
        for pair in pairs:
            done = 0
            for rows in in_blocks(corpus.each("train", pair)):
                block = [side for row in rows for side in row]
                for line, index, similarity, exact in held_out.matches(block):
                    text = texts[index]
                    if text not in nearest or similarity > nearest[text].similarity:
                        where = str(corpus.folder), str(pair), done + line // 2 + 1
                        nearest[text] = NearestMatch(similarity, exact, *where, block[line])
                done += len(rows)
    return nearest
