"""Protecting spans: masking them with stand-ins, verifying the model's output, and restoring them.

The model never reads a span. It reads a stand-in that it copies well: a digit for a number, and a name for
anything else. An output counts only if it has each stand-in once, and no number or address of its own.
"""

import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import regex

from creole_mt.inference.coverage import Coverage, StandIns
from creole_mt.inference.markup import (
    CAPITALS_OFF,
    CAPITALS_ON,
    CLOSING_MARK,
    JOINING_MARK,
    MARK,
    MARKS,
    SLOT,
    fill_slots,
    has_words,
    without_marks,
)
from creole_mt.inference.normalize import (
    Case,
    Truecased,
    clean_characters,
    normalize_punctuation,
    restore_case,
    truecase,
)
from creole_mt.inference.spans import Kind, Segment, Span, Tag, add_spans, find_spans, parse
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.languages import Pair
from creole_mt.utils.words import capitalize

_TAG_MARKS = MARK + CLOSING_MARK + JOINING_MARK
_ANY_TAG_MARK = regex.compile(f"[{_TAG_MARKS}]")
_SYMBOL = regex.compile(r"[^\p{L}\p{M}\p{N} \x00-\x1f\u200c\u200d]")
_REPEATED_STOP = regex.compile(r"\.\.|[!?][!?]")
_EMPHASIS = regex.compile(
    f"{CAPITALS_ON}([^{CAPITALS_ON}{CAPITALS_OFF}]*+){CAPITALS_OFF}|[{CAPITALS_ON}{CAPITALS_OFF}]"
)
_WORDS = regex.compile(rf"{WORD.pattern}(?:[ /-]{WORD.pattern})*+")
_TOUCHING_SLOT = regex.compile(rf"(?<=[\p{{Latin}}{SLOT}])(?={SLOT})|(?<={SLOT})(?=\p{{Latin}})")
_NEVER_GENERATED = regex.compile(r"[\p{N}\p{Cc}]")
_SPAN_CHARACTER = regex.compile(r"[\p{N}\p{Cc}<>{}%$`\\]")
# What may touch a span in a translation. Anything else could change its meaning, as a minus sign would.
_MAY_PRECEDE = regex.compile(r"(?<=^|[\s\p{Ps}\p{Pi}\"'’¿¡—]|[^\p{Latin}\p{ASCII}\p{Pd}\p{S}])")
_MAY_FOLLOW = regex.compile(r"[\p{Pe}\p{Pf}.,;:!?\"'…]*+(?:\s|$|[^\p{Latin}\p{ASCII}\p{Pd}\p{S}])|—")
_DETERMINER = regex.compile(r"(?:The|This|That|These|Those|My|Your|His|Her|Our|Their) ")
_STUTTER = regex.compile(r"^(\p{Lu}) (?i:\1)(?=\p{Ll}{3})")
_QUOTE = regex.compile('[“”"«»]')
_POSSESSIVE = regex.compile(r"['’]\p{L}")
_SPACE_AFTER_BRACKET = regex.compile(f"(?<=[(\\[“‘]) (?={SLOT})")
_STARTS_SENTENCE = regex.compile(rf"(?<=(?:^|[.!?] )[\p{{Pi}}\"' {MARKS}]{{0,8}})")


class Protected(NamedTuple):
    text: str  # what the translation must have: the span itself, or a term's translation
    kind: Kind

    @property
    def is_number(self) -> bool:
        return self.kind is Kind.NUMBER or (self.kind is Kind.TERM and any(map(str.isdigit, self.text)))

    @property
    def keeps_order(self) -> bool:
        """Two doses must not change places, nor may tags, or placeholders that are filled by position."""
        return self.is_number or "<" in self.text or "%" in self.text or "{" in self.text


class Masked(NamedTuple):
    """A segment, normalized and with everything that the model should not read taken out."""

    template: str
    spans: list[Protected]  # one for each slot
    marks: list[str]  # one for each mark, but those of capitals
    case: Case
    text: str  # the template without marks
    stand_ins: list[str]  # one for each slot; empty if the model has too few
    model_input: str  # empty if the model has too few stand-ins


