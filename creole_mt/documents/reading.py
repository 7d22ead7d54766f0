"""Reading a document's bytes as text or XML, within limits."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.compressed import open_bytes
from creole_mt.utils.text import encoding_advice, refuse_utf8_as_other

if TYPE_CHECKING:
    from lxml.etree import _Element

MAX_TEXT_BYTES = 20_000_000
MAX_XML_ELEMENTS = 2_000_000
MAX_DEPTH = 200
_BLOCK_BYTES = 1 << 16
# XML forbids control characters, but tools copy Word's: its no-break hyphen, optional hyphen and breaks.
_CONTROLS = {code: {0x1E: "-", 0x1F: ""}.get(code, " ") for code in range(1, 32) if chr(code) not in "\t\n\r"}
_CONTROL = re.compile(r"&#x0*(1?[\da-fA-F]);|&#0*(\d\d?);|[\x01-\x08\v\f\x0e-\x1f]")
_DECLARED_ENCODING = re.compile(
    rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf-?16|unicode|ucs)([\w.-]+)""", re.IGNORECASE
)


def damaged(name: Path | str, format_name: str, fault: object) -> CreoleMTError:
    return CreoleMTError(
        f"{name} cannot be read as {format_name}: {str(fault).rstrip('.')}. Repair it, or save it again "
        "from the program that made it."
    )


def too_deep(name: Path | str, limit: int = MAX_DEPTH) -> CreoleMTError:
    return CreoleMTError(f"{name} is nested over {limit} levels deep, which is the limit.")


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as stream:
        data = stream.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise CreoleMTError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it into parts.")
    return data


def read_text(path: Path, encoding: str) -> str:
    """The whole file, with its own line ends and byte order mark."""
    text = decoded(data := read_bytes(path), path, encoding)
    refuse_utf8_as_other(data, str(path), encoding)
    return text


def decoded(data: bytes, path: Path, encoding: str) -> str:
    advice = encoding_advice()
    try:
        text = data.decode(encoding)
    except LookupError:
        raise CreoleMTError(
            f"Unknown {argument('encoding', encoding)}. Try utf-8, utf-16 or cp1252."
        ) from None
    except UnicodeError as error:
        readable = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        raise CreoleMTError(
            f"{path}, line {readable.count(10) + 1}: not valid {encoding}. {advice}"
        ) from None
    if "\0" in text:
        raise CreoleMTError(f"{path} has NUL characters, so it is not {encoding} text. {advice}")
    return text


def xml_encoding(start: bytes, given: str) -> str:
    """The encoding of an XML file that starts so: its byte-order mark's, the one given, or the one declared.

    UTF-8 is the default, so it does not count as given. An editor that saves UTF-16 as UTF-8 leaves the
    declaration as it was, but one that can be read a byte at a time cannot be UTF-16.
    """
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if start.startswith((b"<\0", b"\0<")):  # as the XML standard tells them
        return "utf-16-le" if start[0] else "utf-16-be"
    declared = _DECLARED_ENCODING.match(start)
    return declared[1].decode() if declared and given == "utf-8" else given


def without_controls(xml: str) -> str:
    """With a hyphen, a space or nothing for each control character, raw or escaped, that XML forbids."""

    def allowed(found: re.Match[str]) -> str:
        code = int(found[1], 16) if found[1] else int(found[2]) if found[2] else ord(found[0])
        return _CONTROLS.get(code, found[0])

    return _CONTROL.sub(allowed, xml)


def parse_xml(
    data: bytes, name: str, encoding: str | None = None, max_elements: int = MAX_XML_ELEMENTS
) -> tuple["_Element", int]:
    """The root and the number of elements. No entity is resolved, and nothing is fetched."""
    depth = count = 0
    for event, element in _each_xml_event(data, name, encoding):
        if event == "end":
            depth -= 1
            continue
        if not count and (dtd := element.getroottree().docinfo.internalDTD) and dtd.entities():
            raise CreoleMTError(f"{name} declares XML entities, which could expand without limit.")
        depth, count = depth + 1, count + 1
        if depth > MAX_DEPTH:
            raise too_deep(name)
        if count > max_elements:
            raise CreoleMTError(
                f"{name} is over the limit of {MAX_XML_ELEMENTS:,} XML elements. Split it into parts."
            )
    return element, count


def _each_xml_event(data: bytes, name: str, encoding: str | None) -> Iterator[tuple[str, "_Element"]]:
    """The events before a syntax error come first, so that our limits speak before the parser's own."""
    from lxml import etree

    parser = etree.XMLPullParser(
        ("start", "end"), encoding=encoding, strip_cdata=False,
        resolve_entities=False, load_dtd=False, no_network=True,
    )  # fmt: skip
    try:
        for start in range(0, len(data), _BLOCK_BYTES):
            parser.feed(data[start : start + _BLOCK_BYTES])
            yield from parser.read_events()
        parser.close()
    except etree.XMLSyntaxError as error:
        yield from parser.read_events()
        raise damaged(name, "XML", error.msg) from None
    yield from parser.read_events()


def local_name(element: "_Element") -> str:
    """Without its namespace. A comment or a processing instruction has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""
