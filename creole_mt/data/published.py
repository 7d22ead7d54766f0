"""Reading the catalogue's parallel data sets into splits."""

import json
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from creole_mt.data import bible, catalogue, everyday, flores, verses
from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import SPLITS, UNKNOWN_LICENCE, Example, PreparedPair, spooled
from creole_mt.data.own_bible import VERSIFICATIONS, read_own_bible
from creole_mt.data.splits import remove_held_out_from_training
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean, read_lines, read_raw_lines, readable_name, split_ids

# A data set's Creole, and the name that its files give to each other language.
_PARTNERS = {
    "mit-haiti": ("hat", {"eng": "en", "fra": "fr", "spa": "es"}),
    "kreolmorisien": ("mfe", {"eng": "en-cr", "fra": "fr-cr"}),
}
TATOEBA_PAIRS = (Pair("cbk", "eng"), Pair("gcf", "fra"))


def read_bibles(
    pair: Pair,
    src_file: catalogue.Dataset | Path | None = None,
    tgt_file: catalogue.Dataset | Path | None = None,
    licence: str = UNKNOWN_LICENCE,
    encoding: str = "utf-8",
    versification: str | None = None,
) -> PreparedPair:
    """Align two Bibles: the catalogue's defaults, or the editions or files that are given."""
    editions = [file or _open_bible(code) for code, file in zip(pair, (src_file, tgt_file), strict=True)]
    if editions[0] == editions[1]:
        if src_file or pair.src not in catalogue.SECOND_EDITIONS:
            raise CreoleMTError(
                f"{pair} would pair a Bible with itself. Give a second one with {argument('tgt_bible')}."
            )
        editions[1] = catalogue.DATASETS[f"ebible/{catalogue.SECOND_EDITIONS[pair.src]}"]
    references = verses.verse_list()
    prepared = PreparedPair(pair, [])
    src, tgt = (
        read_bible(edition, references, prepared, side, licence, encoding, versification)
        for edition, side in zip(editions, Pair._fields, strict=True)
    )
    bible.align(prepared, references, src, tgt, verses.held_out_verses(references))
    return prepared


def _open_bible(language: str) -> catalogue.Dataset:
    names = [name for name in everyday.NAMES if everyday.covers(name, Pair(language, "eng"))]
    if language in catalogue.DEFAULT_EDITIONS or not names:
        return catalogue.bible(language)
    raise CreoleMTError(
        f"The catalogue has no open Bible in {language}. With eng, {argument('dataset', 'everyday')} gives "
        f"it a little text, from {', '.join(names)}.\nAdd your own text: {argument('table', 'FILE')}, "
        f"{argument('src_bible', 'PATH')}, or {argument('src_file', 'FILE')} {argument('tgt_file', 'FILE')}."
    )


def read_bible(
    edition: catalogue.Dataset | Path,
    references: Sequence[str],
    prepared: PreparedPair,
    side: str,
    licence: str,
    encoding: str,
    versification: str | None,
) -> list[str]:
    """A line for each reference. Its source, and what cannot be used, are recorded in `prepared`."""
    if not isinstance(edition, Path):
        prepared.sources.append(edition.source)
        return read_lines(edition.fetch("text"))
    versification = versification and versification.lower()
    if versification not in (None, *VERSIFICATIONS):
        raise CreoleMTError(
            f"Unknown {argument('versification', versification)}. Choose from {', '.join(VERSIFICATIONS)}."
        )
    prepared.sources.append(Source(readable_name(edition.resolve().name), licence, "the user"))
    return read_own_bible(edition, references, prepared, side, encoding, versification)


def covers(name: str, pair: Pair) -> bool:
    if name == "bible":
        return pair.src != pair.tgt and all(code in catalogue.DEFAULT_EDITIONS for code in pair)
    if name == "tatoeba":
        return pair in TATOEBA_PAIRS or pair.reverse in TATOEBA_PAIRS
    if name in everyday.NAMES:
        return everyday.covers(name, pair)
    creole, partners = _PARTNERS[name]
    return any({creole, partner} == set(pair) for partner in partners)


def describe(name: str) -> str:
    if name == "bible":
        return f"any two of {', '.join(catalogue.DEFAULT_EDITIONS)}"
    if name == "tatoeba":
        return " and ".join(f"{pair.src} with {pair.tgt}" for pair in TATOEBA_PAIRS)
    if name in everyday.NAMES:
        return everyday.describe(name)
    creole, partners = _PARTNERS[name]
    return f"{creole} with {', '.join(partners)}"


def sets_with(creole: str) -> list[str]:
    """The names of the open sets that have this Creole with English."""
    names = ("bible", *everyday.NAMES, *_PARTNERS, "tatoeba")
    found = [name for name in names if covers(name, Pair(creole, "eng"))]
    return [*found, "flores"] if creole in flores.LANGUAGES else found


def _partner_code(name: str, pair: Pair) -> str:
    if not covers(name, pair):
        raise CreoleMTError(f"{name} has no {pair}; it has {describe(name)}.")
    partners = _PARTNERS[name][1]
    return partners.get(pair.src) or partners[pair.tgt]


def read_mit_haiti(pair: Pair) -> PreparedPair:
    code = _partner_code("mit-haiti", pair)
    # Despite the file names, .trg is the Haitian side.
    (ids, haitian), (_, other) = (
        split_ids(read_raw_lines(catalogue.MIT_HAITI.fetch(f"ht-{code}.{side}"))) for side in ("trg", "src")
    )
    assert ids is not None
    sides = (haitian, other) if pair.src == "hat" else (other, haitian)
    prepared = PreparedPair(pair, [catalogue.MIT_HAITI.source])
    prepared.splits["test"] = spooled(Example(*row) for row in zip(ids, *sides, strict=True))
    return prepared


def read_kreol_morisien(pair: Pair) -> PreparedPair:
    name = _partner_code("kreolmorisien", pair)
    src, tgt = ("target", "input") if pair.src == "mfe" else ("input", "target")
    prepared = PreparedPair(pair, [catalogue.KREOL_MORISIEN.source])
    with zipfile.ZipFile(catalogue.KREOL_MORISIEN.fetch(name)) as archive:
        for split in SPLITS:
            records = map(json.loads, archive.read(f"{name}_{split}.jsonl").splitlines())
            prepared.splits[split] = spooled(
                Example(str(line), clean(record[src]), clean(record[tgt]))
                for line, record in enumerate(records, 1)
            )
    remove_held_out_from_training(prepared)
    return prepared


def read_tatoeba(pair: Pair) -> PreparedPair:
    dataset = catalogue.DATASETS["tatoeba"]
    rows = zip(*(read_lines(dataset.fetch(code)) for code in pair), strict=True)
    prepared = PreparedPair(pair, [dataset.source])
    prepared.splits["test"] = spooled(Example(str(line), *row) for line, row in enumerate(rows, 1))
    return prepared


def read_apics(pair: Pair) -> PreparedPair:
    """The examples as a test set, for models that did not train on them."""
    prepared = everyday.read("apics", pair)
    prepared.splits |= {"test": prepared.splits["train"], "train": spooled()}
    return prepared


READERS: dict[str, Callable[[Pair], PreparedPair]] = {
    "bible": read_bibles,
    "mit-haiti": read_mit_haiti,
    "kreolmorisien": read_kreol_morisien,
    "tatoeba": read_tatoeba,
    "apics": read_apics,
}