def normalize_case(segment: Segment, coverage: Coverage, language: str) -> tuple[Segment, Truecased]:
    """Truecase the text between spans. Acronyms and words with unknown letters become spans too."""
    cased = truecase(hide_spans(segment), coverage, language)
    unknown = {one for one in set(cased.text) if not one.isascii() and not coverage.knows(one, language)}
    words = list(cased.acronyms)
    if any(unicodedata.category(one)[0] in "LM" and one not in "ʼʻʹˈꞌꞋ" for one in unknown):
        unknown -= set("ʼʻʹˈꞌꞋ")  # These are apostrophes.
        words += [word.span() for word in WORD.finditer(cased.text) if unknown.intersection(word[0])]
    spans: list[Span] = []
    for start, end in sorted(set(words)):
        if spans and cased.text[spans[-1].end : start] in ("", " ", "-", "/"):
            start = spans.pop().start
        spans.append(Span(start, end, Kind.WORD))
    return segment._replace(spans=add_spans(segment.spans, spans)) if spans else segment, cased


def hide_spans(segment: Segment) -> str:
    """Text of the same length, with a slot for each character of a span, and spaces for a list marker."""
    parts, end = [], 0
    for span in segment.spans:
        filler = " " if span.kind is Kind.LIST_MARKER else SLOT
        parts += [segment.text[end : span.start], filler * (span.end - span.start)]
        end = span.end
    return "".join(parts) + segment.text[end:]


def between(words: Sequence[Span], terms: Sequence[Span], text: str) -> list[Span]:
    """What is left of protected words once the glossary's terms have been taken out of them."""
    hidden = hide_spans(Segment(text, [], list(terms)))
    left = (found for word in words for found in _WORDS.finditer(hidden, word.start, word.end))
    return [Span(found.start(), found.end(), Kind.WORD) for found in left]


def has_free_words(line: str, language: str) -> bool:
    """Whether it has anything to translate."""
    return bool(WORD.search(hide_spans(parse(clean_characters(line), language))))


def exact_texts(line: str, language: str) -> list[str]:
    """A line's tags and spans, which any rewording of it must keep."""
    segment = parse(clean_characters(line), language)
    return [tag.text for tag in segment.tags] + sorted(
        segment.text[one.start : one.end] for one in segment.spans
    )


def mask(segment: Segment, cased: Truecased, coverage: Coverage, pair: Pair) -> Masked:
    template, spans, tags = to_template(segment, cased)
    template = normalize_punctuation(template, coverage.punctuation(pair.src), pair.src)
    template, marks = _carry_symbols(template, tags, coverage, pair.src)
    text = without_marks(template)
    read = _with_lexicon(text, coverage, pair)
    stand_ins = _choose_stand_ins(spans, f"{text} {read}", coverage.stand_ins(pair)) if spans else []
    if len(stand_ins) < len(spans):
        return Masked(template, spans, marks, cased.case, text, [], "")
    model_input = fill_slots(_TOUCHING_SLOT.sub(" ", read), stand_ins) if spans else read
    # A model that learnt from whole sentences runs on after one that has no final stop.
    if is_open_ended(text) and " " in text and coverage.knows(".", pair.src):
        model_input += "."
    return Masked(template, spans, marks, cased.case, text, stand_ins, model_input)


def _with_lexicon(text: str, coverage: Coverage, pair: Pair) -> str:
    """A model with a lexicon copies what it does not know, such as a word that seldom has a capital."""
    if not (lexicon := coverage.model.lexicons.get(pair)):
        return text
    read = lexicon.replace_rare_words(text)
    if (first := WORD.match(text)) and read.startswith(word := first[0]) and not lexicon.is_rare(word):
        usual = coverage.usual_case(word.lower(), pair.src)
        if coverage.token_count(word) > coverage.token_count(usual):
            return usual + read[len(word) :]
    return read


def is_open_ended(text: str) -> bool:
    return text[-1:].isalnum() or text.endswith(SLOT)


