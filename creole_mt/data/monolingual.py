"""Text in one language: the open sets, and a user's own."""

import json
import zipfile
from pathlib import Path
from typing import NamedTuple

from creole_mt.data import catalogue, published
from creole_mt.data.catalogue import Source
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean, read_aligned, read_lines, readable_name

# Each set's language, and those that it has dev or test sets with.
_SETS = {"kreolmorisien": ("mfe", ("eng", "fra")), "mit-haiti": ("hat", ("eng", "fra", "spa"))}


class Monolingual(NamedTuple):
    source: Source
    lines: list[str]
    held_out: list[str]  # dev and test text from the same publisher, some of which is among the lines


def language_of(name: str) -> str:
    if name not in _SETS:
        raise CreoleMTError(
            f"{argument('dataset', name)} has no monolingual text; {' and '.join(_SETS)} have."
        )
    return _SETS[name][0]


def read_open(name: str) -> Monolingual:
    code, dataset = language_of(name), catalogue.DATASETS[name]
    if name == "mit-haiti":
        lines = read_lines(dataset.fetch("ht_monolingual.txt"))
    else:
        with zipfile.ZipFile(dataset.fetch("cr")) as archive:
            lines = [clean(json.loads(row)["input"]) for row in archive.read("cr_train.jsonl").splitlines()]
    parallel = (published.READERS[name](Pair(code, partner)) for partner in _SETS[name][1])
    return Monolingual(dataset.source, lines, [text for part in parallel for text in part.held_out_text()])


def read_own(path: Path, licence: str, encoding: str) -> Monolingual:
    return Monolingual(
        Source(readable_name(path.name), licence, "the user"), read_aligned([path], encoding)[0], []
    )
