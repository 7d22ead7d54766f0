"""The file formats, but for tags. A malformed line is an error that names its file and number."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import read_verses
from creole_mt.tasks.understanding.examples import Example, each_label
from creole_mt.utils.file_kinds import is_workbook, suffix_of
from creole_mt.utils.text import MAX_LINE_CHARACTERS, clean, each_raw_line

log = logging.getLogger(__name__)

MAX_LABELS = 500
MAX_MATCHING_ROWS = 10_000  # every source is compared with every target
MAX_STORY_CHARACTERS = 50_000
_PROPERTY = r"P\d+"  # an id in Wikidata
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


def malformed(path: Path, number: int, problem: str, unit: str = "line") -> CreoleMTError:
    return CreoleMTError(f"{path}, {unit} {number}: {problem}")


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    if is_workbook(path):
        raise CreoleMTError(f"{path} is a workbook. Save this task's file as text.")
    return enumerate((line.replace("\ufeff", "").strip("\r ") for line in each_raw_line(path, encoding)), 1)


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
                raise malformed(path, row.number, f"it has no {names[cells.index('')]}.", "row")
            else:
                blank += 1
    if blank:
        log.warning("%s: leaving out %d row(s) with no text.", path, blank)


def checked_labels(path: Path, examples: list[Example], usual: str = "") -> list[Example]:
    """A mistyped label would be a class of its own. `usual` is a pattern of labels that are surely right."""
    counts = Counter(label for one in examples for label in each_label(one))
    if len(counts) > MAX_LABELS:
        raise CreoleMTError(
            f"{path} has {len(counts):,} different labels, over the limit of {MAX_LABELS}. "
            "Are its columns the wrong way round?"
        )
    once = [label for label, count in counts.items() if count == 1 and not re.fullmatch(usual, label)]
    if once and len(once) < len(counts):
        log.warning(
            "%s: these labels occur once, and may be slips: %s.", path, ", ".join(map(repr, once[:8]))
        )
    return examples


def _class_name(label: str) -> str:
    """A spreadsheet may write 1 as 1.0, and keep -1 as text with an apostrophe."""
    if re.fullmatch(_PROPERTY, label.upper()):
        return label.upper()
    return re.sub(r"^'?(-?\d+)(\.0+)?$", r"\1", label.lower())


def read_sentiment(path: Path, encoding: str) -> list[Example]:
    rows = _rows(path, encoding, "text", "label")
    return checked_labels(path, [Example((text,), _class_name(label)) for _, (text, label) in rows])


def read_inference(path: Path, encoding: str, labelled: bool = True) -> list[Example]:
    rows = _rows(path, encoding, "premise", "hypothesis", *["label"] * labelled)
    return checked_labels(
        path, [Example(tuple(cells[:2]), _class_name("".join(cells[2:]))) for _, cells in rows]
    )


def read_topics(path: Path, encoding: str) -> list[Example]:
    return [Example((verse.text,), verse.topic) for verse in read_verses(path, encoding)]


def read_questions(path: Path, encoding: str, labelled: bool = True) -> list[Example]:
    """MCTest as JSON Lines."""
    examples = []
    for number, line in numbered_lines(path, encoding):
        if not line.strip():
            continue
        try:
            record = {key.lower(): value for key, value in json.loads(line).items()}
            # Cleaning removes a leak: in the Haitian files, only the right option has no space before it.
            story, question, *options = map(
                clean, [record["story"], record["question"], *record["choices"][:]]
            )
            label = _class_name(str(record["label"]).strip()).upper() if labelled else ""
            if not (isinstance(record["choices"], list) and 2 <= len(options) <= len(ascii_uppercase)):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            problem = (
                "expected a JSON object with a story, a question, choices (a list of strings) and a label."
            )
            raise malformed(path, number, problem) from None
        letters = list(ascii_uppercase[: len(options)])
        if all(map(str.startswith, options, (f"{letter})" for letter in letters))):
            options = [option[2:].strip() for option in options]
        label = {str(index): letter for index, letter in enumerate(letters)}.get(label, label)
        if labelled and label not in letters:
            raise malformed(path, number, f"the label is not from 0 to {len(letters) - 1}, or their letter.")
        if not all([story, question, *options]):
            raise malformed(path, number, "the story, the question or a choice is blank.")
        if sum(map(len, [story, question, *options])) > MAX_STORY_CHARACTERS:
            raise malformed(path, number, f"it is over the limit of {MAX_STORY_CHARACTERS:,} characters.")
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
            pattern = re.sub("['’]", "['’]", re.escape(entity))
            found = [match.span() for match in re.finditer(rf"(?<!\w){pattern}(?!\w)", sentence, re.I)]
            found = found or [match.span() for match in re.finditer(pattern, sentence, re.I)]
            if not found:
                raise malformed(path, number, f"the sentence does not have {entity[:40]!r}.", "row")
            spans.append(found)
        # "Mexico" may also stand within "Mexico City", so a place of its own is preferred.
        pairs = [(one, other) for one in spans[0][:20] for other in spans[1][:20]]
        apart = max(pairs, key=lambda pair: min(pair)[1] <= max(pair)[0])
        examples.append(Example(tuple(cells[:3]), _class_name("".join(cells[3:])), spans=apart))
    return checked_labels(path, examples, _PROPERTY)


def read_json(path: Path, encoding: str) -> Any:
    try:
        return json.loads(path.read_text(encoding).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise malformed(path, error.lineno, f"not valid JSON: {error.msg}.") from None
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
                label = _class_name(edge.get("kbID") or edge["triple"][-1])
                examples.append(
                    Example((sentence, *(sentence[slice(*one)] for one in spans)), label, spans=spans)
                )
        except (KeyError, TypeError, ValueError, IndexError, AttributeError):
            problem = (
                "expected `tokens`, and an `edgeSet` with word numbers `left` and `right`, and a `triple`."
            )
            raise malformed(path, number, problem, "record") from None
    return checked_labels(path, examples, _PROPERTY)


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
        "gold_id" in line.lower() for _, line in numbered_lines(path, encoding)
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
            raise malformed(path, number, f"gold_id is not a row's number, from 0 to {len(rows) - 1}.")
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
        raise malformed(path, reader.line_num, f"{error}.") from None
    if not header:
        raise CreoleMTError(f"{path} has no header with {', '.join(names)}, between tabs.")
