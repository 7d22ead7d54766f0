"""The Taxi1500 folder: three tables of labelled verses and, from `project`, the rest of the Bible."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from creole_mt.data.corpus import SPLITS
from creole_mt.data.tables.columns import CELL_ERRORS
from creole_mt.data.tables.delimited import SEPARATORS, escaped, unescaped
from creole_mt.errors import CreoleMTError
from creole_mt.utils.storage import interpreting, read_record, write_folder, write_record
from creole_mt.utils.text import MAX_LINE_CHARACTERS, clean, read_lines, read_raw_lines, write_lines

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
TOPICS = ("Description", "Faith", "Grace", "Recommendation", "Sin", "Violence")
UNLABELLED = "unlabelled.jsonl"
_MAX_VERSES = 10_000  # in a table: more than a New Testament has
_RECORD = "taxi.json"
_QUOTED = re.compile(r'\s*"(?:[^"]|"")*"\s*')


class Verse(NamedTuple):
    id: str  # BBCCCVVV
    topic: str
    text: str


@dataclass
class Benchmark:
    language: str | None
    splits: Mapping[str, Sequence[Verse]]
    unlabelled: Mapping[str, str]  # the Bible's other verses, by reference

    def bible(self) -> list[str]:
        """All of its text but the dev and test verses."""
        return [*self.unlabelled.values(), *(verse.text for verse in self.splits["train"])]


def write_benchmark(folder: Path, benchmark: Benchmark, facts: Mapping[str, Any]) -> bool:
    """False if the folder holds just this already."""

    def fill(empty: Path) -> None:
        for split, verses in benchmark.splits.items():
            rows = (f"{id}\t{topic}\t{escaped(text)}" for id, topic, text in verses)
            write_lines(empty / f"{split}.tsv", rows)
        others = benchmark.unlabelled.items()
        write_lines(empty / UNLABELLED, (json.dumps(one, ensure_ascii=False) for one in others))
        write_record(empty / _RECORD, "taxi1500", FORMAT_VERSION, {"language": benchmark.language, **facts})

    return write_folder(folder, fill)


def read_benchmark(folder: Path, encoding: str, language: str | None = None) -> Benchmark:
    if missing := [f"{split}.tsv" for split in SPLITS if not (folder / f"{split}.tsv").is_file()]:
        raise CreoleMTError(
            f"{folder} has no {missing[0]}. Give a folder with train.tsv, dev.tsv and test.tsv, "
            "by those names, as `creole-mt taxi project` makes it."
        )
    record = read_record(folder / _RECORD, "taxi1500", FORMAT_VERSION) if (folder / _RECORD).exists() else {}
    splits = {split: read_verses(folder / f"{split}.tsv", encoding) for split in SPLITS}
    (id, count), *_ = Counter(verse.id for verses in splits.values() for verse in verses).most_common(1)
    if count > 1:
        raise CreoleMTError(f"{folder} has verse {id} {count} times. A verse belongs to one split, once.")
    with interpreting(folder / UNLABELLED):
        lines = read_lines(folder / UNLABELLED) if (folder / UNLABELLED).exists() else []
        unlabelled = {str(verse): str(text) for verse, text in map(json.loads, filter(None, lines))}
    language = language or record.get("language")
    return Benchmark(language and str(language), splits, unlabelled)


def read_verses(path: Path, encoding: str) -> list[Verse]:
    """Cells are known by what they hold, so a header is not needed, and the columns may be in any order."""
    verses, blank, text_columns = list[Verse](), 0, set[int]()
    for number, row in _rows(path, encoding):
        cells = [cell for cell in row if cell and cell not in CELL_ERRORS]
        ids = [cell for cell in cells if cell.isdecimal()]
        topics = [cell.title() for cell in cells if cell.title() in TOPICS]
        texts = [cell for cell in cells if not cell.isdecimal() and cell.title() not in TOPICS]
        if len(ids) == len(topics) == 1 and len(texts) < 2:
            verses += [Verse(ids[0], topics[0], unescaped(text)) for text in texts]
            blank += not texts
            text_columns.update(map(row.index, texts))
            if len(text_columns) > 1:
                raise CreoleMTError(
                    f"{path}, line {number}: its text is in another column than that of the lines above. "
                    "Keep three columns, without notes."
                )
        elif verses or topics or any(re.search(r"\d{7}", cell) for cell in cells) or (ids and len(cells) > 2):
            raise CreoleMTError(
                f"{path}, line {number}: expected a verse id, a topic and text, in three columns, but found "
                f"{' | '.join(cell[:30] for cell in cells[:5])}\nAn id is digits alone, a verse is on one "
                f"line, and the topics are {', '.join(TOPICS)}."
            )
        else:
            log.info("%s: line %d is taken for a heading.", path, number)
    if not verses:
        raise CreoleMTError(f"{path} has no lines of the form: verse id TAB topic TAB text.")
    if len(verses) > _MAX_VERSES:
        raise CreoleMTError(f"{path} has {len(verses):,} verses, over the limit of {_MAX_VERSES:,}.")
    if blank:
        log.warning("%s: leaving out %d verse(s) with no text.", path, blank)
    return verses


def _rows(path: Path, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, whether as we wrote them or as a spreadsheet saves them."""
    lines = [
        line.replace("\ufeff", "").replace("\r", " ").rstrip() for line in read_raw_lines(path, encoding)
    ]
    separator = max(
        SEPARATORS,
        key=lambda mark: sum(
            cell.strip('" ').title() in TOPICS for line in lines for cell in line.split(mark)
        ),
    )
    # A spreadsheet quotes every cell that has a quotation mark, but a line typed in later may not.
    marked = [bool(_QUOTED.fullmatch(cell)) for line in lines for cell in line.split("\t") if '"' in cell]
    quoted = separator != "\t" or 2 * sum(marked) >= len(marked)
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    for number, line in enumerate(lines, 1):
        try:
            (row,) = csv.reader(
                [line],
                delimiter=separator,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                strict=True,
                skipinitialspace=True,
            )
        except csv.Error as error:
            raise CreoleMTError(f"{path}, line {number}: {error}. Is a quotation mark left open?") from None
        if any(cells := list(map(clean, row))):
            yield number, cells
