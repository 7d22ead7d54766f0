"""The text pipeline: all that stands between a user's text and the model, and between the model and the user.

`TextPipeline.translate` runs the stages: clean, find spans and terms, look in the memory, split, normalize,
mask, search, verify, restore, join and check. `Engine` does the searching, and alone gives the raw output.

A *part* is what the model translates at once: a line, one of its sentences, or a piece of a long one.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

import regex

from creole_mt.inference import markup, protect
from creole_mt.inference.checks import Checker, Inspection, confidence
from creole_mt.inference.coverage import Coverage
from creole_mt.inference.glossary import Glossary, Memory, uses_terms
from creole_mt.inference.markup import SLOT
from creole_mt.inference.normalize import Case, Truecased, clean_characters, expand_ligatures
from creole_mt.inference.pipeline import Engine, NBestLists, Translation
from creole_mt.inference.protect import Masked
from creole_mt.inference.segmentation import clause_ends, sentence_ends
from creole_mt.inference.sentence_splitting import join_parts
from creole_mt.inference.spans import TAG, Kind, Segment, add_spans, cut, parse
from creole_mt.inference.warnings import TranslationWarning
from creole_mt.search.beam import Hypothesis, NBestList
from creole_mt.search.options import MAX_BEAM, SearchOptions
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_NO_SPACE = "\0"  # ends a text that the next one follows directly
_FRAGMENT = regex.compile(r"([^\p{L}]*+)(.*\p{L}\p{M}*+)?(.*)")
_BEAMS_FOR_BANKS = 8  # Constrained search shares its beam among its banks, so it needs a wider one.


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


@dataclass
class Part:
    segment: Segment
    fixed: str | None = None  # its translation from the memory; or itself, if it has no words
    masked: Masked | None = None  # None if the model is not needed
    with_terms: Masked | None = None  # the same with its glossary terms masked too, if it has any
    nbest: NBestList = field(default_factory=lambda: NBestList(1))
    wanted: int = 1  # how long the list should be
    forced: set[str] = field(default_factory=set)  # the translations in which spans had to be forced

    @property
    def fully_masked(self) -> Masked:
        masked = self.with_terms or self.masked
        assert masked
        return masked


class Line(NamedTuple):
    parts: list[Part]
    spaced: list[bool]  # whether a space follows each part
    stored: str | None = None  # the whole line's translation in the memory


class Candidate(NamedTuple):
    """An output that has passed verification, with a slot for each span."""

    part: Part
    masked: Masked
    hypothesis: Hypothesis
    slots: Sequence[int]


class TextPipeline:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.coverage = engine, Coverage(engine.model)
        self.checker = cache(partial(Checker, self.coverage))

    def translate(
        self,
        texts: Sequence[str],
        request: Request,
        searches: Sequence[SearchOptions],
        first_line: int | None = 1,
    ) -> tuple[NBestLists, list[Line]]:
        """For each line, the distinct results of all the searches, best first; and what `check` needs."""
        searches = [self.engine.with_model_defaults(one) for one in searches]
        lines = [
            self._prepare(text, request, searches, first_line and first_line + index)
            for index, text in enumerate(texts)
        ]
        parts = [part for line in lines for part in line.parts]
        pools = [NBestList(sum(one.nbest for one in searches)) for _ in lines]
        best: list[NBestList] = []
        for options in searches:
            self._search(parts, request.pair, options)
            for pool, line in zip(pools, lines, strict=True):
                for hypothesis in _join_line(line, options):
                    pool.add(hypothesis)
            # Warnings are about each part's best translation, whichever search found it.
            found = [part.nbest for part in parts]
            best = [max(two, key=_top_score) for two in zip(best, found, strict=True)] if best else found
        for part, nbest in zip(parts, best, strict=True):
            part.nbest = nbest
        return [pool.hypotheses for pool in pools], lines

    # Before the model.

    def _prepare(
        self, text: str, request: Request, searches: Sequence[SearchOptions], number: int | None
    ) -> Line:
        pair, model = request.pair, self.engine.model
        text = clean_characters(text)
        if not WORD.search(text):
            return Line([Part(Segment(text, [], []), text)], [False])
        whole = parse(expand_ligatures(text, self.coverage, pair.src), pair.src)
        wants_one = sum(one.nbest for one in searches) == 1
        if (stored := self._recall(whole, request)) is not None and wants_one:
            return Line([], [], stored)
        terms = request.glossary.find(whole) if request.glossary else []
        with_terms = whole._replace(spans=add_spans(whole.spans, terms)) if terms else whole

        ends = sentence_ends(with_terms, pair.src) if searches[0].split_sentences else []
        cuts, is_long = list(ends), False
        for end, sentence in zip([*ends, len(whole.text)], cut(with_terms, ends), strict=True):
            inner, too_long = clause_ends(sentence, model.vocabulary, model.decoding.longest_source)
            cuts += [end - len(sentence.text) + position for position in inner]
            is_long |= too_long and bool(inner)
        cuts.sort()
        if is_long and number:
            log.warning(
                "Line %d is longer than the model knows: translated in %d parts.", number, len(cuts) + 1
            )

        parts = []
        for segment, termed in zip(cut(whole, cuts), cut(with_terms, cuts), strict=True):
            part = Part(segment, self._recall(segment, request) if cuts else None)
            parts.append(part if part.fixed is not None and wants_one else self._mask(part, termed, pair))
        joined = {tag.position for tag in whole.tags if tag.joins}
        spaced = [whole.text[position] == " " and position not in joined for position in cuts]
        # Sentences of a script without spaces may need them in the translation.
        spaced = [
            one or (not whole.text[at - 1].isascii() and at not in joined)
            for one, at in zip(spaced, cuts, strict=True)
        ]
        return Line(parts, [*spaced, False], stored)

    def _mask(self, part: Part, with_terms: Segment, pair: Pair) -> Part:
        segment, cased = protect.normalize_case(part.segment, self.coverage, pair.src)
        part.masked = protect.mask(segment, cased, self.coverage, pair)
        if terms := [span for span in with_terms.spans if span.kind is Kind.TERM]:
            # A term may hold an acronym or a foreign word, or be one of several that were merged.
            words = [span for span in segment.spans if span.kind is Kind.WORD]
            spans = add_spans(with_terms.spans, protect.between(words, terms, segment.text))
            part.with_terms = protect.mask(segment._replace(spans=spans), cased, self.coverage, pair)
        return part

    def model_input(self, text: str, pair: Pair) -> str:
        """What the model would read of a line that was not split."""
        segment, cased = protect.normalize_case(
            parse(clean_characters(text), pair.src), self.coverage, pair.src
        )
        masked = protect.mask(segment, cased, self.coverage, pair)
        return masked.model_input or masked.text.replace(SLOT, "")

    def _recall(self, segment: Segment, request: Request) -> str | None:
        """The memory's translation, with this segment's tags, list marker and capitals."""
        if not request.memory or not (entry := request.memory.find(segment)):
            return None
        typed = protect.with_tags(segment.text, segment.tags)
        target = entry.target
        if typed != protect.with_tags(entry.source.text, entry.source.tags):
            stored = parse(target, request.pair.tgt)
            markers = [span for span in segment.spans[:1] if span.kind is Kind.LIST_MARKER]
            case = (
                Case.UPPER
                if protect.is_upper(segment) and not protect.is_upper(entry.source)
                else Case.SENTENCE
            )
            template, _, marks = protect.to_template(
                segment._replace(spans=markers), Truecased(segment.text, case)
            )
            if not markup.has_words(template) or not markup.has_words(
                target := protect.bare_text(stored, case)
            ):
                return None
            projection = markup.Projection(markup.lay_out(template), [], target, [], [])
            target = protect.fill_marks(
                markup.project([projection], self.engine.model, request.pair)[0], marks
            )
        has_same_tags = [tag[0] for tag in TAG.finditer(target)] == [tag[0] for tag in TAG.finditer(typed)]
        return target if has_same_tags else None

    # The model.

    def _search(self, parts: Sequence[Part], pair: Pair, options: SearchOptions) -> None:
        """Fill each part's list. Each way of searching is tried on the parts that the last one left short."""
        for part in parts:
            part.nbest, part.wanted = NBestList(options.nbest), options.nbest
            if part.fixed is not None:
                part.nbest.add(_given(part.fixed))
            if part.masked and not WORD.search(part.fully_masked.text):  # It has nothing but spans and marks.
                masked, slots = part.fully_masked, range(len(part.fully_masked.spans))
                part.nbest.add(
                    _given(protect.restore(masked.template, slots, masked, self.coverage, pair.tgt))
                )
                part.wanted = 1
        options = replace(options, split_sentences=False)
        parts = _short([part for part in parts if part.masked])
        # 1. As the user asked. Glossary terms stay, since the model may know them, and it then does best.
        self._search_freely([(part, part.masked) for part in parts if part.masked], pair, options)
        # 2. With stand-ins for the terms.
        self._search_freely(
            [(part, part.with_terms) for part in _short(parts) if part.with_terms], pair, options
        )
        # 3. With the stand-ins as constraints, and no other digits.
        self._search_constrained(_short(parts), pair, options)
        # 4. The text between the spans, piece by piece, which cannot fail.
        for size in (options.nbest, 4 * options.nbest):
            self._search_between_spans(_short(parts), pair, _widened(options, size))

    def _search_freely(self, jobs: Sequence[tuple[Part, Masked]], pair: Pair, options: SearchOptions) -> None:
        jobs = [job for job in jobs if job[1].model_input]
        # Where the best hypothesis may fail verification, the rest of the beam is worth a look.
        wider = options if options.mbr or options.temperature else replace(options, nbest=options.beam)
        for is_plain, search in ((True, options), (False, wider)):
            own = [job for job in jobs if is_plain == (not job[0].fully_masked.spans)]
            lists = self.engine.hypotheses([masked.model_input for _, masked in own], pair, search, None)
            for (part, _), found in zip(own, lists, strict=True):
                part.wanted = min(
                    part.wanted, len(found)
                )  # Search itself may find fewer than were asked for.
            self._accept(self._verified(own, lists, pair), pair, forced=False)

    def _search_constrained(self, parts: Sequence[Part], pair: Pair, options: SearchOptions) -> None:
        jobs = [(part, part.fully_masked) for part in parts if part.fully_masked.model_input]
        if jobs:
            options = _widened(options, 2 * options.nbest + 2, _BEAMS_FOR_BANKS)
            inputs, phrases = zip(
                *((masked.model_input, masked.stand_ins) for _, masked in jobs), strict=True
            )
            lists = self.engine.constrained(inputs, phrases, pair, options)
            self._accept(self._verified(jobs, lists, pair), pair, forced=True)

    def _search_between_spans(self, parts: Sequence[Part], pair: Pair, options: SearchOptions) -> None:
        pieces = [[_FRAGMENT.fullmatch(one) for one in part.fully_masked.text.split(SLOT)] for part in parts]
        texts = list(dict.fromkeys(piece[2] for piece in chain(*pieces) if piece and piece[2]))
        translated = dict(zip(texts, self.engine.hypotheses(texts, pair, options, None), strict=True))
        candidates = []
        for part, own in zip(parts, pieces, strict=True):
            lists = []
            for index, piece in enumerate(filter(None, own)):
                before, words, after = piece.groups("")
                after += SLOT if index < len(own) - 1 else ""
                found = translated[words] if words else [_given("")]
                lists.append(
                    [
                        one._replace(text=before + (protect.sanitize(one.text, pair.tgt) or words) + after)
                        for one in found
                    ]
                )
            slots = range(len(own) - 1)
            joined = _join(lists, [False] * len(lists), options)
            candidates += [Candidate(part, part.fully_masked, one, slots) for one in joined]
        self._accept(candidates, pair, forced=True)

    # After the model.

    def _verified(
        self, jobs: Sequence[tuple[Part, Masked]], lists: NBestLists, pair: Pair
    ) -> list[Candidate]:
        candidates = []
        for (part, masked), found in zip(jobs, lists, strict=True):
            unmasked = part.with_terms.spans if part.with_terms and masked is not part.with_terms else []
            terms = [span.text for span in unmasked if span.kind is Kind.TERM]
            safe = []
            for hypothesis in found:
                if not (verified := protect.verify(hypothesis.text, masked, pair.tgt)):
                    continue
                text, slots = verified
                if not terms or uses_terms(
                    markup.fill_slots(text, [masked.spans[n].text for n in slots]), terms
                ):
                    safe.append(Candidate(part, masked, hypothesis._replace(text=text), slots))
            candidates += safe[:1] if part.nbest.size == 1 else safe
        return candidates

    def _accept(self, candidates: Sequence[Candidate], pair: Pair, forced: bool) -> None:
        """Restore each candidate's marks, case and spans, and add it to its part's list if that has room."""
        projections = {
            index: markup.Projection(
                markup.lay_out(masked.template),
                masked.stand_ins or [""] * len(masked.spans),
                hypothesis.text,
                slots,
                [span.keeps_order for span in masked.spans],
            )
            for index, (_, masked, hypothesis, slots) in enumerate(candidates)
            if masked.template != masked.text and hypothesis.text != masked.text
        }
        projected = markup.project(list(projections.values()), self.engine.model, pair) if projections else []
        templates = dict(zip(projections, projected, strict=True))
        for index, (part, masked, hypothesis, slots) in enumerate(candidates):
            is_copy = hypothesis.text == masked.text
            template = masked.template if is_copy else templates.get(index, hypothesis.text)
            text = protect.restore(template, slots, masked, self.coverage, pair.tgt)
            if len(part.nbest.hypotheses) < part.nbest.size and text not in part.nbest:
                part.nbest.add(hypothesis._replace(text=text))
                if forced and masked.spans:
                    part.forced.add(text)

    def inspect_whole(self, source: str, output: str, logprob: float, pair: Pair) -> list[Inspection]:
        """The same for a line whose parts are not known: the raw output, or a paraphrase."""
        segment = parse(clean_characters(source), pair.src)
        if not WORD.search(words := protect.hide_spans(segment)):
            return [] if source == output else [self.checker(pair).check(source, output, "", [], [], logprob)]
        return [self.checker(pair).check(segment.text, TAG.sub("", output), words, [], [], logprob)]

    def inspect(self, line: Line, pair: Pair) -> list[Inspection]:
        """The warnings and features of each part that was not copied or taken from the memory."""
        results = []
        for part in line.parts if line.stored is None else ():
            if part.fixed is None:
                masked, best = part.fully_masked, part.nbest.hypotheses[0]
                copied = [span.text for span in masked.spans if span.kind is Kind.WORD]
                forced = [span.text for span in masked.spans] if best.text in part.forced else []
                if copied or WORD.search(masked.text):
                    output = TAG.sub("", best.text) if part.segment.tags else best.text
                    logprob = best.logprob / max(best.length, 1)
                    results.append(
                        self.checker(pair).check(
                            part.segment.text, output, masked.text, copied, forced, logprob
                        )
                    )
        return results


