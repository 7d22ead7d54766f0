"""Reading word lists into clean pairs: one for each short gloss, with no markup or notes."""

import csv
import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from creole_mt.utils.text import clean, each_raw_line

_MAX_GLOSS_WORDS = 4  # more is a definition, not a translation
_NOTE = re.compile(r" ?\([^()]*\)| ?\[[^\[\]]*\]")
_PART_OR_SENSE = re.compile(r"<i>([^<]*)</i><br>|<li>(.*?)</li>")
_NOT_WORDS = {"character", "symbol", "prefix", "suffix", "infix", "interfix", "affix", "punct"}
_ABOUT_A_WORD = re.compile(
    r"\b(forms?|spelling|misspelling|plural|singular|participle|tense|inflection|abbreviation|acronym|initialism"
    r"|contraction|clipping|ellipsis|synonym|variant|diminutive|feminine|masculine|equivalent|gerund) of\b"
    r"|\b(used (to|as|in|for|with|before|after|when)|short for|marker|surname|given name|definite article"
    r"|indefinite article|(first|second|third)[- ]person|(type|kind|species|sort) of \w+)\b"
    r"|^(indicat|denot|express|introduc|connect|mark|form)(es|s|ing) \w",
    re.IGNORECASE,
)
_GLOSS = re.compile(r"\w[\w'’ -]*[?!]?")
_BEFORE_A_HEADWORD = {
    "verb": re.compile(r"^to ", re.IGNORECASE),
    "noun": re.compile(r"^(an?|the) (?!lot\b|bit\b|little$|few$)", re.IGNORECASE),
    "name": re.compile(r"^the ", re.IGNORECASE),
}


class Entry(NamedTuple):
    """A word or sentence with its English."""

    id: str
    text: str
    english: str
    problem: str = ""  # why it cannot be used


def without_notes(text: str) -> str:
    """The text without what it has in brackets, nested or not."""
    while (shorter := _NOTE.sub("", text)) != text:
        text = shorter
    return clean(text)


def senses(definitions: str) -> Iterator[tuple[str, str]]:
    """The part of speech and plain text of each sense in Wiktionary's HTML."""
    part = ""
    for match in _PART_OR_SENSE.finditer(definitions):
        if match[2] is None:
            part = match[1]
        else:
            yield part, clean(html.unescape(re.sub(r"<[^>]*>", "", match[2])))


def short_glosses(part_of_speech: str, sense: str) -> list[str]:
    """The translations in one sense, in order. A sense that only describes the word has none."""
    found: list[str] = []
    if part_of_speech in _NOT_WORDS:
        return found
    prefix = _BEFORE_A_HEADWORD.get(part_of_speech)
    for clause in re.split(r"[;:]|\. ", without_notes(sense)):
        for gloss in clause.split(","):
            gloss = gloss.strip(" .")
            headword = prefix.sub("", gloss) if prefix else gloss
            # What follows a description within its clause goes on describing.
            if _ABOUT_A_WORD.search(gloss) or headword.count(" ") >= _MAX_GLOSS_WORDS:
                break
            if _GLOSS.fullmatch(headword) and not re.match(r"etc$|(especially|usually|or|and) ", headword):
                found.append(headword)
            if part_of_speech == "name":  # "Paris, the capital of France"
                return found
    return found


def wiktionary_entries(path: Path) -> Iterator[Entry]:
    for line, (forms, definitions) in _two_columns(path):
        # Inflected forms follow the headword, whose brackets hold optional letters.
        headword = clean(re.sub(r"[()]", "", forms.partition("|")[0]))
        for part, sense in list(senses(definitions)) or [("", "")]:
            glosses = short_glosses(part, sense) if headword == headword.strip("-") else []
            yield from (Entry(line, headword, gloss) for gloss in glosses)
            if not glosses:
                yield Entry(line, headword, sense, "a dictionary sense with no short gloss")


def gatitos_entries(path: Path) -> Iterator[Entry]:
    for line, (english, text) in _two_columns(path):
        yield from _alternatives(line, text, english)


def tico19_entries(paths: Iterable[Path]) -> Iterator[Entry]:
    for path in paths:
        for line, row in enumerate(csv.DictReader(each_raw_line(path)), 2):
            yield from _alternatives(f"{path.stem}.{line}", row["targetString"], row["sourceString"])


def _alternatives(id: str, text: str, english: str) -> Iterator[Entry]:
    """A slash on one side alone parts translations."""
    # Brackets within a word hold a long form's ending, as in Seychelles Creole's "tap(e)".
    text, english = without_notes(re.sub(r"(?<=\w)\((\w{1,2})\)", r"\1", text)), without_notes(english)
    for one in [text] if "/" in english else text.split("/"):
        yield Entry(id, one.strip(), english)


def _two_columns(path: Path) -> Iterator[tuple[str, tuple[str, str]]]:
    for line, row in enumerate(each_raw_line(path), 1):
        if row.strip():
            first, _, second = row.partition("\t")
            yield str(line), (first, second)
