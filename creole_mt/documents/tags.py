"""Inline tags: a paragraph's markup as `<g1>`, `</g1>` and `<x1/>` in a segment, and the way back.

A paragraph is n pieces of markup with n + 1 texts around them, any of which may be empty. Translation
replaces the texts. The markup and its order never change, so no translation can damage a document.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate

from creole_mt.utils.text import clean


class Markup(Enum):
    """What a piece of inline markup does in its sentence."""

    OPEN = auto()  # starts bold text or a link
    CLOSE = auto()
    PLACEHOLDER = auto()  # stands for words, as inline code or a field does
    ANCHOR = auto()  # is no part of the sentence, as an image or a bookmark is not
    BREAK = auto()  # parts words, as a line break or a tab does


_TAG = re.compile(r"</?g\d+>|<x\d+/>")
_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
# Text that must come back as it is, by the name of the markup that it passes for.
_LITERAL = rf"(?P<PLACEHOLDER></?[gxGX]\d+ ?/?>)|(?P<ANCHOR>{_NOT_IN_XML}+)"
_IN_FLOWING_TEXT = re.compile(_LITERAL)
_IN_PREFORMATTED_TEXT = re.compile(rf"{_LITERAL}|(?P<BREAK>[\t\r\n]+)")
_SPACES = re.compile(r"[ \t\r\n\x0b\x0c\x1c-\x1f\x85\u2028\u2029]+")


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


class TaggedText:
    """A paragraph and its `segment`, which is empty if there are no words to translate.

    In `preformatted` text, line ends and tabs are kept. Elsewhere they are spaces.
    """

    def __init__(
        self, texts: Sequence[str], markup: Sequence[Markup] = (), *, preformatted: bool = False
    ) -> None:
        self.texts = list(texts)
        # Literal text that is set aside is markup too, so these lists may be longer than the caller's.
        self._texts: list[str] = []
        self._markup: list[Markup] = []
        self._literals: dict[int, str] = {}
        self._set_literals_aside(markup, _IN_PREFORMATTED_TEXT if preformatted else _IN_FLOWING_TEXT)
        partners = self._match_pairs()
        self._first, self._last = self._trim(partners)
        self._tags = self._number(partners)
        self.segment = self._make_segment()

    def restore(self, translation: str) -> tuple[list[str], bool]:
        """The paragraph's new texts, and whether its tags had to be put back by position."""
        translation = re.sub(_NOT_IN_XML, "", _SPACES.sub(" ", translation)).strip()
        if clean(translation) == clean(self.segment) or is_blank(translation):
            return self.texts, False
        texts = _TAG.split(translation)
        repaired = _TAG.findall(translation) != self._tags or any(
            self._needs_text(self._first + index) and not text.strip() for index, text in enumerate(texts)
        )
        if repaired:
            texts = self._distribute(_TAG.sub(lambda tag: " " * ("x" in tag[0]), translation).split())
        texts = self._restore_spaces(_move_spaces_out(texts, self._markup[self._first : self._last]))
        texts = [*self._texts[: self._first], *texts, *self._texts[self._last + 1 :]]
        joined = [[texts[0]]]
        for index, text in enumerate(texts[1:]):
            if index in self._literals:
                joined[-1] += [self._literals[index], text]
            else:
                joined.append([text])
        return ["".join(parts) for parts in joined], repaired

    def _set_literals_aside(self, markup: Sequence[Markup], literal: re.Pattern[str]) -> None:
        for index, text in enumerate(self.texts):
            start = 0
            for found in literal.finditer(text):
                self._texts.append(text[start : found.start()])
                self._literals[len(self._markup)] = found[0]
                self._markup.append(Markup[str(found.lastgroup)])
                start = found.end()
            self._texts.append(text[start:])
            self._markup += markup[index : index + 1]

    def _match_pairs(self) -> dict[int, int]:
        """Each closing tag's opening tag. Half of a pair, or a pair around no text, becomes an anchor."""
        partners, unclosed = {}, []
        filled = list(accumulate(bool(text.strip()) for text in self._texts))
        for index, kind in enumerate(self._markup):
            if kind is Markup.OPEN:
                unclosed.append(index)
            elif kind is Markup.CLOSE and unclosed and filled[opening := unclosed.pop()] < filled[index]:
                partners[index] = opening
        paired = {*partners, *partners.values()}
        for index, kind in enumerate(self._markup):
            if kind in (Markup.OPEN, Markup.CLOSE) and index not in paired:
                self._markup[index] = Markup.ANCHOR
        return partners

    def _trim(self, partners: dict[int, int]) -> tuple[int, int]:
        """The segment's first and last text. Markup at its edges or around it all stays outside."""
        first, last = 0, len(self._markup)

        def is_edge(text: str, kind: Markup) -> bool:
            return (
                not has_letters(text) if kind is Markup.BREAK else kind is Markup.ANCHOR and not text.strip()
            )

        while first < last:
            if is_edge(self._texts[first], self._markup[first]):
                first += 1
            elif is_edge(self._texts[last], self._markup[last - 1]):
                last -= 1
            elif partners.get(last - 1) == first and not (self._texts[first] + self._texts[last]).strip():
                first, last = first + 1, last - 1
            else:
                break
        return first, last

    def _number(self, partners: dict[int, int]) -> list[str]:
        tags: list[str] = []
        pairs = others = 0
        for index in range(self._first, self._last):
            if index in partners:
                tags.append("</" + tags[partners[index] - self._first][1:])
            elif self._markup[index] is Markup.OPEN:
                tags.append(f"<g{(pairs := pairs + 1)}>")
            else:
                tags.append(f"<x{(others := others + 1)}/>")
        return tags

    def _make_segment(self) -> str:
        texts, markup = self._texts[self._first : self._last + 1], self._markup[self._first : self._last]
        if not any(map(has_letters, texts)):
            return ""
        texts = _move_spaces_out(texts, markup)
        parts = [texts[0]]
        for tag, kind, text in zip(self._tags, markup, texts[1:], strict=True):
            parts += [f" {tag} " if kind is Markup.BREAK else tag, text]
        return _SPACES.sub(" ", "".join(parts)).strip()

    def _needs_text(self, index: int) -> bool:
        """Whether a link, a bold phrase or a line would vanish without this text."""
        return (
            self._first < index < self._last
            and self._markup[index - 1] in (Markup.OPEN, Markup.BREAK)
            and self._markup[index] in (Markup.CLOSE, Markup.BREAK)
            and bool(self._texts[index].strip())
        )

    def _distribute(self, words: list[str]) -> list[str]:
        """Share the words among the texts, in order, and in the proportions of the source."""
        sources = self._texts[self._first : self._last + 1]
        sizes = [len(text.split()) if any(map(str.isalnum, text)) else 0 for text in sources]
        total, waiting = sum(sizes), sum(map(bool, sizes))
        texts, used, spaced = [], 0, True
        for index, (source, reached) in enumerate(zip(sources, accumulate(sizes), strict=True)):
            end = used
            if sizes[index]:
                waiting -= 1  # a word is held back for each text that is still to come
                end = max(used + 1, min(round(len(words) * reached / total), len(words) - waiting))
            if text := " ".join(words[used:end]):
                text = " " * (not spaced or source[0].isspace()) + text + " " * source[-1].isspace()
            elif self._needs_text(self._first + index):
                text = source
            else:
                text = " " * any(map(str.isspace, source))
            texts.append(text)
            used, spaced = end, text[-1].isspace() if text else spaced
        return texts

    def _restore_spaces(self, texts: list[str]) -> list[str]:
        """The white space at the paragraph's edges and beside its breaks is the source's."""
        restored = []
        for index, text in enumerate(texts, self._first):
            source = self._texts[index]
            left = index == self._first or self._markup[index - 1] is Markup.BREAK
            right = index == self._last or self._markup[index] is Markup.BREAK
            if (left or right) and not text.strip():
                restored.append("" if source.strip() else source)
                continue
            if left:
                text = source[: len(source) - len(source.lstrip())] + text.lstrip()
            if right:
                text = text.rstrip() + source[len(source.rstrip()) :]
            restored.append(text)
        return restored


def is_blank(translation: str) -> bool:
    """Whether it has nothing but tags, white space and control characters."""
    return not _TAG.sub("", re.sub(_NOT_IN_XML, "", translation)).strip()


def _move_spaces_out(texts: Sequence[str], markup: Sequence[Markup]) -> list[str]:
    """`a<g1> b </g1>c` becomes `a <g1>b</g1> c`, which is the only form that Markdown can write."""
    texts = list(texts)
    for index in reversed(range(len(markup))):
        if markup[index] is Markup.OPEN and texts[index + 1][:1].isspace():
            texts[index : index + 2] = texts[index].rstrip() + " ", texts[index + 1].lstrip()
    for index, kind in enumerate(markup):
        if kind is Markup.CLOSE and texts[index][-1:].isspace():
            texts[index : index + 2] = texts[index].rstrip(), " " + texts[index + 1].lstrip()
    return texts
