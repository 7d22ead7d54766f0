"""SubRip (SRT) and WebVTT subtitles.

pysubs2 reads the time codes. It does not write the file, as it would drop cue numbers, settings and notes.
"""

import html
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from pysubs2.formats.webvtt import WebVTTFormat

from creole_mt.documents.base import retag
from creole_mt.documents.reading import damaged
from creole_mt.documents.splicing import Edit, Line, Passage, Span, SplicedDocument, each_line, line_end
from creole_mt.documents.tags import Markup
from creole_mt.utils.text import clean

LINE_WIDTH = 42  # the usual limit in broadcasters' guidelines

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}[.,]\d{1,3}"
_TIMING = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_BROKEN_TIMING = re.compile(r"-->|^\s*\d+:\d+:\d+[.,]\d*\s*(?:[-–—>]|$)")
_TAG = r"</?[a-zA-Z][^<>\r\n]*>|<\d[\d:.]+>|\{[^{}\r\n]*\}"
# A dash or a voice at the start of a line, or a dash after a sentence. The minus of -5 stays with its number.
_SPEAKER = re.compile(
    rf"(?:(?<![^\r\n])[ \t]*|(?<=[.?!…])[ \t]+)(?P<tags>(?:{_TAG}){{0,9}}?)"
    r"(?:(?:[-‐–—](?!\d)|>>|&gt;&gt;)[ \t]*|(?=-\d)|(?=<v[ .]))"
)


class Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    text: str  # on one line, without tags or speakers' dashes


class _Speech(Passage):
    """One speaker's lines in a cue, which are joined for translation and then wrapped again."""

    newline = "\n"
    may_grow = False  # to two lines, if nobody else speaks in the cue

    def edits(self, texts: list[str]) -> list[Edit]:
        texts = [re.sub(r"[ \t]*[\r\n]\s*", " ", text) for text in texts]
        # Lenient players take any line with two time codes for a new cue. A word joiner hides them.
        if len(re.findall(_TIME, " ".join(texts))) > 1:
            texts = [text.replace(":", ":\u2060") for text in texts]
        old, new = "".join(self.tagged.texts).splitlines(), "".join(texts)
        count = len(old)
        if self.may_grow and len(new) > max(LINE_WIDTH, *map(len, old)):
            count = max(count, 2)
        breaks, edits, offset = _line_breaks(new, count), [], 0
        for gap, text in zip(self.gaps, texts, strict=True):
            cuts = [-1, *(at - offset for at in breaks if 0 <= at - offset < len(text)), len(text)]
            lines = [self.escape(text[start + 1 : end]) for start, end in pairwise(cuts)]
            edits.append(Edit(*gap, self.newline.join(lines)))
            offset += len(text)
        return edits


