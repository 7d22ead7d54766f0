"""The corpus folder: what it holds, and reading ours or a bare CreoleM2M one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from creole_mt.data.catalogue import Source
from creole_mt.data.staple_files import Prompt
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair
from creole_mt.utils.spool import Spool
from creole_mt.utils.storage import hash_files, interpreting, read_record
from creole_mt.utils.text import columns, each_aligned, each_raw_line, readable_name

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SPLITS = ("train", "dev", "test")
UNKNOWN_LICENCE = "not recorded"
# A model-written side is a target only if its source's name starts so.
DISTILLATION = "distillation/"
RETRANSLATED = f"{DISTILLATION}training-sources"  # a teacher's translations of what the corpus has already
_TRAINING_FILE = re.compile(r"train\.([a-z]{3})-([a-z]{3})\.(?:\1|\2|src|tgt)")
_VERSE = re.compile(r"[0-9A-Z]{3} \d+:\d+")


class Example(NamedTuple):
    id: str  # a line number, a prompt's id, or verse references joined by "+"
    src: str
    tgt: str
    weight: float = 1  # how often an epoch shows it; in an accepted set, its part of the set's weight
    origin: str = ""  # its sources' names, joined by "+", if they are not all of its pair's
    model_written: str = ""  # for a back-translated or distilled pair, the language of the synthetic side
    respelt: str = ""  # for a pair made from the lexifier's text, likewise

    @property
    def verses(self) -> list[str]:
        return _VERSE.findall(self.id)


class Dropped(NamedTuple):
    reason: str
    source: str
    id: str
    src: str
    tgt: str


def spooled(examples: Iterable[Example] = ()) -> Spool[Example]:
    """A disk-backed list of examples."""
    return Spool(Example._make, examples)


@dataclass
class PreparedPair:
    """One language pair's splits, and an account of everything left out."""

    pair: Pair
    sources: list[Source]
    splits: dict[str, Spool[Example]] = field(default_factory=lambda: {split: spooled() for split in SPLITS})
    dropped: Counter[str] = field(default_factory=Counter)
    dropped_examples: Spool[Dropped] = field(
        default_factory=lambda: Spool(Dropped._make)
    )  # those that had text
    notes: list[str] = field(default_factory=list)
    accepted_sets: bool = False  # lines with the same id are one prompt's translations
    # Named dev sets beside the dev split, as (source, target) lines.
    extra_dev: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    columns: list[tuple[str, int, str]] = field(default_factory=list)  # as in `PrepareResult`

    @property
    def origin(self) -> str:
        return "+".join(source.name for source in self.sources)

    def drop(self, example: Example, reason: str, count: int = 1) -> None:
        self.dropped[reason] += count
        self.dropped_examples.append(Dropped(reason, example.origin or self.origin, *example[:3]))

    def held_out_text(self) -> list[str]:
        return [text for split in SPLITS[1:] for one in self.splits[split] for text in (one.src, one.tgt)]


def text_files(folder: Path, split: str, pair: Pair) -> list[Path]:
    sides = ("src", "tgt") if pair.src == pair.tgt else pair
    return [folder / f"{split}.{pair}.{side}" for side in sides]


def extra_dev_files(folder: Path, name: str, pair: Pair) -> list[Path]:
    return text_files(folder, f"dev-{name}", pair)


def sidecar_file(folder: Path, split: str, pair: Pair) -> Path:
    """The metadata of a split's lines: each one's id, origin, weight and synthetic side."""
    return folder / f"{split}.{pair}.meta.tsv"


