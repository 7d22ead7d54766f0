"""HTML pages and fragments.

The standard library's tokenizer is used because it gives offsets. A parser that builds a tree also adds and
moves elements, and writes back a page that differs from the author's.
"""

import codecs
import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from creole_mt.documents.base import retag
from creole_mt.documents.reading import MAX_DEPTH, damaged, too_deep
from creole_mt.documents.splicing import Edit, Passage, Span, SplicedDocument, add_placeholders
from creole_mt.documents.tags import Markup, has_letters


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLOCKS = _names(
    """address article aside blockquote body button caption center col colgroup datalist dd details dialog
    dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup
    hr html legend li main menu meta nav noscript ol optgroup option p pre section select summary table
    tbody td template tfoot th thead title tr ul xmp"""
)
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_RAW_TEXT = ("script", "style", "title", "textarea", "xmp", "iframe", "noembed", "noframes")
_CODE = _names("script style pre code kbd samp var tt xmp math")
_COUNTED = _names("svg textarea iframe noembed noframes")  # left alone too, though they may hold prose
_TEXT_ATTRIBUTES = _names("alt title placeholder aria-label")
_TEXT_METADATA = _names("description og:title og:description twitter:title twitter:description")
# For an element whose end tag may be left out: the start tags that end it, and the elements that shield it.
_CELL_ENDS = _names("td th tr tbody tfoot")
_IMPLIED_ENDS = {
    "p": (_BLOCKS - _names("button select option optgroup meta noscript template title"), _names("button")),
    "li": (_names("li"), _names("ul ol menu")),
    "dt": (_names("dt dd"), _names("dl")),
    "dd": (_names("dt dd"), _names("dl")),
    "td": (_CELL_ENDS, _names("table")),
    "th": (_CELL_ENDS, _names("table")),
    "tr": (_names("tr tbody tfoot"), _names("table")),
    "thead": (_names("tbody tfoot"), _names("table")),
    "tbody": (_names("tbody tfoot"), _names("table")),
    "option": (_names("option optgroup"), _names("select")),
    "a": (_names("a"), _names("td th")),
    "head": (_names("body"), _names("")),
}
_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+)))?""")
_TEMPLATE_CODE = re.compile(r"\{\{[^{}]*\}\}\}?|\{%[^{}]*%\}")
_CHARSET = re.compile(r"charset\s*=\s*([\w-]+)", re.IGNORECASE)


class Token(NamedTuple):
    start: int
    end: int
    kind: str  # start, empty (as in <br/>), end, text or other
    name: str = ""


class _Tokenizer(HTMLParser):
    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[assignment, misc]

    def __init__(self, source: str) -> None:
        super().__init__()
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", source))]
        self.found: list[tuple[int, str, str]] = []

    def position(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.found.append((self.position(), "start", tag))

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self.found.append((self.position(), "empty", tag))

    def handle_endtag(self, tag: str) -> None:
        self.found.append((self.position(), "end", tag))

    def handle_data(self, data: str) -> None:
        self.found.append((self.position(), "text", ""))

    def handle_comment(self, data: str) -> None:
        self.found.append((self.position(), "other", ""))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokenize(source: str) -> tuple[list[Token], int | None]:
    """Tokens that cover the source, and the line of a tag, comment or script that never ends, if any."""
    tokenizer, stuck = _Tokenizer(source), False
    try:
        tokenizer.feed(source)  # `close` would turn an unfinished tag into text, in quadratic time
    except AssertionError:  # its way to refuse a malformed `<![`
        stuck = True
    rest = tokenizer.position()
    stuck = stuck or bool(tokenizer.cdata_elem or re.match("<[a-zA-Z/!?]", source[rest : rest + 2]))
    found = [*tokenizer.found, (rest, "other" if stuck else "text", "")]
    ends = [start for start, _, _ in found[1:]] + [len(source)]
    tokens = [Token(start, end, kind, name) for (start, kind, name), end in zip(found, ends, strict=True)]
    return [token for token in tokens if token.start < token.end], tokenizer.getpos()[0] if stuck else None


class _Element(NamedTuple):
    name: str
    translated: bool
    verbatim: str  # the code or drawing that it is, or is in; `translate="yes"` has no effect there


class _Attribute(NamedTuple):
    start: int
    end: int
    value: str
    quoted: bool


class _UnquotedValue(Passage):
    def edits(self, texts: list[str]) -> list[Edit]:
        return [Edit(*self.gaps[0], f'"{self.escape(texts[0])}"')]


class HtmlReader:
    """Finds the text among HTML tokens. It remembers the open elements, as Markdown has HTML in pieces."""

    def __init__(self, path: Path, untranslated: Counter[str], escape: Callable[[str], str]) -> None:
        self.open_elements = [_Element("", True, "")]
        self.attribute_passages: list[Passage] = []
        self.language_attributes: list[_Attribute] = []
        self.charsets: list[tuple[int, int]] = []
        self._path, self._untranslated, self._escape = path, untranslated, escape

    @property
    def translating(self) -> bool:
        return self.open_elements[-1].translated

    def passages(self, source: str, tokens: list[Token]) -> Iterator[Passage]:
        """The text between one block's tag and the next, and the attributes that hold text."""
        start, markup = 0, list[Span]()
        for token in [*tokens, Token(len(source), len(source), "end of file")]:
            kind = self.read(source, token)
            ends_block = token.name in _BLOCKS and self.open_elements[-1].verbatim not in ("svg", "math")
            if ends_block or token.kind == "end of file":
                if source[start : token.start].strip():
                    markup = add_placeholders(source, start, token.start, markup, _TEMPLATE_CODE)
                    yield Passage(source, start, token.start, markup, html.unescape, self._escape)
                start, markup = token.end, []
            elif kind:
                add_span(markup, Span(token.start, token.end, kind))
            yield from self.attribute_passages
            self.attribute_passages.clear()

    def read(self, source: str, token: Token) -> Markup | None:
        """Take in the next token, and say what markup it is. Text to translate is none."""
        outer = self.open_elements[-1]
        if token.kind == "text":
            if outer.verbatim in _COUNTED and has_letters(source[token.start : token.end]):
                self._untranslated[f"text(s) in <{outer.verbatim}>"] += 1
            return None if outer.translated else Markup.PLACEHOLDER
        if token.kind in ("start", "empty"):
            element = self._start(source, token)
            kind = Markup.OPEN if element is self.open_elements[-1] else Markup.ANCHOR
        elif token.kind == "end" and (depth := self._depth_of(token.name)):
            element, kind = self.open_elements[depth], Markup.CLOSE
            del self.open_elements[depth:]
        else:
            element, kind = outer, Markup.ANCHOR
        if element.verbatim in ("script", "style", "svg"):
            return Markup.ANCHOR
        if not element.translated:
            return Markup.PLACEHOLDER
        return Markup.BREAK if token.name == "br" else kind

    def _depth_of(self, name: str, shields: frozenset[str] = frozenset()) -> int:
        """Of the innermost open element of this name; 0 if there is none inside the shields."""
        for depth in range(len(self.open_elements) - 1, 0, -1):
            if (found := self.open_elements[depth].name) == name or found in shields:
                return depth if found == name else 0
        return 0

    def _start(self, source: str, token: Token) -> _Element:
        name = token.name
        for ended, (enders, shields) in _IMPLIED_ENDS.items():
            if name in enders and (depth := self._depth_of(ended, shields)):
                del self.open_elements[depth:]
        outer, attributes = self.open_elements[-1], _attributes(source, token)
        values = {key: attribute.value.strip().lower() for key, attribute in attributes.items()}
        translated = {"no": False, "yes": True, "": True}.get(values.get("translate", "-"), outer.translated)
        translated = (
            translated and "notranslate" not in values.get("class", "").split() and not outer.verbatim
        )
        if translated:
            self._read_attributes(source, name, attributes, values)
        if name == "html" or translated:
            self.language_attributes += [attributes[key] for key in ("lang", "xml:lang") if values.get(key)]
        if name == "meta" and "charset" in attributes:
            self.charsets.append((attributes["charset"].start, attributes["charset"].end))
        elif name == "meta" and values.get("http-equiv") == "content-type":
            self.charsets += [found.span(1) for found in _CHARSET.finditer(source, token.start, token.end)]
        verbatim = outer.verbatim or (name if name in _CODE or name in _COUNTED else "")
        element = _Element(name, translated and not verbatim, verbatim)
        if token.kind == "start" and name not in _VOID:
            self.open_elements.append(element)
            if len(self.open_elements) > MAX_DEPTH + 1:
                raise too_deep(self._path)
        return element

    def _read_attributes(
        self, source: str, name: str, attributes: dict[str, _Attribute], values: dict[str, str]
    ) -> None:
        keys = set() if name in ("link", "style") else set(_TEXT_ATTRIBUTES)
        if name == "meta" and values.get("name", values.get("property")) in _TEXT_METADATA:
            keys.add("content")
        # A button with a name sends its value to the server.
        if name == "input" and values.get("type") in ("button", "reset", "submit") and "name" not in values:
            keys.add("value")

        def escape(text: str) -> str:
            return self._escape(text).replace('"', "&quot;").replace("'", "&#39;")

        for key, (start, end, _, quoted) in attributes.items():
            if key in keys:
                markup = add_placeholders(source, start, end, [], _TEMPLATE_CODE) if quoted else []
                passage = Passage if quoted else _UnquotedValue
                self.attribute_passages.append(passage(source, start, end, markup, html.unescape, escape))


