"""Results over many pairs, as a paper sets them out: a row for each language, and a mean."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from creole_mt.evaluation.results import Record
from creole_mt.metrics.bleu_chrf import LABELS

Column = dict[str, Record]  # by pair


@dataclass(frozen=True)
class Summary:
    """One suite's pairs into one language, or from it."""

    suite: str
    split: str
    direction: str  # such as "into eng"
    pairs: list[str]
    columns: list[Column]

    def means(self) -> list[Record]:
        return [
            {
                "suite": self.suite,
                "split": self.split,
                "direction": self.direction,
                "systems": systems_of(column),
                "pairs": list(column),
                **{name: fmean(record[name] for record in column.values()) for name in LABELS},
            }
            for column in self.columns
        ]


def systems_of(column: Column) -> list[str]:
    return list(dict.fromkeys(record["system"] for record in column.values()))


def summarise(records: Sequence[Record]) -> Iterator[Summary]:
    for suite, split in dict.fromkeys((record["suite"], record["split"]) for record in records):
        own = [record for record in records if record["suite"] == suite]
        uses = Counter(code for pair in {record["pair"] for record in own} for code in pair.split("-"))
        pivot = max(sorted(uses), key=lambda code: (uses[code], code == "eng"))
        for side, word in ((1, "into"), (0, "from")):
            chosen = [record for record in own if record["pair"].split("-")[side] == pivot]
            pairs = sorted({record["pair"] for record in chosen})
            if len(pairs) > 1:
                yield Summary(suite, split, f"{word} {pivot}", pairs, _columns(chosen))


def _columns(records: Sequence[Record]) -> list[Column]:
    """Systems with no pair in common, as bilingual models are, share a column."""
    columns: list[Column] = []
    for system in dict.fromkeys(record["system"] for record in records):
        own = {record["pair"]: record for record in records if record["system"] == system}
        if free := next((column for column in columns if not column.keys() & own), None):
            free.update(own)
        else:
            columns.append(own)
    return columns