def _line_breaks(text: str, count: int) -> list[int]:
    """The spaces at which to cut text into lines of even length.

    No line starts with a dash, which would be a new speaker, or is a bare number, which would be a new cue.
    """
    spaces = [found.start() for found in re.finditer(r"(?<=\S) (?![-‐–—>\s]|\d*\s*$)", text)]
    ideal = [len(text) * line / count for line in range(1, count)] if spaces else []
    halfway = [(left + right) / 2 for left, right in pairwise(spaces)]
    return sorted({spaces[bisect_left(halfway, place)] for place in ideal})


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so what a player would obey is written with characters that look like it."""
    text = re.sub(r"<(?! ?\d)", "‹", text.replace("-->", "→")).replace("{", "(").replace("}", ")")
    return re.sub(r"\\(?=[Nnh])", "⧵", re.sub(r"(‹[^‹>]*)>", r"\1›", text))


def _milliseconds(time: str) -> int:
    clock, fraction = re.split("[.,]", time)
    hours, minutes, seconds = ["0", *clock.split(":")][-3:]
    return int(WebVTTFormat.timestamp_to_ms((f"{hours}:", minutes, seconds, fraction)))


class Subtitles(SplicedDocument):
    """What the two formats share: blocks of lines, in which a cue's text follows its time codes."""

    _name: str
    _escape: Callable[[str], str]
    _unescape: Callable[[str], str]

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self.cues: list[Cue] = []
        self._newline = line_end(self._source)
        runs = groupby(each_line(self._source), lambda line: bool(line.text.strip()))
        self._read([list(lines) for filled, lines in runs if filled])

    @abstractmethod
    def _read(self, blocks: list[list[Line]]) -> None:
        """Find the cues in the runs of lines that are not blank."""

    def _fault(self, line: Line, fault: str) -> Exception:
        number = self._source.count(self._newline[-1], 0, line.start) + 1
        return damaged(self.path, self._name, f"line {number} ({line.text.strip()[:40]}) {fault}")

    def _read_cues(self, block: list[Line]) -> None:
        """A block is one cue, or several if the blank lines between them are missing."""
        timings = [index for index, line in enumerate(block) if _TIMING.fullmatch(line.text)]
        for index, following in pairwise([*timings, len(block)]):
            lines = block[index + 1 : following]
            if following < len(block) and lines and lines[-1].text.strip("\ufeff \t").isdigit():
                lines.pop()
            start, end = map(_milliseconds, re.findall(_TIME, block[index].text)[:2])
            self.cues.append(Cue(start, end, ""))
            self._read_text(lines)

    def _read_text(self, lines: list[Line]) -> None:
        for line in lines:
            if _BROKEN_TIMING.search(line.text) and re.search(r"\d:\d", line.text):
                raise self._fault(line, "is a broken time code")
        if not lines:
            return
        speeches, texts = list(self._speeches(lines[0].start, lines[-1].end)), [self.cues[-1].text]
        for start, end in speeches:
            markup = [_span(found) for found in re.compile(_TAG).finditer(self._source, start, end)]
            speech = _Speech(self._source, start, end, markup, self._unescape, self._escape)
            speech.newline, speech.may_grow = self._newline, len(speeches) == 1
            self._add_passage(speech)
            texts.append("".join(speech.tagged.texts))
        self.cues[-1] = self.cues[-1]._replace(text=clean(" ".join(texts)))

    def _speeches(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Where each speaker's words lie, without the dash and the white space around them."""
        turns = [found.span() for found in _SPEAKER.finditer(self._source, start, end)]
        # Within a line, a dash is a new speaker only if a dash has started a line.
        if not any(self._source[at - 1] in "\r\n" for at, _ in turns):
            turns = []
        for (_, first), (last, _) in pairwise([(start, start), *turns, (end, end)]):
            if text := self._source[first:last].rstrip():
                yield first, first + len(text)


def _span(tag: re.Match[str]) -> Span:
    if tag[0].startswith("</"):
        return Span(*tag.span(), Markup.CLOSE)
    return Span(*tag.span(), Markup.OPEN if re.match("<[a-zA-Z].*[^/]>|<.>", tag[0]) else Markup.ANCHOR)


class SrtDocument(Subtitles):
    _name, _escape, _unescape = "SRT", staticmethod(_escape_srt), staticmethod(str)

    def _read(self, blocks: list[list[Line]]) -> None:
        for block, following in pairwise([*blocks, []]):
            first = next((at for at, line in enumerate(block) if _TIMING.fullmatch(line.text)), len(block))
            before = block[:first]
            # A cue's number may stand in a block of its own, where every line is followed by a blank one.
            numbered = first < len(block) or (following and _TIMING.fullmatch(following[0].text))
            if numbered and before and before[-1].text.strip("\ufeff \t").isdigit():
                before.pop()
            if before and (not self.cues or before[0].text.strip().isdigit()):
                raise self._fault(before[0], "has no time codes like 00:00:01,000 --> 00:00:03,000 after it")
            self._read_text(before)  # more of the last cue, after a stray blank line
            self._read_cues(block)


class VttDocument(Subtitles):
    _name, _escape, _unescape = "WebVTT", staticmethod(_escape_vtt), staticmethod(html.unescape)

    def _read(self, blocks: list[list[Line]]) -> None:
        if not blocks or not blocks[0][0].text.startswith("WEBVTT"):
            raise damaged(self.path, self._name, "it does not start with WEBVTT")
        self._header = blocks[0]
        self._read_cues(self._header)
        for previous, block in pairwise(blocks):
            if any(_TIMING.fullmatch(line.text) for line in block[:2]):
                self._read_cues(block)
            elif re.match(r"(?:NOTE|STYLE|REGION)(?:\s|$)", block[0].text):
                continue
            elif self.cues and self._source[previous[-1].end : block[0].start].strip("\r\n"):
                self._read_text(block)  # a line of spaces does not end a cue
            else:
                raise self._fault(block[0], "has no time codes like 00:01.000 --> 00:03.000 after it")

    def _other_edits(self, language: str) -> Iterator[Edit]:
        for line in self._header:
            if "-->" in line.text:
                break
            if found := re.fullmatch(r"Language: *(\S+)\s*", line.text):
                yield Edit(line.start + found.start(1), line.start + found.end(1), retag(found[1], language))
