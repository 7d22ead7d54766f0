"""Tokenizing and tagging French, from Lexique's readings and the neighbouring words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from creole_mt.data.lexifier.french_resources import Reading


class Closed(NamedTuple):
    """A grammatical word: its class, and the English word through which the Creole's is found."""

    tag: str
    gloss: str = ""


def _table(tag: str, entries: str) -> dict[str, Closed]:
    pairs = (entry.partition(":") for entry in entries.split())
    return {word.replace("_", " "): Closed(tag, gloss) for word, _, gloss in pairs}


_SUBJECTS = _table("SUBJECT", "je:i j':i tu:you il:he elle:she on:we nous:we vous:you ils:they elles:they")
_OBJECTS = _table(
    "OBJECT",
    "me:me m':me moi:me te:you t':you toi:you nous:us vous:you le:him la:her l':him lui:him les:them "
    "leur:them se s' en y",
)
_CLOSED = {
    **_OBJECTS,
    **_SUBJECTS,
    **_table("PRONOUN", "moi:me toi:you lui:him eux:them ça:this cela:this ceci:this quoi:what"),
    **_table("PRONOUN", "qu'est-ce_que:what qu'est-ce_qu':what qu'est-ce_qui:what celui:this celle:this"),
    **_table("DEFINITE", "le la l' les"),
    **_table("INDEFINITE", "un:a une:a"),
    **_table("DEMONSTRATIVE", "ce cet cette ces"),
    **_table("POSSESSIVE", "mon:my ma:my mes:my ton:your ta:your tes:your son:his sa:his ses:his notre:our"),
    **_table("POSSESSIVE", "nos:our votre:your vos:your leur:their leurs:their"),
    **_table("OF", "de d' du des"),
    **_table("TO", "à au aux"),
    **_table("PRE", "en:in"),
    **_table("NE", "ne n'"),
    **_table("NOT", "pas"),
    **_table("THAT", "que qu'"),
    **_table("IT", "c'"),
    **_table("SILENT", "t ci"),
}
_ELISIONS = {"lorsqu'": "lorsque", "puisqu'": "puisque", "jusqu'": "jusque", "parce qu'": "parce que"}
_TOKEN = re.compile(
    r"(?i)-?(?:qu'est-ce qu(?:[ei]\b|')|est-ce qu(?:e\b|')|parce qu(?:e\b|')|en train d(?:e\b|')"
    r"|aujourd'hui|quelqu'un|d'accord|d'abord|peut-être|(?:\w*qu|[cdjlmnst])'|\d+(?:[.,:]\d+)*|[^\W\d_]+)|\S"
)
_DETERMINERS = ("DEFINITE", "INDEFINITE", "DEMONSTRATIVE", "POSSESSIVE", "OF", "ADJ:num", "ADJ:ind")
_FIRST_PERSON_PLURAL, _SECOND_PERSON_PLURAL = ("ons", "mes"), ("ez", "tes")


@dataclass(slots=True)
class Token:
    text: str
    tag: str  # a closed class above, one of Lexique's, NAME or MARK
    reading: Reading
    gloss: str = ""
    hyphenated: bool = False  # as in `viens-tu`
    english: int | None = None  # the index of the English word that it is aligned with

    @property
    def is_finite(self) -> bool:
        return self.tag == "VER" and bool(re.search("ind|cnd|sub|imp", self.reading.inflections))


