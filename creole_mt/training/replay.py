"""Replay: mixing a parent's training text into its fine-tuning, so that the model does not forget it.

A run keeps the replayed text, weighted to its share, and the parent's dev sets in a corpus folder of its own.
So it resumes without its parent, and a model that is fine-tuned from it replays that text in turn.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from creole_mt.config import TrainConfig
from creole_mt.data import catalogue, download, loading, merging
from creole_mt.data.corpus import Corpus, Example, PreparedPair, spooled
from creole_mt.data.held_out import drop_evaluation_text
from creole_mt.data.splits import filter_split, text_key
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Provenance
from creole_mt.model.locate import run_of, trained_corpus
from creole_mt.training.data.parallel_text import DEV, ParallelText
from creole_mt.training.finetune import Parent
from creole_mt.utils.arguments import argument, as_path
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

FOLDER = "replay"  # in a run
_MAX_PAIRS = 200_000  # or as many as the new text has; more would only slow the start
_HELD_OUT = "the same as, or close to, a new dev or test line"


def gather(parent: Parent, text: ParallelText, config: TrainConfig) -> list[PreparedPair]:
    """For each pair, the text to replay, and the parent's dev sets as extra dev sets."""
    pairs = [pair for at, pair in enumerate(text.pairs) if pair.reverse not in text.pairs[:at]]
    if any(map(text.corpus.has_sets, pairs)):
        if config.replay:
            raise CreoleMTError(f"{argument('replay')} cannot go with accepted sets, which mix with no text.")
        return []
    if config.replay:
        corpus = Corpus(as_path(config.replay), config.encoding)
        parts = _read(corpus, pairs)
        if not parts:
            raise CreoleMTError(
                f"{argument('replay', str(config.replay))} has no {' or '.join(map(str, pairs))} text; "
                f"it has {', '.join(map(str, corpus.pairs))}."
            )
    else:
        parts = _find(parent, [pair for pair in pairs if {pair, pair.reverse} & {*parent.directions}], config)
    joined = [
        _join([one for one in parts if one.pair == pair]) for pair in dict.fromkeys(p.pair for p in parts)
    ]
    for part in joined:
        _keep_unseen_dev(part, text)
        if config.replay_share:
            _fit_to_share(part, text, config.replay_share)
        else:
            part.splits["train"] = spooled()
    return [part for part in joined if part.splits["train"] or part.extra_dev]


def _find(parent: Parent, pairs: Sequence[Pair], config: TrainConfig) -> list[PreparedPair]:
    """The parent's text of these pairs, from its run if it has one, or else from the catalogue."""
    name, provenance = parent.record.name, parent.record.provenance
    sources = [source for source in provenance.sources if source.credit not in catalogue.IMPORT_CREDITS]
    if not (pairs and sources):
        return []
    try:
        corpus, _ = trained_corpus(name, config.encoding)
    except CreoleMTError as error:
        parts = [part for pair in pairs for part in _rebuild(provenance, pair)]
        found = {source.name for part in parts for source in part.sources}
        # A Bible that is left over is in another of the parent's languages.
        has_bible = any(name.startswith("ebible/") for name in found)
        lost = [
            s.name
            for s in sources
            if s.name not in found and not (has_bible and s.name.startswith("ebible/"))
        ]
        if config.replay_share and (lost or not parts):
            log.warning(
                "The parent's text from %s cannot be replayed: %s, and neither the cache nor the mirror has "
                "that text. The model may forget it. Give %s, or %s to do without.",
                ", ".join(lost or (source.name for source in sources)), error,
                argument("replay", "CORPUS"), argument("replay_share", 0),
            )  # fmt: skip
        return parts
    if any(map(corpus.has_sets, corpus.pairs)):
        return []
    run = run_of(name)
    earlier = run and stored(run)
    return [*_read(corpus, pairs), *(_read(earlier, pairs) if earlier else ())]


def _read(corpus: Corpus, pairs: Sequence[Pair]) -> list[PreparedPair]:
    return [loading.read_corpus(corpus, pair) for pair in pairs if {pair, pair.reverse} & {*corpus.pairs}]


