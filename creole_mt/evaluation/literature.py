"""Published scores, and how far each can be compared with a system's."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from creole_mt.evaluation.suites import CREOLE_M2M, EvaluationSet
from creole_mt.utils.languages import Pair

_CREOLEVAL = "Lent et al. 2024"
_SCRATCH, _TUNED = "CreoleVal scratch", "CreoleVal mBART-50"
_M2M = "CreoleM2M"
_KREOL = "KreolMorisienMT alone"
_Scores = tuple[float, float]  # BLEU and chrF

# Training pairs; then from scratch into and from English, and mBART-50 into and from English.
_BIBLE = {
    "hat": (208_772, [(40.6, 58.2), (41.8, 57.8), (41.4, 60.0), (44.9, 61.0)]),
    "acf": (4_889, [(9.4, 28.3), (9.2, 31.2), (21.6, 42.3), (19.6, 42.7)]),
    "gul": (4_889, [(10.2, 29.6), (11.9, 31.6), (22.4, 43.7), (24.0, 44.5)]),
    "tcs": (6_350, [(8.3, 26.6), (9.6, 32.5), (18.1, 38.3), (18.1, 42.2)]),
    "mkn": (6_422, [(7.8, 25.5), (10.9, 34.4), (17.0, 37.3), (19.9, 44.6)]),
    "cbk": (7_071, [(11.5, 30.7), (14.7, 37.4), (22.5, 43.2), (25.2, 47.8)]),
    "bzj": (12_085, [(12.7, 32.0), (14.0, 34.8), (24.2, 44.4), (25.7, 46.3)]),
}
_MORISIEN = 167_010, [(16.1, 38.0), (11.5, 37.1), (22.1, 44.6), (18.9, 44.4)]
_MORISIEN_WITH_OWN = 188_820, [(20.5, 42.8), (16.9, 41.1), (25.7, 47.8), (24.7, 48.2)]


class PublishedScore(NamedTuple):
    system: str
    source: str
    pair: Pair
    bleu: float
    chrf: float | None
    training_data: str
    training_pairs: int | None
    from_mbart: bool = False
    at_least: bool = False  # the paper implies it, and does not print it


def _creoleval(
    code: str, pairs: int, scores: Sequence[_Scores], data: str, suffix: str = ""
) -> Iterator[PublishedScore]:
    into = Pair(code, "eng")
    columns = [(system, pair) for system in (_SCRATCH, _TUNED) for pair in (into, into.reverse)]
    for (system, pair), figures in zip(columns, scores, strict=True):
        yield PublishedScore(
            system + suffix, _CREOLEVAL, pair, *figures, data, pairs, from_mbart=system == _TUNED
        )


_FIGURES = {
    "bible": [figure for code, row in _BIBLE.items() for figure in _creoleval(code, *row, _M2M)],
    "kreolmorisien": [
        *_creoleval("mfe", *_MORISIEN, _M2M),
        *_creoleval("mfe", *_MORISIEN_WITH_OWN, f"{_M2M} and KreolMorisienMT", ", both sets"),
        *(
            PublishedScore(
                "Dabre and Sukhoo scratch", _CREOLEVAL, pair, bleu, None, _KREOL, 21_810, at_least=True
            )
            for pair, bleu in ((Pair("mfe", "eng"), 11.1), (Pair("eng", "mfe"), 7.5))
        ),
    ],
    "mit-haiti": [
        PublishedScore(_TUNED, _CREOLEVAL, Pair("hat", "eng"), 18.6, 38.1, _M2M, 208_772, from_mbart=True),
        PublishedScore(_TUNED, _CREOLEVAL, Pair("eng", "hat"), 22.0, 43.9, _M2M, 208_772, from_mbart=True),
        *(
            PublishedScore("OPUS-MT", _CREOLEVAL, Pair(code, "hat"), bleu, chrf, "OPUS", None)
            for code, bleu, chrf in (("eng", 14.7, 35.8), ("fra", 11.8, 33.5), ("spa", 12.1, 32.9))
        ),
    ],
}


def published_for(test: EvaluationSet, trained_on: Sequence[str]) -> list[dict[str, Any]]:
    """The figures for this set, each with what differs for a system that learnt from these sources."""
    figures = _FIGURES.get("bible" if test.origin == CREOLE_M2M else test.origin, [])
    records = []
    for figure in figures:
        if figure.pair != test.pair or test.split != "test":
            continue
        differs = {}
        if test.origin == "bible":
            differs["test set"] = "other verses, and probably another English edition"
        if not _has_same_training(figure, test, trained_on):
            theirs = f"mBART-50's, then {figure.training_data}" if figure.from_mbart else figure.training_data
            differs["training data"] = theirs if trained_on else f"{theirs}; yours is not known"
        shown = ("system", "source", "bleu", "chrf", "at_least", "training_pairs")
        fields = {name: getattr(figure, name) for name in shown}
        records.append({**fields, "like_for_like": not differs, "differs": differs})
    return records


def _has_same_training(figure: PublishedScore, test: EvaluationSet, trained_on: Sequence[str]) -> bool:
    own = {name for name in trained_on if "mbart-large-50" not in name.lower()}
    if (own != set(trained_on)) != figure.from_mbart:
        return False
    if figure.training_data == _KREOL:
        return own == {"kreolmorisien"}
    # CreoleM2M is not public, so a folder is known by its layout and its size.
    if test.origin != CREOLE_M2M or not test.corpus or own != {test.corpus.sources(test.pair)[0].name}:
        return False
    return sum(1 for _ in test.corpus.each("train", test.pair)) == figure.training_pairs
