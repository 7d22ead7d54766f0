"""Which lines of a test set a model met in training."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from creole_mt.data.corpus import Corpus
from creole_mt.data.overlap import HeldOut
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


class Twin(NamedTuple):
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
    twins: dict[int, tuple[str, Twin]] = field(default_factory=dict)  # by place: the text, and its twin

    @classmethod
    def of(cls, sides: Sequence[Sequence[str]], twins: Mapping[str, Twin]) -> "Overlap":
        """A line overlaps if any of its sides does: a model that has seen the reference can recite it."""
        overlap = cls(len(sides[0]))
        for place, texts in enumerate(zip(*sides, strict=True)):
            if found := [(text, twins[text]) for text in texts if text in twins]:
                overlap.twins[place] = max(found, key=lambda one: one[1].similarity)
        return overlap

    def counts(self) -> dict[str, int]:
        exact = sum(twin.exact for _, twin in self.twins.values())
        return {"exact": exact, "near": len(self.twins) - exact, "clean": self.lines - len(self.twins)}

    def matches(self) -> list[dict[str, Any]]:
        return [
            {"line": place + 1, "text": text, **twin._asdict()} for place, (text, twin) in self.twins.items()
        ]


def find_twins(lines: Iterable[str], training: Sequence[TrainingText]) -> dict[str, Twin]:
    """Searches every pair, as a sentence learnt with another language is learnt all the same."""
    texts = list(dict.fromkeys(lines))
    held_out = HeldOut(texts)
    twins: dict[str, Twin] = {}
    for corpus, pairs, _ in training:
        log.info("Looking for test text in %s.", corpus.folder)
        for pair in pairs:
            done = 0
            for rows in in_blocks(corpus.each("train", pair)):
                block = [side for row in rows for side in row]
                for line, place, similarity, exact in held_out.matches(block):
                    text = texts[place]
                    if text not in twins or similarity > twins[text].similarity:
                        where = str(corpus.folder), str(pair), done + line // 2 + 1
                        twins[text] = Twin(similarity, exact, *where, block[line])
                done += len(rows)
    return twins
