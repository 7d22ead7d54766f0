"""Finding a table's header, and the columns that hold the text."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from creole_mt.data.tables.names import names_a_creole, names_language, names_role, words_of
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import relatives
from creole_mt.utils.text import clean

_HEADER_ROWS = 20  # that are not empty: the header is among the first of them
CELL_ERRORS = frozenset(["#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"])
_USUAL_PARTNERS = ("eng", "fra", "spa", "por", "nld", "hat")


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
    role: str  # src or tgt
    option: str  # the flag or argument that names it, for messages; empty if there is none
    given: str | None = None  # that option's value: a heading, or a number from 1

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


def by_header(rows: Sequence[Row], wanted: Sequence[ColumnSpec], name: str) -> Columns | None:
    """None if no row names the columns."""
    candidates = []
    for row in [row for row in rows if row.filled][:_HEADER_ROWS]:
        matches = [
            [
                index
                for index in _matches(row, one, wanted)
                if one.given or not _is_numbering(row, index, rows)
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


def _matches(row: Row, one: ColumnSpec, wanted: Sequence[ColumnSpec]) -> list[int]:
    def where(test: Callable[[str], bool]) -> list[int]:
        return [index for index, cell in enumerate(row.cells) if cell and test(clean(cell))]

    if one.given and one.given_index is None:
        return where(lambda cell: cell.casefold() == clean(one.given or "").casefold())
    if found := where(lambda cell: names_language(cell, one.language)):
        return found
    if [other for other in wanted if relatives(other.language)] == [one] and (found := where(names_a_creole)):
        return found
    # "Source" and "target" will do only where nothing says that the rows are in other languages.
    if where(lambda cell: bool({"lang", "language"} & set(words_of(cell[:80])))):
        return []
    roles = where(lambda cell: names_role(cell, one.role) and not _names_any(cell, wanted))
    return roles if len(wanted) == 1 or not where(lambda cell: _names_any(cell, wanted)) else []


def _names_any(cell: str, wanted: Sequence[ColumnSpec]) -> bool:
    codes = {*_USUAL_PARTNERS, *(one.language for one in wanted)}
    return names_a_creole(cell) or any(names_language(cell, code) for code in codes)


def by_position(rows: Sequence[Row], wanted: Sequence[ColumnSpec], name: str) -> Columns:
    """For a table with no header: the columns given by number, or else the only ones with words."""
    rows = [row for row in rows if row.filled]
    if not rows:
        raise CreoleMTError(f"{name} has no text.")
    # The commonest, since a stray separator makes a row wider and a missing cell makes it narrower.
    width = max(Counter(len(row.cells) for row in rows).items(), key=lambda entry: entry[::-1])[0]
    given = [one.given_index for one in wanted if one.given_index is not None]
    if len(given) == len(wanted):
        if max(given) >= (most := max(len(row.cells) for row in rows)):
            raise CreoleMTError(f"{name} has {most} column(s), so there is no column {max(given) + 1}.")
        return _checked(Columns(Row(0, []), given, max(width, max(given) + 1)), wanted, name)
    first = max(rows[:_HEADER_ROWS], key=lambda row: min(row.filled, width))
    text_columns = [
        index for index in range(width) if any(any(map(str.isalpha, row.text(index))) for row in rows)
    ]
    is_header = any(_names_any(clean(cell), wanted) for cell in first.cells)
    if len(text_columns) != len(wanted) or is_header or any(one.given for one in wanted):
        sought = " and ".join(
            one.given if one.given and one.given_index is None else one.language for one in wanted
        )
        shown = " | ".join(clean(cell)[:30] for cell in first.cells[:8])
        options = " and ".join(one.option for one in wanted if one.option)
        advice = f"Add one, or give {options} a heading or a column number." if options else "Add one."
        raise CreoleMTError(f"{name}: no header names {sought}. Row {first.number} is: {shown}\n{advice}")
    return Columns(Row(0, []), text_columns, width)


def _checked(columns: Columns, wanted: Sequence[ColumnSpec], name: str) -> Columns:
    if len(set(columns.indices)) < len(wanted):
        options = " and ".join(one.option or one.language for one in wanted)
        raise CreoleMTError(f"{name}: one column cannot be both sides. Give {options} different columns.")
    if max(columns.indices) >= columns.width:
        raise CreoleMTError(
            f"{name} has {columns.width} column(s), so there is no column {max(columns.indices) + 1}."
        )
    return columns
