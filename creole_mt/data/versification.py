"""Versification: mapping a Bible's verses to eBible's lines, numbered as in the original languages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from machine.scripture import ALL_BOOK_IDS, ORIGINAL_VERSIFICATION, VerseRef

from creole_mt.data.bible import RANGE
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

    def __str__(self) -> str:
        return f"{self.book} {self.chapter}:{self.number}"


def map_verses(
    verses: Sequence[Verse], versification: Any, references: Sequence[str], prepared: PreparedPair, side: str
) -> list[str]:
    """A line for each reference. Verses that cannot be placed are dropped from `prepared`, on this side."""
    line_of = {reference: line for line, reference in enumerate(references)}
    verses = [verse for verse in verses if verse.text]
    label_counts = Counter(label for verse in verses for label in _labels(verse))
    # Past a chapter's end, a verse that is not moved would land on one that is: all are then misaligned.
    bad_chapters = {verse[:2] for verse in verses if _overruns(verse, versification)}
    bad_chapters &= {
        verse[:2] for verse in verses if verse[:2] in bad_chapters and _moves(verse, versification)
    }
    texts, merged, unplaced = defaultdict(list), set[int](), []
    for verse in verses:
        lines = sorted({line_of.get(one, -1) for one in _original_references(verse, versification)})
        example = Example(str(verse), *((verse.text, "") if side == "src" else ("", verse.text)))
        if not lines or lines[0] < 0 or lines[-1] - lines[0] >= len(lines) or verse[:2] in bad_chapters:
            prepared.drop(example, "verse that does not fit the versification")
            unplaced.append(example.id)
        elif any(label_counts[label] > 1 for label in _labels(verse)):
            prepared.drop(example, "verse number that comes twice")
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
    return [RANGE if line in merged else " ".join(texts[line]) for line in range(len(references))]


def _numbers(verse: Verse) -> tuple[range, str, str]:
    """Its verse numbers, and the letters of the first and last."""
    if not (match := _NUMBER.fullmatch(verse.number)):
        return range(0), "", ""
    return range(int(match[1]), int(match[3] or match[1]) + 1), match[2], match[4] or ""


def _labels(verse: Verse) -> Iterator[tuple[str, str, int, str]]:
    numbers, first, last = _numbers(verse)
    for number in numbers:
        letter = first if number == numbers[0] else last if number == numbers[-1] else ""
        yield verse.book, verse.chapter, number, letter


def _references(verse: Verse, versification: Any) -> list[Any]:
    if verse.book not in ALL_BOOK_IDS or not re.fullmatch(r"\d{1,3}", verse.chapter):
        return []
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