def checked(nbest: Sequence[Translation], results: Sequence[Inspection]) -> CheckedTranslation:
    """A line has all its parts' warnings, and the confidence of the worst."""
    warnings = list(dict.fromkeys(warning for own, _ in results for warning in own))
    lowest = min((confidence(features, own) for own, features in results), default=1.0)
    return CheckedTranslation(nbest[0].text if nbest else "", warnings, round(lowest, 3), list(nbest))


def _short(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if len(part.nbest.hypotheses) < part.wanted]


def _given(text: str) -> Hypothesis:
    """A translation that did not come from the model."""
    return Hypothesis(text, 0.0, 0.0, 1)


def _top_score(nbest: NBestList) -> float:
    return nbest.hypotheses[0].score


def _widened(options: SearchOptions, size: int, extra_beams: int = 0) -> SearchOptions:
    """Plain beam search for a list of this size."""
    beam = min(max(options.beam, size) + extra_beams, 2 * MAX_BEAM)
    return replace(options, nbest=min(size, beam), beam=beam, groups=1, temperature=None, mbr=None)


def _join_line(line: Line, options: SearchOptions) -> list[Hypothesis]:
    found = _join([part.nbest.hypotheses for part in line.parts], line.spaced, options)
    if line.stored is None:
        return found
    return [
        _given(line.stored),
        *islice((one for one in found if one.text != line.stored), options.nbest - 1),
    ]


def _join(
    lists: Sequence[Sequence[Hypothesis]], spaced: Sequence[bool], options: SearchOptions
) -> list[Hypothesis]:
    assert options.length_penalty is not None
    if len(lists) == 1:
        return list(lists[0])
    ended = [
        [one._replace(text=one.text + _NO_SPACE * (not space), length=max(one.length, 1)) for one in found]
        for found, space in zip(lists, spaced, strict=True)
    ]
    joined = join_parts(ended, options.nbest, options.length_penalty)
    return [
        one._replace(text=one.text.replace(_NO_SPACE + " ", "").removesuffix(_NO_SPACE)) for one in joined
    ]
