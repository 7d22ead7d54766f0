"""Reading a user's own line-aligned files and tables into splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from creole_mt.data.catalogue import Source
from creole_mt.data.cleaning import Cleaner, quality_warnings
from creole_mt.data.corpus import Example, PreparedPair, spooled
from creole_mt.data.document_pairs import entry_pairs, is_bilingual, is_subtitles, subtitle_pairs
from creole_mt.data.splits import hold_out, remove_held_out_from_training
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.file_kinds import suffix_of
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean, each_aligned, readable_name

Files = tuple[Path] | tuple[Path, Path]  # a table, or the two sides


@dataclass(frozen=True)
class ReadOptions:
    """How the user's files are to be read."""

    licence: str
    encoding: str
    length_ratio: float
    src_column: str | None = None
    tgt_column: str | None = None

    def columns(self, pair: Pair) -> tuple[ColumnSpec, ColumnSpec]:
        return (
            ColumnSpec(pair.src, "src", argument("src_column"), self.src_column),
            ColumnSpec(pair.tgt, "tgt", argument("tgt_column"), self.tgt_column),
        )


def read_own_text(
    pair: Pair,
    files: Mapping[str, Sequence[Files]],
    sizes: Mapping[str, int | None],
    options: ReadOptions,
    training_only: Sequence[Path] = (),
) -> PreparedPair:
    """`files` has the training text and any official splits; the other splits are cut from it."""
    prepared, cleaner = PreparedPair(pair, []), Cleaner(options.length_ratio)

    def add(split: str, paths: Files) -> None:
        name = ", ".join(readable_name(path.name) for path in paths)
        prepared.sources += {Source(name, options.licence, "the user")} - {*prepared.sources}
        add_examples(prepared, split, _read_files(prepared, paths, name, options), cleaner)

    # These go first, so that a pair which another file repeats is kept as theirs.
    for path in training_only:
        add("train", (path,))
    never_held_out, prepared.splits["train"] = prepared.splits["train"], spooled()
    for split, sources in files.items():
        for paths in sources:
            add(split, paths)
    total = len(prepared.splits["train"])
    for split in ("test", "dev"):
        if split not in files:
            hold_out(prepared, split, sizes[split], total, never_held_out)
    for example in never_held_out:
        prepared.splits["train"].append(example)
    remove_held_out_from_training(prepared)
    return prepared


def add_examples(prepared: PreparedPair, split: str, examples: Iterable[Example], cleaner: Cleaner) -> None:
    for example in examples:
        # An official set stays whole, so that its scores are comparable.
        if split == "train" and (reason := cleaner.drop_reason(example)):
            prepared.drop(example, reason)
        else:
            prepared.splits[split].append(example)


def _read_files(prepared: PreparedPair, paths: Files, name: str, options: ReadOptions) -> Iterator[Example]:
    if len(paths) == 1 and is_bilingual(paths[0]):
        columns = options.src_column, options.tgt_column
        rows, unit = entry_pairs(prepared, paths[0], name, options.encoding, columns), "entry"
    elif len(paths) == 2 and any(map(is_subtitles, paths)):
        rows, unit = subtitle_pairs(prepared, paths, name, options.encoding), "cue"
    elif len(paths) == 1:
        rows, unit = _table_rows(prepared, paths[0], name, options), "row"
    else:
        rows, unit = _line_rows(prepared, paths, name, options.encoding), "line"
    return complete_pairs(prepared, rows, name, unit, " and ".join(map(str, paths)))


def complete_pairs(
    prepared: PreparedPair, rows: Iterable[Example], name: str, unit: str, where: str
) -> Iterator[Example]:
    """The rows with text on both sides. The others are counted, and doubts about the rest are noted."""
    complete, differ = spooled(), False
    for example in rows:
        differ = differ or example.src != example.tgt
        if example.src and example.tgt:
            complete.append(example)
        elif example.src or example.tgt:
            prepared.drop(example, "one side empty")
        else:
            prepared.dropped["both sides empty"] += 1
    if not complete:
        raise CreoleMTError(f"No {unit} of {where} has text on both sides.")
    if not differ:
        raise CreoleMTError(f"Both sides of {where} hold the same text, not its translation.")
    prepared.notes += quality_warnings(complete, prepared.pair, name, unit)
    return iter(complete)


def _line_rows(prepared: PreparedPair, paths: Sequence[Path], name: str, encoding: str) -> Iterator[Example]:
    lone_blanks = [0, 0]  # the first line that is blank on that side alone
    for line, (src, tgt) in enumerate(each_aligned(paths, encoding), 1):
        if bool(src) != bool(tgt):
            lone_blanks[bool(src)] = lone_blanks[bool(src)] or line
        yield Example(str(line), src, tgt, origin=name)
    # Stray blank lines at different places leave the counts equal and the lines between misaligned.
    if all(lone_blanks):
        prepared.notes.append(
            f"Line {lone_blanks[0]} is blank only in {paths[0].name} and line {lone_blanks[1]} only in "
            f"{paths[1].name}. Check that the lines between them still translate each other."
        )


def _table_rows(prepared: PreparedPair, path: Path, name: str, options: ReadOptions) -> Iterator[Example]:
    wanted = options.columns(prepared.pair)
    if suffix_of(path) == ".tmx":
        from creole_mt.data.tables.tmx import read_tmx

        for row in read_tmx(path, wanted, options.encoding):
            yield Example(str(row.number), row.text(0), row.text(1), origin=name)
        return
    for sheet in open_table(path, wanted, options.encoding).sheets:
        header, indices, _ = sheet.columns
        for code, index in zip(prepared.pair, indices, strict=True):
            prepared.columns.append((code, index + 1, header.text(index)))
        headings = [header.text(index).casefold() for index in indices]
        for row in sheet.rows():
            src, tgt = map(row.text, indices)
            example = Example(str(row.number), src, tgt, origin=name)
            as_headings = [src.casefold(), tgt.casefold()]
            if row.number < header.number and row.filled:
                title = " | ".join(filter(None, map(clean, row.cells)))
                prepared.drop(example._replace(src=title, tgt=""), "above the header")
            elif row.number <= header.number:
                continue
            elif all(headings) and as_headings in (headings, headings[::-1]):
                # Tables joined end to end need not have their columns in one order.
                indices = indices if as_headings == headings else indices[::-1]
                prepared.drop(example, "the header again")
            else:
                yield example
