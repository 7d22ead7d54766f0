"""The catalogue's everyday text: which languages each set has beside English, and reading it into a pair."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from creole_mt.data import apics, flores, word_lists
from creole_mt.data.catalogue import DATASETS
from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.data.word_lists import Entry
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean, each_raw_line

_FIRST_COPA_ITEM = {"val": 401, "test": 501}


def xcopa_entries(haitian: Path, english: Path, split: str) -> Iterator[Entry]:
    """Each item's premise and two choices, beside those of the COPA item that it translates."""
    from xml.etree import ElementTree

    items = {item.get("id"): item for item in ElementTree.parse(english).getroot()}
    for record in map(json.loads, filter(str.strip, each_raw_line(haitian))):
        id = str(record["idx"] + _FIRST_COPA_ITEM[split])
        # XCOPA turned some items' choices round, to balance its labels.
        is_turned = str(record["label"] + 1) != items[id].get("most-plausible-alternative")
        tags = ("p", "a2", "a1") if is_turned else ("p", "a1", "a2")
        for key, tag in zip(("premise", "choice1", "choice2"), tags, strict=True):
            yield Entry(f"{id}.{tag}", clean(record[key]), clean(items[id].findtext(tag, "")))


def medical_entries(path: Path) -> Iterator[Entry]:
    """Blank lines part blocks of an English line and a Haitian one."""
    block: list[str] = []
    for number, line in enumerate([*map(clean, each_raw_line(path)), ""], 1):
        if line:
            block.append(line)
        elif block:
            problem = "" if len(block) == 2 else "not one English line and one Haitian line"
            yield Entry(str(number - len(block)), " ".join(block[1:]), block[0], problem)
            block = []


def _xcopa(split: str) -> Iterator[Entry]:
    return xcopa_entries(_fetch("xcopa", split), _fetch("xcopa", f"{split}-english"), split)


def _fetch(name: str, key: str) -> Path:
    return DATASETS[name].fetch(key)


class _Reader(NamedTuple):
    languages: Collection[str]
    entries: Callable[[str], Iterable[Entry]]  # of a language


_READERS = {
    "xcopa": _Reader(["hat"], lambda _: _xcopa("test")),
    "cmu-medical": _Reader(["hat"], lambda _: medical_entries(_fetch("cmu-medical", "text"))),
    "tico19": _Reader(
        ["hat"],
        lambda _: word_lists.tico19_entries(_fetch("tico19", key) for key in DATASETS["tico19"].files),
    ),
    "wiktionary": _Reader(
        DATASETS["wiktionary"].files, lambda code: word_lists.wiktionary_entries(_fetch("wiktionary", code))
    ),
    "gatitos": _Reader(
        [key.removeprefix("en-") for key in DATASETS["gatitos"].files],
        lambda code: word_lists.gatitos_entries(_fetch("gatitos", f"en-{code}")),
    ),
    "apics": _Reader(apics.LANGUAGE_IDS, lambda code: apics.entries(_fetch("apics", "examples"), code)),
}
NAMES = tuple(_READERS)


def covers(name: str, pair: Pair) -> bool:
    return any({code, "eng"} == set(pair) for code in _READERS[name].languages)


def describe(name: str) -> str:
    return f"eng with {', '.join(sorted(_READERS[name].languages))}"


def members(datasets: Collection[str], excluded: Sequence[str]) -> list[str]:
    """The sets that "everyday" stands for; none unless it is among `datasets`."""
    left_out = [name.lower() for name in excluded]
    for name in left_out:
        if name not in NAMES:
            raise CreoleMTError(
                f"Cannot use {argument('exclude_dataset', name)}. Choose from {', '.join(NAMES)}."
            )
        if name in datasets:
            raise CreoleMTError(
                f"Give {argument('dataset', name)} or {argument('exclude_dataset', name)}, not both."
            )
    return [name for name in NAMES if "everyday" in datasets and name not in left_out]


def read(name: str, pair: Pair) -> PreparedPair:
    """All of a set's text is for training, but XCOPA's val, which is an extra dev set."""

    def sides(entry: Entry) -> tuple[str, str]:
        return (entry.english, entry.text) if pair.src == "eng" else (entry.text, entry.english)

    prepared, seen = PreparedPair(pair, [DATASETS[name].source]), set()
    for entry in _READERS[name].entries(pair.tgt if pair.src == "eng" else pair.src):
        texts = sides(entry)
        example = Example(entry.id, *texts)
        if entry.problem or not all(texts):
            prepared.drop(example, entry.problem or "one side empty")
        elif texts in seen:
            prepared.drop(example, "duplicate")
        else:
            seen.add(texts)
            prepared.splits["train"].append(example)
    if name == "xcopa":
        prepared.extra_dev[name] = list(map(sides, _xcopa("val")))
    return prepared


def read_all(names: Sequence[str], pairs: Sequence[Pair]) -> list[PreparedPair]:
    """What each of these sets has of each pair, with FLORES dev as an extra dev set."""
    parts = []
    for pair in pairs:
        found = [read(name, pair) for name in names if covers(name, pair)]
        if found and set(pair) <= {"eng", "fra", *flores.LANGUAGES}:
            texts = flores.read_flores("dev", pair)
            if len(texts) == len(pair):
                found[0].extra_dev = {
                    "flores": list(zip(texts[pair.src], texts[pair.tgt], strict=True)),
                    **found[0].extra_dev,
                }
        parts += found
    if not parts:
        languages = sorted({code for name in names for code in _READERS[name].languages})
        raise CreoleMTError(
            f"{argument('dataset', 'everyday')} has no {' or '.join(map(str, pairs))} text. "
            f"It has eng with {', '.join(languages) or 'nothing'}."
        )
    return parts
