"""The STAPLE scorer's figures (Mayhew et al. 2020)."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from creole_mt.data.staple_files import Prompt
from creole_mt.utils.text import clean

log = logging.getLogger(__name__)

LABELS = {
    "precision": "precision",
    "recall": "recall",
    "weighted_recall": "weighted recall",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "weighted_micro_f1": "weighted micro F1",
    "weighted_macro_f1": "weighted macro F1",
}


@cache
def is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


class _WithoutPunctuation(dict[int, int | None]):
    def __missing__(self, code: int) -> int | None:
        self[code] = None if is_punctuation(chr(code)) else code
        return self[code]


_WITHOUT_PUNCTUATION = _WithoutPunctuation()


def normalise(text: str) -> str:
    """What the official scorer compares. It leaves spaces and accents as they are."""
    return text.lower().translate(_WITHOUT_PUNCTUATION)


def accepted_weights(prompt: Prompt) -> dict[str, float]:
    """Of lines that normalise alike, the last one's weight stands, as in the official scorer."""
    return {normalise(text): weight for text, weight in prompt.translations}


def f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


class Match(NamedTuple):
    """Predictions against gold, for one prompt or summed over many."""

    matched: float
    predicted: float
    accepted: float
    matched_weight: float
    total_weight: float

    @classmethod
    def of(cls, gold: Mapping[str, float], predictions: Iterable[str]) -> "Match":
        distinct = dict.fromkeys(map(normalise, predictions))
        weights = [gold[text] for text in distinct if text in gold]
        return cls(len(weights), len(distinct), len(gold), sum(weights), sum(gold.values()))

    @property
    def precision(self) -> float:
        return self.matched / self.predicted if self.predicted else 0.0

    @property
    def recall(self) -> float:
        return self.matched / self.accepted

    @property
    def weighted_recall(self) -> float:
        return self.matched_weight / self.total_weight if self.total_weight else 0.0

    @property
    def weighted_f1(self) -> float:
        return f1(self.precision, self.weighted_recall)

    @property
    def oracle_f1(self) -> float:
        """The weighted F1 of keeping only the right predictions."""
        return f1(1.0, self.weighted_recall)


def summarise(matches: Sequence[Match]) -> dict[str, float]:
    """The seven figures, 0-100."""
    pooled = Match(*map(sum, zip(*matches, strict=True)))
    figures = (
        pooled.precision,
        pooled.recall,
        pooled.weighted_recall,
        f1(pooled.precision, pooled.recall),
        fmean(f1(match.precision, match.recall) for match in matches),
        pooled.weighted_f1,
        fmean(match.weighted_f1 for match in matches),
    )
    return {name: 100 * figure for name, figure in zip(LABELS, figures, strict=True)}


def match_files(gold: Sequence[Prompt], predicted: Sequence[Prompt]) -> list[tuple[Prompt, Match]]:
    """Each gold prompt's result. A missing one scores 0; the official scorer repeats the one above."""
    wanted, given = _by_id(gold, "gold"), _by_id(predicted, "predictions")
    _warn([p for key, p in wanted.items() if key not in given], "of the gold are missing, and score 0")
    _warn([p for key, p in given.items() if key not in wanted], "are not in the gold, and are ignored")
    _warn([p for p in given.values() if not p.translations], "have no predictions, and score 0")
    results, untidy = [], []
    for key, prompt in wanted.items():
        accepted = accepted_weights(prompt)
        texts = [text for text, _ in given[key].translations] if key in given else []
        match = Match.of(accepted, texts)
        results.append((prompt, match))
        if match.matched < match.predicted and texts:
            tidy = {clean(text) for text in accepted}
            if any(text not in accepted and clean(text) in tidy for text in map(normalise, texts)):
                untidy.append(prompt)
    _warn(untidy, "lose a match to spacing or to decomposed accents, as they would officially")
    return results


def _by_id(prompts: Sequence[Prompt], name: str) -> dict[str, Prompt]:
    kept: dict[str, Prompt] = {}
    repeated = []
    for prompt in prompts:
        if prompt.key in kept:
            repeated.append(prompt)
        if prompt.translations or prompt.key not in kept:
            kept[prompt.key] = prompt
    _warn(repeated, f"are repeated in the {name}; the last block counts")
    return kept


def _warn(prompts: Sequence[Prompt], trouble: str) -> None:
    if prompts:
        named = ", ".join(prompt.id for prompt in prompts[:3]) + (", ..." if prompts[3:] else "")
        log.warning("%d prompt(s) %s: %s", len(prompts), trouble, named)
