"""Loading the text that `prepare` takes by name: corpus folders and open data sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from creole_mt.data import catalogue, everyday, published
from creole_mt.data.corpus import SPLITS, Corpus, PreparedPair, spooled
from creole_mt.data.splits import filter_split
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair

# Each second edition's language.
_EDITIONS = {f"ebible/{edition}": code for code, edition in catalogue.SECOND_EDITIONS.items()}
BIBLES = ("bible", *_EDITIONS)
DATASETS = ("bible", "everyday", "kreolmorisien", *everyday.NAMES, *_EDITIONS)


class OwnBibles(NamedTuple):
    src: Path | None
    tgt: Path | None
    licence: str
    encoding: str
    versification: str | None = None


def load_sources(
    pairs: Sequence[Pair],
    corpora: Sequence[Corpus],
    datasets: Sequence[str],
    own: OwnBibles,
    excluded: Sequence[str] = (),
) -> list[list[PreparedPair]]:
    """What each folder and data set has of the pairs. Bibles are one group: they hold out the same verses."""
    names = [name.lower() for name in datasets]
    if own.src or own.tgt or not (names or corpora):
        names.append("bible")
    if unknown := [name for name in names if name not in DATASETS]:
        raise CreoleMTError(
            f"Cannot use {argument('dataset', unknown[0])}. Choose from {', '.join(DATASETS)}, "
            "hf:OWNER/NAME or opus:CORPUS."
        )
    members = everyday.members(names, excluded)
    # Second editions go last, since the first edition is the one to score on.
    names = sorted(dict.fromkeys(names), key=_EDITIONS.__contains__)
    groups: dict[object, list[PreparedPair]] = {}
    for corpus in corpora:
        groups[corpus] = [read_corpus(corpus, one) for one in pairs if {one, one.reverse} & {*corpus.pairs}]
        if not groups[corpus]:
            raise CreoleMTError(
                f"{corpus.folder} has no such {argument('pair')}: only {', '.join(map(str, corpus.pairs))}."
            )
    for name in names:
        if name == "everyday":
            groups.setdefault(name, []).extend(everyday.read_all(members, pairs))
            continue
        if name in members and any(everyday.covers(name, pair) for pair in pairs):
            continue
        # A data set that is asked for alone says best why it lacks a pair.
        alone = name in ("bible", "kreolmorisien") and len(names) + len(corpora) == 1
        found = [_read(name, pair, own) for pair in pairs if alone or _covers(name, pair, own)]
        if not found:
            offer = f" It has {everyday.describe(name)}." if name in everyday.NAMES else ""
            raise CreoleMTError(
                f"{argument('dataset', name)} has no {' or '.join(map(str, pairs))} text.{offer}"
            )
        group = "bible" if name in _EDITIONS else "everyday" if name in everyday.NAMES else name
        groups.setdefault(group, []).extend(found)
    if lacking := set(pairs) - {part.pair for group in groups.values() for part in group}:
        raise CreoleMTError(
            f"No {argument('corpus')} or {argument('dataset')} that you gave has {min(lacking)} text."
        )
    return list(groups.values())


def read_corpus(corpus: Corpus, pair: Pair) -> PreparedPair:
    if corpus.has_sets(pair):
        raise CreoleMTError(f"{corpus.folder} holds accepted sets, which cannot be mixed with other text.")
    prepared = PreparedPair(pair, list(corpus.sources(pair)), extra_dev=corpus.extra_dev_sets(pair))
    for split in SPLITS:
        prepared.splits[split] = spooled(corpus.examples(split, pair))
        filter_split(prepared, lambda one: one.src and one.tgt, "a side empty", split)
    return prepared


def _covers(name: str, pair: Pair, own: OwnBibles) -> bool:
    if name == "kreolmorisien":
        return published.covers(name, pair)
    if name in everyday.NAMES:
        return everyday.covers(name, pair)
    if name in _EDITIONS and (_EDITIONS[name] not in pair or pair.src == pair.tgt):
        return False
    return all(file or code in catalogue.DEFAULT_EDITIONS for code, file in zip(pair, own[:2], strict=True))


def _read(name: str, pair: Pair, own: OwnBibles) -> PreparedPair:
    if name == "kreolmorisien":
        return published.read_kreol_morisien(pair)
    if name in everyday.NAMES:
        return everyday.read(name, pair)
    src, tgt = (
        catalogue.DATASETS[name] if code == _EDITIONS.get(name) else file
        for code, file in zip(pair, own[:2], strict=True)
    )
    return published.read_bibles(pair, src, tgt, own.licence, own.encoding, own.versification)
