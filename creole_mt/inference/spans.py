"""Finding what must not be translated: inline tags, numbers, addresses, placeholders and code.

Every pattern is anchored, possessive or bounded, so its time is linear in the length of a line.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import regex

from creole_mt.utils.languages import relatives


class Kind(Enum):
    NUMBER = auto()  # with its sign and unit; also a date, a time, money or a phone number
    ADDRESS = auto()  # a URL or an e-mail address
    PLACEHOLDER = auto()
    CODE = auto()
    LIST_MARKER = auto()  # a bullet or a list number, which is no part of the sentence
    WORD = auto()  # an acronym, or a word with letters that the model never saw
    TERM = auto()  # from the glossary


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    target: str = ""  # a term's translation


class Tag(NamedTuple):
    position: int  # in the text without tags
    text: str
    joins: bool = False  # It parts two words, so the text has a space here that the line did not have.


class Segment(NamedTuple):
    """A line, or a part of one, with its tags taken out."""

    text: str
    tags: list[Tag]
    spans: list[Span]  # in order, and never overlapping


_ATTRIBUTE = r"""\s++[\w:.@-]++(?:=(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|[^\s"'<>]++))?+"""
_ATTRIBUTES = rf"(?=[^<>]{{0,300}}?=)(?:{_ATTRIBUTE}){{1,50}}+"
_TAG = rf"<(?P<closes>/?+)(?P<name>[A-Za-z][\w:.-]*+|\d++)(?:{_ATTRIBUTES})?+\s?+/?+>"
TAG = regex.compile(rf"{_TAG}|\{{\\[^{{}}]{{1,200}}+\}}|<!--[^<>]{{0,500}}?-->")
_BREAK_NAME = regex.compile(r"x\d+|br|hr|p|li|td|th|tr|div|img|h\d", regex.I)
_STYLE_NAME = regex.compile(r"g\d+|[abiusq]|em|strong|span|font|su[bp]|mark|small", regex.I)
# A tag between these is a boundary of words, as a verse number or a footnote's number is.
_WORD_BOUNDARY = regex.compile(r"\p{Ll}{3}\n\p{N}|\p{N}\n\p{Lu}\p{Ll}")

_LATIN = r"\p{Latin}\p{M}"
_UNITS = (
    "mg|mcg|[µμu]g|ng|kg|g|gr|ml|cl|dl|[µμ]l|cc|km|cm|mm|mi|ft|yd|lbs?|oz|tsp|tbsp|gal|iu|ui|mmol|mol|meq|mmhg"
    "|kcal|cal|kj|kwh?|[kmg]?hz|[kmgt]b|mph|kph|h|hrs?|mins?|mn|sec|ms|s|bpm|ppm|ha|[ap]m|[ap]\\.m\\.?+|utc|gmt"
    "|usd|htg|eur|gbp|cad|xcd|jmd|mur|gdes?|gourdes?|goud|dollars?|dola|euros?"
    "|(?:mill?i|mi[ck]r?[ow]o?|kilo|[cs][ae]nti)?(?:gramm?e?s?|lit(?:ers?|res?)?|met(?:ers?|res?))"
    "|(?:mili|kilo|santi)mèt|kilos?"
)
# In Creoles of French, `m` and `l` are pronouns too: after a year, or before a marker of tense or negation.
_NOT_PRONOUN = r"(?<!\b(?:19|20)\d\d )[ml](?!['’]| (?:ap|te|t|ta|pa|pap|pral|va|ka|se|gen|vle)\b)"
_MONTHS = (
    "January|February|March|April|May|June|July|August|September|October|November|December"
    "|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)(?:\\.(?= \\d))?+"
    "|(?i:janvye|fevriye|avril|jiyè|dawou|septanm|oktòb|novanm|desanm|january|february|april|june|july|august"
    "|september|october|november|december|janvier|février|juin|juillet|août|septembre|octobre|novembre"
    "|décembre|enero|febrero|marzo|abril|mayo|junio|julio|agosto|septiembre|octubre|noviembre|diciembre)"
    "|MARCH|MAY"
)
_SHORT_MONTHS = "(?i:mas|me|jen|out|mars|mai)"  # English has some of these as ordinary words.
_DOMAINS = "com|org|net|edu|gov|gouv|int|info|io|app|dev|ht|fr|mu|jm|uk|ca|us|eu|ly|co"
_FILE_TYPES = (
    "txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|html?|md|py|js|sh|exe|zip|png|jpe?g|gif|mp[34]|toml|ya?ml"
)
_BRACES = r"\{(?:[^{}]{1,200}+|\{(?:[^{}]{1,200}+|\{[^{}]{0,200}+\}){0,5}+\}){0,12}+\}"

_MAY_HAVE_SPAN = regex.compile(r"[\p{N}@{%$`\\_<#&/]|\p{Ll}\p{Lu}|\.[a-z]|--|\(\)")
_LIST_MARKER = regex.compile(
    r"[ \p{So}\ufe0f]*+(?:(?:[-–—*+>#•‣⁃·]++|(?:\(?+(?:\d{1,3}+(?:\.\d{1,3}+){0,5}+|[a-zA-Z]|ch|[ivx]{2,5}+"
    r"|[IVX]{2,5}+)(?:[.)]-?+|(?<=\d) ?[-–](?= \D))|\d{1,3}+(?:\.\d{1,3}+){2,5}+)|\[[ xX]\])(?= ++\S)"
    r"|[•‣⁃·]|-(?=\p{Lu}))"
)
_TRAILING = ".,;:!?'\"’”»›…*_"
_CONNECTOR = regex.compile(r"[.,:;'’_]?|[ )]{0,2}[-–—‐‑−/×x*+=~:→>]{0,3}[ (]{0,2}")


def _number_pattern(language: str) -> str:
    is_french_creole = "fra" in relatives(language)[:1]
    letter_units = _NOT_PRONOUN if is_french_creole else "[ml](?!['’])"
    unit = rf"(?:(?i:{_UNITS}|{letter_units})(?![{_LATIN}\p{{N}}])|[WV]\b|[kc]?m[²³23]\b)"
    short_months = _SHORT_MONTHS + (r"(?= \d{4})" if language == "eng" else "")
    month = rf"(?:{_MONTHS}|{short_months})(?![{_LATIN}])"
    prefixes = [
        rf"(?:{_MONTHS}) |{_SHORT_MONTHS} (?=\d{{4}}\b)",  # March 3
        r"(?:USD|HTG|EUR|Rs\.?) ?+|[A-Z]{1,3}(?=\p{Sc})",  # USD 5, US$5
        rf"[{_LATIN}]++-",  # COVID-19
    ]
    signs = r"(?:[<>≤≥~≈±#№§]=?+ ?+)?+(?:(?<![\w)])[-+−–])?+(?:\p{Sc} ?+-?+)?+"
    area_code = r"(?:\(\+?+\d{2,4}+\) ?+(?=\d))?"
    start = rf"(?:(?<![\w.])\.(?=\d)|(?<![{_LATIN}])[{_LATIN}]*+)"  # .5, B12
    digits = rf"\p{{N}}[{_LATIN}\p{{N}}]*+"  # 5, 5mg, 3rd
    suffixes = [
        r"\ufe0f?\u20e3|\+(?![\w(])|[′″]",  # a keycap emoji, 18+, minutes and seconds
        rf" (?:de |of )?{month}(?:(?:,| de)? \d{{4}}\b)?+",  # 3 March 2024
        rf", \d{{4}}\b(?<=(?:{_MONTHS}) \w{{1,4}}, \d{{4}})",  # the year of March 3, 2024
        rf" {{0,2}}(?:[%‰]|[°º](?: ?[CF]\b)?+|\p{{Sc}}(?! ?\d)|{unit})(?:/{unit}){{0,3}}+",  # 5 mg/kg
        rf"(?:/{unit}){{1,3}}+",  # 5mg/kg
    ]
    prefix, suffix = "|".join(prefixes), "|".join(suffixes)
    return (
        rf"(?:(?<![{_LATIN}])(?:{prefix}))?{signs}{area_code}{start}{digits}(?:[.,:]{digits})*+(?:{suffix})?+"
    )


@cache
def _span_pattern(language: str) -> regex.Pattern[str]:
    patterns = {
        Kind.ADDRESS: (
            r"(?i:(?:\b(?:[a-z]{2,10}://|mailto:|tel:(?=[+\d]))|www\.)[^\s<>\"“”«»]++)"
            r"|(?<![\w.+%-])[\w.+%-]{1,64}+(?:['’][\w.+%-]{1,64}+)?+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,8}+"
            rf"|(?<![\w.-])(?:[A-Za-z0-9-]{{1,63}}+\.){{1,8}}(?:{_DOMAINS})\b(?:[/?][^\s<>\"“”«»]*+)?+"
        ),
        Kind.PLACEHOLDER: (
            rf"{_TAG}|[$%#]?+{_BRACES}|\$[A-Za-z_]\w*+\$?+|%[A-Z_]{{2,}}+%|%%|&#?+\w{{1,10}}+;"
            r"|%(?:\(\w{1,64}+\)|\d{1,2}+\$)?+[-+#0]?+\d{0,3}+(?:\.\d{1,3}+)?+l{0,2}+[sdifFeEgGxXucrop@]|%\d\b"
        ),
        Kind.CODE: (
            r"(?<![\w`])(?:```[^`]{1,2000}+```|`[^`]{1,500}+`(?!\w))|(?<![\w&])[@#][\p{L}_]\w*+|\\[nrt]"
            r"|(?<![\w/.~<-])(?:--[a-z][\w=-]*+|(?:~|\.{1,2})?+/[\w.-]++/[\w./-]*+|[A-Z]:\\\S++)"
            rf"|(?<![\w.-])(?:[\w-]{{1,100}}+[./]){{1,8}}(?<=\.)(?:{_FILE_TYPES})\b"
            r"|(?<![\w.])(?:[\w.]{1,100}+\(\)|_*+[^\W_]++(?:_++[^\W_]++)++_*+|[a-z]++[A-Z][a-z]\w*+)"
        ),
        Kind.NUMBER: _number_pattern(language),
    }
    return regex.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in patterns.items()))


def parse(line: str, language: str) -> Segment:
    """Take a line's tags out and find its spans. A span may have tags within it, as `<b>5</b> mg` does."""
    text, tags = _take_out_tags(line) if "<" in line or "{" in line else (line, [])
    marker = _LIST_MARKER.match(text)
    spans = find_spans(text, language, marker.end() if marker else 0)
    if marker:
        spans.insert(0, Span(len(text) - len(text.lstrip()), marker.end(), Kind.LIST_MARKER))
    return Segment(text, tags, spans)


def _take_out_tags(line: str) -> tuple[str, list[Tag]]:
    found = list(TAG.finditer(line))
    closed = {tag["name"] for tag in found if tag["closes"]}
    found = [tag for tag in found if not _stands_for_words(tag, closed)]
    edges = [0, *(edge for tag in found for edge in tag.span()), len(line)]
    texts = [line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    parts, tags, length, before, breaks = [texts[0]], [], len(texts[0]), texts[0][-3:], False
    for tag, after in zip(found, texts[1:], strict=True):
        # Of several tags in a row, the last one does the joining.
        breaks = breaks or bool(_BREAK_NAME.fullmatch(tag["name"] or ""))
        joins = bool(before[-1:].strip() and after[:1].isalnum()) and bool(
            breaks or _WORD_BOUNDARY.search(f"{before}\n{after[:2]}")
        )
        tags.append(Tag(length, tag[0], joins))
        parts.append(after := " " * joins + after)
        length, before, breaks = length + len(after), (before + after)[-3:], breaks and not after
    return "".join(parts), tags


def _stands_for_words(tag: regex.Match[str], closed: set[str]) -> bool:
    """Whether it is a placeholder in the sentence, as `<name>` is, or `<x1/>` where a word could stand."""
    name = tag["name"]
    if not name or name in closed or _STYLE_NAME.fullmatch(name):
        return False
    if not _BREAK_NAME.fullmatch(name):
        return True
    before, after = tag.string[max(tag.start() - 2, 0) : tag.start()], tag.string[tag.end() : tag.end() + 2]
    touches_word = before[-1:].isalnum() or before[-1:] in tuple(".,;:!?") or after[:1].isalnum()
    between_sentences = before in ("", ". ", "! ", "? ", ": ") and after[1:].isupper()
    return name.startswith("x") and not touches_word and not between_sentences


def find_spans(text: str, language: str, start: int = 0) -> list[Span]:
    """Numbers, addresses, placeholders and code. Those that touch, as in `5-10 mg`, become one."""
    spans: list[Span] = []
    if not _MAY_HAVE_SPAN.search(text, start):
        return spans
    for found in _span_pattern(language).finditer(text, start):
        kind = next(kind for kind in Kind if found[kind.name] is not None)
        span = Span(found.start(), found.start() + len(_trimmed(found[0], kind)), kind)
        if spans and _CONNECTOR.fullmatch(text, spans[-1].end, span.start):
            last = spans.pop()
            span = Span(last.start, span.end, kind if last.kind is Kind.NUMBER else last.kind)
        spans.append(span)
    return spans


def _trimmed(text: str, kind: Kind) -> str:
    """An address or a path does not own the punctuation that ends its sentence, or a bracket around it."""
    if kind is Kind.CODE:
        return text.rstrip(".,;:")
    if kind is Kind.ADDRESS:
        unopened = text.count(")") - text.count("(") + text.count("]") - text.count("[")
        end = len(text)
        while text[end - 1] in _TRAILING or (text[end - 1] in ")]" and (unopened := unopened - 1) >= 0):
            end -= 1
        return text[:end]
    return text


def add_spans(spans: Sequence[Span], others: Iterable[Span]) -> list[Span]:
    """Add each of `others` that cuts into no span. It replaces those that lie wholly within it."""
    starts, ends = [span.start for span in spans], [span.end for span in spans]
    added, replaced = [], set[int]()
    for other in others:
        touched = range(bisect_right(ends, other.start), bisect_left(starts, other.end))
        if all(other.start <= starts[index] and ends[index] <= other.end for index in touched):
            added.append(other)
            replaced.update(touched)
    kept = [span for index, span in enumerate(spans) if index not in replaced]
    return sorted(kept + added, key=lambda span: span.start)


def cut(segment: Segment, positions: Sequence[int]) -> Iterator[Segment]:
    """The parts between these positions, which are outside every span. A space at a cut is dropped."""
    if not positions:
        yield segment
        return
    starts, tag_positions = [span.start for span in segment.spans], [tag.position for tag in segment.tags]
    start = first_tag = 0
    for end in [*positions, len(segment.text)]:
        last_tag = bisect_right(tag_positions, end)
        tags = [tag._replace(position=tag.position - start) for tag in segment.tags[first_tag:last_tag]]
        spans = segment.spans[bisect_left(starts, start) : bisect_left(starts, end)]
        spans = [span._replace(start=span.start - start, end=span.end - start) for span in spans]
        yield Segment(segment.text[start:end], tags, spans)
        start, first_tag = end + (segment.text[end : end + 1] == " "), last_tag
