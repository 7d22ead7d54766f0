"""Markdown: CommonMark, with tables, strikethrough, footnotes, front matter and HTML."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from creole_mt.documents import html
from creole_mt.documents.base import retag
from creole_mt.documents.reading import too_deep
from creole_mt.documents.splicing import (
    Edit,
    Passage,
    Span,
    SplicedDocument,
    add_placeholders,
    each_line,
    splice,
)
from creole_mt.documents.tags import Markup, has_letters

MAX_NESTING = 50

# Hugo and Zola fence it so. The parser knows only YAML's fence.
_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+( *\n(?:.*\n)*?)\+\+\+(?= *\n)")

_Rule = Callable[[StateInline, bool], bool]
# Common extensions that the parser would take for text.
_EXTENSION = re.compile(
    r"""\{\{[^{}]*\}\}\}? | \{%[^{}]*%\}                       # template code
    | \$\$[^$]+\$\$ | \$(?![\s\d])[^$\n`]+(?<!\s)\$(?!\w)      # mathematics
    | \[\[[^\[\]\n]+\]\](?![(\[])                              # a wiki link
    | (?P<anchor>\A\[[ xX]\][ ] | \{:?[ ]?[#.][^{}\n]+\})      # a task's box, or attributes
    | (?P<line>\A\[![A-Za-z]+\]\n | (?:\A|\n)(?::::|!!!).*\n?) # an alert or a directive
    """,
    re.VERBOSE,
)
_BARE_URL = re.compile(r"\b(?:https?://|www\.)[^\s<>]*[^\s<>.,;:!?)'\"]")
_TITLE = re.compile(r"""\s(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|\(((?:\\.|[^()\\])*)\))\s*\)?\s*\Z""")
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|#(?=\s*\Z)")
_BLOCK_SYNTAX = re.compile(r"\A(\s*)(?:(?=[-+=#>:])|(\d+)(?=[.)](?:\s|\Z)))")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def _make_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING + 2}).enable(["table", "strikethrough"])
    parser.use(front_matter_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    ruler = parser.inline.ruler
    ruler.before("newline", "extension", _read_extension)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name != "text":
            ruler.at(name, _recording_offsets(name, rule))
    return parser


def _read_extension(state: StateInline, silent: bool) -> bool:
    if not (found := _EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("extension", "", 0).info = found.lastgroup or ""
    state.pos = found.end()
    return True


def _recording_offsets(name: str, rule: _Rule) -> _Rule:
    """The parser gives no offsets within a paragraph, so each rule's tokens are told what it consumed."""

    def recording(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens) + bool(state.pending)
        if not rule(state, silent):
            return False
        tokens, end = state.tokens[count:], state.pos
        if silent or not tokens:
            return True
        if name in ("emphasis", "strikethrough"):
            for token in tokens:  # one for each delimiter, which may yet prove to be text
                token.meta["span"] = (start, start := start + len(token.content))
        elif name == "link":
            label_end = state.md.helpers.parseLinkLabel(state, start, True)
            tokens[0].meta["span"] = (start, start + 1)
            tokens[-1].meta.update(span=(label_end, end), text=state.src[start + 1 : label_end])
        else:
            tokens[0 if name == "autolink" else -1].meta["span"] = (start, end)
        return True

    return recording


def _each_markup(tokens: Sequence[Token], content: str, offset: int) -> Iterator[tuple[Token, Span]]:
    for token in tokens:
        if "span" not in token.meta or token.type in ("text", "text_special", "softbreak"):
            continue
        start, end = (edge + offset for edge in token.meta["span"])
        kind = Markup.PLACEHOLDER
        if token.type == "hardbreak" or token.info == "line":
            kind = Markup.BREAK
            while content[start] in "\n " and content[start - 1 : start] == " ":
                start -= 1  # the spaces that make the break
        elif token.type in ("image", "footnote_ref") or token.info == "anchor":
            kind = Markup.ANCHOR
        elif token.nesting and token.markup != "autolink":
            kind = Markup.OPEN if token.nesting > 0 else Markup.CLOSE
            if token.tag == "strong":  # the token is the inner of its two delimiters
                start, end = (start - 1, end) if token.nesting > 0 else (start, end + 1)
            elif token.tag == "s" and token.nesting < 0 and content[start - 1] == "~":
                start -= 1  # the parser moves the odd one of three tildes
        yield token, Span(start, end, kind)


def _structure(tokens: Sequence[Token]) -> list[tuple[str, object]]:
    """All that a translation must leave as it is."""
    return [
        (token.type, token.attrs.get("href") or token.attrs.get("src") or token.content)
        for token in tokens
        if token.type not in ("text", "text_special", "softbreak", "extension")
    ]


def _escape(text: str) -> str:
    return _INLINE_SYNTAX.sub(r"\\\g<0>", text)


def _escape_all(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", text)


def _escape_title(text: str) -> str:
    return re.sub(r"""[\\"'()|]|&(?=#?\w+;)""", r"\\\g<0>", text)


def _escape_html(text: str) -> str:
    """HTML in Markdown may be read as either, and has no backslash escapes."""
    return re.sub(r"[\\`*_\[\]|~]", lambda found: f"&#{ord(found[0])};", html.escape_text(text))


