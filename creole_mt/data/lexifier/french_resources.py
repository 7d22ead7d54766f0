"""Reading the French resources: Lexique's word forms, WikiPron, Wiktionary's glosses and Tatoeba."""

import gzip
import html
import re
import struct
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from creole_mt.data import catalogue, lexique
from creole_mt.data.lexifier.respeller import Symbols
from creole_mt.utils.text import clean, each_raw_line

_LEXIQUE_TO_IPA = {
    "E": "ɛ", "O": "ɔ", "2": "ø", "9": "œ", "°": "ə", "@": "ɑ̃", "§": "ɔ̃", "5": "ɛ̃", "1": "œ̃", "8": "ɥ",
    "R": "ʁ", "S": "ʃ", "Z": "ʒ", "N": "ɲ", "G": "ŋ", "g": "ɡ",
}  # fmt: skip
_PARTS_OF_SPEECH = {"noun": "NOM", "verb": "VER", "adj": "ADJ", "adv": "ADV", "num": "NUM", "name": "NAME"}
_SECTION = re.compile(r"<i>(\w+)</i><br><ol>(.*?)</ol>")
_SENSE = re.compile(r"<li>(.*?)</li>")
_UNUSUAL_SENSE = re.compile(
    r"\([^)]*\b(?:archaic|obsolete|dated|rare|slang|vulgar|derogatory|offensive|Louisiana|Quebec)\b"
    r"|\b(?:form|spelling|plural|participle|singular|abbreviation|synonym|equivalent) of\b|given name|surname"
)
_NOTE = re.compile(r"\([^()]*\)|\[[^\]]*\]|<[^>]*>")
_GLOSS = re.compile(r"(?:(?:to|an?|the) )?([A-Za-z]+(?:[ -][A-Za-z]+){0,2})")
_MAX_GLOSSES = 5


class Reading(NamedTuple):
    """One analysis of a French word form."""

    lemma: str
    part_of_speech: str  # Lexique's tag: NOM, VER, ADJ, ADV, PRE, CON, ADJ:num and so on
    inflections: str = ""  # such as `ind:pre:3s;imp:pre:2s;`
    is_plural: bool = False
    frequency: float = 0.0  # in a million words


class Entry(NamedTuple):
    headword: str
    part_of_speech: str  # as Lexique's, or NUM or NAME
    glosses: list[str]  # short ones, in the order of their senses


def read_word_forms() -> tuple[dict[str, list[Reading]], dict[str, Symbols]]:
    """Each word form's readings, commonest first, and its pronunciation. WikiPron fills the gaps in those."""
    readings: dict[str, list[Reading]] = defaultdict(list)
    sounds: dict[str, Symbols] = {}
    for row in lexique.read_lexique(catalogue.DATASETS["lexique"].fetch("table")):
        frequency = sum(float(row[name] or 0) for name in ("freqfilms2", "freqlivres")) / 2
        tag = "VER" if row["cgram"] == "AUX" else row["cgram"]
        reading = Reading(row["lemme"].lower(), tag, row["infover"], row["nombre"] == "p", frequency)
        readings[row["ortho"].lower()].append(reading)
        sounds.setdefault(row["ortho"].lower(), tuple(_LEXIQUE_TO_IPA.get(one, one) for one in row["phon"]))
    for line in each_raw_line(catalogue.DATASETS["wikipron-french"].fetch("table")):
        word, _, phonemes = line.strip().partition("\t")
        sounds.setdefault(word.lower(), tuple(phonemes.replace("‿", "").split()))
    for own in readings.values():
        own.sort(key=lambda reading: -reading.frequency)
    return dict(readings), sounds


def read_dictionary() -> Iterator[Entry]:
    """Wiktionary's French words of the open classes, from a StarDict archive."""
    with tarfile.open(catalogue.DATASETS["wiktionary-french"].fetch("archive")) as archive:
        files = {one.name.rpartition(".")[2]: archive.extractfile(one) for one in archive if one.isfile()}
        assert files["idx"] and files["dz"]
        index, articles = files["idx"].read(), gzip.decompress(files["dz"].read())
    for headword, place in re.findall(rb"([^\0]+)\0(.{8})", index, re.DOTALL):
        start, size = struct.unpack(">II", place)
        for kind, senses in _SECTION.findall(articles[start : start + size].decode()):
            if kind in _PARTS_OF_SPEECH and (glosses := _short_glosses(senses, kind == "name")):
                yield Entry(headword.decode(), _PARTS_OF_SPEECH[kind], glosses)


def _short_glosses(senses: str, is_name: bool) -> list[str]:
    glosses = []
    for sense in _SENSE.findall(senses):
        if not _UNUSUAL_SENSE.search(sense):
            text = html.unescape(_NOTE.sub("", _NOTE.sub("", sense)))
            matches = (_GLOSS.fullmatch(part.strip(" .")) for part in re.split("[,;]", text))
            # What follows a long gloss is more often the rest of a definition than a synonym.
            for match in matches:
                if not match or (is_name and not match[1][0].isupper()):
                    break
                glosses.append(match[1])
    return list(dict.fromkeys(glosses))[: 1 if is_name else _MAX_GLOSSES]


def read_sentences() -> list[tuple[str, str]]:
    """Tatoeba's French and English, with one translation of each English sentence."""
    with zipfile.ZipFile(catalogue.DATASETS["tatoeba-french"].fetch("archive")) as archive:
        rows = (line.split("\t") for line in archive.read("fra-eng/fra.txt").decode().splitlines())
    by_english: dict[str, str] = {}
    for english, french, *_ in rows:
        by_english.setdefault(clean(english), clean(french))
    return [(french, english) for english, french in by_english.items()]
