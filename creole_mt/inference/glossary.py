"""Glossaries: terminology whose translations must be used."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import regex

from creole_mt.data.corpus import PreparedPair
from creole_mt.data.document_pairs import entry_pairs, is_bilingual
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.inference.normalize import DASHES, DOUBLE_QUOTES, HYPHENS, SINGLE_QUOTES, clean_characters
from creole_mt.inference.spans import TAG, Kind, Segment, Span
from creole_mt.utils.file_kinds import suffix_of
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A word, or any other character. English `can't` is one word, so that the term `can` is not found in it.
_TOKEN = regex.compile(
    rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}{SINGLE_QUOTES}]]++(?:(?<=[nN])[{SINGLE_QUOTES}][tT]\b)?+|\S",
    regex.V1,
)
_ONE_SPELLING = str.maketrans(
    {
        **dict.fromkeys(SINGLE_QUOTES, "'"),
        **dict.fromkeys(DOUBLE_QUOTES, '"'),
        **dict.fromkeys(HYPHENS + DASHES, "-"),
        "œ": "oe",
        "æ": "ae",
    }
)
_ENTRIES = ""  # the key, in a node of the trie, of the entries that end there


def _fold(text: str) -> str:
    return text.casefold().translate(_ONE_SPELLING)


def folded_tokens(text: str) -> list[str]:
    """Its words and marks, in one case and one spelling."""
    return _TOKEN.findall(_fold(text).replace("…", "..."))


class Glossary:
    """Terms and their translations, in one direction. Where a term has several, the first is used."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._trie: dict[str, Any] = {}
        self.overruled = 0  # entries whose term already had another translation
        for source, target in entries:
            if TAG.search(source) or TAG.search(target):
                raise CreoleMTError(
                    f"A glossary's terms are plain text, and this one has a tag: {source} | {target}"
                )
            node = self._trie
            for token in _TOKEN.findall(source):
                node = node.setdefault(_fold(token), {})
            self.overruled += node.setdefault(_ENTRIES, {}).setdefault(source, target) != target

    def find(self, segment: Segment) -> list[Span]:
        """Its terms, as whole words in any case. Where two overlap, the longer wins."""
        tokens = list(_TOKEN.finditer(segment.text))
        keys = [_fold(token[0]) for token in tokens]
        # A term may hold a span whole, as `vitamin B12` does, but it cannot start or end within one.
        in_span = bytearray(len(segment.text) + 1)
        for span in segment.spans:
            start = span.start + (span.kind is not Kind.LIST_MARKER)
            in_span[start : span.end] = b"\1" * (span.end - start)
        matches = []
        for first, token in enumerate(tokens):
            node = self._trie
            for last in range(first, len(keys)):
                if (node := node.get(keys[last], {})) == {}:
                    break
                if _ENTRIES in node and not (in_span[token.start()] or in_span[tokens[last].end()]):
                    matches.append((token.start(), tokens[last].end(), node[_ENTRIES]))
        taken, terms = bytearray(len(segment.text)), []
        for start, end, entries in sorted(matches, key=lambda match: match[0] - match[1]):
            if not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                terms.append(Span(start, end, Kind.TERM, _translation(segment.text[start:end], entries)))
        for span in segment.spans:
            if span.kind is Kind.NUMBER and not taken[span.start]:
                typed = segment.text[span.start : span.end]
                if (target := " ".join(map(self._within_number, typed.split(" ")))) != typed:
                    terms.append(span._replace(kind=Kind.TERM, target=target))
        return sorted(terms, key=lambda term: term.start)

    def _within_number(self, word: str) -> str:
        """A month or a unit that is spelt out may be a term. A symbol such as `mg` or `am` may not."""
        entries = self._trie.get(_fold(word), {}).get(_ENTRIES)
        return _translation(word, entries) if entries and word.isalpha() and len(word) >= 4 else word


def _translation(found: str, entries: Mapping[str, str]) -> str:
    """The entry in the same case, or else the first."""
    if found in entries:
        return entries[found]
    source, target = next(iter(entries.items()))
    if found.isupper() and source.islower() and not any(map(str.isdigit, target)):
        return target.upper()
    # Spreadsheets capitalize the first letter of each cell.
    if found.islower() and source == source.capitalize() and target == target.capitalize():
        return target.lower()
    return target


def uses_terms(text: str, terms: Iterable[str]) -> bool:
    """Whether it has each term as whole words, as often as the term is listed."""
    spaced = f" {'  '.join(folded_tokens(text))} "
    wanted = Counter(f" {'  '.join(folded_tokens(term))} " for term in terms)
    for term in sorted(wanted, key=len, reverse=True):
        if spaced.count(term) < wanted[term]:
            return False
        spaced = spaced.replace(term, " | ", wanted[term])
    return True


def read_glossary(path: Path, pair: Pair, default: Pair, encoding: str) -> Glossary:
    glossary = Glossary(read_pairs(path, pair, default, encoding))
    if glossary.overruled:
        message = "%s: %d row(s) repeat a term in %s; its first translation is used."
        log.warning(message, path, glossary.overruled, pair.src)
    return glossary


def read_pairs(path: Path, pair: Pair, default: Pair, encoding: str) -> list[tuple[str, str]]:
    """`default` is the model's first direction. It orders the columns of a table that names no language."""
    if pair != default and pair == default.reverse:
        return [(source, target) for target, source in read_pairs(path, default, default, encoding)]
    rows = [
        (clean_characters(source), clean_characters(target)) for source, target in _rows(path, pair, encoding)
    ]
    pairs = [row for row in rows if all(row)]
    if not pairs:
        raise CreoleMTError(f"No row of {path} has text in both {pair.src} and {pair.tgt}.")
    if incomplete := sum(map(any, rows)) - len(pairs):
        log.warning("%s: left out %d row(s) with one side empty.", path, incomplete)
    return pairs


def _rows(path: Path, pair: Pair, encoding: str) -> Iterator[tuple[str, str]]:
    wanted = [ColumnSpec(pair.src, "src", ""), ColumnSpec(pair.tgt, "tgt", "")]
    if suffix_of(path) == ".tmx":
        from creole_mt.data.tables.tmx import read_tmx

        yield from ((row.text(0), row.text(1)) for row in read_tmx(path, wanted, encoding))
        return
    if is_bilingual(path):
        prepared = PreparedPair(pair, [])
        yield from ((one.src, one.tgt) for one in entry_pairs(prepared, path, path.name, encoding, None))
        for reason, count in prepared.dropped.items():
            log.warning("%s: left out %d entries: %s.", path, count, reason)
        return
    for sheet in open_table(path, wanted, encoding).sheets:
        header, (source, target), _ = sheet.columns
        yield from (
            (row.text(source), row.text(target)) for row in sheet.rows() if row.number > header.number
        )
