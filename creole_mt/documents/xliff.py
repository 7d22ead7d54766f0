"""XLIFF 1.2 and 2: each unit with no translation gets a target, marked as needing review."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lxml import etree
from lxml.etree import _Element

from creole_mt.documents.base import BilingualDocument, Entry, language_of, retag
from creole_mt.documents.reading import (
    damaged,
    decoded,
    local_name,
    parse_xml,
    read_bytes,
    without_controls,
    xml_encoding,
)
from creole_mt.documents.tags import Markup, TaggedText
from creole_mt.utils.storage import text_output

NEEDS_REVIEW = "creole-mt:needs-review"  # XLIFF 2 has no such state, and leaves sub-states to each tool

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_NOT_STARTED = ("new", "needs-translation", "initial")
# The other inline elements are placeholders, and what they contain is the original document's code.
_PAIRED = ("g", "pc", "mrk")
_HALVES = {
    **dict.fromkeys(("bpt", "bx", "sc"), Markup.OPEN),
    **dict.fromkeys(("ept", "ex", "ec"), Markup.CLOSE),
    **dict.fromkeys(("it", "sm", "em", ""), Markup.ANCHOR),
}


class _Unit(NamedTuple):
    element: _Element  # a trans-unit, or XLIFF 2's segment
    source: _Element
    target: _Element | None
    header: _Element  # the element that names the languages

    @property
    def state(self) -> str:
        holder = self.element if local_name(self.element) == "segment" else self.target
        return "" if holder is None else holder.get("state", "")

    @property
    def is_translated(self) -> bool:
        """Some tools fill a new target with a copy of the source."""
        if self.target is None:
            return False
        text = _plain_text(self.target)
        if not text.strip():
            return any(local_name(child) != "mrk" for child in self.target)
        return not (self.state in _NOT_STARTED and text == _plain_text(self.source))


_Slot = tuple[_Element, str]  # an element, and `text` or `tail`


def _inline(element: _Element) -> tuple[list[_Slot], list[Markup]]:
    slots, markup = [(element, "text")], list[Markup]()
    for child in element:
        name = local_name(child)
        if name in _PAIRED and child.get("translate") != "no" and child.get("mtype") != "protected":
            inner_slots, inner_markup = _inline(child)
            slots += inner_slots
            markup += [Markup.OPEN, *inner_markup, Markup.CLOSE]
        else:
            markup.append(
                Markup.BREAK if child.get("ctype") == "lb" else _HALVES.get(name, Markup.PLACEHOLDER)
            )
        slots.append((child, "tail"))
    return slots, markup


def _plain_text(element: _Element) -> str:
    """Without inline codes. One that stands between two words leaves a space."""

    def pieces(element: _Element) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            if (name := local_name(child)) in _PAIRED:
                yield from pieces(child)
            elif name not in _HALVES:
                yield "\0"
            yield child.tail or ""

    return re.sub(r"(?<=[\w.,;:!?])\0+(?=\w)", " ", "".join(pieces(element))).replace("\0", "")


class XliffDocument(BilingualDocument[list[_Slot]]):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        data = read_bytes(path)
        text = decoded(data, path, xml_encoding(data, encoding)).lstrip("\ufeff \t\r\n")
        self._root, _ = parse_xml(without_controls(text).encode(), str(path), "utf-8")
        if local_name(self._root) != "xliff":
            raise damaged(path, "XLIFF", f"its root element is <{local_name(self._root)}>, not <xliff>")
        self._version_2 = self._root.get("version", "").startswith("2") or "srcLang" in self._root.attrib
        self._language_keys = (
            ("srcLang", "trgLang") if self._version_2 else ("source-language", "target-language")
        )
        self._units = list(self._find_units())
        self._new_targets: list[tuple[_Unit, _Element]] = []
        for unit in self._units:
            if not (unit.is_translated or self._skips_message(_plain_text(unit.source))):
                self._read_unit(unit)

    def _find_units(self) -> Iterator[_Unit]:
        for file in self._root.iterfind("{*}file"):
            for element in file.iter("{*}segment" if self._version_2 else "{*}trans-unit"):
                if (source := element.find("{*}source")) is None:
                    raise damaged(
                        self.path, "XLIFF", f"the unit on line {element.sourceline} has no <source>"
                    )
                settings = (one.get("translate") for one in (element, *element.iterancestors()))
                if next(filter(None, settings), "yes") != "no":
                    yield _Unit(
                        element, source, element.find("{*}target"), self._root if self._version_2 else file
                    )

    def _read_unit(self, unit: _Unit) -> None:
        """The target starts as a copy of the source, so that it has the same inline codes."""
        segmented = unit.element.find("{*}seg-source")
        target = copy.deepcopy(unit.source if segmented is None else segmented)
        self._new_targets.append((unit, target))
        for part in target.findall(".//{*}mrk[@mtype='seg']") or [target]:
            slots, markup = _inline(part)
            texts = [getattr(element, side) or "" for element, side in slots]
            self._add(TaggedText(texts, markup, preformatted=True), slots)

    def entries(self) -> Iterator[Entry]:
        for unit in self._units:
            source, target = (language_of(unit.header.get(key)) for key in self._language_keys)
            text = ""
            if unit.target is not None and unit.is_translated:
                text, target = _plain_text(unit.target), target or language_of(unit.target.get(_XML_LANG))
            unfinished = unit.state in _NOT_STARTED or unit.state.startswith("needs-")
            yield Entry(_plain_text(unit.source), text, unfinished, source, target)

    def _write(
        self, paragraphs: list[tuple[list[_Slot], list[str]]], output: Path | None, language: str
    ) -> None:
        for slots, texts in paragraphs:
            for (element, side), text in zip(slots, texts, strict=True):
                setattr(element, side, text or None)
        for unit, target in self._new_targets:
            self._insert(unit, target, language)
        for header in [self._root] if self._version_2 else self._root.iterfind("{*}file"):
            header.set(self._language_keys[1], retag(header.get(self._language_keys[1]), language))
        with text_output(output) as sink:
            sink.write(
                etree.tostring(self._root.getroottree(), encoding="UTF-8", xml_declaration=True).decode()
            )
            sink.write("\n")

    def _insert(self, unit: _Unit, target: _Element, language: str) -> None:
        target.tag = unit.source.tag.removesuffix("source") + "target"
        if unit.target is not None:
            target.attrib.update(unit.target.attrib)
            target.tail = unit.target.tail
            unit.element.replace(unit.target, target)
        else:
            last = [*unit.element.iterchildren("{*}source", "{*}seg-source")][-1]
            unit.element.insert(unit.element.index(last) + 1, target)
            target.tail, last.tail = last.tail, unit.element.text  # which indents it like the source
        if _XML_LANG in target.attrib:
            target.set(_XML_LANG, retag(unit.header.get(self._language_keys[1]), language))
        if self._version_2:
            unit.element.attrib.update({"state": "initial", "subState": NEEDS_REVIEW})
        else:
            target.attrib.update({"state": "needs-review-translation", "state-qualifier": "mt-suggestion"})
            if unit.element.get("approved") == "yes":
                unit.element.set("approved", "no")
