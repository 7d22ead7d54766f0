"""Verse references, and the dev and test verses that every language shares."""

from collections.abc import Mapping, Sequence

from creole_mt.data import catalogue, download
from creole_mt.data.splits import DEFAULT_SIZES, stable_order
from creole_mt.utils.text import read_lines

# Verses that some editions omit, move or join to a neighbour. Holding them out would make the
# sets differ between languages. Changing this list changes the test set.
UNSTABLE = frozenset({
    "MAT 17:21", "MAT 18:11", "MAT 23:14", "MRK 7:16", "MRK 9:44", "MRK 9:46", "MRK 11:26", "MRK 15:28",
    "LUK 17:36", "LUK 23:17", "JHN 5:4", "ACT 8:37", "ACT 15:34", "ACT 24:7", "ACT 28:29", "ROM 16:24",
    "ROM 16:25", "ROM 16:26", "ROM 16:27", "3JN 1:14", "3JN 1:15", "REV 12:18", "REV 13:1",
})  # fmt: skip
NEW_TESTAMENT = dict(enumerate((
    "MAT", "MRK", "LUK", "JHN", "ACT", "ROM", "1CO", "2CO", "GAL", "EPH", "PHP", "COL", "1TH", "2TH",
    "1TI", "2TI", "TIT", "PHM", "HEB", "JAS", "1PE", "2PE", "1JN", "2JN", "3JN", "JUD", "REV",
), 40))  # fmt: skip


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


def taxi_labels(split: str) -> dict[str, str]:
    """The topic of each verse id of a Taxi1500 split."""
    rows = (row.split() for row in read_lines(catalogue.TAXI1500.fetch(split)) if row)
    return {id: topic for id, topic, *_ in rows}


def taxi_reference(id: str) -> str:
    """BBCCCVVV ids number verses the English way, which for Taxi1500's verses is eBible's way too."""
    number = int(id[-8:])
    return f"{NEW_TESTAMENT.get(number // 10**6)} {number // 1000 % 1000}:{number % 1000}"


def held_out_verses(references: Sequence[str]) -> dict[str, str]:
    taxi = {split: [taxi_reference(id) for id in taxi_labels(split)] for split in DEFAULT_SIZES}
    return choose_held_out(references, taxi)