class Corpus:
    """A corpus folder, opened for reading. Each pair can be read in either direction."""

    def __init__(self, folder: Path, encoding: str = "utf-8") -> None:
        if not folder.is_dir():
            raise CreoleMTError(f"{folder} is not a corpus folder. Make one with `creole-mt prepare`.")
        self.folder = folder
        self._encoding = encoding
        self._sources: dict[Pair, list[Source]] = {}
        self._with_sets: set[Pair] = set()
        self._weighted_or_synthetic: set[Pair] = set()
        self._extra_dev: dict[Pair, list[str]] = {}
        if (folder / MANIFEST).exists():
            self._encoding = "utf-8"
            manifest = read_record(folder / MANIFEST, "corpus", FORMAT_VERSION)
            with interpreting(folder / MANIFEST):
                for name, entry in dict(manifest["pairs"]).items():
                    self._sources[Pair.parse(name)] = [Source(**source) for source in entry["sources"]]
                    self._extra_dev[Pair.parse(name)] = list(dict(entry.get("extra_dev", {})))
                    if entry.get("accepted_sets"):
                        self._with_sets.add(Pair.parse(name))
                    if entry.get("marked"):
                        self._weighted_or_synthetic.add(Pair.parse(name))
        else:
            for path in sorted(folder.iterdir()):
                if match := _TRAINING_FILE.fullmatch(path.name):
                    source = Source(readable_name(folder.resolve().name), UNKNOWN_LICENCE, "the user")
                    self._sources[Pair(match[1], match[2])] = [source]
        if not self._sources:
            raise CreoleMTError(
                f"{folder} has no {MANIFEST} and no files named like train.hat-eng.hat. "
                "Make a corpus with `creole-mt prepare`."
            )

    @property
    def pairs(self) -> list[Pair]:
        return list(self._sources)

    def sources(self, pair: Pair) -> list[Source]:
        return self._sources[self._stored(pair)]

    def read(self, split: str, pair: Pair) -> tuple[list[str], list[str]]:
        """Source and target lines; none if the folder has no such split."""
        src, tgt = columns(self.each(split, pair), 2)
        return src, tgt

    def each(self, split: str, pair: Pair) -> Iterator[tuple[str, str]]:
        """Iterate over the sentence pairs, without holding them in memory."""
        stored = self._stored(pair)
        rows = each_aligned(self._files(split, stored), self._encoding)
        return ((a, b) for a, b in rows) if stored == pair else ((b, a) for a, b in rows)

    def examples(self, split: str, pair: Pair) -> Iterator[Example]:
        """Iterate over the sentence pairs, with their ids, weights and origins."""
        sidecar, rows = sidecar_file(self.folder, split, self._stored(pair)), self.each(split, pair)
        if not sidecar.exists():
            yield from (Example(str(line), *row) for line, row in enumerate(rows, 1))
            return
        with interpreting(sidecar):
            for metadata, (src, tgt) in zip(each_raw_line(sidecar), rows, strict=True):
                id, origin, weight, *synthetic = metadata.rstrip().split("\t")
                yield Example(id, src, tgt, float(weight), origin, *synthetic)

    def extra_dev_sets(self, pair: Pair) -> dict[str, list[tuple[str, str]]]:
        """The named dev sets beside the dev split, as (source, target) lines. They never train."""
        stored, sets = self._stored(pair), {}
        for name in self._extra_dev.get(stored, ()):
            rows = each_aligned(extra_dev_files(self.folder, name, stored), self._encoding)
            sets[name] = [(a, b) if stored == pair else (b, a) for a, b in rows]
        return sets

    def has_sets(self, pair: Pair) -> bool:
        return self._stored(pair) in self._with_sets

    def has_weighted_or_synthetic(self, pair: Pair) -> bool:
        """Whether any training line has a weight, or a side that was back-translated or respelt."""
        return self._stored(pair) in self._weighted_or_synthetic

    def files_sha256(self, pairs: Sequence[Pair]) -> str:
        """A fingerprint of the train and dev files, which is quick to compute."""
        files = [self.folder / MANIFEST]
        for stored in map(self._stored, pairs):
            for split in ("train", "dev"):
                files += [*self._files(split, stored), sidecar_file(self.folder, split, stored)]
            for name in self._extra_dev.get(stored, ()):
                files += extra_dev_files(self.folder, name, stored)
        present = [file for file in files if file.exists()]
        return hash_files(present, repr((self._encoding, [(f.name, f.stat().st_size) for f in present])))

    def read_sets(self, split: str, pair: Pair) -> list[Prompt] | None:
        """The lines by prompt, in the stored direction; None unless the corpus has accepted sets."""
        stored = self._stored(pair)
        if stored not in self._with_sets:
            return None
        sidecar = sidecar_file(self.folder, split, stored)
        sidecar.stat()  # without it, every line would pass for a set of its own
        prompts: list[Prompt] = []
        with interpreting(sidecar):
            for id, src, tgt, weight, *_ in self.examples(split, stored):
                if not (src and tgt):
                    raise ValueError(f"{id} has an empty line")
                if not prompts or prompts[-1].id != id:
                    prompts.append(Prompt(id, src))
                prompts[-1].translations.append((tgt, weight))
        return prompts

    def read_best(self, split: str, pair: Pair) -> tuple[list[str], list[str]]:
        """Source and target lines, with only the best translation of each accepted set."""
        prompts = self.read_sets(split, pair)
        if prompts is None:
            return self.read(split, pair)
        sides = [prompt.text for prompt in prompts], [prompt.best for prompt in prompts]
        return sides if pair in self._sources else (sides[1], sides[0])

    def training_verses(self, pair: Pair) -> set[str]:
        sidecar = sidecar_file(self.folder, "train", self._stored(pair))
        rows = each_raw_line(sidecar) if sidecar.exists() else ()
        return {verse for row in rows for verse in _VERSE.findall(row.partition("\t")[0])}

    def _files(self, split: str, stored: Pair) -> list[Path]:
        own = text_files(self.folder, split, stored)
        if split == "train" or any(file.exists() for file in own):
            return own
        # CreoleM2M's dev and test verses are the same in all languages: one file for each.
        shared = [self.folder / f"{split}.{language}" for language in stored]
        return shared if any(file.exists() for file in shared) else []

    def _stored(self, pair: Pair) -> Pair:
        for candidate in (pair, pair.reverse):
            if candidate in self._sources:
                return candidate
        raise CreoleMTError(f"{self.folder} has no {pair} text; it has {', '.join(map(str, self.pairs))}.")
