"""Finding a table's header, and the columns that hold the text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from creole_mt.data.tables.labels import Labels, are_labels, find_labels, language_in
from creole_mt.data.tables.names import heads_languages, names_a_creole, names_any, names_language, names_role
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import relatives
from creole_mt.utils.text import clean

LABEL_ROWS = 40  # that show whether a column holds languages
_HEADER_ROWS = 20  # that are not empty: the header is among the first of them
CELL_ERRORS = frozenset(["#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"])


class Row(NamedTuple):
    number: int  # from 1, as the user's program shows it
    cells: list[str]

    def text(self, index: int) -> str:
        text = clean(self.cells[index]) if index < len(self.cells) else ""
        return "" if text in CELL_ERRORS else text

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class ColumnSpec(NamedTuple):
    """A column to find."""

    language: str
    role: str  # src or tgt; for scoring, hyp or ref
    option: str  # the flag or argument that names it, for messages; empty if there is none
    given: str | None = None  # that option's value: a heading, or a number from 1
    headings: tuple[str, ...] = ()  # in lower case, for a column that is known by these and by no language

    @property
    def given_index(self) -> int | None:
        """Its index from 0, if it was given by number."""
        if not (self.given and self.given.isascii() and self.given.isdigit() and len(self.given) < 9):
            return None
        if not int(self.given):
            raise CreoleMTError(f"{self.option} counts columns from 1.")
        return int(self.given) - 1


class Columns(NamedTuple):
    header: Row  # number 0 and no cells, if there is none
    indices: list[int]
    width: int

    def describe(self, wanted: Sequence[ColumnSpec]) -> str:
        return ", ".join(
            f"{one.language} is column {index + 1}"
            + (f" ({name})" if (name := self.header.text(index)) else "")
            for one, index in zip(wanted, self.indices, strict=True)
        )


def by_header(
    rows: Sequence[Row], wanted: Sequence[ColumnSpec], name: str, header_rows: int = _HEADER_ROWS
) -> Columns | None:
    """None if no row names the columns."""
    candidates = []
    for row in [row for row in rows if row.filled][:header_rows]:
        matches = [
            [
                index
                for index in _matches(row, one, wanted, rows)
                if (one.given or not _is_numbering(row, index, rows))
                and not _is_label(row, index, wanted, rows)
            ]
            for one in wanted
        ]
        named = [found for found, one in zip(matches, wanted, strict=True) if one.given_index is None]
        if all(named or matches) and (len(wanted) == 1 or len(set().union(*matches)) > 1 or len(named) < 2):
            candidates.append((row, matches))
    if not candidates:
        return None
    # A title may name a language too, but has fewer cells.
    row, matches = max(candidates, key=lambda found: found[0].filled)
    indices = []
    for one, found in zip(wanted, matches, strict=True):
        if one.given_index is None and len(found) > 1:
            choices = " and ".join(f"{index + 1} ({row.text(index)})" for index in found)
            advice = f"Give {one.option}" if one.option else "Change the heading of one"
            raise CreoleMTError(f"{name}: columns {choices} could each be {one.language}. {advice}.")
        indices.append(found[0] if one.given_index is None else one.given_index)
    # A column that is given by number may have no heading.
    width = max(len(row.cells), min(max(indices) + 1, max(len(one.cells) for one in rows)))
    return _checked(Columns(row, indices, width), wanted, name)


def _is_numbering(header: Row, index: int, rows: Sequence[Row]) -> bool:
    """`id` and `no` are the codes of Indonesian and Norwegian too."""
    if header.text(index).lower() not in ("id", "no"):
        return False
    below = [text for row in rows[rows.index(header) + 1 :] if (text := row.text(index))]
    return 2 * sum(text[-1].isdigit() for text in below) > len(below)


def _is_label(row: Row, index: int, wanted: Sequence[ColumnSpec], rows: Sequence[Row]) -> bool:
    """Whether a cell gives its own row's language, as the others in its column do, and so is no heading."""
    if not _names_any(row.text(index), wanted):
        return False
    place = rows.index(row)
    cells = [one.text(index) for one in rows[place + 1 : place + 1 + LABEL_ROWS]]
    if any(cells):
        return are_labels(cells, _codes(wanted))
    return any(heads_languages(text := one.text(index)) or _names_any(text, wanted) for one in rows[:place])


def labels_of(header: Row, rows: Sequence[Row], wanted: Sequence[ColumnSpec]) -> Labels:
    start = rows.index(header) + 1 if header in rows else 0
    headings, *below = (list(map(clean, row.cells)) for row in (header, *rows[start : start + LABEL_ROWS]))
    return find_labels(headings, below, _codes(wanted))


def _labelled_as(one: ColumnSpec, labels: Labels, row: Row) -> list[int]:
    """The columns of text that this row gives as in the language."""
    found = [
        index for index, label in labels.of_text.items() if names_language(row.text(label), one.language)
    ]
    return [found[one.role == "tgt"]] if len(found) == 2 else found


