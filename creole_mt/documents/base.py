"""The interface of every document format: segments out, translations in."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from creole_mt.documents.tags import TaggedText, is_blank
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, as_language, two_letter

Location = TypeVar("Location")  # a format's own note of where a paragraph's texts belong

_ICU_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")


class Document(ABC, Generic[Location]):
    """An open document. Translate its `segments`, then `write` it, once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.segments: list[str] = []
        self.untranslated = Counter[str]()  # what stays in the source language, by kind
        self.repaired = 0  # translations whose tags had to be put back by position
        self._paragraphs: list[tuple[TaggedText, Location]] = []

    def languages(self) -> tuple[str | None, str | None]:
        """The source and target language, if the file is made for one direction."""
        return None, None

    def check_direction(self, pair: Pair) -> None:
        """Refuse a direction that does not fit the file."""

    def write(self, translations: Sequence[str], output: Path | None, pair: Pair) -> None:
        """Write the document with one translation for each segment; to standard output for None."""
        if len(translations) != len(self.segments):
            raise ValueError(f"{len(self.segments)} segments, but {len(translations)} translations")
        self.check_direction(pair)
        remaining, paragraphs = iter(translations), []
        for paragraph, location in self._paragraphs:
            texts = paragraph.texts
            if paragraph.segment:
                translation = next(remaining)
                texts, repaired = paragraph.restore(translation)
                self.repaired += repaired
                if is_blank(translation):
                    self.untranslated["segment(s) for which the model wrote nothing"] += 1
            paragraphs.append((location, texts))
        self._write(paragraphs, output, pair.tgt)

    def _add(self, paragraph: TaggedText, location: Location) -> None:
        self._paragraphs.append((paragraph, location))
        if paragraph.segment:
            self.segments.append(paragraph.segment)

    def _skips_message(self, text: str) -> bool:
        """An ICU message's plural and select forms are program syntax, which translation would break."""
        if found := bool(_ICU_CHOICE.search(text)):
            self.untranslated["ICU plural or select message(s)"] += 1
        return found

    @abstractmethod
    def _write(
        self, paragraphs: list[tuple[Location, list[str]]], output: Path | None, language: str
    ) -> None:
        """Put each paragraph's texts in their location, and write the file."""


class Entry(NamedTuple):
    """A translation unit as plain text. A language is None where the file does not name it."""

    source: str
    target: str
    needs_review: bool
    source_language: str | None
    target_language: str | None


class BilingualDocument(Document[Location]):
    """A file that holds translations beside their sources, as PO and XLIFF do."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Every unit, translated or not."""

    def languages(self) -> tuple[str | None, str | None]:
        named = {(entry.source_language, entry.target_language) for entry in self.entries()}
        return named.pop() if len(named) == 1 else (None, None)

    def check_direction(self, pair: Pair) -> None:
        for entry in self.entries():
            if entry.target and entry.target_language not in (None, pair.tgt):
                raise CreoleMTError(
                    f"{self.path} already has translations into {entry.target_language}, and those into "
                    f"{pair.tgt} would be mixed with them. Give {argument('tgt', entry.target_language)}, or "
                    "start from a file with no translations."
                )


def language_of(tag: str | None) -> str | None:
    """The ISO 639-3 code in a tag such as `ht-HT` or `fr_CA`; an unknown tag, as it is."""
    tag = (tag or "").strip()
    return as_language(re.split("[-_@.]", tag)[0]) or tag or None


def retag(tag: str | None, language: str) -> str:
    """A BCP 47 tag for `language`: the present one, with its region, if that names it already."""
    return tag if tag and language_of(tag) == language else two_letter(language)