def to_template(segment: Segment, cased: Truecased) -> tuple[str, list[Protected], list[str]]:
    """The template, with the text of its slots and of its marks."""
    capitals = [
        Tag(*one) for run in cased.emphasis for one in zip(run, (CAPITALS_ON, CAPITALS_OFF), strict=True)
    ]
    tags = sorted([*segment.tags, *capitals], key=lambda tag: tag.position)[::-1]
    parts: list[str] = []
    spans: list[Protected] = []
    marks: list[str] = []

    def add_mark(tag: Tag) -> None:
        if tag.text in (CAPITALS_ON, CAPITALS_OFF):
            parts.append(tag.text)
        else:
            parts.append(JOINING_MARK if tag.joins else CLOSING_MARK if tag.text.startswith("</") else MARK)
            marks.append(tag.text)

    position, size = 0, len(segment.text)
    for span in [*segment.spans, Span(size, size, Kind.WORD)]:
        while tags and tags[-1].position <= span.start:
            parts.append(cased.text[position : tags[-1].position])
            position = max(position, tags[-1].position + tags[-1].joins)
            add_mark(tags.pop())
        parts.append(cased.text[position : span.start])
        inner = []
        while tags and tags[-1].position < span.end:
            inner.append(tags.pop())
        position = span.end
        if span.kind is Kind.TERM:  # Tags within a term go around its translation.
            opening = next((n for n, tag in enumerate(inner) if tag.text.startswith("</")), len(inner))
            for tag in inner[:opening]:
                add_mark(tag._replace(joins=False))
            parts.append(SLOT)
            spans.append(Protected(span.target, span.kind))
            for tag in inner[opening:]:
                add_mark(tag._replace(joins=False))
        elif span.start < span.end:
            text = with_tags(
                segment.text, [tag for tag in inner if tag.text not in MARKS], span.start, span.end
            )
            if span.kind is Kind.LIST_MARKER:
                add_mark(Tag(span.start, text))
            else:
                parts.append(SLOT)
                spans.append(Protected(text, span.kind))
    return "".join(parts), spans, marks


