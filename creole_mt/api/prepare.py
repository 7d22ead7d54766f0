"""Data preparation: read, clean, split and merge parallel text into a corpus folder."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from creole_mt.data import hosted, merging
from creole_mt.data.accepted_sets import read_accepted_sets
from creole_mt.data.catalogue import DATASETS, Source
from creole_mt.data.corpus import UNKNOWN_LICENCE, Corpus, PreparedPair
from creole_mt.data.corpus_writer import DROPPED, write_corpus
from creole_mt.data.held_out import drop_evaluation_text
from creole_mt.data.loading import BIBLES, OwnBibles, load_sources
from creole_mt.data.own_text import Files, ReadOptions, read_own_text
from creole_mt.data.splits import drop_from_training
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import (
    PathLike,
    argument,
    as_entries,
    as_list,
    as_path,
    as_paths,
    refuse_unused,
    type_checked,
)
from creole_mt.utils.languages import parse_pairs
from creole_mt.utils.text import read_aligned

log = logging.getLogger(__name__)

# Drop reasons are stored in the corpus, so they read the same whoever makes it.
_EXCLUDED_REASON = "same text as a line in --exclude"


@dataclass(frozen=True)
class PairSummary:
    """What a corpus holds of one language pair, and what was dropped."""

    pair: str
    train: int  # sentence pairs
    dev: int
    test: int
    prompts: tuple[int, ...] | None  # of accepted sets: in train, dev and test
    train_by_source: Mapping[str, int]
    dropped: Mapping[str, int]  # by reason
    sources: tuple[Source, ...]
    warnings: tuple[str, ...]
    extra_dev: Mapping[str, int] = field(default_factory=dict)  # sentence pairs, by the set's name

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self.pair}: kept {self.train:,} train, {self.dev:,} dev, {self.test:,} test"
        if self.prompts:
            yield f"  of {', '.join(f'{count:,}' for count in self.prompts)} prompts"
        if len(self.train_by_source) > 1:
            for name, count in self.train_by_source.items():
                yield f"  {count:,} training pairs from {name}"
        for name, count in self.extra_dev.items():
            yield f"  {count:,} pairs in the extra dev set {name}"
        for reason, count in self.dropped.items():
            yield f"  dropped {count:,}: {reason}"
        dev_sources = [DATASETS[name].source for name in self.extra_dev if name in DATASETS]
        for source in dict.fromkeys([*self.sources, *dev_sources]):
            yield f"  licence of {source.name}: {source.licence} ({source.credit})"


@dataclass(frozen=True)
class PrepareResult:
    """A corpus folder. It is a path too, so it can be given as `data` to `train` and `evaluate`."""

    path: Path
    pairs: tuple[PairSummary, ...]
    written: bool  # False if the folder held this very corpus already
    dropped_file: Path | None  # the dropped text, if there is any
    columns: tuple[tuple[str, int, str], ...] = ()  # read from your tables: language, number and heading

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return "\n".join(map(str, self.pairs))


class NoTrainingDataError(CreoleMTError):
    """Every training pair of the last of `pairs` was dropped."""

    pairs: Sequence[PairSummary] = ()


@type_checked
def prepare(
    *,
    pair: str | Sequence[str],
    out: PathLike,
    table: PathLike | Sequence[PathLike] | None = None,
    train_table: PathLike | Sequence[PathLike] | None = None,
    src_column: str | int | None = None,
    tgt_column: str | int | None = None,
    src_file: PathLike | Sequence[PathLike] | None = None,
    tgt_file: PathLike | Sequence[PathLike] | None = None,
    src_bible: PathLike | None = None,
    tgt_bible: PathLike | None = None,
    versification: str | None = None,
    dataset: str | Sequence[str] | None = None,
    exclude_dataset: str | Sequence[str] | None = None,
    corpus: PathLike | Sequence[PathLike] | None = None,
    weight: Mapping[str, float] | str | Sequence[str] | None = None,
    no_gospels: bool = False,
    dev_table: PathLike | None = None,
    dev_src_file: PathLike | None = None,
    dev_tgt_file: PathLike | None = None,
    test_table: PathLike | None = None,
    test_src_file: PathLike | None = None,
    test_tgt_file: PathLike | None = None,
    gold: PathLike | Sequence[PathLike] | None = None,
    dev_gold: PathLike | None = None,
    test_gold: PathLike | None = None,
    dev_size: int | None = None,
    test_size: int | None = None,
    max_length_ratio: float = 5,
    exclude: PathLike | Sequence[PathLike] | None = None,
    licence: str | None = None,
    encoding: str = "utf-8",
    lexifier: bool = False,
    lexifier_text: PathLike | Sequence[PathLike] | None = None,
) -> PrepareResult:
    """Make a corpus from your own files, open data or both, as `creole-mt prepare` does.

    A column is given by its heading, or by its number from 1. `weight` is like `{"gatitos": 0.5}`.
    """
    pairs, weights = parse_pairs(pair), merging.parse_weights(as_entries(weight))
    sizes = {"dev": dev_size, "test": test_size}
    columns = [None if column is None else str(column) for column in (src_column, tgt_column)]
    options = ReadOptions(licence or UNKNOWN_LICENCE, encoding, max_length_ratio, *columns)
    by_split = {
        "train": _files("", as_paths(table), as_paths(src_file), as_paths(tgt_file)),
        "dev": _files("dev_", as_paths(dev_table), as_paths(dev_src_file), as_paths(dev_tgt_file)),
        "test": _files("test_", as_paths(test_table), as_paths(test_src_file), as_paths(test_tgt_file)),
    }
    files = {split: found for split, found in by_split.items() if found}
    all_golds = {"train": as_paths(gold), "dev": as_paths(dev_gold), "test": as_paths(test_gold)}
    golds = {split: found for split, found in all_golds.items() if found}
    bibles = [None if path is None else as_path(path) for path in (src_bible, tgt_bible)]
    datasets, folders = as_list(dataset), list(dict.fromkeys(as_paths(corpus)))
    hosted_names = list(dict.fromkeys(filter(hosted.is_hosted, datasets)))
    catalogued = [name for name in datasets if name not in hosted_names]
    training_only = as_paths(train_table)
    has_other_text = bool(catalogued or folders or any(bibles))

    if not pairs:
        raise CreoleMTError(f"{argument('pair')} needs a language pair, such as hat-eng.")
    has_table = any(len(paths) == 1 for found in files.values() for paths in found)
    if not (has_table or training_only or any(map(hosted.has_columns, hosted_names))):
        refuse_unused(f"is for a {argument('table')}", src_column=src_column, tgt_column=tgt_column)
    if not any(bibles):
        reason = f"is for {argument('src_bible')} or {argument('tgt_bible')}"
        refuse_unused(reason, versification=versification)
    if "everyday" not in map(str.lower, datasets):
        refuse_unused(f"is for {argument('dataset', 'everyday')}", exclude_dataset=exclude_dataset or None)
    if not lexifier:
        refuse_unused(f"is for {argument('lexifier', True)}", lexifier_text=lexifier_text or None)
    if not (max_length_ratio == 0 or max_length_ratio > 1):
        raise CreoleMTError(f"{argument('max_length_ratio')} must be above 1, or 0 for no limit.")
    if (files or training_only or "train" in golds or any(bibles)) and len(pairs) > 1:
        raise CreoleMTError(f"Your own files are for one {argument('pair')}, but several were given.")
    if hosted_names and len(pairs) > 1:
        raise CreoleMTError(f"{hosted_names[0]} is read for one {argument('pair')}, but several were given.")
    _check_sizes(sizes, [*files, *golds])
    if golds and (
        "train" not in golds
        or files
        or training_only
        or hosted_names
        or weights
        or lexifier
        or has_other_text
    ):
        raise CreoleMTError(
            f"Give {argument('gold')}, with any {argument('dev_gold')} and {argument('test_gold')}, "
            "and no other kind of text."
        )

    groups = []
    if golds:
        groups = [[read_accepted_sets(pairs[0], golds, sizes, options.licence, encoding)]]
    elif has_other_text or not ("train" in files or training_only or hosted_names):
        own_bibles = OwnBibles(bibles[0], bibles[1], options.licence, encoding, versification)
        corpora = [Corpus(folder, encoding) for folder in folders]
        groups = load_sources(pairs, corpora, catalogued, own_bibles, as_list(exclude_dataset))
    hosted_parts = [hosted.read(name, pairs[0], options) for name in hosted_names]
    groups += [[part] for part in hosted_parts]
    if files or training_only:
        # Beside text that has a dev or test set, all of the user's lines train unless they say otherwise.
        for split, size in sizes.items():
            if size is None and any(part.splits[split] for group in groups for part in group):
                sizes[split] = 0
        groups.insert(0, [read_own_text(pairs[0], files, sizes, options, training_only)])
    if hosted_parts:
        hosted.cut_missing_splits(hosted_parts[0], [part for group in groups for part in group], sizes)

    found = tuple(column for group in groups for part in group for column in part.columns)
    prepared = sorted(merging.merge(groups, no_gospels), key=lambda one: pairs.index(one.pair))
    if any(name.lower() not in BIBLES for name in datasets) or any(one.extra_dev for one in prepared):
        drop_evaluation_text(prepared)
    of_lexifier = {
        name: weights.pop(name) for name in list(weights) if lexifier and name.startswith("lexifier/")
    }
    merging.apply_weights(prepared, weights)
    excluded = [line for path in as_paths(exclude) for line in read_aligned([path], encoding)[0]]
    for one in prepared:
        drop_from_training(one, excluded, _EXCLUDED_REASON)
    if lexifier:
        from creole_mt.data.lexifier.synthesis import synthesize

        synthetic = synthesize(prepared, as_paths(lexifier_text), options, excluded)
        merging.apply_weights(synthetic, of_lexifier)
        prepared = merging.join_by_pair([*prepared, *synthetic])
    return replace(save_corpus(as_path(out), prepared), columns=found)


def _files(prefix: str, tables: list[Path], sources: list[Path], targets: list[Path]) -> list[Files]:
    if len(sources) != len(targets):
        raise CreoleMTError(
            f"{argument(prefix + 'src_file')} and {argument(prefix + 'tgt_file')} go together: "
            "give one of each."
        )
    return [*((path,) for path in tables), *zip(sources, targets, strict=True)]


def _check_sizes(sizes: Mapping[str, int | None], splits_with_files: Sequence[str]) -> None:
    for split, size in sizes.items():
        if size is not None and size < 0:
            raise CreoleMTError(f"{argument(split + '_size')} must be at least 0, not {size}.")
        if size is not None and split in splits_with_files:
            raise CreoleMTError(f"Give {argument(split + '_size')} or files for the {split} set, not both.")
    if "train" not in splits_with_files:
        reason = "is for tables and line files: other text has fixed splits"
        refuse_unused(reason, dev_size=sizes["dev"], test_size=sizes["test"])


def save_corpus(out: Path, prepared: Sequence[PreparedPair]) -> PrepareResult:
    """Write the corpus, unless one of its pairs has nothing to train on."""
    summaries = []
    for one in prepared:
        summaries.append(summary := _summarise(one))
        for warning in summary.warnings:
            log.warning("%s", warning)
        if not summary.train:
            error = NoTrainingDataError(f"No {one.pair} pair is left for training.\n{summary}")
            error.pairs = summaries
            raise error
    written = write_corpus(out, prepared)
    has_dropped_text = any(one.dropped_examples for one in prepared)
    return PrepareResult(out, tuple(summaries), written, out / DROPPED if has_dropped_text else None)


def _summarise(prepared: PreparedPair) -> PairSummary:
    train, dev, test = splits = [prepared.splits[split] for split in ("train", "dev", "test")]
    prompts = tuple(len({one.id for one in split}) for split in splits) if prepared.accepted_sets else None
    origin = prepared.origin
    return PairSummary(
        pair=str(prepared.pair),
        train=len(train),
        dev=len(dev),
        test=len(test),
        prompts=prompts,
        train_by_source=dict(Counter(example.origin or origin for example in train)),
        dropped=dict(+prepared.dropped),
        sources=tuple(prepared.sources),
        warnings=tuple(prepared.notes),
        extra_dev={name: len(lines) for name, lines in prepared.extra_dev.items()},
    )
