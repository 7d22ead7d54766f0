"""Word documents (.docx).

The parts that hold text are edited with lxml, and the rest of the archive is copied as a stream. python-docx
has no access to footnotes or text boxes, and would hold every image in memory.
"""

import copy
import re
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lxml import etree
from lxml.etree import _Element

from creole_mt.documents.base import Document, retag
from creole_mt.documents.reading import MAX_XML_ELEMENTS, damaged, local_name, parse_xml
from creole_mt.documents.tags import Markup, TaggedText, has_letters
from creole_mt.errors import CreoleMTError
from creole_mt.utils.compressed import check_zip
from creole_mt.utils.storage import replacing

MAX_XML_BYTES = 100_000_000

_MAIN_PART = "wordprocessingml.document.main+xml"
_TEXT_PARTS = (
    _MAIN_PART,
    *(f"wordprocessingml.{name}+xml" for name in ("header", "footer", "footnotes", "endnotes")),
)
_STYLES_PART = "wordprocessingml.styles+xml"
_NOT_TRANSLATED = {
    "commentReference": "comment(s)",
    "chart": "chart(s)",
    "relIds": "SmartArt diagram(s)",
    "object": "embedded object(s)",
    "altChunk": "embedded file(s)",
    "delText": "tracked deletion(s)",
}
_TEXT_ATTRIBUTES = {
    "docPr": ("descr", "title"),  # an image's alternative text
    "shape": ("alt",),
    "textpath": ("string",),  # a watermark
    "hyperlink": ("tooltip",),
    "tblCaption": ("val",),
    "tblDescription": ("val",),
}
_CONTAINERS = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo")
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": ""}
_BREAKS = ("br", "cr", "tab", "ptab")
_PLACEHOLDERS = ("fldSimple", "oMath", "oMathPara", "sym", "ruby")
_EDITING_TRACES = ("proofErr", "lastRenderedPageBreak")
_CODE_STYLE = re.compile(
    r"(?:Source|HTML|Inline)?Code(?:Block|Char)?|VerbatimChar|HTMLPreformatted|MacroText"
)
_PROSE_FIELD = re.compile(r"\s*(?:HYPERLINK|TOC)\b", re.IGNORECASE)  # Word computes the text of the others
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def _sibling_name(element: _Element, name: str) -> str:
    """A name in this element's namespace, which differs between Strict and Transitional files."""
    return element.tag[: element.tag.find("}") + 1] + name


def _get(element: _Element | None, name: str) -> str:
    return "" if element is None else element.get(_sibling_name(element, name), "")


def _is_properties(element: _Element) -> bool:
    return local_name(element).endswith("Pr")


def _text_of(node: _Element) -> str:
    return _CHARACTERS.get(local_name(node), node.text or "")


def _formatting(run: _Element) -> tuple[object, ...]:
    """Equal for runs that look alike. Word also cuts runs at each change of proofing language."""
    properties = run.find("{*}rPr")
    return tuple(
        (name, values)
        for one in (() if properties is None else properties.iterdescendants())
        if (name := local_name(one)) not in ("lang", "noProof")
        for values in [sorted(item for item in one.items() if not item[0].endswith("}hint"))]
        if values or name != "rFonts"
    )


@dataclass
class _Slot:
    """The text between two pieces of markup. If it has no nodes, new text goes beside `neighbour`."""

    neighbour: _Element
    before: bool
    plain_run: _Element | None  # lends its formatting to a new run
    nodes: list[_Element] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(map(_text_of, self.nodes))

    def put(self, text: str) -> None:
        """Runs that look alike are merged into the first."""
        if text:
            node = etree.Element(_sibling_name(self.nodes[0] if self.nodes else self._paragraph(), "t"))
            node.text = text
            node.set(_XML_SPACE, "preserve")
            self._insert(node)
        for old in self.nodes:
            run = old.getparent()
            run.remove(old)
            if all(map(_is_properties, run)):
                run.getparent().remove(run)

    def _paragraph(self) -> _Element:
        return next(self.neighbour.iterancestors("{*}p"))

    def _insert(self, node: _Element) -> None:
        if self.nodes:
            self.nodes[0].addprevious(node)
            return
        neighbour = self.neighbour
        if local_name(neighbour.getparent()) == "r":
            if neighbour.getnext() is not None:  # in the middle of a run
                neighbour.addnext(node)
                return
            neighbour = neighbour.getparent()
        run = etree.Element(_sibling_name(node, "r"))
        if self.plain_run is not None:
            run.extend(map(copy.deepcopy, self.plain_run.findall("{*}rPr")))
        run.append(node)
        (neighbour.addprevious if self.before else neighbour.addnext)(run)


class _Attribute(NamedTuple):
    element: _Element
    name: str


