"""Cutting a segment into the parts that the model translates one by one. No cut falls within a span."""

from bisect import bisect_left
from collections.abc import Sequence

import regex

from creole_mt.inference.sentence_splitting import split_sentences
from creole_mt.inference.spans import Kind, Segment, cut
from creole_mt.model.io import Model
from creole_mt.tokenization.vocabulary import Vocabulary

MAX_SPANS = 6  # A model loses track of more stand-ins than this.
_TOKENS_PER_SPAN = 2
_CLOSERS = "\"'”’»)] "
_PLAIN_WORD = regex.compile(r"[^ ]++")


def choose_cuts(segment: Segment, model: Model, language: str, by_sentence: bool) -> tuple[list[int], bool]:
    """The positions to cut at, and whether any is there because a sentence is longer than the model knows."""
    ends = _sentence_ends(segment, language) if by_sentence else []
    cuts, is_long = list(ends), False
    for end, sentence in zip([*ends, len(segment.text)], cut(segment, ends), strict=True):
        inner, too_long = _clause_ends(sentence, model.vocabulary, model.decoding.longest_source)
        cuts += [end - len(sentence.text) + position for position in inner]
        is_long |= too_long and bool(inner)
    return sorted(cuts), is_long


def spaces_at(segment: Segment, cuts: Sequence[int]) -> list[bool]:
    """Whether the translation has a space at each cut. It gains one after a stop such as `。`."""
    text, at_tags = segment.text, {tag.position for tag in segment.tags if tag.joins}
    return [at not in at_tags and (text[at] == " " or not text[at - 1].isascii()) for at in cuts]


def _hide_spans(segment: Segment) -> str:
    """The text with a filler for each character of a span. A list marker's hides the space after it too."""
    characters = list(segment.text)
    for span in segment.spans:
        end = min(span.end + (span.kind is Kind.LIST_MARKER), len(characters))
        characters[span.start : end] = "\0" * (end - span.start)
    return "".join(characters)


def _sentence_ends(segment: Segment, language: str) -> list[int]:
    """The position after each sentence but the last."""
    hidden, ends, end = _hide_spans(segment), [], 0
    for sentence in [one for one in split_sentences(segment.text, language) if one][:-1]:
        if (start := segment.text.find(sentence, end)) < 0:
            break
        end = start + len(sentence)
        if hidden[end] != "\0" or hidden[end - 1] != "\0":
            ends.append(end)
    return ends


def _clause_ends(segment: Segment, vocabulary: Vocabulary, limit: int) -> tuple[list[int], bool]:
    """Where to cut a sentence that has over `limit` tokens, or too many spans; and whether it is that long.

    It is cut after a sentence if possible, else after a clause or a word.
    """
    crowded = len(segment.spans) > MAX_SPANS
    is_short = len(segment.text.encode()) < limit  # A token has a byte or more.
    if not crowded and (is_short or len(vocabulary.encode([segment.text])[0]) <= limit):
        return [], False
    words = list(_PLAIN_WORD.finditer(_hide_spans(segment)))
    starts = [span.start for span in segment.spans]
    spans = [bisect_left(starts, word.end()) - bisect_left(starts, word.start()) for word in words]
    encoded = vocabulary.encode([_as_read(word[0]) for word in words])
    tokens = [len(ids) + _TOKENS_PER_SPAN * count for ids, count in zip(encoded, spans, strict=True)]
    # The limit is about the longest that training saw. A model does better well below it.
    is_long = sum(tokens) > limit
    size = max(limit // 2, 1) if is_long else limit

    def quality(index: int) -> tuple[int, int]:
        mark = words[index][0].rstrip(_CLOSERS)[-1:]
        return 2 if mark in tuple(".!?…") else 1 if mark in tuple(",;:") else 0, index

    ends, first = [], 0
    while (fitting := _count_fitting(tokens, spans, first, size)) < len(words) - first:
        last = max(range(first, first + fitting), key=quality)
        ends.append(words[last].end())
        first = last + 1
    return ends, is_long


def _as_read(word: str) -> str:
    """Capitals take many more tokens, and the model will not read them."""
    return word.replace("\0", "").lower() if word.isupper() else word.replace("\0", "")


def _count_fitting(tokens: Sequence[int], spans: Sequence[int], first: int, size: int) -> int:
    """How many words, from `first`, fit in one part. It is at least one."""
    room, slots = size, MAX_SPANS
    for index in range(first, len(tokens)):
        room, slots = room - tokens[index], slots - spans[index]
        if room < 0 or slots < 0:
            return max(index - first, 1)
    return len(tokens) - first