def with_tags(text: str, tags: Sequence[Tag], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` as it was typed."""
    parts = []
    for tag in tags:
        parts += [text[start : tag.position], tag.text]
        start = max(start, tag.position + tag.joins)
    return "".join(parts) + text[start:end]


def _carry_symbols(
    template: str, tags: list[str], coverage: Coverage, language: str
) -> tuple[str, list[str]]:
    """Make marks of emoji, of symbols that the model never saw, and of repeated stops such as `...`."""
    carried = {
        symbol
        for symbol in set(_SYMBOL.findall(template))
        if symbol in "*_"
        or unicodedata.category(symbol) in ("So", "Sk", "Cn")
        or not coverage.knows(symbol, language)
    }
    if not carried and not _REPEATED_STOP.search(template):
        return template, tags
    parts, marks, remaining, start = [], [], iter(tags), None
    padded = f" {template} "
    for index, character in enumerate(padded[1:], 1):
        before, after = padded[index - 1], padded[index + 1 : index + 2]
        repeats = (character == "." and "." in (before, after)) or (character in "!?" and before in "!?")
        modifies = start is not None and unicodedata.category(character) in ("Mn", "Me", "Cf")
        if character in carried or repeats or modifies:
            start = start or index
            continue
        if start:
            touches = (
                padded[start - 1].isalnum()
                or padded[start - 1] in f".,;:!?{SLOT}{CLOSING_MARK}{CAPITALS_OFF}"
            )
            joins = touches and (character.isalnum() or character in SLOT + MARK + CAPITALS_ON)
            parts.append(JOINING_MARK if joins else MARK)
            marks.append(padded[start:index])
            start = None
        parts.append(character)
        if character in _TAG_MARKS:
            marks.append(next(remaining))
    return "".join(parts[:-1]), marks


def _choose_stand_ins(spans: Sequence[Protected], text: str, available: StandIns) -> list[str]:
    digits = available.digits[::-1]
    names = [name for name in available.names[::-1] if name.lower() not in text.lower()]
    chosen: list[str] = []
    for span in spans:
        if span.text == "1" and available.digits and "1" not in chosen:  # The noun after it stays singular.
            chosen.append("1")
        elif supply := (digits or names) if span.is_number else (names or digits):
            chosen.append(supply.pop())
    return chosen


def verify(output: str, masked: Masked, language: str) -> tuple[str, list[int]] | None:
    """The output with slots for its stand-ins, and the span that each stands for. None if it is unsafe."""
    slots: list[int] = []
    text = output
    if masked.stand_ins:
        found = sorted((output.find(one), slot) for slot, one in enumerate(masked.stand_ins))
        slots = [slot for _, slot in found]
        ordered = [slot for slot in slots if masked.spans[slot].keeps_order]
        if (
            SLOT in output
            or ordered != sorted(ordered)
            or any(output.count(one) != 1 for one in masked.stand_ins)
        ):
            return None
        if not all(_stands_clear(output, at, masked, slot) for at, slot in found):
            return None
        for stand_in in masked.stand_ins:
            text = text.replace(stand_in, SLOT)
        # With no space or letter between them, two spans could read as one number.
        for gap in text.split(SLOT)[1:-1]:
            if " " not in gap and not has_words(gap) and f"{SLOT}{gap}{SLOT}" not in masked.text:
                return None
    rest = text.replace(SLOT, " ") if slots else text
    if not has_words(text) or _NEVER_GENERATED.search(rest) or find_spans(rest, language):
        return None
    # Constrained search writes a space before each stand-in.
    return _trim(_SPACE_AFTER_BRACKET.sub("", text) if slots else text, masked.text), slots


def _stands_clear(output: str, start: int, masked: Masked, slot: int) -> bool:
    """Whether nothing touches a stand-in but plain punctuation, or what touched it in the source."""
    end = start + len(masked.stand_ins[slot])
    may_be_possessive = not masked.spans[slot].is_number and masked.spans[slot].kind is not Kind.ADDRESS
    follows = (
        _MAY_FOLLOW.match(output, end)
        or (may_be_possessive and _POSSESSIVE.match(output, end))
        or output[start : end + 1] in masked.model_input.replace(".", " ")
    )
    return bool(
        follows and (_MAY_PRECEDE.match(output, start) or output[start - 1 : end] in masked.model_input)
    )


def _trim(text: str, source: str) -> str:
    """Drop punctuation that the source lacks, and that a model adds from habit."""
    if source.startswith(SLOT + " ") and text.startswith(
        SLOT + ", "
    ):  # It took the stand-in for an addressee.
        text = SLOT + text[2:]
    if _DETERMINER.match(source):  # It began the noun with a capital, and then copied the noun whole.
        text = _STUTTER.sub(r"\1", text)
    if len(_QUOTE.findall(text)) == 1 and not _QUOTE.search(source):  # Verses cut speech in two.
        text = text.strip("“”") or text
    return text.rstrip(".,;: ") if is_open_ended(source) else text


def sanitize(output: str, language: str) -> str:
    """A fragment's translation, less any word that could pass for a span, and its outer punctuation."""
    words = [
        word for word in output.split() if not (_SPAN_CHARACTER.search(word) or find_spans(word, language))
    ]
    return regex.sub(r"^\W++|(?<=[\w])\W++$", "", " ".join(words))


def restore(template: str, slots: Sequence[int], masked: Masked, coverage: Coverage, language: str) -> str:
    """Put back the case, the spans and the marks. Terms take the sentence's case, and other spans do not."""
    spans = [masked.spans[slot] for slot in slots]
    if any(span.kind is Kind.TERM for span in spans):
        template, spans = _insert_terms(template, spans, masked.case)
    if CAPITALS_ON in template or CAPITALS_OFF in template:
        template = _EMPHASIS.sub(lambda run: (run[1] or "").upper(), template)
    if coverage.model.lexicons and masked.text[:1].isupper():  # It may start with a copied word.
        template = capitalize(template)
    template = restore_case(template, masked.case, coverage, language)
    if template.endswith("." + MARK) and masked.marks[-1][0] in "!?" and masked.text[-1] in "!?":
        template = template[:-2] + masked.text[-1] + MARK  # The mark is the rest of a `!!!`.
    template = fill_marks(template, masked.marks)
    texts = [span.text for span in spans]
    for index, after in enumerate(template.split(SLOT)[1:] if masked.marks and spans else ()):
        if (
            spans[index].kind is Kind.ADDRESS
            and after
            and not (after[0] in "<*_" or _MAY_FOLLOW.match(after))
        ):
            texts[index] += " "  # A mark that landed here would become part of the address.
    return fill_slots(template, texts).strip(" ")


def fill_marks(template: str, marks: Sequence[str]) -> str:
    return (
        "".join(chain(*zip(_ANY_TAG_MARK.split(template), [*marks, ""], strict=True))) if marks else template
    )


def _insert_terms(template: str, spans: Sequence[Protected], case: Case) -> tuple[str, list[Protected]]:
    texts, remaining, position = [], [], -1
    for span in spans:
        position = template.index(SLOT, position + 1)
        # A term with a number in it may have a unit too, whose case matters.
        if span.kind is not Kind.TERM or span.is_number:
            texts.append(SLOT)
            remaining.append(span)
        elif case is not Case.LOWER and span.text.islower() and _STARTS_SENTENCE.match(template, position):
            texts.append(span.text[0].upper() + span.text[1:])
        else:
            texts.append(span.text)
    return fill_slots(template, texts), remaining