def _matches(row: Row, one: ColumnSpec, wanted: Sequence[ColumnSpec], rows: Sequence[Row]) -> list[int]:
    def where(test: Callable[[str], bool]) -> list[int]:
        return [index for index, cell in enumerate(row.cells) if cell and test(clean(cell))]

    if one.headings:
        return where(lambda cell: cell.casefold().replace(" ", "_") in one.headings)
    if one.given and one.given_index is None:
        return where(lambda cell: cell.casefold() == clean(one.given or "").casefold())
    if found := where(lambda cell: names_language(cell, one.language)):
        return found
    if [other for other in wanted if relatives(other.language)] == [one] and (found := where(names_a_creole)):
        return found
    # "Source" and "target" will do only where nothing says that the rows are in other languages.
    if where(lambda cell: heads_languages(cell) or names_role(cell, "src") or names_role(cell, "tgt")):
        labels = labels_of(row, rows, wanted)
        # A lone text beside a lone label is in whichever language the user has said.
        if labels.columns and (len(wanted) > 1 or labels.of_text or where(heads_languages)):
            below = next((other for other in rows[rows.index(row) + 1 :] if other.filled), row)
            return _labelled_as(one, labels, below)
    roles = where(lambda cell: names_role(cell, one.role) and not _names_any(cell, wanted))
    return roles if len(wanted) == 1 or not where(lambda cell: _names_any(cell, wanted)) else []


def _codes(wanted: Sequence[ColumnSpec]) -> tuple[str, ...]:
    return tuple(one.language for one in wanted)


def _names_any(cell: str, wanted: Sequence[ColumnSpec]) -> bool:
    return names_any(cell, _codes(wanted))


def by_position(rows: Sequence[Row], wanted: Sequence[ColumnSpec], name: str) -> Columns:
    """For a table with no header: the columns that numbers or labels give, or the only ones with words."""
    rows = [row for row in rows if row.filled]
    if not rows:
        raise CreoleMTError(f"{name} has no text.")
    # The commonest, since a stray separator makes a row wider and a missing cell makes it narrower.
    width = max(Counter(len(row.cells) for row in rows).items(), key=lambda entry: entry[::-1])[0]
    first = max(rows[:_HEADER_ROWS], key=lambda row: min(row.filled, width))
    labels = labels_of(Row(0, []), rows[rows.index(first) :], wanted)
    naming = {index for index, cell in enumerate(first.cells) if _names_any(clean(cell), wanted)} - {
        *labels.columns
    }
    given = [one.given_index for one in wanted if one.given_index is not None]
    if len(given) == len(wanted):
        if max(given) >= (most := max(len(row.cells) for row in rows)):
            raise CreoleMTError(f"{name} has {most} column(s), so there is no column {max(given) + 1}.")
        header = first if first is rows[0] and naming & {*given} else Row(0, [])
        return _checked(Columns(header, given, max(width, max(given) + 1)), wanted, name)
    if labels.columns:
        text_columns = [index for one in wanted for index in _labelled_as(one, labels, first)]
    else:
        text_columns = [
            index for index in range(width) if any(any(map(str.isalpha, row.text(index))) for row in rows)
        ]
    if len(text_columns) != len(wanted) or naming or any(one.given or one.headings for one in wanted):
        sought = " and ".join(
            one.given if one.given and one.given_index is None else one.language for one in wanted
        )
        shown = " | ".join(clean(cell)[:30] for cell in first.cells[:8])
        options = " and ".join(one.option for one in wanted if one.option)
        advice = f"Add one, or give {options} a heading or a column number." if options else "Add one."
        if wanted[0].headings:
            advice = "Give the columns those headings."
        raise CreoleMTError(f"{name}: no header names {sought}. Row {first.number} is: {shown}\n{advice}")
    return Columns(Row(0, []), text_columns, width)


def in_one_direction(
    rows: Iterable[Row], columns: Columns, labels: Labels, wanted: Sequence[ColumnSpec], name: str
) -> Iterator[Row]:
    """The rows, unless one says that its text is in another language than its column is taken for."""
    sides = [
        (one.language, index, labels.of_text[index])
        for one, index in zip(wanted, columns.indices, strict=True)
        if index in labels.of_text and one.role in ("src", "tgt")
    ]
    accepted: dict[int, set[str]] = {index: set() for _, index, _ in sides}
    for row in rows:
        for language, index, label_index in sides if row.number > columns.header.number else ():
            label = row.text(label_index)
            if label in {"", columns.header.text(label_index), *accepted[index]} or not row.text(index):
                continue
            # The user may have chosen columns whose label is unknown here. Then it has only to stay the same.
            is_wanted = names_language(language_in(label), language) or names_a_creole(label)
            if not is_wanted and (accepted[index] or _names_any(language_in(label), wanted)):
                raise CreoleMTError(
                    f"{name}, row {row.number}: column {index + 1} is read as {language}, but the row says "
                    f"that it is {label[:30]}. Save each direction's rows as a table of their own."
                )
            accepted[index].add(label)
        yield row


def _checked(columns: Columns, wanted: Sequence[ColumnSpec], name: str) -> Columns:
    if len(set(columns.indices)) < len(wanted):
        options = " and ".join(one.option or one.language for one in wanted)
        raise CreoleMTError(f"{name}: one column cannot be both sides. Give {options} different columns.")
    if max(columns.indices) >= columns.width:
        raise CreoleMTError(
            f"{name} has {columns.width} column(s), so there is no column {max(columns.indices) + 1}."
        )
    return columns
