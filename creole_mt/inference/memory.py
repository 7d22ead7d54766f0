"""Translation memory: segments that have been translated already."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from creole_mt.inference import markup, protect
from creole_mt.inference.glossary import folded_tokens, read_pairs
from creole_mt.inference.normalize import Case, Truecased
from creole_mt.inference.spans import TAG, Kind, Segment, Span, parse
from creole_mt.model.io import Model
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    source: Segment
    target: str


class Memory:
    """Exact matches, but for case, spacing, tags, a list marker and the spelling of punctuation."""

    def __init__(self, entries: Iterable[tuple[str, str]], language: str) -> None:
        self._entries: dict[tuple[str, ...], dict[str, _Entry]] = {}
        self.overruled = 0  # entries whose source already had another translation
        for source, target in entries:
            entry = _Entry(parse(source, language), target)
            variants = self._entries.setdefault(_key(entry.source), {})
            self.overruled += variants.setdefault(source, entry).target != target

    def recall(self, segment: Segment, model: Model, pair: Pair) -> str | None:
        """The stored translation, with this segment's tags, list marker and capitals."""
        if not (variants := self._entries.get(_key(segment))):
            return None
        typed = protect.with_tags(segment.text, segment.tags)
        if typed in variants and _tags(variants[typed].target) == _tags(typed):
            return variants[typed].target
        entry = variants.get(segment.text) or next(iter(variants.values()))
        is_upper, was_upper = (protect.hide_spans(one).isupper() for one in (segment, entry.source))
        target = _bare_text(parse(entry.target, pair.tgt), is_upper and not was_upper)
        markers = [span for span in segment.spans if span.kind is Kind.LIST_MARKER]
        as_typed = Truecased(segment.text, Case.SENTENCE)
        template, _, marks = protect.to_template(segment._replace(spans=markers), as_typed)
        if marks and markup.has_words(template) and markup.has_words(target):
            projection = markup.Projection(markup.lay_out(template), [], target, [], [])
            target = protect.fill_marks(markup.project([projection], model, pair)[0], marks)
        return target if target and _tags(target) == _tags(typed) else None


def _tags(text: str) -> list[str]:
    return [tag[0] for tag in TAG.finditer(text)]


def _key(segment: Segment) -> tuple[str, ...]:
    """Spans count exactly as they are typed: `5 mg` is not `5 Mg`."""
    key, end = [], 0
    for span in segment.spans:
        key += folded_tokens(segment.text[end : span.start])
        key += [segment.text[span.start : span.end]] * (span.kind is not Kind.LIST_MARKER)
        end = span.end
    return (*key, *folded_tokens(segment.text[end:]))


def _bare_text(segment: Segment, in_capitals: bool) -> str:
    """The text without its tags and list marker. Its spans keep their case."""
    parts, end = [], 0
    for span in [*segment.spans, Span(len(segment.text), len(segment.text), Kind.WORD)]:
        words = segment.text[end : span.start]
        parts.append(words.upper() if in_capitals else words)
        parts.append("" if span.kind is Kind.LIST_MARKER else segment.text[span.start : span.end])
        end = span.end
    return " ".join("".join(parts).split())


def read_memory(path: Path, pair: Pair, default: Pair, encoding: str) -> Memory:
    memory = Memory(read_pairs(path, pair, default, encoding), pair.src)
    if memory.overruled:
        message = "%s: %d row(s) repeat a segment in %s; its first translation is used."
        log.warning(message, path, memory.overruled, pair.src)
    return memory
