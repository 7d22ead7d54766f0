"""Reading the example sentences of the Atlas of Pidgin and Creole Language Structures as plain text."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from creole_mt.data.word_lists import Entry, without_notes
from creole_mt.utils.text import clean

# The atlas's numbers for each language that has an ISO 639-3 code. Some have several varieties.
LANGUAGE_IDS = {
    "abs": [68], "afr": [29], "aoa": [36], "bah": [12], "bis": [23], "brc": [28], "bzj": [9], "bzk": [11],
    "cbk": [44, 45, 46], "chn": [74], "cks": [57], "cpi": [20], "crg": [75], "cri": [35], "crs": [56],
    "dcr": [27], "djk": [4], "fab": [38], "fng": [61], "fpe": [19], "gcf": [50, 51], "gcr": [52], "gpe": [16],
    "gul": [13], "gyn": [5], "hat": [49], "hwc": [26], "icr": [10], "jam": [8], "kcn": [63],
    "kea": [30, 31, 32], "kri": [15], "ktu": [58], "lin": [60], "lou": [53], "mcm": [42], "mfe": [55],
    "mhd": [62], "mue": [73], "pap": [47], "pcm": [17], "pga": [64], "pih": [24], "pln": [48], "pov": [33],
    "pre": [37], "rcf": [54], "rop": [25], "sag": [59], "sci": [66], "srm": [3], "srn": [2], "svc": [7],
    "tpi": [22], "trf": [6], "vkp": [40], "wes": [18],
}  # fmt: skip
_VERSE = re.compile(r"\((?:[1-3] ?)?[A-Z][a-z]+\.? \d{1,3}[.:]\d")
_OMISSION = re.compile(r"[\[(] ?(?:\.\.\.|…) ?[\])]")
_ALTERNATIVE = re.compile(r"\bOR\b:?|\b[Ll]it(?:\.|erally):? ")
_ZERO = re.compile(r"-?(?<!\w)(?:[Øø∅]|_+)(?!\w)-?")  # a morpheme that is not spoken
_MARKS = re.compile(r"[/~|<>+(){}\[\]_=]")
_LIST = re.compile(r"[^.?!]*(;| [-–] )[^.?!]*")  # of words or phrases, as it has no sentence's end
_PHONETIC = re.compile("[ːʧʤɪʊʌəʃʒɑɒɐæɾθðˈʔɹɡɲ]")
# Their hyphens part affixes from a stem. Elsewhere they mostly part what is written as two words.
_WRITTEN_WITH_AFFIXES = ("crg", "ktu", "lin", "mhd", "mue", "rop")


def entries(path: Path, language: str) -> Iterator[Entry]:
    ids = set(map(str, LANGUAGE_IDS[language]))
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["Language_ID"] in ids]
    found = [_entry(row, "" if language in _WRITTEN_WITH_AFFIXES else " ") for row in rows]
    # Where most examples have phonetic letters, those are the atlas's spelling of the language.
    is_spelling = 2 * sum(bool(_PHONETIC.search(one.text)) for one in found) > len(found)
    for one in found:
        if not (one.problem or is_spelling) and _PHONETIC.search(one.text):
            yield one._replace(problem="an example in phonetic transcription")
        else:
            yield one


def _entry(row: Mapping[str, str], between_morphemes: str) -> Entry:
    id, text, translation = (clean(row[key]) for key in ("ID", "Primary_Text", "Translated_Text"))
    plain, english = _running_text(text, between_morphemes), _first_translation(translation)
    if "*" in text or text.startswith(("?", "#")):
        problem = "an example that is starred as wrong"
    elif not re.search(r"\w", english):
        problem = "an example with no translation"
    elif row["Type"] == "bible translation" or _VERSE.search(translation):
        # Part of a held-out verse is too unlike the whole for the overlap search to find it.
        problem = "an example quoted from a Bible"
    elif _MARKS.search(plain + english) or _LIST.fullmatch(plain):
        problem = "an example that lists alternatives"
    else:
        return Entry(id, plain, english)
    return Entry(id, text, translation, problem)


def _running_text(text: str, between_morphemes: str) -> str:
    text = _ZERO.sub("", _OMISSION.sub("", text))
    # After a lone word, brackets hold its pronunciation. Elsewhere they mark a phrase, or an optional word.
    text = re.sub(r"^(\S+) \[[^\]]*\]$", r"\1", text)
    text = re.sub(r"[\[\]()]", "", text)
    text = re.sub(r"(?<=[^\W\d])\.(?=[a-z]{2})", "", text)  # the parts of a compound
    return _tidy(re.sub(r"(?<=\S)[-=](?=\w)", between_morphemes, text).strip("-= "))


def _first_translation(translation: str) -> str:
    # Square brackets hold words that English needs, and round ones hold notes.
    text = without_notes(re.sub(r"[\[\]]", "", _OMISSION.sub("", translation)))
    text = _ALTERNATIVE.split(text)[0]
    if _LIST.fullmatch(text):
        text = text.partition(";")[0]
    # Where the Creole's pronoun has no gender, the translation lists them all.
    return _tidy(
        re.sub(
            r"\b(he|she|him|her|his|it|himself|herself)(/(s?he|him|her|his|its?)(self)?\b)+",
            r"\1",
            text,
            flags=re.IGNORECASE,
        )
    )


def _tidy(text: str) -> str:
    """Mend the punctuation around what was taken out."""
    text = re.sub(r" ([,;.?!])", r"\1", clean(text))
    return re.sub(r"[,;]+(?=[,;.?!])|(?<=[?!])\.", "", text).lstrip(",;. ").rstrip(",; ")
