"""The verses of USFM books and Paratext projects, through SIL's parser."""

import logging
import re
from pathlib import Path
from typing import Any

from machine.corpora import FileParatextProjectSettingsParser, UsfmParserHandler, UsfmStylesheet, parse_usfm

from creole_mt.data.versification import Verse
from creole_mt.errors import CreoleMTError
from creole_mt.utils.text import clean, each_raw_line

log = logging.getLogger(__name__)

_SUFFIXES = (".sfm", ".usfm", ".ptx")
# The stylesheet counts these as verse text: a psalm's title, an acrostic's letter and a speaker's name.
_HEADINGS = ("d", "qa", "sp")
# Such as word alignments. The parser would take their attributes for text.
_PRIVATE_MILESTONE = re.compile(r"\\z[^\\]*\\\*")
_PRECEDES_PUNCTUATION = re.compile(r"\s*\0[\s\0]*(?=[,.;:!?”’»)\]])")


class _Collector(UsfmParserHandler):  # type: ignore[misc]
    def __init__(self) -> None:
        self.found: list[tuple[str, str, str, list[str]]] = []
        self.books: list[str] = []
        self.unknown: set[str] = set()
        self._chapter = ""
        self._text: list[str] = []  # of the verse that is open; before any, it goes nowhere
        self._in_heading = self._verse_began_here = False

    def start_book(self, state: Any, marker: str, code: str) -> None:
        self.books.append(code.upper())
        self._chapter, self._text = "1", []  # a book of one chapter may not mark it

    def chapter(self, state: Any, number: str, *_: Any) -> None:
        self._chapter, self._text = number, []

    def verse(self, state: Any, number: str, *_: Any) -> None:
        self._text, self._in_heading, self._verse_began_here = [], False, True
        self.found.append((self.books[-1] if self.books else "", self._chapter, number, self._text))

    def start_para(self, state: Any, marker: str, unknown: bool, *_: Any) -> None:
        if unknown:
            self.unknown.add(f"\\{marker}")
        self._in_heading, self._verse_began_here = marker in _HEADINGS, False
        self._text.append(" ")

    def start_cell(self, *_: Any) -> None:
        self._text.append(" ")

    def opt_break(self, *_: Any) -> None:
        self._text.append(" ")

    def end_note(self, *_: Any) -> None:
        self._text.append("\0")

    def text(self, state: Any, text: str) -> None:
        # A verse straight after a heading, with no paragraph marker, is still a verse.
        lacks_paragraph = self._verse_began_here and not state.is_verse_para and not state.note_tag
        if (state.is_verse_text and not self._in_heading) or lacks_paragraph:
            self._text.append(text)


def read_usfm(path: Path, encoding: str) -> tuple[list[Verse], Any]:
    """The verses of a file or a folder, and the versification if a Paratext project states one."""
    stylesheet, versification, suffixes = UsfmStylesheet("usfm_sb.sty"), None, list(_SUFFIXES)
    files = (
        sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else [path]
    )
    if any(file.name.lower() == "settings.xml" for file in files):
        try:
            settings = FileParatextProjectSettingsParser(path).parse()
        except Exception as error:  # it raises several kinds, its parsers' included
            raise CreoleMTError(f"The Paratext settings in {path} cannot be read: {error}") from None
        stylesheet, versification = settings.stylesheet, settings.versification
        encoding = settings.encoding
        suffixes.append(settings.file_name_suffix.lower())
    if path.is_dir():
        files = [file for file in files if file.name.lower().endswith(tuple(suffixes))]
    if not files:
        raise CreoleMTError(f"{path} has no USFM books: their names end in {', '.join(_SUFFIXES)}.")

    verses: list[Verse] = []
    file_of: dict[str, Path] = {}
    for file in files:
        collector, text = _Collector(), "\n".join(each_raw_line(file, encoding)).replace("\ufeff", "")
        try:
            parse_usfm(_PRIVATE_MILESTONE.sub("", text), collector, stylesheet)
        except Exception as error:
            raise CreoleMTError(f"{file} cannot be read as USFM: {error}") from None
        if collector.unknown and collector.found:
            markers = " ".join(sorted(collector.unknown)[:5])
            log.warning("%s: the text after these unknown markers is read as verse text: %s", file, markers)
        if any(not book for book, *_ in collector.found):
            raise CreoleMTError(f"{file} does not name its book: start it with a line such as \\id MAT.")
        for book in dict.fromkeys(book for book, *_ in collector.found):
            if file_of.setdefault(book, file) != file:
                raise CreoleMTError(f"{book} is in both {file_of[book]} and {file}. Move one of them away.")
        for book, chapter, number, parts in collector.found:
            words = _PRECEDES_PUNCTUATION.sub("", re.sub(r"\s+", " ", "".join(parts))).replace("\0", "")
            verses.append(Verse(book, chapter, number, clean(words)))
    return verses, versification
