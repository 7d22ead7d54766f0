"""Test sets: the published suites, a corpus's held-out text, and a user's own files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from creole_mt.data import published
from creole_mt.data.cleaning import quality_warnings
from creole_mt.data.corpus import MANIFEST, Corpus, Example
from creole_mt.data.flores import FOLDERS, read_flores
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import read_aligned, read_raw_lines, split_ids

log = logging.getLogger(__name__)

NAMES = (*published.READERS, "flores")
CREOLE_M2M = "creolem2m"
_OWN_FILES = "files"
_CREOLE_M2M_TEST_LINES = 2_000


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    suite: str
    split: str
    pair: Pair
    sources: list[str]
    references: list[str]
    origin: str = ""  # the published set that this is, whatever its folder is called
    ids: list[str] | None = None
    corpus: Corpus | None = None

    @property
    def reverse(self) -> "EvaluationSet":
        return replace(self, pair=self.pair.reverse, sources=self.references, references=self.sources)

    @property
    def has_bible_text(self) -> bool:
        """As far as is known. Much of KreolMorisienMT's held-out text is from the Gospels."""
        is_creole_m2m = self.corpus is not None and _shares_verses(self.corpus, self.split, self.pair)
        return is_creole_m2m or self.origin in ("bible", "kreolmorisien")

    @property
    def stem(self) -> str:
        return f"{self.suite}.{self.split}.{self.pair}"

    def __str__(self) -> str:
        return f"{self.suite} {self.split}, {self.pair}"


@dataclass(frozen=True)
class SuiteRequest:
    """The test text that a user asked for."""

    suites: list[str]
    split: str
    corpus: Corpus | None = None
    encoding: str = "utf-8"

    @classmethod
    def choose(cls, suites: Sequence[str], split: str, data: Path | None, encoding: str) -> "SuiteRequest":
        names = list(dict.fromkeys(name.lower() for name in suites))
        if unknown := [name for name in names if name not in NAMES]:
            raise CreoleMTError(
                f"Unknown {argument('suite')} {unknown[0]!r}. Choose from {', '.join(NAMES)}."
            )
        split = "test" if split.lower() == FOLDERS["test"] else split.lower()
        if split not in FOLDERS:
            raise CreoleMTError(f"{argument('split')} is dev or test, not {split}.")
        return cls(names, split, Corpus(data, encoding) if data else None, encoding)

    def sets(self, pairs: Sequence[Pair]) -> list[EvaluationSet]:
        """Each source's set for each of the pairs that it has. One that has none is an error."""
        sets = _corpus_sets(self.corpus, self.split, pairs) if self.corpus else []
        for name in self.suites:
            found = _flores(self.split, pairs) if name == "flores" else _published(name, self.split, pairs)
            if missing := [str(pair) for pair in pairs if pair not in {one.pair for one in found}]:
                offer = "" if name == "flores" else f"; it has {published.describe(name)}"
                message = f"The {name} suite has no {', '.join(missing)}{offer}."
                if not found:
                    raise CreoleMTError(
                        f"{message} For your own test set, give {argument('data', 'CORPUS')}."
                    )
                log.info(message)
            sets += found
        return sets

    def sets_from_files(self, source: Path, reference: Path, pairs: Sequence[Pair]) -> list[EvaluationSet]:
        """The files are in the first pair's languages, and serve its reverse too."""
        first = pairs[0]
        if not set(pairs) <= {first, first.reverse}:
            raise CreoleMTError(
                f"{argument('src_file')} and {argument('ref')} are for one {argument('pair')}, "
                f"{first}, and its reverse."
            )
        sources, references = read_aligned([source, reference], self.encoding)
        for path, lines in ((source, sources), (reference, references)):
            if not any(lines):
                raise CreoleMTError(f"{path} has no text.")
        if lone := sum(bool(a) != bool(b) for a, b in zip(sources, references, strict=True)):
            log.warning("%d line(s) are blank in only one of %s and %s.", lone, source, reference)
        log.info("Taking %s as %s and %s as %s.", source, first.src, reference, first.tgt)
        numbered = enumerate(zip(sources, references, strict=True), 1)
        examples = (Example(str(number), *sides) for number, sides in numbered if all(sides))
        for warning in quality_warnings(examples, first, f"{source} + {reference}", "line"):
            log.warning("%s", warning)
        # A pipe cannot be read again.
        ids = split_ids(read_raw_lines(reference, self.encoding))[0] if reference.is_file() else None
        own = EvaluationSet(_OWN_FILES, self.split, first, sources, references, ids=ids)
        return [own if pair == first else own.reverse for pair in pairs]


def _published(name: str, split: str, pairs: Sequence[Pair]) -> list[EvaluationSet]:
    sets: dict[Pair, EvaluationSet] = {}
    for pair in pairs:
        if pair.reverse in sets:
            sets[pair] = sets[pair.reverse].reverse
        elif published.covers(name, pair):
            examples = list(published.READERS[name](pair).splits[split])
            if not examples:
                raise CreoleMTError(f"The {name} suite has no {split} set.")
            sides = [one.src for one in examples], [one.tgt for one in examples]
            sets[pair] = EvaluationSet(name, split, pair, *sides, name, [one.id for one in examples])
    return list(sets.values())


def _flores(split: str, pairs: Sequence[Pair]) -> list[EvaluationSet]:
    texts = read_flores(split, {code for pair in pairs for code in pair})
    return [
        EvaluationSet("flores", FOLDERS[split], pair, texts[pair.src], texts[pair.tgt], "flores")
        for pair in pairs
        if pair.src != pair.tgt and set(pair) <= set(texts)
    ]


def _corpus_sets(corpus: Corpus, split: str, pairs: Sequence[Pair]) -> list[EvaluationSet]:
    name, sets, missing = corpus.folder.resolve().name, [], []
    if name in (*NAMES, _OWN_FILES):
        name += "-corpus"
    for pair in pairs:
        is_stored = pair in corpus.pairs or pair.reverse in corpus.pairs
        sources, references = corpus.read_best(split, pair) if is_stored else ([], [])
        if sources:
            origin, ids = _origin(corpus, split, pair)
            sets.append(EvaluationSet(name, split, pair, sources, references, origin, ids, corpus))
        else:
            missing.append(str(pair))
    if missing:
        message = f"{corpus.folder} has no {split} set for {', '.join(missing)}."
        if not sets:
            raise CreoleMTError(message)
        log.info(message)
    return sets


def _shares_verses(corpus: Corpus, split: str, pair: Pair) -> bool:
    """Whether the split is laid out as CreoleM2M's are, with one file for each language."""
    return all((corpus.folder / f"{split}.{code}").exists() for code in pair)


def _origin(corpus: Corpus, split: str, pair: Pair) -> tuple[str, list[str] | None]:
    """Which published set a corpus's held-out text is, if any; and for a Bible, each line's verses."""
    examples = list(corpus.examples(split, pair))
    if not (corpus.folder / MANIFEST).exists():
        is_whole = _shares_verses(corpus, split, pair) and len(examples) == _CREOLE_M2M_TEST_LINES
        return CREOLE_M2M if is_whole else "", None
    if all(one.verses for one in examples):
        return "bible", [one.id for one in examples]
    return "kreolmorisien" if all(one.origin == "kreolmorisien" for one in examples) else "", None
