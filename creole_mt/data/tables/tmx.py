"""TMX translation memories, read as a stream."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from creole_mt.data.tables.columns import ColumnSpec, Row
from creole_mt.data.tables.names import names_language
from creole_mt.documents.reading import without_controls, xml_encoding
from creole_mt.errors import CreoleMTError
from creole_mt.utils.compressed import open_bytes
from creole_mt.utils.text import clean, encoding_advice

log = logging.getLogger(__name__)

MAX_UNIT_CHARACTERS = 1_000_000
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's own markup. <hi> holds text.
_PAIRED, _STANDALONE = ("bpt", "ept", "it"), ("ph", "ut")
_BETWEEN_WORDS = re.compile(r"(?<=[\w.,;:!?])\0+(?=\w)")  # XML cannot hold a NUL, so it marks their places
_UNFINISHED_REFERENCE = re.compile(r"&#?\w*\Z")


def read_tmx(path: Path, wanted: Sequence[ColumnSpec], encoding: str) -> Iterator[Row]:
    """A row for each unit, with the first variant that it has of each language."""
    tags, found, extra_variants = Counter[str](), False, 0
    for number, unit in enumerate(_units(path, encoding), 1):
        variants = [(one.get(_LANGUAGE) or one.get("lang") or "", one) for one in unit.iterfind("{*}tuv")]
        tags.update(tag for tag, _ in variants)
        cells = []
        for side in wanted:
            fitting = [variant for variant in variants if _fits(variant[0], side)]
            cells.append(_text(fitting[0][1]) if fitting else "")
            if fitting:
                variants.remove(fitting[0])
        extra_variants += sum(_fits(tag, side) for tag, _ in variants for side in wanted)
        found = found or all(cells)
        yield Row(number, cells)
    options = " and ".join(side.option for side in wanted if side.option)
    if not found:
        raise CreoleMTError(
            f"{path} has no unit in both {' and '.join(side.given or side.language for side in wanted)}. "
            f"Its language tags: {clean(', '.join(tags))[:200] or 'none'}."
            + (f"\nName two of them with {options}." if options else "")
        )
    if extra_variants:
        log.warning(
            "%s: left out %d second variant(s) of a language.%s",
            path,
            extra_variants,
            f" {options} choose by tag." if options else "",
        )


@lru_cache(maxsize=1_000)
def _fits(tag: str, side: ColumnSpec) -> bool:
    if side.given:
        return tag.casefold() == side.given.casefold()
    return names_language(re.split("[-_]", tag)[0], side.language)


class _Source:
    """The text that the parser reads. It holds a whole unit, so it may read only so much for each."""

    def __init__(self, stream: io.TextIOWrapper, path: Path) -> None:
        self._stream, self._path, self._begun, self.characters_read = stream, path, False, 0

    def read(self, size: int) -> str:
        text = self._stream.read(size)
        while _UNFINISHED_REFERENCE.search(text[-10:]) and (more := self._stream.read(1)):
            text += more
        if not self._begun:  # XML allows no blank line before its declaration
            text, self._begun = text.lstrip("\ufeff \t\n"), True
        self.characters_read += len(text)
        if self.characters_read > MAX_UNIT_CHARACTERS:
            raise CreoleMTError(
                f"{self._path} has a unit of over {MAX_UNIT_CHARACTERS:,} characters, which is the limit."
            )
        return without_controls(text)


def _units(path: Path, encoding: str) -> Iterator[Element]:
    with open_bytes(path) as stream:
        try:
            buffered = io.BufferedReader(cast(io.RawIOBase, stream))
            encoding = xml_encoding(buffered.peek(), encoding)
            body, source = None, _Source(io.TextIOWrapper(buffered, encoding), path)
            for event, element in iterparse(source, ("start", "end")):
                if event == "start" and _name(element) == "body":
                    body = element
                elif event == "end" and _name(element) == "tu" and body is not None:
                    yield element
                    body.clear()
                    source.characters_read = 0
        except DefusedXmlException:
            raise CreoleMTError(f"{path} declares XML entities, which could expand without limit.") from None
        except UnicodeError:
            raise CreoleMTError(f"{path} is not valid {encoding}. {encoding_advice()}") from None
        except (ParseError, LookupError, ValueError) as error:
            raise CreoleMTError(f"{path} cannot be read as XML: {error}.") from None


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _text(variant: Element) -> str:
    segment = variant.find("{*}seg")
    if segment is None:
        return ""
    for code in [one for one in segment.iter() if _name(one) in _PAIRED + _STANDALONE]:
        del code[:]
        code.text = "\0" if _name(code) in _STANDALONE else ""
    return _BETWEEN_WORDS.sub(" ", "".join(segment.itertext())).replace("\0", "")
