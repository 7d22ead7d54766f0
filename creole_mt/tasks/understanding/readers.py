"""Each task's file formats. A malformed line is an error that names its file and number."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.delimited import unescaped
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import read_verses
from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.utils.file_kinds import is_workbook, suffix_of
from creole_mt.utils.text import MAX_LINE_CHARACTERS, clean, each_raw_line

log = logging.getLogger(__name__)

MAX_WORDS = 1_000  # in a sentence to tag
MAX_LABELS = 500
MAX_MATCHING_ROWS = 10_000  # every source is compared with every target
MAX_STORY_CHARACTERS = 50_000
_HEADINGS = {
    "text": ("text", "tweet", "sentence", "review", "message", "clean_content"),
    "label": ("label", "sentiment", "class", "category", "human_label", "gold_label"),
    "premise": ("premise", "sentence1"),
    "hypothesis": ("hypothesis", "sentence2"),
    "subject": ("subject", "ent1", "head"),
    "object": ("object", "ent2", "tail"),
    "relation": ("relation", "property", "label"),
    "source": ("source", "src"),
    "target": ("target", "tgt", "translation"),
}
_ENTITY_TAG = re.compile(r"O|[BI]-\S+")
_USUAL_TAG = re.compile("ADJ|ADP|ADV|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SYM|VERB|X|I-.*")
_TAG_HEADER = re.compile(r"(word|token|form)s?\s+(tag|label|u?pos|ner)s?", re.IGNORECASE)


def _malformed(path: Path, number: int, problem: str, unit: str = "line") -> CreoleMTError:
    return CreoleMTError(f"{path}, {unit} {number}: {problem}")


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    if is_workbook(path):
        raise CreoleMTError(f"{path} is a workbook. Save this task's file as text.")
    return enumerate((line.replace("\ufeff", "").strip() for line in each_raw_line(path, encoding)), 1)


def _rows(path: Path, encoding: str, *names: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and its cells under these headings. One whose texts are all blank is counted."""
    wanted = [ColumnSpec(name, name, "", headings=_HEADINGS[name]) for name in names]
    texts, blank = [name not in ("label", "relation") for name in names], 0
    for sheet in open_table(path, wanted, encoding).sheets:
        header, indices, _ = sheet.columns
        headings = [header.text(index) for index in indices]
        for row in sheet.rows():
            cells = [row.text(index) for index in indices]
            if row.number <= header.number or not row.filled or cells == headings:
                continue
            if all(cells):
                yield row.number, cells
            elif any(cell for cell, is_text in zip(cells, texts, strict=True) if is_text):
                raise _malformed(path, row.number, f"it has no {names[cells.index('')]}.", "row")
            else:
                blank += 1
    if blank:
        log.warning("%s: leaving out %d row(s) with no text.", path, blank)


def _checked_labels(path: Path, examples: list[Example]) -> list[Example]:
    labels = labels_of(examples)
    if len(labels) > MAX_LABELS:
        raise CreoleMTError(
            f"{path} has {len(labels):,} different labels, over the limit of {MAX_LABELS}. "
            "Are its columns the wrong way round?"
        )
    return examples


def read_sentiment(path: Path, encoding: str) -> list[Example]:
    rows = _rows(path, encoding, "text", "label")
    return _checked_labels(path, [Example((text,), label.lower()) for _, (text, label) in rows])


def read_inference(path: Path, encoding: str, labelled: bool = True) -> list[Example]:
    rows = _rows(path, encoding, "premise", "hypothesis", *["label"] * labelled)
    return _checked_labels(path, [Example(tuple(cells[:2]), "".join(cells[2:]).lower()) for _, cells in rows])


def read_topics(path: Path, encoding: str) -> list[Example]:
    return [Example((verse.text,), verse.topic) for verse in read_verses(path, encoding)]


