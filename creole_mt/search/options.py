"""Search options: their defaults and their checks. It needs no torch, so it runs before a model loads."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument, as_list

log = logging.getLogger(__name__)

MAX_BEAM = 2_000
DEFAULT_BEAM = 4
DEFAULT_DIVERSITY = 0.5
DEFAULT_TEMPERATURE = 0.8
DEFAULT_PIVOTS = 4
METHODS = ("beam", "diverse", "sample")
_MAX_PIVOTS = 50
_MAX_MBR_CANDIDATES = 500  # MBR compares every pair.
_MIN_NBEST_FOR_DIVERSE = 10
_STORED_NAMES = {"token_scores": "with_steps", "split_sentences": "by_sentence"}  # in a selector's folder


@dataclass(frozen=True)
class SearchOptions:
    """The settings of one search. `choose` fills in the defaults and checks them."""

    nbest: int
    beam: int
    groups: int
    diversity: float
    length_penalty: float | None  # None is the model's own.
    min_length: int  # in tokens, without EOS
    max_length: int | None  # None is in proportion to the source.
    no_repeat_ngram: int | None  # None blocks only in lines that loop, and 0 never blocks.
    temperature: float | None = None  # A temperature asks for sampling.
    seed: int = 1
    token_scores: bool = False  # Also give each token's log-probability.
    split_sentences: bool = False  # Translate each sentence of a line alone.
    mbr: int | None = None  # Choose the one result from this many candidates.

    @property
    def list_size(self) -> int:
        """How many finished hypotheses search keeps for a sentence."""
        return self.mbr or self.nbest

    @classmethod
    def choose(
        cls,
        nbest: int = 1,
        beam: int | None = None,
        groups: int | None = None,
        diversity: float | None = None,
        length_penalty: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int | None = None,
        mbr: int | None = None,
    ) -> "SearchOptions":
        """Fill in what the user left out, and refuse what cannot work."""
        check_range("n", nbest, 1, MAX_BEAM, flag="nbest")
        check_range("beam", beam, 1, MAX_BEAM)
        check_range("groups", groups, 1, MAX_BEAM)
        check_range("diversity", diversity, 0, 1e30)
        check_range("length_penalty", length_penalty, -10, 10)
        check_range("min_length", min_length, 0, math.inf)
        check_range("max_length", max_length, 1, math.inf)
        check_range("no_repeat_ngram", no_repeat_ngram, 0, math.inf)
        check_range("mbr", mbr, 2, _MAX_MBR_CANDIDATES)
        if mbr and nbest > 1:
            raise CreoleMTError(
                f"{argument('mbr')} chooses one translation, "
                f"so it cannot go with {argument('n', nbest, flag='nbest')}."
            )
        if max_length is not None and min_length > max_length:
            raise CreoleMTError(
                f"{argument('min_length', min_length)} is above {argument('max_length', max_length)}."
            )
        list_size = mbr or nbest
        if beam is not None and list_size > beam:
            asked = argument("mbr", mbr) if mbr else argument("n", nbest, flag="nbest")
            raise CreoleMTError(
                f"{asked} is above {argument('beam', beam)}. Raise {argument('beam')} or leave it out."
            )
        if groups is None:
            beam, groups = _default_groups(beam) if nbest >= _MIN_NBEST_FOR_DIVERSE else (beam, 1)
            if groups == 1 and diversity:
                log.warning(
                    "%s has no effect on plain beam search; give %s as well.",
                    argument("diversity"),
                    argument("groups"),
                )
        if beam is None:
            beam = math.ceil(max(list_size, DEFAULT_BEAM) / groups) * groups
        if beam % groups:
            raise CreoleMTError(
                f"{argument('beam', beam)} must be a multiple of {argument('groups', groups)}."
            )
        if groups > 1 and diversity == 0:
            raise CreoleMTError(
                f"{argument('groups', groups)} with {argument('diversity', 0)} would repeat one search "
                f"{groups} times. Raise {argument('diversity')}, or give {argument('groups', 1)} for plain "
                "beam search."
            )
        diversity = DEFAULT_DIVERSITY if diversity is None else diversity
        return cls(
            nbest, beam, groups, diversity, length_penalty, min_length, max_length, no_repeat_ngram, mbr=mbr
        )

    def to_record(self) -> dict[str, Any]:
        return {_STORED_NAMES.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "SearchOptions":
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        return cls(**{names.get(key, key): value for key, value in dict(record).items()})


def plan_searches(
    method: str | Iterable[str] | None = None,
    nbest: int = 1,
    beam: int | None = None,
    groups: int | None = None,
    diversity: float | None = None,
    temperature: float | None = None,
    seed: int = 1,
    length_penalty: float | None = None,
    min_length: int = 1,
    max_length: int | None = None,
    no_repeat_ngram: int | None = None,
    mbr: int | None = None,
) -> list[SearchOptions]:
    """One search for each method named; with none, the one that `nbest` and `groups` imply."""
    methods = parse_methods(method)
    check_range("temperature", temperature, 0.01, 100)
    if temperature is not None and "sample" not in methods:
        raise CreoleMTError(f"{argument('temperature')} needs {argument('method', 'sample')}.")
    if methods and "diverse" not in methods and (groups not in (None, 1) or diversity):
        raise CreoleMTError(
            f"{argument('groups')} and {argument('diversity')} need {argument('method', 'diverse')}."
        )
    if mbr and len(methods) > 1:
        raise CreoleMTError(
            f"{argument('mbr')} takes its candidates from one search: give one {argument('method')}."
        )
    shared = length_penalty, min_length, max_length, no_repeat_ngram, mbr
    if not methods:
        return [SearchOptions.choose(nbest, beam, groups, diversity, *shared)]
    plain = SearchOptions.choose(nbest, beam, 1, None, *shared)
    searches = {
        "beam": plain,
        # A sentence's seed is made from this one's repr, which differs for a NumPy integer.
        "sample": replace(plain, temperature=temperature or DEFAULT_TEMPERATURE, seed=int(seed)),
    }
    if "diverse" in methods:
        beam, groups = _default_groups(beam) if groups is None else (beam, groups)
        searches["diverse"] = SearchOptions.choose(nbest, beam, groups, diversity, *shared)
    return [searches[name] for name in methods]


def parse_methods(method: str | Iterable[str] | None) -> list[str]:
    """The distinct methods in one name, a list of names, or names separated by commas."""
    given: list[str] = as_list(method)
    names = list(dict.fromkeys(name.strip().lower() for one in given for name in str(one).split(",")))
    if unknown := [name for name in names if name not in METHODS]:
        raise CreoleMTError(f"Unknown {argument('method')} {unknown[0]!r}. Choose from {', '.join(METHODS)}.")
    return names


def check_threshold(threshold: float | None, mbr: int | None) -> None:
    if mbr and threshold is not None:
        raise CreoleMTError(
            f"{argument('threshold')} cannot go with {argument('mbr')}, which chooses one translation."
        )
    check_range("threshold", threshold, 0, 1e30)


def refuse_with_raw(**given: object) -> None:
    """Refuse the text pipeline's options where there is no pipeline."""
    for name, value in given.items():
        if value is not None:
            raise CreoleMTError(
                f"{argument(name)} cannot go with {argument('raw', True)}, the model's own output."
            )


def check_paraphrase_options(nbest: int, pivots: int) -> None:
    check_range("n", nbest, 1, MAX_BEAM // 4, flag="nbest")
    check_range("pivots", pivots, 1, _MAX_PIVOTS)


def check_range(name: str, value: float | None, low: float, high: float, flag: str | None = None) -> None:
    if value is not None and not low <= value <= high:
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high:g}"
        raise CreoleMTError(f"{argument(name, flag=flag)} must be {bounds}, not {value}.")


def _default_groups(beam: int | None) -> tuple[int | None, int]:
    """The beam, and the fewest groups that divide it: on STAPLE, narrower ones find fewer right translations.

    A prime beam would leave only greedy searches, so it grows by one and makes two groups.
    """
    if beam is None or beam <= 2:
        return beam, beam or 2
    return next(((beam, groups) for groups in range(2, beam) if beam % groups == 0), (beam + 1, 2))
