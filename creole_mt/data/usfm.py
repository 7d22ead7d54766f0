"""The verses of USFM books and Paratext projects, through SIL's parser."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree
from machine.corpora import (
    FileParatextProjectSettingsParser,
    UsfmElementType,
    UsfmParserHandler,
    UsfmStylesheet,
    UsfmTextType,
    parse_usfm,
)
from machine.scripture import ALL_BOOK_IDS

from creole_mt.data.versification import Verse
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.text import clean, each_raw_line

log = logging.getLogger(__name__)

_SUFFIXES = (".sfm", ".usfm", ".ptx")
# The stylesheet counts these as verse text: a psalm's title, an acrostic's letter and a speaker's name.
_HEADINGS = ("d", "qa", "sp")
# Such as word alignments. The parser would take their attributes for text. Older files do not close them.
_MILESTONE = re.compile(r'\\(?:z|\w+-[se]\b)[^\\]*\\\*|\\\w+-[se]\b(?:\s*\|(?:[ \t]*[\w-]+="[^"\n]*")*)?')
_UNSPACED_NUMBER = re.compile(r"(\\[cv])(?=\d)")
_EMPTY_NOTE_MARK = re.compile(r"\\fm\s+(?=\\[fx] )")
_LEAKED_MARKUP = re.compile(r'\\|\|\s*[\w-]+="')
_GAP = "\ufdd0"  # marks where a note or a milestone was, with a code point that is never text
_PRECEDES_PUNCTUATION = re.compile(rf"\s*{_GAP}[\s{_GAP}]*(?=[,.;:!?”’»)\]])")


class _Collector(UsfmParserHandler):  # type: ignore[misc]
    def __init__(self) -> None:
        self.found: list[tuple[str, str, str, list[str]]] = []
        self.unclosed: dict[int, str] = {}  # a marker that hides some of a verse, by its index in `found`
        self.unknown: set[str] = set()
        self._book = self._chapter = ""
        self._text: list[str] = []  # of the verse that is open; before any, it goes nowhere
        self._in_heading = self._verse_began_here = False

    def start_book(self, state: Any, marker: str, code: str) -> None:
        has_no_verses = self._book and not (self.found and self.found[-1][0] == self._book)
        if has_no_verses and state.token.data.upper() not in ALL_BOOK_IDS:
            return  # a second \id line is a remark, as it is to Paratext
        # A book of one chapter may not mark it.
        self._book, self._chapter, self._text = code.upper(), "1", []

    def chapter(self, state: Any, number: str, *_: Any) -> None:
        self._chapter, self._text = number, []

    def verse(self, state: Any, number: str, *_: Any) -> None:
        hiding = [one.marker for one in state.stack if _hides_text(state, one.type, one.marker)]
        if hiding:
            self._note_unclosed(hiding[0])
        self._text, self._in_heading, self._verse_began_here = [], False, True
        self.found.append((self._book, self._chapter, number, self._text))
        if hiding:
            self._note_unclosed(hiding[0])

    def start_para(self, state: Any, marker: str, unknown: bool, *_: Any) -> None:
        if unknown:
            self.unknown.add(f"\\{marker}")
        self._in_heading, self._verse_began_here = marker in _HEADINGS, False
        self._text.append(" ")

    def start_cell(self, *_: Any) -> None:
        self._text.append(" ")

    def opt_break(self, *_: Any) -> None:
        self._text.append(" ")

    def end_note(self, state: Any, marker: str, closed: bool) -> None:
        self._text.append(_GAP)
        if not closed and self._is_in_verse(state):
            self._note_unclosed(marker)

    def end_char(self, state: Any, marker: str, attributes: Any, closed: bool) -> None:
        if not closed and _hides_text(state, UsfmElementType.CHAR, marker) and self._is_in_verse(state):
            self._note_unclosed(marker)

    def text(self, state: Any, text: str) -> None:
        if self._is_in_verse(state):
            self._text.append(text)

    def _is_in_verse(self, state: Any) -> bool:
        # A verse straight after a heading, with no paragraph marker, is still a verse.
        lacks_paragraph = self._verse_began_here and not state.is_verse_para and not state.note_tag
        return bool((state.is_verse_text and not self._in_heading) or lacks_paragraph)

    def _note_unclosed(self, marker: str) -> None:
        if self.found and self.found[-1][-1] is self._text:
            self.unclosed.setdefault(len(self.found) - 1, marker)


def _hides_text(state: Any, kind: Any, marker: str) -> bool:
    """Whether it is a sidebar, or a style such as a caption, whose text is not the verse's."""
    if kind != UsfmElementType.CHAR:
        return bool(kind == UsfmElementType.SIDEBAR)
    return state.stylesheet.get_tag(marker).text_type not in (
        UsfmTextType.VERSE_TEXT,
        UsfmTextType.NOT_SPECIFIED,
    )


