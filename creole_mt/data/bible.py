"""Aligning two Bibles in eBible's layout, where line N is verse N of a shared list."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import fmean, median

from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.data.splits import remove_held_out_from_training
from creole_mt.data.verses import NEW_TESTAMENT, UNSTABLE

RANGE = "<range>"  # this verse's text is part of the line above
UNDRAFTED = "..."  # Paratext's mark for a verse that is numbered and has no text yet
_MIN_VERSES = 8
_MISNUMBERED = "verse in a chapter that the Bibles number differently"
_UNCHECKED = "verse in a chapter whose numbering cannot be checked"


def align(
    prepared: PreparedPair,
    references: Sequence[str],
    src: Sequence[str],
    tgt: Sequence[str],
    held_out: Mapping[str, str],
) -> None:
    """Fill `prepared` with the verses that both Bibles have. Whatever is dropped is counted."""
    doubts = _doubtful_chapters(references, src, tgt)  # Undrafted verses show where a chapter ends.
    src, tgt = (["" if text == UNDRAFTED else text for text in bible] for bible in (src, tgt))
    for reason, note in {
        _MISNUMBERED: "Chapters left out for their verse numbering",
        _UNCHECKED: f"Chapters left out because they end at different verses, and under {_MIN_VERSES} shared "
        "verses are too few to check their numbering",
    }.items():
        if chapters := [chapter for chapter in doubts if doubts[chapter] == reason]:
            prepared.notes.append(f"{note}: {', '.join(chapters)}")
    held_out_text = []
    for lines in verse_groups(src, tgt):
        verses = [references[line] for line in lines]
        sides = [[bible[line] for line in lines] for bible in (src, tgt)]
        if not any(any(side) for side in sides):
            continue
        texts = [" ".join(text for text in side if text and text != RANGE) for side in sides]
        splits = {held_out.get(verse, "train") for verse in verses}
        if splits != {"train"}:
            held_out_text += [*texts, *sides[0], *sides[1]]
        example = Example("+".join(verses), texts[0], texts[1])
        if not all(texts) or not all(all(side) for side in sides):
            prepared.dropped["verse missing from one Bible"] += len(verses)
        elif reasons := [doubts[chapter] for chapter in map(_chapter, verses) if chapter in doubts]:
            prepared.drop(example, reasons[0], len(verses))
        elif len(splits) > 1:
            prepared.drop(example, "verse merged with one of another split", len(verses))
        else:
            prepared.splits[splits.pop()].append(example)
    remove_held_out_from_training(prepared, also=(text for text in held_out_text if text != RANGE))


def is_drafted(text: str) -> bool:
    return any(map(str.isalnum, text))


def _chapter(verse: str) -> str:
    return verse.partition(":")[0]


def verse_groups(*bibles: Sequence[str]) -> Iterator[range]:
    """The shortest runs of lines that split no merged range of any of the Bibles."""
    start, end = 0, len(bibles[0])
    for line in range(1, end + 1):
        if line == end or all(bible[line] != RANGE for bible in bibles):
            yield range(start, line)
            start = line


def _doubtful_chapters(references: Sequence[str], src: Sequence[str], tgt: Sequence[str]) -> dict[str, str]:
    """The chapters to leave out, each with its reason."""
    chapters = {}
    for chapter, group in groupby(range(len(references)), key=lambda line: _chapter(references[line])):
        lines = [line for line in group if references[line] not in UNSTABLE]
        sides = [[bible[line] for line in lines] for bible in (src, tgt)]
        if not (all(any(map(is_drafted, side)) for side in sides) and _is_misnumbered(*sides)):
            continue
        if _length_mismatch(sides[0], sides[1], 0) < math.inf:
            chapters[chapter] = _MISNUMBERED
        # Versifications agree on the New Testament, so a short passage of it needs no check.
        elif chapter[:3] not in NEW_TESTAMENT.values():
            chapters[chapter] = _UNCHECKED
    return chapters


def _is_misnumbered(src: Sequence[str], tgt: Sequence[str]) -> bool:
    """Whether a chapter's verses may be misaligned, as when only one Bible counts a psalm's title.

    Chapters that end at different verses are suspect unless their verse lengths clearly match;
    the others are trusted unless the lengths match far better one verse apart.
    """
    src_end, tgt_end = (max(i for i, text in enumerate(side) if text) for side in (src, tgt))
    unshifted = _length_mismatch(src, tgt, 0)
    if src_end != tgt_end:
        shifted = min(_length_mismatch(src, tgt, shift) for shift in (-2, -1, 1, 2, tgt_end - src_end))
        return not unshifted < 0.75 * shifted
    return min(_length_mismatch(src, tgt, shift) for shift in (-1, 1)) < 0.5 * unshifted < math.inf


def _length_mismatch(src: Sequence[str], tgt: Sequence[str], shift: int) -> float:
    """How much the ratio of lengths varies when verse i is paired with verse i + shift."""
    src_lengths, tgt_lengths = _single_verse_lengths(src), _single_verse_lengths(tgt)
    # Ten more characters on each side smooth the ratio of very short verses.
    ratios = [
        math.log((length + 10) / (tgt_lengths[i + shift] + 10))
        for i, length in src_lengths.items()
        if i + shift in tgt_lengths
    ]
    if len(ratios) < _MIN_VERSES:
        return math.inf
    typical = median(ratios)
    return fmean(abs(ratio - typical) for ratio in ratios)


def _single_verse_lengths(chapter: Sequence[str]) -> dict[int, int]:
    return {
        i: len(text)
        for i, text in enumerate(chapter)
        if text not in ("", UNDRAFTED) and RANGE not in chapter[i : i + 2]
    }
