"""What to search for, checked before any model loads."""

import logging
import math
from dataclasses import dataclass

from creole_mt.errors import CreoleMTError

log = logging.getLogger(__name__)

MAX_BEAM = 2_000
DEFAULT_BEAM = 4
DEFAULT_DIVERSITY = 0.5
_DIVERSE_FROM = 10
_MOST_GROUPS = 10


@dataclass(frozen=True)
class SearchOptions:
    nbest: int
    beam: int
    groups: int
    diversity: float
    length_penalty: float | None  # None: the model's own
    min_length: int  # in pieces, the end mark not counted
    max_length: int | None  # None: in proportion to the source
    no_repeat_ngram: int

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
        no_repeat_ngram: int = 0,
    ) -> "SearchOptions":
        """Fill in what the user left out, and refuse what cannot work."""
        for name, value in {"nbest": nbest, "beam": beam, "groups": groups}.items():
            _check_range(name, value, 1, MAX_BEAM)
        _check_range("diversity", diversity, 0, 1e30)
        _check_range("length-penalty", length_penalty, -10, 10)
        _check_range("min-length", min_length, 0, math.inf)
        _check_range("max-length", max_length, 1, math.inf)
        _check_range("no-repeat-ngram", no_repeat_ngram, 0, math.inf)
        if max_length is not None and min_length > max_length:
            raise CreoleMTError(f"--min-length {min_length} is above --max-length {max_length}.")
        if groups is None:
            groups = _default_groups(nbest, beam)
            if groups == 1 and diversity:
                log.warning("--diversity has no effect on plain beam search; give --groups as well.")
        if beam is None:
            beam = math.ceil(max(nbest, DEFAULT_BEAM) / groups) * groups
        if nbest > beam:
            raise CreoleMTError(f"--nbest {nbest} is above --beam {beam}. Raise --beam or leave it out.")
        if beam % groups:
            raise CreoleMTError(f"--beam {beam} must be a multiple of --groups {groups}.")
        if groups > 1 and diversity == 0:
            raise CreoleMTError(
                f"--groups {groups} with --diversity 0 would repeat one search {groups} times. "
                "Raise --diversity, or give --groups 1 for plain beam search."
            )
        diversity = DEFAULT_DIVERSITY if diversity is None else diversity
        return cls(nbest, beam, groups, diversity, length_penalty, min_length, max_length, no_repeat_ngram)


def _default_groups(nbest: int, beam: int | None) -> int:
    if nbest < _DIVERSE_FROM:
        return 1
    most = min(_MOST_GROUPS, (beam or nbest) // 2)
    if beam is None:
        return most
    return next((groups for groups in range(most, 1, -1) if beam % groups == 0), beam)


def _check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high:g}"
        raise CreoleMTError(f"--{name} must be {bounds}, not {value}.")