def _attributes(source: str, token: Token) -> dict[str, _Attribute]:
    attributes: dict[str, _Attribute] = {}
    for found in _ATTRIBUTE.finditer(source, token.start + 1 + len(token.name), token.end):
        group = found.lastindex or 1
        start, end = found.span(group) if group > 1 else (found.end(), found.end())
        attributes.setdefault(found[1].lower(), _Attribute(start, end, source[start:end], group < 4))
    return attributes


def add_span(markup: list[Span], span: Span) -> None:
    """Add it, joined to the last if both are opaque and they touch: `<code>`, its text and `</code>`."""
    opaque = (Markup.PLACEHOLDER, Markup.ANCHOR)
    if markup and markup[-1].end == span.start and markup[-1].kind in opaque and span.kind in opaque:
        last = markup.pop()
        span = Span(last.start, span.end, last.kind if last.kind is span.kind else Markup.PLACEHOLDER)
    markup.append(span)


def escape_text(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")


class HtmlDocument(SplicedDocument):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        tokens, unfinished = tokenize(self._source)
        if unfinished:
            raise damaged(path, "HTML", f"a tag, comment or script on line {unfinished} never ends")
        self._reader = HtmlReader(path, self.untranslated, self._escape)
        for passage in self._reader.passages(self._source, tokens):
            self._add_passage(passage)
        # A browser guesses the encoding of a page that names none, so the output cannot rely on it.
        unnamed = not (self._reader.charsets or self._byte_order_mark)
        self._ascii_only = unnamed and self._source.isascii() and any(one.name == "html" for one in tokens)
        if unnamed and not self._ascii_only and codecs.lookup(encoding).name != "utf-8":
            self._byte_order_mark = "\ufeff"

    def _escape(self, text: str) -> str:
        text = escape_text(text)
        return text.encode("ascii", "xmlcharrefreplace").decode() if self._ascii_only else text

    def _other_edits(self, language: str) -> Iterator[Edit]:
        for start, end, value, _ in self._reader.language_attributes:
            yield Edit(start, end, retag(value, language))
        declaration = re.match(r"""<\?xml[^>]*encoding=["']([\w-]+)""", self._source)
        for start, end in self._reader.charsets + ([declaration.span(1)] if declaration else []):
            if start < end and self._source[start:end].lower() != "utf-8":
                yield Edit(start, end, "utf-8")