def tag(sentence: str, readings: Mapping[str, Sequence[Reading]]) -> list[Token]:
    texts = _TOKEN.findall(sentence.replace("’", "'").replace("œ", "oe"))
    words = [(text.lstrip("-") or text).lower() for text in texts]
    tokens: list[Token] = []
    for index, (text, word) in enumerate(zip(texts, words, strict=True)):
        hyphenated, text = text[0] == "-" and len(text) > 1, text.lstrip("-") or text
        following = words[index + 1] if index + 1 < len(words) else ""
        own = readings.get(word := _ELISIONS.get(word, word), ())
        is_initial = not tokens or tokens[-1].text in '.!?«"'
        if not word[0].isalpha():
            token = Token(text, "ADJ:num" if word[0].isdigit() else "MARK", Reading(word, ""))
        elif word.startswith("en train"):
            token = Token(text, "PROGRESSIVE", Reading(word, ""))
        elif word.startswith("est-ce"):
            token = Token(text, "CON", Reading("est-ce que", ""))
        elif text[0].isupper() and (
            not is_initial or word in ("tom", "marie") or not (own or word in _CLOSED)
        ):
            token = Token(text, "NAME", Reading(text, "NAME"))
        elif word in _CLOSED:
            closed = _closed_class(word, hyphenated, tokens, following, readings)
            lemma = "si" if closed.tag == "CON" else word
            token = Token(text, closed.tag, Reading(lemma, "", "", word[-1] in "sx"), closed.gloss)
        else:
            reading = _best_reading(own, tokens) if own else Reading(word, "NOM")
            token = Token(text, reading.part_of_speech, reading)
        token.hyphenated = hyphenated
        tokens.append(token)
    return tokens


def _closed_class(
    word: str,
    hyphenated: bool,
    before: Sequence[Token],
    following: str,
    readings: Mapping[str, Sequence[Reading]],
) -> Closed:
    last = before[-1].tag if before else ""
    next_readings = readings.get(following, ())
    before_verb = bool(next_readings) and next_readings[0].part_of_speech == "VER"
    awaits_verb = last in ("SUBJECT", "NE", "OBJECT") and not before[-1].hyphenated
    if word == "s'" and following in ("il", "ils"):
        return Closed("CON")
    if word == "ce" and (hyphenated or before_verb or following in ("ne", "n'", "que", "qu'", "qui")):
        return Closed("IT")
    if word in ("nous", "vous"):
        endings = _FIRST_PERSON_PLURAL if word == "nous" else _SECOND_PERSON_PLURAL
        if hyphenated:
            is_subject = before[-1].text.endswith(endings) if before else False
        else:
            is_clitic_next = following in _OBJECTS or following in ("ne", "n'")
            is_subject = not awaits_verb and (following.endswith(endings) or is_clitic_next)
        if is_subject and last not in ("PRE", "TO", "OF"):
            return _SUBJECTS[word]
        return (
            _OBJECTS[word]
            if hyphenated or awaits_verb or before_verb
            else Closed("PRONOUN", _OBJECTS[word].gloss)
        )
    if word in _OBJECTS and word != "t":
        can_be_noun = any(one.part_of_speech == "NOM" and one.frequency > 1 for one in next_readings)
        is_clitic = (
            hyphenated or awaits_verb or (before_verb and not can_be_noun and word not in ("moi", "toi"))
        )
        if is_clitic:
            return _OBJECTS[word]
    if word in ("elle", "elles") and last in ("PRE", "TO", "OF"):
        return Closed("PRONOUN", "her" if word == "elle" else "them")
    return _CLOSED[word]


def _best_reading(readings: Sequence[Reading], before: Sequence[Token]) -> Reading:
    """The commonest, once the class that the last word calls for has been favoured."""
    last = before[-1] if before else None
    favoured: tuple[str, ...] = ()
    if last and last.tag in _DETERMINERS:
        favoured = ("NOM", "ADJ", "ADJ:num", "ADJ:ind")
    elif last and last.tag in ("SUBJECT", "NE", "OBJECT", "IT") and not last.hyphenated:
        favoured = ("VER",)
    elif last and last.tag == "ADJ":
        favoured = ("NOM",)

    def score(reading: Reading) -> float:
        factor = 30.0 if reading.part_of_speech in favoured else 1.0
        return (reading.frequency + 0.01) * (
            0.01 if reading.lemma == "suivre" and len(readings) > 1 else factor
        )

    return max(readings, key=score)
