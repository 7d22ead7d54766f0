"""The text pipeline: all that stands between a user's text and the model, and between the model and the user.

The stages, in order, and their modules:

1. `normalize` removes invisible characters, and `spans` finds what must not be translated.
2. `memory` may have the translation already. `glossary` finds the terms.
3. `segmentation` cuts the line into parts.
4. `protect` masks each part, once `normalize` has given it the case and punctuation that `coverage` says the
   model knows.
5. `verified_search` runs the `Engine` until an output passes. `markup` and `protect` then restore it.
6. The parts are joined, and `checks` gives their warnings and confidence.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from creole_mt.errors import CreoleMTError
from creole_mt.inference import protect
from creole_mt.inference.checks import Checker, Inspection, confidence
from creole_mt.inference.coverage import Coverage
from creole_mt.inference.glossary import Glossary, read_glossary
from creole_mt.inference.markup import SLOT
from creole_mt.inference.memory import Memory, read_memory
from creole_mt.inference.normalize import clean_characters, expand_ligatures
from creole_mt.inference.pipeline import Engine, NBestLists, Translation, warn_of_split
from creole_mt.inference.segmentation import choose_cuts, spaces_at
from creole_mt.inference.spans import TAG, Kind, Segment, add_spans, cut, parse
from creole_mt.inference.verified_search import Part, VerifiedSearch, given, join
from creole_mt.inference.warnings import TranslationWarning
from creole_mt.search.beam import Hypothesis, NBestList
from creole_mt.search.options import SearchOptions
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.arguments import PathLike, as_path
from creole_mt.utils.languages import Pair

_Table = TypeVar("_Table")


class CheckedTranslation(NamedTuple):
    """A line's best translation, with the reasons to distrust it."""

    text: str
    warnings: list[TranslationWarning]
    confidence: float  # from 0 to 1; it ranks translations, and is not a probability
    nbest: list[Translation]  # the whole list, which starts with `text`


class Request(NamedTuple):
    """What is the same for all the lines of a call."""

    pair: Pair
    glossary: Glossary | None = None
    memory: Memory | None = None


class Line(NamedTuple):
    parts: Sequence[Part] = ()
    spaced: Sequence[bool] = ()  # whether a space follows each part
    fixed: str | None = None  # the whole line's translation in the memory; or itself, if it has no letters