def read_tags(path: Path, encoding: str, entities: bool = False) -> list[Example]:
    """CoNLL-U, or a word and its tag on each line. A blank line ends a sentence."""
    lines = [(number, line if line.strip(",;") else "") for number, line in _lines(path, encoding)]
    is_conllu = any(re.match(r"1(\t[^\t]+){3}", line) for _, line in lines)
    is_tabbed = 2 * sum("\t" in line for _, line in lines) > sum(bool(line) for _, line in lines)
    examples: list[Example] = []
    for _, sentence in groupby(lines, lambda entry: bool(entry[1])):
        tokens: list[tuple[str, str]] = []
        for number, line in sentence:
            if not line or line.startswith("-DOCSTART-") or (_TAG_HEADER.fullmatch(line) and not examples):
                continue
            cells = line.split("\t" if is_tabbed else None)
            if line.startswith("#") and (is_conllu or len(cells) != 2):
                continue
            if is_conllu:
                cells = _conllu_token(path, number, line, len(tokens) + 1)
                if not cells:
                    continue
            if len(cells) != 2 or not all(cells := list(map(clean, cells))):
                raise _malformed(path, number, f"expected a word, a tab and a tag, but found {line[:60]!r}.")
            word, tag = unescaped(cells[0]), cells[1].upper()
            if tag == "_" or (entities and not _ENTITY_TAG.fullmatch(tag)):
                expected = "O, B-TYPE or I-TYPE" if entities else "a tag"
                raise _malformed(path, number, f"expected {expected}, but found {cells[1][:30]!r}.")
            tokens.append((word, tag))
            if len(tokens) > MAX_WORDS:
                problem = f"a sentence is over the limit of {MAX_WORDS:,} words. End each with a blank line."
                raise _malformed(path, number, problem)
        if tokens:
            words, tags = zip(*tokens, strict=True)
            examples.append(Example(words, tags))
    _checked_labels(path, examples)
    counts = Counter(tag for one in examples for tag in one.label)
    if once := [tag for tag, count in counts.items() if count == 1 and not _USUAL_TAG.fullmatch(tag)]:
        log.warning("%s: these tags occur once, and may be slips: %s.", path, ", ".join(once[:8]))
    return examples


def _conllu_token(path: Path, number: int, line: str, position: int) -> list[str]:
    """Its form and tag. A multiword token's range and an empty node are no words, and give nothing."""
    from conllu.exceptions import ParseException
    from conllu.parser import parse_line

    try:
        token = parse_line(line, ["id", "form", "lemma", "upos"])
        if isinstance(token["id"], tuple):
            return []
        if token["id"] == position:
            return [token["form"], token["upos"]]
    except (ParseException, KeyError):
        raise _malformed(path, number, "expected CoNLL-U's id, form, lemma and tag, between tabs.") from None
    raise _malformed(path, number, f"expected word {position}. Is a line, or a blank line, missing?")


def read_questions(path: Path, encoding: str, labelled: bool = True) -> list[Example]:
    """MCTest as JSON Lines."""
    examples = []
    for number, line in _lines(path, encoding):
        if not line:
            continue
        try:
            record = {key.lower(): value for key, value in json.loads(line).items()}
            # Cleaning removes a leak: in the Haitian files, only the right option has no space before it.
            story, question, *options = map(
                clean, [record["story"], record["question"], *record["choices"][:]]
            )
            label = str(record["label"]).strip().upper() if labelled else ""
            if not (isinstance(record["choices"], list) and 2 <= len(options) <= len(ascii_uppercase)):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            problem = "expected a JSON object with a story, a question, a list of choices and a label."
            raise _malformed(path, number, problem) from None
        letters = list(ascii_uppercase[: len(options)])
        if all(map(str.startswith, options, (f"{letter})" for letter in letters))):
            options = [option[2:].strip() for option in options]
        label = {str(index): letter for index, letter in enumerate(letters)}.get(label, label)
        if labelled and label not in letters:
            raise _malformed(path, number, f"the label is not from 0 to {len(letters) - 1}, or their letter.")
        if not all([story, question, *options]):
            raise _malformed(path, number, "the story, the question or a choice is blank.")
        if sum(map(len, [story, question, *options])) > MAX_STORY_CHARACTERS:
            raise _malformed(path, number, f"it is over the limit of {MAX_STORY_CHARACTERS:,} characters.")
        examples.append(Example((story, question), label, dict(zip(letters, options, strict=True))))
    return examples


def read_relations(path: Path, encoding: str, labelled: bool = True) -> list[Example]:
    """ZS-BERT's JSON, or a table. The examples have no candidates yet."""
    if suffix_of(path) == ".json":
        return _relations_from_json(path, encoding)
    examples = []
    for number, cells in _rows(path, encoding, "text", "subject", "object", *["relation"] * labelled):
        sentence, spans = cells[0], []
        for entity in cells[1:3]:
            # "Mexico" may also stand within "Mexico City", so a place of its own is preferred.
            found = [match.span() for match in re.finditer(re.escape(entity), sentence, re.IGNORECASE)]
            if not found:
                raise _malformed(path, number, f"the sentence does not have {entity[:40]!r}.", "row")
            spans.append(found)
        pairs = [(one, other) for one in spans[0][:20] for other in spans[1][:20]]
        apart = max(pairs, key=lambda pair: min(pair)[1] <= max(pair)[0])
        examples.append(Example(tuple(cells[:3]), _relation_name("".join(cells[3:])), spans=apart))
    return _checked_labels(path, examples)


