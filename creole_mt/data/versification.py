"""Versification: mapping a Bible's verses to eBible's lines, numbered as in the original languages."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from machine.scripture import ALL_BOOK_IDS, ORIGINAL_VERSIFICATION, VerseRef

from creole_mt.data.bible import RANGE, UNDRAFTED, is_drafted
from creole_mt.data.corpus import Example, PreparedPair

# 4, 4b or 4-6, with the marks that right-to-left text puts around the dash.
_NUMBER = re.compile(r"(\d{1,3})([a-z]?)(?:\u200f?[-–]\u200f?(\d{1,3})([a-z]?))?\.?")
# Warnings are stored in the corpus, so they read the same whoever makes it.
_VERSIFICATION_ADVICE = "If it follows another, give --versification."


class Verse(NamedTuple):
    """As the Bible itself numbers it."""

    book: str
    chapter: str
    number: str
    text: str
    fault: str = ""  # in its markup, which has cut or garbled the text

    def __str__(self) -> str:
        return f"{self.book} {self.chapter}:{self.number}"


def map_verses(
    verses: Sequence[Verse], versification: Any, references: Sequence[str], prepared: PreparedPair, side: str
) -> list[str]:
    """A line for each reference. Verses that cannot be placed are dropped from `prepared`, on this side."""
    line_of = {reference: line for line, reference in enumerate(references)}

    def drop(verse: Verse, reason: str) -> None:
        prepared.drop(Example(str(verse), *((verse.text, "") if side == "src" else ("", verse.text))), reason)

    numbered = [verse for verse in verses if not _reference_fault(verse)]  # with or without usable text
    verses = _without_faults(verses, drop, prepared.notes)
    label_counts = Counter(label for verse in verses for label in _labels(verse))
    # Past a chapter's end, a verse that is not moved would land on one that is: all are then misaligned.
    bad_chapters = {verse[:2] for verse in numbered if _overruns(verse, versification)}
    bad_chapters &= {
        verse[:2] for verse in numbered if verse[:2] in bad_chapters and _moves(verse, versification)
    }
    texts, merged, unplaced = defaultdict(list), set[int](), []
    for verse in verses:
        lines = sorted({line_of.get(one, -1) for one in _original_references(verse, versification)})
        if not lines or lines[0] < 0 or lines[-1] - lines[0] >= len(lines) or verse[:2] in bad_chapters:
            drop(verse, "verse that does not fit the versification")
            unplaced.append(str(verse))
        elif any(label_counts[label] > 1 for label in _labels(verse)):
            drop(verse, "verse number that comes twice")
        else:
            texts[lines[0]].append(verse.text)
            merged.update(lines[1:])
    if unplaced:
        prepared.notes.append(
            f"The {versification.name.partition('-')[0]} versification has no place for {len(unplaced):,} "
            f"verse(s), such as {', '.join(unplaced[:5])}. {_VERSIFICATION_ADVICE}"
        )
    for line in sorted(merged, reverse=True):
        texts[line - 1] += texts.pop(line, [])
    has_number = {one for verse in numbered for one in _original_references(verse, versification)}
    return [
        RANGE if line in merged else " ".join(texts[line]) or (UNDRAFTED if reference in has_number else "")
        for line, reference in enumerate(references)
    ]


def _without_faults(
    verses: Sequence[Verse], drop: Callable[[Verse, str], None], notes: list[str]
) -> list[Verse]:
    """The verses that have text, but for those that no versification would mend."""
    faults = [
        (verse, verse.fault or _reference_fault(verse))
        for verse in verses
        if verse.fault or is_drafted(verse.text)
    ]
    # With 4a gone, 4b would pass for the whole of verse 4.
    spoilt = {label[:3]: fault for verse, fault in faults if fault for label in _labels(verse)}
    kept, examples = [], defaultdict(list)
    for verse, own in faults:
        if fault := own or next(filter(None, (spoilt.get(label[:3]) for label in _labels(verse))), ""):
            drop(verse, "verse with faulty markup")
            examples[fault].append(str(verse))
        else:
            kept.append(verse)
    notes += [
        f"Left out {len(found):,} verse(s), such as {', '.join(found[:5])}: {fault}."
        for fault, found in examples.items()
    ]
    return kept


def _reference_fault(verse: Verse) -> str:
    if verse.book not in ALL_BOOK_IDS:
        return f"{verse.book} is not a known book code"
    if not (re.fullmatch(r"\d{1,3}", verse.chapter) and _numbers(verse)[0]):
        return "the chapter or verse number is not like 4, 4b or 4-6"
    return ""


def _numbers(verse: Verse) -> tuple[range, str, str]:
    """Its verse numbers, and the letters of the first and last. A list such as 4,5 must have no gap."""
    parts = [_NUMBER.fullmatch(part) for part in verse.number.split(",")]
    spans = [(int(part[1]), int(part[3] or part[1]), part[2], part[4] or "") for part in parts if part]
    if len(spans) < len(parts) or any(after[0] != before[1] + 1 for before, after in pairwise(spans)):
        return range(0), "", ""
    return range(spans[0][0], spans[-1][1] + 1), spans[0][2], spans[-1][3] or spans[-1][2]


def _labels(verse: Verse) -> Iterator[tuple[str, str, int, str]]:
    numbers, first, last = _numbers(verse)
    for number in numbers:
        letter = first if number == numbers[0] else last if number == numbers[-1] else ""
        yield verse.book, verse.chapter, number, letter


def _references(verse: Verse, versification: Any) -> list[Any]:
    return [VerseRef(verse.book, int(verse.chapter), number, versification) for number in _numbers(verse)[0]]


def _overruns(verse: Verse, versification: Any) -> bool:
    own = _references(verse, versification)
    return any(one.verse_num > versification.get_last_verse(one.book_num, one.chapter_num) for one in own)


def _moves(verse: Verse, versification: Any) -> bool:
    own = _references(verse, versification)
    return any(one.to_versification(ORIGINAL_VERSIFICATION).verse_num != one.verse_num for one in own)


def _original_references(verse: Verse, versification: Any) -> Iterator[str]:
    for one in _references(verse, versification):
        one.change_versification(ORIGINAL_VERSIFICATION)
        yield f"{one.book} {one.chapter_num}:{one.verse_num}"