class _InlinePassage(Passage):
    """Whether a delimiter is markup depends on the text beside it, so the result is parsed as a check."""

    def __init__(
        self,
        source: str,
        markup: Sequence[Span],
        labels: list[Edit],
        starts_line: bool,
        keeps_structure: Callable[[str], bool],
    ) -> None:
        markup = add_placeholders(source, 0, len(source), markup, _BARE_URL)
        super().__init__(source, 0, len(source), markup, unescapeAll, _escape)
        self._labels, self._starts_line, self._keeps_structure = labels, starts_line, keeps_structure

    def edits(self, texts: list[str]) -> list[Edit] | None:
        for strict in (False, True):
            edits = self._labels + [
                self._edit(index, self._escaped(index, text, strict))
                for index, text in enumerate(texts)
                if strict or text != self.tagged.texts[index]
            ]
            if self._keeps_structure(splice(self.source, edits)):
                return edits
        return None

    def _escaped(self, index: int, text: str, strict: bool) -> str:
        before = self.markup[index - 1].kind if index else None
        after = self.markup[index].kind if index < len(self.markup) else None
        text = (_escape_all if strict else _escape)(text.replace("\n", " ") if strict else text)
        if text.endswith("\\"):  # a table takes even an escaped backslash to escape the `|` after it
            text = text[:-2] + "&#92;"
        if self._starts_line and before in (None, Markup.BREAK):
            text = _BLOCK_SYNTAX.sub(r"\1\2\\", text)
        # A letter that touches emphasis from outside can undo it; a character reference cannot.
        if strict and after is Markup.OPEN and text[-1:].isalnum():
            text = f"{text[:-1]}&#{ord(text[-1])};"
        if strict and before is Markup.CLOSE and text[:1].isalnum():
            text = f"&#{ord(text[0])};{text[1:]}"
        return text