class _ParagraphReader:
    """Cuts a paragraph into slots and markup. `fields` are those still open, as one may span paragraphs."""

    def __init__(self, paragraph: _Element, fields: list[str | bool], untranslated: Counter[str]) -> None:
        self.slots: list[_Slot] = []
        self.markup: list[Markup] = []
        # An open field is its instruction so far, and then whether its result is prose.
        self._fields, self._untranslated = fields, untranslated
        self._is_code = bool(_CODE_STYLE.fullmatch(_get(paragraph.find("{*}pPr/{*}pStyle"), "val")))
        self._plain_run: _Element | None = None
        self._open_formatting: tuple[object, ...] | None = None
        self._read_container(paragraph)

    def _read_container(self, container: _Element) -> None:
        children = [child for child in container if not _is_properties(child)]
        if not children:
            return
        runs = {child: _formatting(child) for child in children if local_name(child) == "r"}
        # The plainest formatting needs no tag, and words that the model moves out of a tag take it.
        with_text = [run for run in runs if has_letters(run.findtext("{*}t") or "")]
        plain_run = min(with_text, key=lambda run: len(runs[run]), default=None)
        self._plain_run = plain_run
        self.slots.append(_Slot(children[0], True, plain_run))
        for child in children:
            name = local_name(child)
            content = child.find("{*}sdtContent") if name == "sdt" else child
            if name == "r":
                self._read_run(
                    child, None if plain_run is None or runs[child] == runs[plain_run] else runs[child]
                )
            elif name in _CONTAINERS and content is not None and content.find(".//{*}r") is not None:
                self._close_formatting()
                self.markup.append(Markup.OPEN)
                self._read_container(content)
                self._plain_run = plain_run
                self._add_markup(Markup.CLOSE, child)
            elif name not in _EDITING_TRACES and _get(child, "name") != "_GoBack":
                if name == "fldSimple" and has_letters("".join(child.itertext())):
                    self._untranslated["text(s) in fields"] += 1
                self._add_markup(Markup.PLACEHOLDER if name in _PLACEHOLDERS else Markup.ANCHOR, child)
        self._close_formatting()

    def _read_run(self, run: _Element, formatting: tuple[object, ...] | None) -> None:
        is_code = self._is_code or _CODE_STYLE.fullmatch(_get(run.find("{*}rPr/{*}rStyle"), "val"))
        for node in run:
            name = local_name(node)
            if name == "rPr" or name in _EDITING_TRACES:
                continue
            if name == "fldChar":
                self._read_field_character(node)
            elif self._in_computed_field():
                if name == "instrText" and isinstance(self._fields[-1], str):
                    self._fields[-1] += node.text or ""
                elif name == "t" and has_letters(_text_of(node)):
                    self._untranslated["text(s) in fields"] += 1
                self._add_markup(Markup.PLACEHOLDER, node)
            elif name != "t" and name not in _CHARACTERS:
                kind = Markup.PLACEHOLDER if name in _PLACEHOLDERS else Markup.ANCHOR
                self._add_markup(Markup.BREAK if name in _BREAKS else kind, node)
            elif is_code:
                self._add_markup(Markup.PLACEHOLDER, node)
            else:
                self._add_text(node, formatting)

    def _in_computed_field(self) -> bool:
        return any(one is not True for one in self._fields)

    def _read_field_character(self, node: _Element) -> None:
        kind, event = Markup.PLACEHOLDER, _get(node, "fldCharType")
        if event == "begin":
            self._fields.append("")
        elif event == "separate" and self._fields:
            self._fields[-1] = bool(_PROSE_FIELD.match(str(self._fields[-1])))
        elif self._fields and self._fields.pop() is True and not self._in_computed_field():
            kind = Markup.CLOSE
        self._add_markup(kind, node)
        if event == "separate" and not self._in_computed_field():
            self.markup[-1] = Markup.OPEN

    def _add_text(self, node: _Element, formatting: tuple[object, ...] | None) -> None:
        text = _text_of(node)
        # A single space looks the same in any formatting. More may be an underlined blank in a form.
        if formatting != self._open_formatting and not (text in ("", " ") and self.slots[-1].nodes):
            if not text.strip() and formatting is not None:
                self._add_markup(Markup.BREAK if text else Markup.ANCHOR, node)
                return
            self._close_formatting()
            if formatting is not None:
                self._add_markup(Markup.OPEN, node)
                self._open_formatting = formatting
        self.slots[-1].nodes.append(node)

    def _close_formatting(self) -> None:
        if self._open_formatting is not None:
            self._open_formatting = None
            self._add_markup(Markup.CLOSE, self.slots[-1].nodes[-1])

    def _add_markup(self, kind: Markup, element: _Element) -> None:
        self._close_formatting()
        opaque = (Markup.PLACEHOLDER, Markup.ANCHOR)
        if kind in opaque and self.markup and self.markup[-1] in opaque and not self.slots[-1].nodes:
            self.slots.pop()  # one tag will do for both
            kind = kind if self.markup.pop() is kind else Markup.PLACEHOLDER
        self.markup.append(kind)
        self.slots.append(_Slot(element, False, self._plain_run))


