"""Text formats: translations are spliced into the source, so that every other character stays as it was."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from creole_mt.documents.base import Document
from creole_mt.documents.reading import read_text
from creole_mt.documents.tags import Markup, TaggedText
from creole_mt.utils.storage import text_output


class Span(NamedTuple):
    """Where a piece of inline markup lies."""

    start: int
    end: int
    kind: Markup


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Passage:
    """A paragraph in `source[start:end]`: its markup, and how the text between is read and written."""

    def __init__(
        self,
        source: str,
        start: int,
        end: int,
        markup: Sequence[Span],
        unescape: Callable[[str], str],
        escape: Callable[[str], str],
        preformatted: bool = False,
    ) -> None:
        self.source, self.markup, self.escape = source, markup, escape
        edges = [start, *(edge for span in markup for edge in (span.start, span.end)), end]
        self.gaps = list(zip(edges[::2], edges[1::2], strict=True))
        texts = [unescape(source[start:end]) for start, end in self.gaps]
        self.tagged = TaggedText(texts, [span.kind for span in markup], preformatted=preformatted)
        # From an offset in `source` to one in the file, where `source` is only an extract.
        self.locate: Callable[[int], int] = int

    def edits(self, texts: list[str]) -> list[Edit] | None:
        """What puts these texts in place of the source's; None if the format cannot hold them."""
        return [
            self._edit(index, self.escape(text))
            for index, text in enumerate(texts)
            if text != self.tagged.texts[index]
        ]

    def _edit(self, index: int, escaped: str) -> Edit:
        """White space that both versions have at an edge is left in place, with whatever indents it."""
        start, end = self.gaps[index]
        old = self.source[start:end]
        left = _shared_spaces(old, escaped)
        old, escaped = old[left:], escaped[left:]
        right = _shared_spaces(old[::-1], escaped[::-1])
        return Edit(start + left, end - right, escaped[: len(escaped) - right])


def _shared_spaces(one: str, other: str) -> int:
    """How much white space both start with."""
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b or not a.isspace())
    return next(differences, min(len(one), len(other)))


class SplicedDocument(Document[Passage]):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        text = read_text(path, encoding)
        self._source = text.lstrip("\ufeff")
        self._byte_order_mark = "\ufeff" * text.startswith("\ufeff")

    def _add_passage(self, passage: Passage) -> None:
        if passage.tagged.segment:
            self._add(passage.tagged, passage)

    def _other_edits(self, language: str) -> Iterable[Edit]:
        """Changes outside the text, such as the name of the document's language."""
        return ()

    def _write(self, paragraphs: list[tuple[Passage, list[str]]], output: Path | None, language: str) -> None:
        edits = list(self._other_edits(language))
        for passage, texts in paragraphs:
            if texts == passage.tagged.texts:
                continue
            if (found := passage.edits(texts)) is None:
                self.untranslated["paragraph(s) whose translation would have changed the markup"] += 1
            edits += [
                Edit(passage.locate(start), passage.locate(end), text) for start, end, text in found or ()
            ]
        with text_output(output) as sink:
            sink.write(self._byte_order_mark + splice(self._source, edits))


def splice(source: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap. Insertions at one offset keep their order."""
    parts, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [source[done:start], text]
        done = end
    return "".join(parts) + source[done:]


def add_placeholders(
    source: str, start: int, end: int, markup: Sequence[Span], pattern: re.Pattern[str]
) -> list[Span]:
    """The markup of `source[start:end]`, with a placeholder for each match in the text between."""
    spans = []
    for span in [*markup, Span(end, end, Markup.ANCHOR)]:
        spans += [
            Span(*found.span(), Markup.PLACEHOLDER) for found in pattern.finditer(source, start, span.start)
        ]
        spans.append(span)
        start = span.end
    return spans[:-1]


class Line(NamedTuple):
    start: int
    text: str  # without its line end

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def each_line(source: str) -> Iterator[Line]:
    """LF, CRLF and CR end a line; the other characters that `str.splitlines` knows do not."""
    for found in re.finditer(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n|\Z)", source):
        yield Line(found.start(), found[1])


def line_end(source: str) -> str:
    found = re.search(r"\r\n?|\n", source)
    return found[0] if found else "\n"
