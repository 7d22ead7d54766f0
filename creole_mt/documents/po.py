"""gettext PO files and POT templates.

polib reads the entries. Translations are spliced into the source, so that a diff shows only them.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polib

from creole_mt.documents.base import BilingualDocument, Entry, language_of, retag
from creole_mt.documents.reading import damaged, read_text
from creole_mt.documents.splicing import Edit, line_end, splice
from creole_mt.documents.tags import TaggedText
from creole_mt.utils.storage import text_output

_STRINGS = r'(?:\s*"[^"\\\n]*(?:\\.[^"\\\n]*)*")+'
_MSGSTR = re.compile(rf"\s*msgstr(?:\[(\d+)\])?({_STRINGS})")
_ENTRY = re.compile(
    rf"""(?P<comments>(?:\s*\#.*\n)*)\s*
    (?P<keys>(?P<context>msgctxt{_STRINGS}\s*)?msgid(?P<id>{_STRINGS})(?:\s*msgid_plural{_STRINGS})?)
    (?P<targets>(?:\s*msgstr(?:\[\d+\])?{_STRINGS})+)""",
    re.VERBOSE,
)


class _Target(NamedTuple):
    """An empty msgstr, and the edit that marks its entry as fuzzy."""

    start: int
    end: int
    flag: Edit


class PoDocument(BilingualDocument[_Target]):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        # gettext's own tools refuse a byte order mark, so none is written back.
        text = read_text(path, encoding).lstrip("\ufeff")
        self._newline, self._source = line_end(text), re.sub(r"\r\n?", "\n", text)
        found = list(self._find_entries())
        self._header = next((one for one in found if not one["context"] and not _joined(one["id"])), None)
        try:
            # polib ends lines at these characters too, and takes text with no line end for a file's name.
            catalogue = polib.pofile(re.sub("[\v\f\x1c-\x1e\x85\u2028\u2029]", " ", self._source) + "\n")
        except (OSError, ValueError) as error:
            raise damaged(path, "gettext PO", error) from None
        self._metadata: dict[str, str] = catalogue.metadata
        self._entries = [entry for entry in catalogue if entry.msgid and not entry.obsolete]
        found = [one for one in found if _joined(one["id"])]
        if len(found) != len(self._entries):
            raise damaged(path, "gettext PO", "its entries cannot be told apart")
        for entry, place in zip(self._entries, found, strict=True):
            self._read_entry(entry, place)

    def _find_entries(self) -> Iterator[re.Match[str]]:
        """This also checks the syntax, as polib takes a string that is cut short for a whole one."""
        offset = 0
        while found := _ENTRY.match(self._source, offset):
            yield found
            offset = found.end()
        first = self._source.count("\n", 0, offset) + 1
        for number, line in enumerate(self._source[offset:].split("\n"), first):
            if line.strip() and not line.lstrip().startswith("#"):
                raise damaged(self.path, "gettext PO", f"the entry at line {number} is not whole")

    def _read_entry(self, entry: polib.POEntry, place: re.Match[str]) -> None:
        targets = list(_MSGSTR.finditer(self._source, *place.span("targets")))
        if self._skips_message(entry.msgid):
            return
        for target in targets:
            if not _joined(target[2]):
                source = _source_of(entry, int(target[1] or 0), len(targets))
                location = _Target(*target.span(2), self._fuzzy_flag(entry, place))
                self._add(TaggedText([source], preformatted=True), location)

    def _fuzzy_flag(self, entry: polib.POEntry, place: re.Match[str]) -> Edit:
        """Flags come after the other comments, but before the previous msgid."""
        start, comments = place.start("comments"), place["comments"]
        if "fuzzy" in entry.flags:
            return Edit(start, start, "")
        if flags := list(re.finditer(r"(?m)^[ \t]*#,", comments)):
            return Edit(start + flags[-1].end(), start + flags[-1].end(), " fuzzy,")
        previous = re.search(r"(?m)^#\|", comments)
        offset = start + previous.start() if previous else place.start("keys")
        return Edit(offset, offset, "#, fuzzy\n")

    def entries(self) -> Iterator[Entry]:
        source, target = (language_of(self._metadata.get(key)) for key in ("X-Source-Language", "Language"))
        for entry in self._entries:
            forms = entry.msgstr_plural or {0: entry.msgstr}
            for form in sorted(forms)[:2]:  # further forms translate the same plural again
                yield Entry(_source_of(entry, form, len(forms)), forms[form], entry.fuzzy, source, target)

    def _write(self, paragraphs: list[tuple[_Target, list[str]]], output: Path | None, language: str) -> None:
        edits = [*self._header_edits(language), *{target.flag for target, _ in paragraphs}]
        edits += [Edit(target.start, target.end, _quoted(text)) for target, (text,) in paragraphs]
        with text_output(output) as sink:
            sink.write(splice(self._source, edits).replace("\n", self._newline))

    def _header_edits(self, language: str) -> list[Edit]:
        """Name the language, and UTF-8. A file with no header gets one, or gettext would read it as ASCII."""
        target = self._header and _MSGSTR.match(self._source, self._header.start("targets"))
        old = polib.unescape(_joined(target[2])) if target else ""
        new, tag = old, retag(self._metadata.get("Language"), language)
        if not re.search(r"(?mi)^Content-Type:.*charset=utf-8\s*$", new):
            new = _with_field(new, "Content-Type", "text/plain; charset=UTF-8")
        if tag != self._metadata.get("Language"):
            new = _with_field(new, "Language", tag)
        if not target:
            return [Edit(0, 0, f'msgid ""\nmsgstr{_quoted(new)}\n\n')]
        return [Edit(*target.span(2), _quoted(new))] if new != old else []


def _source_of(entry: polib.POEntry, form: int, forms: int) -> str:
    """A language with one form for every number uses it for the plural too."""
    return str(entry.msgid_plural if entry.msgid_plural and (form or forms == 1) else entry.msgid)


def _joined(strings: str) -> str:
    """What stands between the quotes of a run of strings."""
    return "".join(re.findall(r'"([^"\\]*(?:\\.[^"\\]*)*)"', strings))


def _quoted(text: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return " " + "\n".join(f'"{polib.escape(line)}"' for line in (lines if len(lines) == 1 else ["", *lines]))


def _with_field(header: str, name: str, value: str) -> str:
    header, count = re.subn(rf"(?m)^{name}:.*$", f"{name}: {value}", header)
    return header if count else f"{header.rstrip()}\n{name}: {value}\n".lstrip()