def _relation_name(label: str) -> str:
    return label.upper() if re.fullmatch(r"[Pp]\d+", label) else label.lower()


def read_json(path: Path, encoding: str) -> Any:
    try:
        return json.loads(path.read_text(encoding).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise _malformed(path, error.lineno, f"not valid JSON: {error.msg}.") from None
    except (UnicodeError, LookupError, RecursionError) as error:
        raise CreoleMTError(f"{path} is not JSON in {encoding}: {error}.") from None


def _relations_from_json(path: Path, encoding: str) -> list[Example]:
    records, examples = read_json(path, encoding), []
    for number, record in enumerate(records if isinstance(records, list) else [records], 1):
        try:
            words, edges = list(map(clean, record["tokens"])), record["edgeSet"]
            starts, sentence = [0, *accumulate(len(word) + 1 for word in words)], " ".join(words)
            for edge in edges if isinstance(edges, list) else [edges]:
                sides = edge["left"], edge["right"]
                if min(map(min, sides)) < 0:
                    raise IndexError
                spans = tuple((starts[min(side)], starts[max(side) + 1] - 1) for side in sides)
                label = _relation_name(edge.get("kbID") or edge["triple"][-1])
                examples.append(
                    Example((sentence, *(sentence[slice(*one)] for one in spans)), label, spans=spans)
                )
        except (KeyError, TypeError, ValueError, IndexError, AttributeError):
            problem = (
                "expected `tokens`, and an `edgeSet` with word numbers `left` and `right`, and a `triple`."
            )
            raise _malformed(path, number, problem, "record") from None
    return _checked_labels(path, examples)


def read_properties(path: Path) -> dict[str, str]:
    """Wikidata's properties, as `name: description`, from the HTML table that lists them."""
    from lxml import html

    rows = html.fromstring(path.read_bytes(), parser=html.HTMLParser(encoding="utf-8")).iter("tr")
    cells = ([clean(cell.text_content()) for cell in row.iter("td")] for row in rows)
    return {row[0]: f"{row[1]}: {row[2]}" for row in cells if len(row) > 2}


def with_candidates(
    examples: Sequence[Example], relations: Sequence[str], descriptions: Mapping[str, str]
) -> list[Example]:
    options = {relation: descriptions.get(relation, relation) for relation in relations}
    return [one._replace(options=options) for one in examples]


def read_matching(path: Path, encoding: str) -> list[Example]:
    """CreoleVal's file of shuffled targets, or a table in which each source stands beside its target."""
    is_shuffled = not is_workbook(path) and any(
        "gold_id" in line.lower() for _, line in _lines(path, encoding)
    )
    if is_shuffled:
        rows = list(_shuffled_rows(path, encoding))
    else:
        table = enumerate(_rows(path, encoding, "source", "target"))
        rows = [(number, source, target, str(index)) for index, (number, (source, target)) in table]
    if len(rows) > MAX_MATCHING_ROWS:
        raise CreoleMTError(f"{path} has {len(rows):,} rows, over the limit of {MAX_MATCHING_ROWS:,}.")
    targets = {str(index): target for index, (_, _, target, _) in enumerate(rows)}
    for number, *_, gold in rows:
        if gold not in targets:
            raise _malformed(path, number, f"gold_id is not a row's number, from 0 to {len(rows) - 1}.")
    if blank := sum(not source for _, source, *_ in rows):
        log.info("%s: %d blank source(s) are kept and scored, as upstream has them.", path.name, blank)
    return [Example((source,), gold, targets) for _, source, _, gold in rows]


def _shuffled_rows(path: Path, encoding: str) -> Iterator[tuple[int, str, str, str]]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = (line.replace("\r", " ") + "\n" for line in each_raw_line(path, encoding))
    reader, header = csv.reader(lines, delimiter="\t", quotechar="|"), list[str]()
    names = ("source_sent", "target_sent", "gold_id")
    try:
        for cells in (list(map(clean, row)) for row in reader):
            if not header and set(names) <= set(map(str.lower, cells)):
                header = list(map(str.lower, cells))
            elif header and any(cells):
                if len(cells) != len(header):
                    raise csv.Error(f"{len(cells)} cells, where the header has {len(header)}")
                source, target, gold = (cells[header.index(name)] for name in names)
                yield reader.line_num, source, target, gold
    except csv.Error as error:
        raise _malformed(path, reader.line_num, f"{error}.") from None
    if not header:
        raise CreoleMTError(f"{path} has no header with {', '.join(names)}, between tabs.")
