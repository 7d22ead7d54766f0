"""Verse references, and the dev and test verses that every language shares."""

from collections.abc import Mapping, Sequence

from creole_mt.data import catalogue, download
from creole_mt.data.splits import DEFAULT_SIZES, stable_order
from creole_mt.text import read_lines

# Verses that some editions omit, move or join to a neighbour. Holding them out would make the
# sets differ between languages. Changing this list changes the test set.
UNSTABLE = frozenset({
    "MAT 17:21", "MAT 18:11", "MAT 23:14", "MRK 7:16", "MRK 9:44", "MRK 9:46", "MRK 11:26", "MRK 15:28",
    "LUK 17:36", "LUK 23:17", "JHN 5:4", "ACT 8:37", "ACT 15:34", "ACT 24:7", "ACT 28:29", "ROM 16:24",
    "ROM 16:25", "ROM 16:26", "ROM 16:27", "3JN 1:14", "3JN 1:15", "REV 12:18", "REV 13:1",
})  # fmt: skip
_MATTHEW = 40  # Taxi1500's number for the first New Testament book


def choose_held_out(references: Sequence[str], required: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The split of each held-out verse: the `required` ones, topped up by hash of the reference."""
    new_testament = references[references.index("MAT 1:1") : references.index("REV 22:21") + 1]
    chosen = {verse: split for split, verses in required.items() for verse in verses}
    free = iter(sorted(set(new_testament) - UNSTABLE - set(chosen), key=stable_order))
    for split, size in DEFAULT_SIZES.items():
        chosen.update({next(free): split for _ in range(size - len(required[split]))})
    return chosen


def verse_list() -> list[str]:
    """The reference, such as `MAT 1:1`, of each line of a Bible in eBible's layout."""
    return read_lines(download.fetch(catalogue.VERSE_LIST))


def held_out_verses(references: Sequence[str]) -> dict[str, str]:
    books = list(dict.fromkeys(verse[:3] for verse in references[references.index("MAT 1:1") :]))
    taxi = {}
    for split in DEFAULT_SIZES:
        # BBCCCVVV ids number verses the English way, which for these verses is eBible's way too.
        ids = [row.split()[0] for row in read_lines(catalogue.TAXI1500.fetch(split)) if row]
        taxi[split] = [f"{books[int(i[:2]) - _MATTHEW]} {int(i[2:5])}:{int(i[5:])}" for i in ids]
    return choose_held_out(references, taxi)