def _rebuild(provenance: Provenance, pair: Pair) -> list[PreparedPair]:
    """The parent's open text that needs no download, with only the verses that it trained on."""
    groups, no_bibles = [], loading.OwnBibles(None, None, "", "utf-8")
    known = [source.name for source in provenance.sources]
    names = [name for name in known if name in loading.DATASETS]
    if all(f"ebible/{catalogue.DEFAULT_EDITIONS.get(code)}" in known for code in pair):
        names.insert(0, "bible")
    with download.offline():
        for name in names:
            with suppress(CreoleMTError):  # it lacks this pair, or is not here
                (group,) = loading.load_sources([pair], [], [name], no_bibles)
                if name not in loading.BIBLES:
                    drop_evaluation_text(group)
                groups.append([part for part in group if all(one.name in known for one in part.sources)])
    verses = set(provenance.verses)
    parts = merging.merge(groups)
    for part in parts:
        filter_split(part, lambda one: verses.issuperset(one.verses), "a verse that the parent never saw")
        filter_split(part, lambda one: verses.isdisjoint(one.verses), "a verse that the parent saw", "dev")
    return parts


def _join(parts: Sequence[PreparedPair]) -> PreparedPair:
    """All the training text of one pair, and each dev set under the name that it has in the new run."""
    joined = PreparedPair(parts[0].pair, list(dict.fromkeys(one for part in parts for one in part.sources)))
    joined.splits["train"] = spooled(
        one._replace(origin=one.origin or part.origin) for part in parts for one in part.splits["train"]
    )
    for part in parts:
        for name, rows in {DEV: [(one.src, one.tgt) for one in part.splits["dev"]], **part.extra_dev}.items():
            joined.extra_dev[f"parent-{name}"] = rows
    return joined


def _keep_unseen_dev(part: PreparedPair, text: ParallelText) -> None:
    """Keep the parent's dev lines that the new corpus neither trains nor validates on."""
    own = chain(*text.train.values(), *text.dev.values(), *(one.rows for one in text.extra_dev))
    keys = {text_key(line) for rows in part.extra_dev.values() for row in rows for line in row}
    taken = keys.intersection(text_key(line) for row in own for line in row)
    sets, part.extra_dev = part.extra_dev, {}
    for name, rows in sets.items():
        if unseen := [row for row in rows if taken.isdisjoint(map(text_key, row))]:
            part.extra_dev[name] = unseen
            if len(unseen) < len(rows):
                log.info(
                    "Leaving %d line(s) out of %s: the new corpus has them.", len(rows) - len(unseen), name
                )


def _fit_to_share(part: PreparedPair, text: ParallelText, share: float) -> None:
    """Drop what must not be replayed, and weight the rest so that it is `share` of an epoch's characters."""
    new = text.train[part.pair]
    stride = -(-len(part.splits["train"]) // max(_MAX_PAIRS, len(new)))
    if stride > 1:
        sample = spooled(islice(part.splits["train"], None, None, stride))
        part.dropped["beyond an even sample"] = len(part.splits["train"]) - len(sample)
        part.splits["train"] = sample
    repeated = {(one.src, one.tgt) for one in part.splits["train"]}.intersection(new)
    filter_split(part, lambda one: (one.src, one.tgt) not in repeated, "in the new corpus already")
    held_out = list(_held_out(text.corpus))
    verses = {verse for one in held_out for verse in one.verses}
    filter_split(part, lambda one: verses.isdisjoint(one.verses), _HELD_OUT)
    merging.drop_overlapping([part], [line for one in held_out for line in (one.src, one.tgt)], _HELD_OUT)

    old_size = sum(map(_size, part.splits["train"]))
    new_size = sum(map(_size, text.corpus.examples("train", part.pair)))
    lines = [f"No {part.pair} pair of the parent's is left to replay."]
    if old_size:
        # A few old pairs would be learnt by heart if they were repeated to fill the share.
        factor = min(share / (1 - share) * new_size / old_size, 1.0)
        part.splits["train"] = spooled(
            one._replace(weight=one.weight * factor) for one in part.splits["train"]
        )
        lines = [
            f"Replaying {len(part.splits['train']):,} {part.pair} pairs of {part.origin}, "
            f"as {1 - new_size / (new_size + factor * old_size):.0%} of the training text."
        ]
    log.info("\n".join([*lines, *(f"  left out {count:,}: {why}" for why, count in part.dropped.items())]))


def _size(example: Example) -> float:
    return example.weight * (len(example.src) + len(example.tgt))


def _held_out(corpus: Corpus) -> Iterator[Example]:
    for pair in corpus.pairs:
        yield from chain(corpus.examples("dev", pair), corpus.examples("test", pair))
        yield from (Example("", *row) for rows in corpus.extra_dev_sets(pair).values() for row in rows)


def stored(run: Path) -> Corpus | None:
    """What a run replays, if anything."""
    return Corpus(run / FOLDER) if (run / FOLDER).exists() else None