class TextPipeline:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.coverage = engine, Coverage(engine.model)
        self.checker = cache(partial(Checker, self.coverage))
        self._tables: dict[tuple[object, Pair], tuple[object, object]] = {}  # the last glossary and memory

    def request(
        self,
        pair: Pair,
        glossary: PathLike | None = None,
        memory: PathLike | None = None,
        encoding: str = "utf-8",
    ) -> Request:
        return Request(
            pair,
            None if glossary is None else self._read(read_glossary, as_path(glossary), pair, encoding),
            None if memory is None else self._read(read_memory, as_path(memory), pair, encoding),
        )

    def _read(
        self, read: Callable[[Path, Pair, Pair, str], _Table], path: Path, pair: Pair, encoding: str
    ) -> _Table:
        """A table is read again only when its file has changed."""
        if not path.is_file():
            raise CreoleMTError(f"{path} is not a file. A glossary or a memory is a table, or a TMX file.")
        version = path.resolve(), path.stat().st_mtime_ns, path.stat().st_size, encoding
        entry = self._tables.get((read, pair))
        if not entry or entry[0] != version:
            default = next((one for one in self.engine.model.directions if one in (pair, pair.reverse)), pair)
            entry = self._tables[read, pair] = version, read(path, pair, default, encoding)
        return cast(_Table, entry[1])

    def translate(
        self,
        texts: Sequence[str],
        request: Request,
        searches: Sequence[SearchOptions],
        first_line: int | None = 1,
    ) -> tuple[NBestLists, list[Line]]:
        """For each line, the distinct results of all the searches, best first; and what `inspect` needs."""
        searches = [self.engine.with_model_defaults(one) for one in searches]
        size = sum(one.nbest for one in searches)
        lines = [
            self._prepare(text, request, size, searches[0], first_line and first_line + index)
            for index, text in enumerate(texts)
        ]
        parts = [part for line in lines for part in line.parts]
        pools, found = [NBestList(size) for _ in lines], []
        for options in searches:
            VerifiedSearch(self.engine, self.coverage, request.pair).fill(parts, options)
            found.append([part.nbest for part in parts])
            for pool, line in zip(pools, lines, strict=True):
                for hypothesis in _join_line(line, options):
                    pool.add(hypothesis)
        # Warnings are about each part's best translation, whichever search found it.
        for part, lists in zip(parts, zip(*found, strict=True), strict=True):
            part.nbest = max(lists, key=lambda nbest: nbest.hypotheses[0].score)
        return [pool.hypotheses for pool in pools], lines

    def _prepare(
        self, text: str, request: Request, size: int, options: SearchOptions, number: int | None
    ) -> Line:
        (pair, glossary, memory), model = request, self.engine.model
        text = clean_characters(text)
        if not WORD.search(text):
            return Line(fixed=text)
        whole = parse(expand_ligatures(text, self.coverage, pair.src), pair.src)
        stored = memory.recall(whole, model, pair) if memory else None
        if stored is not None and size == 1:
            return Line(fixed=stored)
        with_terms = whole._replace(spans=add_spans(whole.spans, glossary.find(whole))) if glossary else whole
        cuts, is_long = choose_cuts(with_terms, model, pair.src, options.split_sentences)
        if is_long and number:
            warn_of_split(number, len(cuts) + 1, options)
        parts = [self._mask(*one, pair) for one in zip(cut(whole, cuts), cut(with_terms, cuts), strict=True)]
        if memory and cuts:
            for part in parts:
                part.stored = memory.recall(part.segment, model, pair)
        return Line(parts, [*spaces_at(whole, cuts), False], stored)

    def _mask(self, segment: Segment, with_terms: Segment, pair: Pair) -> Part:
        with_words, cased = protect.normalize_case(segment, self.coverage, pair.src)
        masked = terms_in_place = protect.mask(with_words, cased, self.coverage, pair)
        if terms := [span for span in with_terms.spans if span.kind is Kind.TERM]:
            # An acronym or a foreign word is copied only if the glossary does not have it.
            words = [span for span in with_words.spans if span.kind is Kind.WORD]
            spans = add_spans(with_terms.spans, protect.between(words, terms, segment.text))
            masked = protect.mask(segment._replace(spans=spans), cased, self.coverage, pair)
        return Part(segment, masked, terms_in_place)

    def sentences(self, text: str, language: str) -> list[str]:
        """The parts that a line is cut into, each with its tags."""
        whole = parse(clean_characters(text), language)
        cuts, _ = choose_cuts(whole, self.engine.model, language, True)
        return list(filter(None, (protect.with_tags(one.text, one.tags).strip() for one in cut(whole, cuts))))

    def model_input(self, text: str, pair: Pair) -> str:
        """What the model would read of a line that was not split."""
        segment = parse(clean_characters(text), pair.src)
        masked = self._mask(segment, segment, pair).masked
        return masked.model_input or masked.text.replace(SLOT, "")

    def inspect(self, line: Line, pair: Pair) -> list[Inspection]:
        """The warnings and features of each part, but those that are from the memory or have only spans."""
        inspections = []
        for part in line.parts if line.fixed is None else ():
            masked, best = part.masked, part.nbest.hypotheses[0]
            copied = [span.text for span in masked.spans if span.kind is Kind.WORD]
            if part.stored is None and (copied or WORD.search(masked.text)):
                forced = [span.text for span in masked.spans] if best.text in part.forced else None
                output = TAG.sub("", best.text) if part.segment.tags else best.text
                logprob, check = best.logprob / max(best.length, 1), self.checker(pair).check
                inspections.append(check(part.segment.text, output, masked.text, logprob, copied, forced))
        return inspections

    def inspect_whole(self, source: str, output: str, logprob: float, pair: Pair) -> list[Inspection]:
        """The same for a line whose parts are not known: the raw output, or a paraphrase."""
        segment = parse(clean_characters(source), pair.src)
        if not WORD.search(words := protect.hide_spans(segment)) and source == output:
            return []
        return [self.checker(pair).check(segment.text, TAG.sub("", output), words, logprob)]


def checked(nbest: Sequence[Translation], inspections: Sequence[Inspection]) -> CheckedTranslation:
    """A line has all its parts' warnings, and the confidence of the worst."""
    warnings = list(dict.fromkeys(warning for own, _ in inspections for warning in own))
    lowest = min((confidence(features, own) for own, features in inspections), default=1.0)
    return CheckedTranslation(nbest[0].text, warnings, round(lowest, 3), list(nbest))


def _join_line(line: Line, options: SearchOptions) -> list[Hypothesis]:
    found = join([part.nbest.hypotheses for part in line.parts], line.spaced, options)
    if line.fixed is None:
        return found
    return [given(line.fixed), *(one for one in found if one.text != line.fixed)][: options.nbest]