class MarkdownDocument(SplicedDocument):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self._parser, self._env = _make_parser(), dict[str, Any]()
        self._html = html.HtmlReader(path, self.untranslated, _escape_html)
        self._language_tags: list[Edit] = []
        self._lines = list(each_line(self._source))
        self._cursors: dict[int, int] = {}  # how far each line of a table has been read
        source = "".join(f"{line.text}\n" for line in self._lines)
        tokens = self._parse_blocks(_TOML_FRONT_MATTER.sub(r"---\1---", source))
        if any(token.level > MAX_NESTING for token in tokens):
            raise too_deep(path, MAX_NESTING)
        for index, token in enumerate(tokens):
            if token.type == "front_matter":
                self.untranslated["block(s) of front matter"] += 1
            elif token.map and token.content and token.type in ("inline", "html_block"):
                self._read_block(
                    token.content, token.map[0], tokens[index - 1] if token.type == "inline" else None
                )
        for reference in self._env.get("references", {}).values():
            if reference["title"]:
                first, last = self._lines[reference["map"][0]], self._lines[reference["map"][1] - 1]
                self._read_title(self._source, first.start, last.end, int)

    def _other_edits(self, language: str) -> list[Edit]:
        return [Edit(start, end, retag(tag, language)) for start, end, tag in self._language_tags]

    def _parse_blocks(self, source: str, env: dict[str, Any] | None = None) -> list[Token]:
        tokens: list[Token] = []
        self._parser.block.parse(source, self._parser, self._env if env is None else env, tokens)
        return tokens

    def _parse_inline(self, content: str) -> list[Token]:
        return self._parser.inline.parse(content, self._parser, self._env, [])

    def _read_block(self, content: str, first_line: int, opening: Token | None) -> None:
        """`opening` is the token of the paragraph, heading or cell; None for a block of HTML."""
        in_cell = opening is not None and opening.tag in ("td", "th")
        content = content.replace("|", "\\|") if in_cell else content
        if (locate := self._locator(content, first_line, in_cell)) is None:
            self.untranslated["paragraph(s) of unusual layout"] += has_letters(content)
        elif opening is None:
            for passage in self._html.passages(content, html.tokenize(content)[0]):
                self._add_at(passage, locate)
            self._take_attributes(locate)
        elif self._html.translating:
            self._read_inline(content, locate, starts_line=not (in_cell or opening.markup.startswith("#")))

    def _locator(self, content: str, first_line: int, in_cell: bool) -> Callable[[int], int] | None:
        """From an offset in a block's content to one in the file, whose lines also have `>` and indents."""
        line_starts, text_starts, start = [], [], 0
        for number, line in enumerate(content.removesuffix("\n").split("\n"), first_line):
            text, source = line.lstrip(), self._lines[number]
            column = (
                source.text.find(text, self._cursors.get(number, 0)) if in_cell else source.text.rfind(text)
            )
            if column < 0:
                return None
            self._cursors[number] = column + len(text)
            line_starts.append(start)
            text_starts.append((start + len(line) - len(text), source.start + column, len(text)))
            start += len(line) + 1

        def locate(offset: int) -> int:
            in_content, in_file, length = text_starts[bisect_right(line_starts, offset) - 1]
            return in_file + min(max(offset - in_content, 0), length)

        return locate

    def _add_at(self, passage: Passage, locate: Callable[[int], int]) -> None:
        passage.locate = locate
        self._add_passage(passage)

    def _take_attributes(self, locate: Callable[[int], int]) -> None:
        for passage in self._html.attribute_passages:
            self._add_at(passage, locate)
        for start, end, tag, _ in self._html.language_attributes:
            self._language_tags.append(Edit(locate(start), locate(end), tag))
        self._html.attribute_passages.clear()
        self._html.language_attributes.clear()

    def _read_inline(self, content: str, locate: Callable[[int], int], starts_line: bool) -> None:
        tokens, open_elements = self._parse_inline(content), list(self._html.open_elements)
        markup, labels, done = list[Span](), list[Edit](), 0
        for token, span in _each_markup(tokens, content, 0):
            translating = self._html.translating
            if not translating:
                span = Span(done, span.end, Markup.PLACEHOLDER)
            if token.type == "html_inline":
                tag = html.tokenize(token.content)[0][0]._replace(start=token.meta["span"][0], end=span.end)
                kind = self._html.read(content, tag) or Markup.ANCHOR
                span = span._replace(kind=kind) if translating else span
            elif translating and token.type == "image":
                self._read_image(content[span.start : span.end], token, _shifted(locate, span.start))
            elif translating and token.type == "link_close":
                labels += self._read_link_end(content, span, token.meta["text"], locate)
            html.add_span(markup, span)
            done = span.end
        # An element that is never closed, such as a `<code>` that is only spoken of, ends with its paragraph.
        self._html.open_elements = open_elements
        self._add_inline(content, markup, labels, starts_line, locate)
        self._take_attributes(locate)

    def _add_inline(
        self,
        content: str,
        markup: list[Span],
        labels: list[Edit],
        starts_line: bool,
        locate: Callable[[int], int],
    ) -> None:
        def keeps_structure(edited: str) -> bool:
            if starts_line:
                blocks = self._parse_blocks(edited, {})
                if [(token.type, token.map) for token in blocks[:1]] != [
                    ("paragraph_open", [0, edited.count("\n") + 1])
                ]:
                    return False
            return _structure(self._parse_inline(edited)) == _structure(self._parse_inline(content))

        self._add_at(_InlinePassage(content, markup, labels, starts_line, keeps_structure), locate)

    def _read_image(self, image: str, token: Token, locate: Callable[[int], int]) -> None:
        end = Span(2 + len(token.content), len(image), Markup.ANCHOR)
        inner = [span for _, span in _each_markup(token.children or [], image, 2)]
        labels = self._read_link_end(image, end, token.content, locate)
        self._add_inline(image, [Span(0, 2, Markup.ANCHOR), *inner, end], labels, False, locate)

    def _read_link_end(self, content: str, span: Span, text: str, locate: Callable[[int], int]) -> list[Edit]:
        """`[text]` finds its address by its text, so the translation needs that text as a label."""
        if content[span.start : span.end] in ("]", "][]"):
            return [Edit(span.start, span.end, f"][{' '.join(text.split())}]")]
        if content[span.end - 1] == ")":
            self._read_title(content, span.start, span.end, locate)
        return []

    def _read_title(self, source: str, start: int, end: int, locate: Callable[[int], int]) -> None:
        if found := _TITLE.search(source, start, end):
            start, end = found.span(found.lastindex or 1)
            self._add_at(Passage(source, start, end, [], unescapeAll, _escape_title), locate)


def _shifted(locate: Callable[[int], int], shift: int) -> Callable[[int], int]:
    return lambda offset: locate(offset + shift)
