"""Quality estimation: warnings about a translation, and a confidence that ranks it."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import regex

from creole_mt.inference.coverage import Coverage
from creole_mt.inference.normalize import AUXILIARIES, SINGLE_QUOTES
from creole_mt.inference.repetition import is_repetitive, repeats_anything
from creole_mt.inference.warnings import KINDS, TranslationWarning, WarningKind
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.languages import Pair, relatives


class Features(NamedTuple):
    """What the confidence is made from."""

    logprob: float  # of the translation, for each token
    rare_words: float  # the share of the source's words that are unknown, or in three tokens or more
    shortfall: float  # how much shorter the translation is than its source, as a log-ratio; 0 if longer


Inspection = tuple[list[TranslationWarning], Features]

# Fitted by eval/fit_confidence.py, by linear regression on the logit of sentence chrF.
_INTERCEPT, _WEIGHTS = 1.02, Features(logprob=1.68, rare_words=-0.65, shortfall=-0.59)
# chrF hardly notices these faults, so their cost is chosen and not fitted.
PENALTIES: dict[WarningKind, float] = {"negation": 0.7, "unit": 0.7, "loop": 0.5, "language": 0.25}

_NO_WORDS_LOGPROB = -1.5  # The model was given no word, so its own certainty means nothing.

_RARE_TOKENS, _VERY_RARE_TOKENS, _MAX_RARE_SHARE = 3, 5, 0.15
_LENGTH_SMOOTHING, _MAX_LENGTH_RATIO = 10, 1.6  # The smoothing is bytes added to each side.
_SHOWN = 8

# Before a period of time `pa` means `per`, and before a pronoun it often means `own`.
_MAYBE_PA = r"pa(?! (?:jou|semèn|mwa|ane|èdtan|egzanp)\b)"
_PA = rf"{_MAYBE_PA}(?! (?:m|w|l|n|y|mwen|ou|li|nou|yo)\b)"
# What surely negates in a language, and what else may. One side is suspect if it has more of the first kind
# than the other has of both. A word that only repeats its clause's negation is of the second kind.
_NEGATIONS = {
    "eng": (
        rf"not|never|no|cannot|nobody|nothing|none|\p{{L}}++(?<=n)[{SINGLE_QUOTES}]t|(?:{AUXILIARIES})nt",
        r"neither|nor|without|unless|lest|except|nowhere|un(?!til|der|to|i)\w{4,}+|\w{3,}less",
    ),
    "fra": (rf"ne|n(?=[{SINGLE_QUOTES}])", "pas|non|ni|sans|sauf|jamais|aucune?|rien"),
    "hat": (
        f"{_PA}|pap|pat|poko|pinga|piga|nanpwen",
        f"{_MAYBE_PA}|p|janm|jamè|^non|ni|okenn|anyen|pèsòn|pèsonn?|pesonn|sof|amwenske|pokò",
    ),
    "por": ("não|nunca", "sem|nada|nenhuma?|ninguém|nem|jamais"),
    "spa": ("no|nunca", "sin|nada|nadie|ning[uú]n[oa]?|jamás|ni|tampoco"),
    "nld": ("niet|geen|nooit|niets|niemand", "zonder|nee"),
    "ind": ("tidak|bukan|jangan|belum|tak", "tanpa"),
    "mfe": ("pa|pann|napa", "pas|^non|ni|personn|pankor|zame|okenn|nanye|naryin"),
    "pap": ("no", "sin|ni|nunka|nada|ningun"),
    "kea": ("ka", "sen|nen|nau|nunka|nada|ningen"),
    "tpi": ("no|nogat", "maski|noken"),
}
_CREOLE_NEGATIONS = {  # by lexifier, for the other Creoles
    "fra": (_PA, "pa|pas|napa|^non|ni|anyen|ayen|pyès|pòkò|poko|jamen|janmen|zanmen"),
    "eng": (
        "no|nuh|noh|not|neva|nevah|nebba|neba|kyaahn|kyaan|cyaan|kaahn",
        "na|nat|naa|nah|nain|ain|dohn|don|duon|nor|nomo|nating|notn|nutn|nobadi|sondro",
    ),
}
_BY = regex.compile(r"\b(?:by|through|par)\b")  # Each of these may account for one `pa`.
_NUMBER = regex.compile(r"\p{N}")
# Units that are ordinary words, which the model translates and may lose or change. Each row is one unit.
_UNIT_LANGUAGES = ("eng", "hat", "fra")
_UNITS = [
    ("seconds?", "segonn|segond", "secondes?"),
    ("minutes?", "minit", "minutes?"),
    ("hours?|o.clock", "z?è|z?è ?d ?tan|z?è de tan|è d.tan", "heures?"),
    ("days?", "jou|jounen", "jours?|journées?"),
    ("weeks?", "semèn|semenn", "semaines?"),
    ("months?", "mwa", "mois"),
    ("years?", "z?an|l?ane|lanne", "ans?|années?"),
    ("times", "fwa", "fois"),
    ("tablets?|pills?|capsules?", "grenn|konprime|tablèt|pilil|kapsil", "comprimés?|pilules?|gélules?"),
    ("drops?", "gout", "gouttes?"),
    ("(?:tea|table)?spoon(?:ful)?s?", "kiyè|kwiyè", "cuillères?|cuillerées?"),
    ("cups?|glass(?:es)?", "tas|gode|vè", "tasses?|verres?"),
    ("degrees?", "degre", "degrés?"),
]
# Common words, for models that have no record of theirs.
_COMMON_WORDS = {
    "eng": "the of and to that is was with his their they this have which are were you your not it he she we "
    "will be for from do does don has had my at by or if what there should can",
    "fra": "le les des et est une du que qui dans pour il au aux sont avec je vous nous ne pas ce cette sur",
    "hat": "mwen ou li nou yo te ap pa nan ki pou ak sa se yon gen la avèk epi ke tout fè dwe bay kote lè si "
    "pral moun kisa anpil paske",
    "mfe": "mo to li nou zot ti pe pa dan ki pou ek sa enn ena bann pu lor avek finn inn",
    "por": "os que não uma do da em para com é dos ao",
    "spa": "el los las del y una por es al se lo sus",
}


def _words_pattern(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?<![\p{{L}}\p{{M}}])(?:{'|'.join(alternatives)})(?![\p{{L}}\p{{M}}])")


@cache
def _negation_patterns(language: str) -> tuple[regex.Pattern[str], regex.Pattern[str]] | None:
    """What surely negates, and all that may."""
    lists = _NEGATIONS.get(language) or _CREOLE_NEGATIONS.get("".join(relatives(language)[:1]))
    return (_words_pattern(lists[0]), _words_pattern(*lists)) if lists else None


def is_negation(word: str, language: str) -> bool:
    patterns = _negation_patterns(language)
    return bool(patterns and patterns[0].fullmatch(word.lower()))


@cache
def _unit_pattern(unit: str) -> regex.Pattern[str]:
    """A number and its unit. A word may stand between them, as in `2 more days`."""
    return regex.compile(rf"(?<!\p{{N}})(\p{{N}}++)[ -](\p{{L}}++ )??(?:{unit})(?![\p{{L}}\p{{M}}])")


class Checker:
    """The checks for one direction."""

    def __init__(self, coverage: Coverage, pair: Pair) -> None:
        self._coverage, self._pair = coverage, pair
        self._negations = list(filter(None, map(_negation_patterns, pair)))
        columns = [_UNIT_LANGUAGES.index(code) for code in pair if code in _UNIT_LANGUAGES]
        self._units = [[row[at] for at in columns] for row in _UNITS if len(columns) == 2]
        source, target = (set(_COMMON_WORDS.get(code, "").split()) for code in pair)
        self._common = source - target, target - source

    def check(
        self,
        source: str,
        output: str,
        read: str,
        logprob: float,
        copied: Sequence[str] = (),
        forced: Sequence[str] | None = None,
    ) -> Inspection:
        """`read` is what the model read of `source`, and `copied` the words that went around it.

        `forced` has the spans, if the model did not give this output freely.
        """
        words = WORD.findall(read)
        tokens = list(map(self._coverage.fewest_tokens, words))
        rare = [word for word, count in zip(words, tokens, strict=True) if count >= _RARE_TOKENS]
        size = len(words) + len(copied)
        ratio = (len(output.encode()) + _LENGTH_SMOOTHING) / (len(source.encode()) + _LENGTH_SMOOTHING)
        if self._coverage.is_exact:
            unknown = [word for word in words if not self._coverage.was_seen(word, self._pair.src)]
        else:
            unknown = [word for word in rare if not self._coverage.was_seen(word, self._pair.src)]
            if len(unknown) <= _MAX_RARE_SHARE * size:  # Any text has a few rare words.
                unknown = [
                    word for word in unknown if self._coverage.fewest_tokens(word) >= _VERY_RARE_TOKENS
                ]
        loops = repeats_anything(output) and is_repetitive(source, output)
        if lexicon := self._coverage.model.lexicons.get(self._pair):
            unknown += [word for word in lexicon.unknown_words(read) if word not in unknown]
        how_often = "never" if self._coverage.is_exact and not lexicon else "seldom or never"
        messages: dict[WarningKind, str | None] = {
            "forced": None if forced is None else _describe_forcing(forced),
            "unknown-words": (
                f"training {how_often} saw {_listed([*unknown, *copied])}" if unknown or copied else None
            ),
            "negation": self._negation(source.lower(), output.lower()),
            "unit": self._lost_units(source.lower(), output.lower()),
            "length": (
                f"the translation is much {'longer' if ratio > 1 else 'shorter'} than its source"
                if abs(math.log(ratio)) > math.log(_MAX_LENGTH_RATIO)
                else None
            ),
            "loop": "the translation repeats itself" if loops else None,
            "language": (
                f"the source seems to be in {self._pair.tgt}, not {self._pair.src}"
                if self._is_in_target_language(list(map(str.lower, words)))
                else None
            ),
        }
        warnings = [TranslationWarning(kind, text) for kind in KINDS if (text := messages[kind])]
        share = (max(len(rare), len(unknown)) + len(copied)) / max(size, 1)
        return warnings, Features(logprob if words else _NO_WORDS_LOGPROB, share, max(-math.log(ratio), 0))

    def _negation(self, source: str, output: str) -> str | None:
        if len(self._negations) < 2:
            return None
        sides = [("source", source, *self._negations[0]), ("translation", output, *self._negations[1])]
        for (name, text, sure, _), (other_name, other, _, possible) in (sides, sides[::-1]):
            if found := sure.findall(text):
                by = min(found.count("pa"), len(_BY.findall(other))) if "pa" in found else 0
                if len(found) - by > len(possible.findall(other)):
                    return f"the {name} has a negation ({_listed(found)}) that the {other_name} seems to lack"
        return None

    def _lost_units(self, source: str, output: str) -> str | None:
        if not _NUMBER.search(source):
            return None
        lost = [
            found[0]
            for in_source, in_output in self._units
            for found in _unit_pattern(in_source).finditer(source)
            # After another word, Haitian `an` is most often the article.
            if not (found[2] and found[0].endswith(" an"))
            and found[1] not in (number for number, _ in _unit_pattern(in_output).findall(output))
        ]
        return f"the translation seems to lack the unit of {_listed(lost)}" if lost else None

    def _is_in_target_language(self, words: Sequence[str]) -> bool:
        src, tgt = self._pair
        if self._coverage.is_exact:
            seen = [
                (self._coverage.was_seen(word, src), self._coverage.was_seen(word, tgt)) for word in words
            ]
            own, other = seen.count((True, False)), seen.count((False, True))
            return other >= max(2 * own + 1, 2, len(words) / 3)
        own, other = (sum(map(common.__contains__, words)) for common in self._common)
        if src not in _COMMON_WORDS:  # A Creole may share some of its lexifier's common words.
            return other >= max(3, 0.35 * len(words))
        if tgt not in _COMMON_WORDS:
            return src != tgt and not own and len(words) >= 12
        return other >= max(2 * own + 1, 2 if len(words) > 4 else 1)


def _describe_forcing(spans: Sequence[str]) -> str:
    if spans:
        return f"the model did not place {_listed(spans)} by itself"
    return "the model wrote nothing, or made up a number or an address, which was taken out"


def _listed(texts: Sequence[str]) -> str:
    distinct = [text if len(text) <= 40 else text[:39] + "…" for text in dict.fromkeys(texts)]
    return ", ".join(distinct[:_SHOWN]) + (f" and {len(distinct) - _SHOWN} more" if distinct[_SHOWN:] else "")


def confidence(features: Features, warnings: Sequence[TranslationWarning]) -> float:
    """From 0 to 1: an estimate of sentence chrF, cut for each grave warning. It is not a probability."""
    logit = _INTERCEPT + sum(weight * value for weight, value in zip(_WEIGHTS, features, strict=True))
    return (1 + math.tanh(logit / 2)) / 2 * math.prod(PENALTIES.get(one.kind, 1.0) for one in warnings)