def _mended(text: str) -> str:
    """Without what Paratext and translationCore accept, and the parser would misread."""
    text = _EMPTY_NOTE_MARK.sub("", _UNSPACED_NUMBER.sub(r"\1 ", text))
    return _MILESTONE.sub(lambda found: _GAP * text[found.start() - 1].isspace(), text)


def _settings_xml(folder: Path) -> Element | None:
    """None if the folder is no Paratext project."""
    with suppress(OSError, ParseError, ValueError):
        for file in folder.iterdir():
            if (
                file.name.lower() == "settings.xml"
                and (root := ElementTree.parse(file).getroot()).tag == "ScriptureText"
            ):
                return cast(Element, root)
    return None


def _settings(folder: Path) -> Any:
    try:
        return FileParatextProjectSettingsParser(folder).parse()
    except Exception as error:  # it raises several kinds, its parsers' included
        raise CreoleMTError(f"The Paratext settings in {folder} cannot be read: {error}") from None


def _versification(folder: Path, settings: Any) -> Any:
    """A back translation or a daughter project has its parent's. Paratext keeps projects side by side."""
    own = _settings_xml(folder)
    based_on = [] if own is None else own.findtext("TranslationInfo", "").split(":")
    if own is None or len(based_on) != 3 or not based_on[2]:
        return settings.versification
    for other in sorted(folder.resolve().parent.iterdir()):
        if (root := _settings_xml(other)) is not None and root.findtext("Guid") == based_on[2]:
            return _settings(other).versification
    if own.find("Versification") is None:
        log.warning(
            "%s takes its versification from the project %s, which is not beside it. English numbering is "
            "assumed: put both in one folder, or give %s.", folder, based_on[1], argument("versification"),
        )  # fmt: skip
    return settings.versification


def read_usfm(path: Path, encoding: str, wants_versification: bool) -> tuple[list[Verse], Any]:
    """The verses of a file or a folder, and the versification if they are of a Paratext project."""
    stylesheet, versification, suffixes = UsfmStylesheet("usfm_sb.sty"), None, list(_SUFFIXES)
    files = (
        sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else [path]
    )
    folder = path if path.is_dir() else path.parent
    if any(file.name.lower() == "settings.xml" for file in files) or _settings_xml(folder) is not None:
        settings = _settings(folder)
        stylesheet, encoding = settings.stylesheet, settings.encoding
        versification = _versification(folder, settings) if wants_versification else None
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
            parse_usfm(_mended(text), collector, stylesheet)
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
        for index, (book, chapter, number, parts) in enumerate(collector.found):
            words = _PRECEDES_PUNCTUATION.sub("", re.sub(r"\s+", " ", "".join(parts))).replace(_GAP, "")
            fault = (
                "a marker or its attributes would be read as words" if _LEAKED_MARKUP.search(words) else ""
            )
            if index in collector.unclosed:
                fault = f"\\{collector.unclosed[index]} is not closed"
            verses.append(Verse(book, chapter, number, clean(words), fault))
    return verses, versification
