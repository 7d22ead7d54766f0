"""Sequence-level distillation (Kim and Rush 2016): a corpus with a teacher's translations as more targets."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from creole_mt.data import merging
from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import DISTILLATION, RETRANSLATED, Corpus, PreparedPair, spooled
from creole_mt.data.loading import read_corpus
from creole_mt.data.monolingual import Monolingual
from creole_mt.data.splits import filter_split
from creole_mt.errors import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.search.options import SearchOptions
from creole_mt.training import backtranslation
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record, write_record

log = logging.getLogger(__name__)

RECORD = "distillation.json"  # in the corpus
_FORMAT_VERSION = 1
_BLOCK_LINES = 500  # A kill loses at most this many, and a large teacher takes minutes over them.
_HELD_OUT = "the same as, or close to, a dev or test line"
_OWN_TEXT = Source("", "that of the other sources", "the corpus's own training text")

Texts = Sequence[tuple[str, Monolingual]]  # each with its language


class Teacher:
    """A model whose translations are saved in `folder`, a file for each block of lines.

    `identity` is whatever tells it from another teacher. The device and precision are no part of that, so
    that a run can resume on another machine.
    """

    def __init__(self, engine: Engine, options: SearchOptions, identity: object, folder: Path) -> None:
        self.engine, self._options, self._folder = engine, engine.with_model_defaults(options), folder
        self.fingerprints = {"teacher": _sha256(identity), "search": _sha256(asdict(self._options))}
        self.reused = 0  # lines

    def translates(self, pair: Pair) -> bool:
        try:
            self.engine.direction(*pair)
        except CreoleMTError:
            return False
        return pair.src != pair.tgt

    def translate(self, lines: list[str], pair: Pair) -> list[list[str]]:
        as_read = [self.engine.model.with_lexicon(line, pair) for line in lines]
        path = self._folder / f"{_sha256([self.fingerprints, pair, as_read])[:32]}.json"
        if path.exists():
            try:
                record = read_record(path, "translations", _FORMAT_VERSION)
                with interpreting(path):
                    saved = [list(nbest) for _, nbest in zip(lines, record["translations"], strict=True)]
            except CreoleMTError as error:
                log.warning("%s Translating its lines again.", error)
            else:
                self.reused += len(lines)
                return saved
        lists = backtranslation.translations(self.engine, lines, pair, self._options)
        write_record(path, "translations", _FORMAT_VERSION, {"translations": lists})
        return lists


def distilled_corpus(
    corpus: Corpus, texts: Texts, teacher: Teacher, directions: Sequence[Pair]
) -> list[PreparedPair]:
    """The corpus, with the teacher's translations of its sources and of the texts added to training."""
    real = [read_corpus(corpus, pair) for pair in corpus.pairs]
    held_out = backtranslation.held_out_text(real)
    # All the text is checked before any is translated.
    parts = [(one, part) for one in directions for part in _to_translate(corpus, texts, one, held_out)]
    for direction, part in parts:
        log.info("The teacher has %d %s lines for %s.", len(part.splits["train"]), direction, part.origin)
        backtranslation.translate_part(part, direction, teacher.translate, _BLOCK_LINES)
        part.sources += teacher.engine.model.provenance.sources  # their licences may reach what it writes
    if teacher.reused:
        log.info("The translations of %d of them had been saved already.", teacher.reused)
    made = [part for _, part in parts]
    merging.drop_overlapping(made, held_out, _HELD_OUT)  # a teacher may recite a held-out line
    for direction in directions:
        own = [part for one, part in parts if one == direction]
        if not any(part.splits["train"] for part in own):
            complaint = f"None of the teacher's {direction} translations is of use."
            backtranslation.require_lines(merging.join_by_pair(own)[0], complaint)
    return merging.join_by_pair([*real, *made])


def _to_translate(corpus: Corpus, texts: Texts, direction: Pair, held_out: list[str]) -> list[PreparedPair]:
    """The corpus's sources, and then each text's new lines."""
    pair = direction if direction in corpus.pairs else direction.reverse
    own = PreparedPair(pair, [backtranslation.model_written(RETRANSLATED, _OWN_TEXT, direction)])
    # A respelt source is one that the student reads anyway, so it stays, with its mark and its weight.
    own.splits["train"] = spooled(
        one._replace(tgt=one.src, origin="", respelt=one.respelt if one.respelt == direction.src else "")
        for one in corpus.examples("train", direction)
        if one.src and one.tgt
    )
    filter_split(own, lambda one: one.model_written != direction.src, "not for the teacher: model-written")
    backtranslation.drop_repeats(own, (), "not for the teacher: a source that it has already")
    parts = [own]
    for text in (text for language, text in texts if language == direction.src):
        source = backtranslation.model_written(DISTILLATION + text.source.name, text.source, direction)
        known = (one.src for one in chain(*(part.splits["train"] for part in parts)))
        parts.append(backtranslation.new_lines(text, source, pair, known, held_out))
    return parts


def describe(corpus: Corpus, texts: Texts, teacher: Teacher, directions: Sequence[Pair]) -> dict[str, str]:
    """Fingerprints of all that decides a distilled corpus."""
    return teacher.fingerprints | {
        "corpus": corpus.files_sha256(corpus.pairs),
        "monolingual text": _sha256([(code, asdict(one.source), *one[1:]) for code, one in texts]),
        "set of directions": _sha256(sorted(directions)),
    }


def is_made(folder: Path, description: Mapping[str, str]) -> bool:
    """Whether `folder` has this very corpus already. Anything else there is refused."""
    advice = f"Use a new {argument('out')}, or delete it and its run."
    if not (folder / RECORD).is_file():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise CreoleMTError(f"{folder} is where the student's corpus goes. Use a new {argument('out')}.")
        return False
    stored = read_record(folder / RECORD, "distillation", _FORMAT_VERSION)
    if changes := [name for name, value in description.items() if stored.get(name) != value]:
        raise CreoleMTError(f"{folder} was made with a different {' and '.join(changes)}. {advice}")
    return True


def write_description(folder: Path, description: Mapping[str, str]) -> None:
    write_record(folder / RECORD, "distillation", _FORMAT_VERSION, description)


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