class WordDocument(Document[list[_Slot] | _Attribute]):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        self._parts: dict[str, _Element] = {}
        self._bytes_left, self._elements_left = MAX_XML_BYTES, MAX_XML_ELEMENTS
        with self._open() as archive:
            if (fault := archive.testzip()) is not None:
                raise damaged(path, "a Word document", f"its part {fault} is corrupt")
            kinds = self._content_types(archive)
            if not any(kind.endswith(_MAIN_PART) for kind in kinds.values()):
                raise damaged(path, "a Word document", "it is an archive of another kind")
            for wanted in (*_TEXT_PARTS, _STYLES_PART):
                self._parts |= {
                    name: self._parse(archive, name) for name in kinds if kinds[name].endswith(wanted)
                }
        for root in self._parts.values():
            self._read_part(root)

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        with self.path.open("rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    check_zip(archive, self.path)
                    yield archive
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
                fault = "it is cut short, has a password, or is not a .docx file"
                raise damaged(self.path, "a Word document", fault) from None

    def _content_types(self, archive: zipfile.ZipFile) -> dict[str, str]:
        """By part. Names in an Office package ignore case."""
        names = {name.lower(): name for name in archive.namelist()}
        if "[content_types].xml" not in names:
            return {}
        types = self._parse(archive, names["[content_types].xml"])
        kinds = {}
        for override in types.iterfind("{*}Override"):
            name, kind = override.get("PartName", "").lstrip("/"), override.get("ContentType", "")
            if name.lower() in names:
                kinds[names[name.lower()]] = kind
            elif kind.endswith(_TEXT_PARTS):
                raise damaged(self.path, "a Word document", f"its part {name} is missing")
        # Some programs give the main part's type as the default for `.xml`.
        if "word/document.xml" in names.values():
            for default in types.iterfind("{*}Default[@Extension='xml']"):
                kinds.setdefault("word/document.xml", default.get("ContentType", ""))
        return kinds

    def _parse(self, archive: zipfile.ZipFile, name: str) -> _Element:
        self._bytes_left -= archive.getinfo(name).file_size
        if self._bytes_left < 0:
            raise CreoleMTError(
                f"{self.path} is over the limit of {MAX_XML_BYTES:,} bytes of XML. Split it into parts."
            )
        root, count = parse_xml(archive.read(name), f"{self.path} ({name})", None, self._elements_left)
        self._elements_left -= count
        return root

    def _read_part(self, root: _Element) -> None:
        fields: dict[_Element | None, list[str | bool]] = {}  # a text box has its own
        for element in root.iter(*(f"{{*}}{name}" for name in ("p", *_TEXT_ATTRIBUTES, *_NOT_TRANSLATED))):
            name = local_name(element)
            if name in _NOT_TRANSLATED:
                self.untranslated[_NOT_TRANSLATED[name]] += 1
            elif name == "p":
                text_box = next(element.iterancestors("{*}txbxContent"), None)
                reader = _ParagraphReader(element, fields.setdefault(text_box, []), self.untranslated)
                texts = [slot.text for slot in reader.slots]
                if any(map(has_letters, texts)):
                    self._add(TaggedText(texts, reader.markup), reader.slots)
            else:
                for key, value in element.items():
                    if key.rpartition("}")[2] in _TEXT_ATTRIBUTES[name]:
                        self._add(TaggedText([value], preformatted=True), _Attribute(element, key))

    def _write(
        self, paragraphs: list[tuple[list[_Slot] | _Attribute, list[str]]], output: Path | None, language: str
    ) -> None:
        assert output is not None, "`check_output` has refused standard output"
        for location, texts in paragraphs:
            if isinstance(location, _Attribute):
                location.element.set(location.name, texts[0])
                continue
            changed = [(slot, text) for slot, text in zip(location, texts, strict=True) if slot.text != text]
            # New runs come first, as they are placed by nodes that the merging removes.
            for slot, text in sorted(changed, key=lambda change: bool(change[0].nodes)):
                slot.put(text)
        for root in self._parts.values():
            for proofing in root.iter("{*}lang"):
                if tag := _get(proofing, "val"):
                    proofing.set(_sibling_name(proofing, "val"), retag(tag, language))
        with (
            replacing(output) as partial,
            zipfile.ZipFile(self.path) as source,
            zipfile.ZipFile(partial, "w") as sink,
        ):
            for name in dict.fromkeys(source.namelist()):
                self._copy_part(source, sink, source.getinfo(name))

    def _copy_part(self, source: zipfile.ZipFile, sink: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        entry = zipfile.ZipInfo(member.filename, member.date_time)
        entry.compress_type, entry.file_size = member.compress_type, member.file_size
        with sink.open(entry, "w") as written:
            if member.filename in self._parts:
                tree = self._parts[member.filename].getroottree()
                tree.write(written, encoding="UTF-8", xml_declaration=True, standalone=True)
            else:
                with source.open(member) as original:
                    shutil.copyfileobj(original, written)
