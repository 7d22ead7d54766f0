"""Parallel text from documents: the entries of PO and XLIFF, and two subtitle files aligned by time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.documents.base import BilingualDocument, Entry
from creole_mt.documents.formats import open_document
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.file_kinds import document_format
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

if TYPE_CHECKING:
    from creole_mt.documents.subtitles import Cue

MIN_OVERLAP = 0.6  # of the time that either side's cues are shown, both must be shown for this much
MAX_CUES = 3  # on one side of a pair

_SIDES = {"msgid": 0, "source": 0, "1": 0, "msgstr": 1, "target": 1, "2": 1}


def is_bilingual(path: Path) -> bool:
    return document_format(path) in ("gettext PO", "XLIFF")


def is_subtitles(path: Path) -> bool:
    return document_format(path) in ("SRT", "WebVTT")


def entry_pairs(
    prepared: PreparedPair,
    path: Path,
    name: str,
    encoding: str,
    columns: tuple[str | None, str | None] | None,
) -> Iterator[Example]:
    """Finished translations only. `columns` say which side is which, where the file does not.

    They are None for a caller that has no such options.
    """
    document = open_document(path, encoding)
    assert isinstance(document, BilingualDocument)
    entries, pair, given = list(document.entries()), prepared.pair, _given_side(path, columns or (None, None))
    sides = [_source_side(entry, pair) if given is None else given for entry in entries]
    if entries and all(side is None for side in sides):
        source, target = (language or "an unnamed language" for language in entries[0][-2:])
        first, second = ("msgid", "msgstr") if document_format(path) == "gettext PO" else ("source", "target")
        advice = (
            f" If it holds those two, give {argument('src_column', first)} or "
            f"{argument('src_column', second)} for the side in {pair.src}."
        )
        raise CreoleMTError(
            f"{path} goes from {source} into {target}, which does not tell {pair.src} from {pair.tgt}."
            + (advice if columns else "")
        )
    finished = 0
    for number, (entry, side) in enumerate(zip(entries, sides, strict=True), 1):
        src, tgt = map(clean, (entry.target, entry.source) if side else (entry.source, entry.target))
        example = Example(str(number), src, tgt, origin=name)
        if side is None:
            prepared.drop(example, "in other languages")
        elif not clean(entry.target):
            prepared.drop(example, "untranslated")
        elif entry.needs_review:
            prepared.drop(example, "fuzzy or needing review")
        else:
            finished += 1
            yield example
    if not finished:
        raise CreoleMTError(
            f"{path} has no finished translation: its {len(entries)} entries are untranslated, fuzzy or "
            "marked as needing review."
        )


def _given_side(path: Path, columns: tuple[str | None, str | None]) -> int | None:
    """The side that the caller says is the pair's source: 0 for the file's source, 1 for its target."""
    sides = set()
    for flipped, (option, column) in enumerate(zip(("src_column", "tgt_column"), columns, strict=True)):
        if column and column.lower() not in _SIDES:
            raise CreoleMTError(f"For {path}, {argument(option)} is msgid, msgstr, source or target.")
        if column:
            sides.add(_SIDES[column.lower()] ^ flipped)
    if len(sides) > 1:
        raise CreoleMTError(f"{argument('src_column')} and {argument('tgt_column')} name one side of {path}.")
    return sides.pop() if sides else None


def _source_side(entry: Entry, pair: Pair) -> int | None:
    """The same, by the file's languages. A PO file seldom names its source, which by custom is English."""
    source, target = entry.source_language, entry.target_language
    if source is None and target in pair and "eng" in pair:
        source = pair.src if target == pair.tgt else pair.tgt
    return 0 if (source, target) == pair else 1 if (target, source) == pair else None


def subtitle_pairs(
    prepared: PreparedPair, paths: Sequence[Path], name: str, encoding: str
) -> Iterator[Example]:
    """Cues that are shown together. Those of one side are joined where the other has one for several."""
    from creole_mt.documents.subtitles import Subtitles

    if not all(map(is_subtitles, paths)):
        raise CreoleMTError(f"{' and '.join(map(str, paths))} must both be subtitles, to be paired by time.")
    sides = []
    for path in paths:
        document = open_document(path, encoding)
        assert isinstance(document, Subtitles)
        sides.append(sorted((cue for cue in document.cues if cue.text), key=lambda cue: cue.start))
    paired = [0, 0]
    for number, (left, right) in enumerate(group_by_time(*sides), 1):
        src, tgt = (" ".join(cue.text for cue in cues) for cues in (left, right))
        example = Example(str(number), src, tgt, origin=name)
        if _is_pair(left, right):
            paired = [paired[0] + len(left), paired[1] + len(right)]
            yield example
        else:
            prepared.drop(example, "cue with no partner in time", len(left) + len(right))
    # Where the timing differs, the few cues that meet do so by chance.
    if all(2 * count < len(cues) for count, cues in zip(paired, sides, strict=True)):
        raise CreoleMTError(
            f"Only {paired[0]} of the {len(sides[0])} cues of {paths[0]} are shown with one of {paths[1]}. "
            "Synchronise the two in a subtitle editor first."
        )


def group_by_time(left: Sequence["Cue"], right: Sequence["Cue"]) -> Iterator[tuple[list["Cue"], list["Cue"]]]:
    """Chains of cues, in which each shares half of its own or its neighbour's time with the other side."""
    numbered: list[tuple[int, int, Cue]] = []
    longest: list[Cue | None] = [None, None]  # each side's cue that ends last, in the present group
    group = 0
    for cue, side in sorted(
        [(cue, side) for side, cues in enumerate((left, right)) for cue in cues], key=lambda one: one[0].start
    ):
        other = longest[1 - side]
        shorter = min(cue.end - cue.start, other.end - other.start) if other else 0
        if other is None or 2 * (min(cue.end, other.end) - cue.start) < shorter:
            group, longest = group + 1, [None, None]
        if (own := longest[side]) is None or cue.end > own.end:
            longest[side] = cue
        numbered.append((group, side, cue))
    for _, members in groupby(numbered, lambda one: one[0]):
        cues: tuple[list[Cue], list[Cue]] = [], []
        for _, side, cue in members:
            cues[side].append(cue)
        yield cues


def _is_pair(left: Sequence["Cue"], right: Sequence["Cue"]) -> bool:
    if not (0 < len(left) <= MAX_CUES and 0 < len(right) <= MAX_CUES):
        return False
    starts, ends = [left[0].start, right[0].start], [max(cue.end for cue in cues) for cues in (left, right)]
    return min(ends) - max(starts) >= MIN_OVERLAP * (max(ends) - min(starts))
