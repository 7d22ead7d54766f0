"""Tagged sentences: CoNLL-U, or a word and its tag on each line. A blank line ends a sentence."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from creole_mt.data.tables.delimited import unescaped
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.readers import checked_labels, malformed, numbered_lines
from creole_mt.utils.text import clean

MAX_WORDS = 1_000  # in a sentence
_ENTITY_TAG = r"O|[BI]-\S+"
_USUAL_TAG = (
    "ADJ|ADP|ADV|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SYM|VERB|X"
    "|O|[BI]-(PER|LOC|ORG|DATE|MISC)"
)
_WORD_HEADING = re.compile("(word|token|form)s?", re.I)
_TAG_HEADING = re.compile(r"(.*[ _])?(tag|label|u?pos|ner|entity|speech)s?", re.I)
_QUOTED = re.compile(r'"(?:[^"]|"")+"')

Line = tuple[int, list[str]]  # its number, and its word and tag; a blank line has neither


def read_tags(path: Path, encoding: str, entities: bool = False) -> list[Example]:
    lines = list(numbered_lines(path, encoding))
    is_conllu = any(re.match(r"1(\t[^\t]+){7}", line) for _, line in lines)
    rows = (
        list(_conllu(path, lines))
        if is_conllu
        else _below_header(path, list(_two_columns(path, lines)), entities)
    )
    examples = []
    for sentence in (list(group) for filled, group in groupby(rows, lambda row: bool(row[1])) if filled):
        if len(sentence) > MAX_WORDS:
            problem = f"a sentence is over the limit of {MAX_WORDS:,} words. End each with a blank line."
            raise malformed(path, sentence[MAX_WORDS][0], problem)
        for number, (word, tag) in sentence:
            if not word or tag in ("", "_") or (entities and not re.fullmatch(_ENTITY_TAG, tag.upper())):
                expected = "O, B-TYPE or I-TYPE" if entities else "a tag"
                raise malformed(
                    path,
                    number,
                    f"expected {expected} after a word, but found {word[:30]!r} and {tag[:30]!r}.",
                )
        words, tags = zip(*(cells for _, cells in sentence), strict=True)
        examples.append(Example(words, tuple(map(str.upper, tags))))
    return checked_labels(path, examples, _USUAL_TAG)


def _two_columns(path: Path, lines: Sequence[tuple[int, str]]) -> Iterator[Line]:
    """Between tabs or spaces or, as a spreadsheet saves them, between commas or semicolons."""
    filled = [line for _, line in lines if line and not line.startswith("#")]
    separator = next(
        (mark for mark in "\t;," if 2 * sum(mark in line for line in filled) > len(filled)), None
    )
    # A spreadsheet never leaves a quotation mark bare. Where one is, they are all text.
    has_bare_quote = any(
        '"' in cell and not _QUOTED.fullmatch(cell) for line in filled for cell in line.split("\t")
    )
    for number, line in lines:
        if separator is None or (separator == "\t" and has_bare_quote):
            cells = line.split(separator)
        else:
            try:
                cells = next(
                    csv.reader([line.replace("\r", " ")], delimiter=separator, skipinitialspace=True), []
                )
            except csv.Error as error:
                raise malformed(path, number, f"{error}.") from None
        cells = list(map(clean, cells))
        if line.startswith("-DOCSTART-") or (
            line.startswith("#") and (separator not in line if separator else len(cells) != 2)
        ):
            continue
        if any(cells) and (len(cells) < 2 or any(cells[2:])):
            raise malformed(path, number, f"expected two columns, a word and a tag, but found {line[:60]!r}.")
        yield number, [unescaped(cells[0]), cells[1]] if any(cells) else []


def _below_header(path: Path, rows: list[Line], entities: bool) -> list[Line]:
    filled = [index for index, (_, cells) in enumerate(rows) if cells]
    for index in filled[:2]:  # A title may stand above it.
        for order in (1, -1):
            word, tag = rows[index][1][::order]
            if _WORD_HEADING.fullmatch(word) and _TAG_HEADING.fullmatch(tag):
                return [(number, cells[::order]) for number, cells in rows[index + 1 :]]
    if filled and not entities:
        (number, (_, tag)), *others = (rows[index] for index in filled)
        if not re.fullmatch(_USUAL_TAG, tag.upper()) and all(
            cells[1].upper() != tag.upper() for _, cells in others
        ):
            problem = f"is this a heading? No other line has {tag[:30]!r}. Head the columns `word` and `tag`."
            raise malformed(path, number, problem)
    return rows


def _conllu(path: Path, lines: Sequence[tuple[int, str]]) -> Iterator[Line]:
    from conllu.exceptions import ParseException
    from conllu.parser import parse_line

    position = 1
    for number, line in lines:
        if not line.strip():
            position = 1
            yield number, []
        elif not line.startswith("#"):
            try:
                token = parse_line(line, ["id", "form", "lemma", "upos"])
                cells = [clean(token["form"]), clean(token["upos"])]
            except (ParseException, KeyError):
                raise malformed(
                    path, number, "expected CoNLL-U's id, form, lemma and tag, between tabs."
                ) from None
            if isinstance(token["id"], tuple):  # a multiword token's range, or an empty node
                continue
            if token["id"] != position:
                raise malformed(
                    path, number, f"expected word {position}. Is a line, or a blank line, missing?"
                )
            position += 1
            yield number, cells
