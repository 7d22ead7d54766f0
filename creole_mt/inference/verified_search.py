"""Searching until the model's output passes verification, with a fallback that cannot fail.

A *part* is what the model translates at once: a line, one of its sentences, or a piece of a long one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import regex

from creole_mt.inference import markup, protect
from creole_mt.inference.coverage import Coverage
from creole_mt.inference.glossary import uses_terms
from creole_mt.inference.markup import SLOT
from creole_mt.inference.pipeline import Engine, NBestLists
from creole_mt.inference.protect import Masked
from creole_mt.inference.sentence_splitting import join_parts
from creole_mt.inference.spans import Kind, Segment
from creole_mt.search.beam import Hypothesis, NBestList
from creole_mt.search.options import MAX_BEAM, SearchOptions
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.languages import Pair

_NO_SPACE = "\0"  # ends a text that the next one follows directly
_FRAGMENT = regex.compile(r"([^\p{L}]*+)(.*\p{L}\p{M}*+)?(.*)")  # its words, and what is around them
_BEAMS_FOR_BANKS = 8  # Constrained search shares its beam among its banks, so it needs a wider one.


@dataclass
class Part:
    segment: Segment
    masked: Masked  # with its spans and its glossary terms masked
    terms_in_place: Masked  # with only its spans masked; the same object if it has no terms
    stored: str | None = None  # its translation in the memory
    nbest: NBestList = field(default_factory=lambda: NBestList(1))
    wanted: int = 1  # how long the list should be
    forced: set[str] = field(default_factory=set)  # the translations that the model did not give freely


class _Candidate(NamedTuple):
    """An output that has passed verification. Its text has a slot for each span."""

    part: Part
    masked: Masked
    hypothesis: Hypothesis
    slots: Sequence[int]  # the span that each stands for


@dataclass(frozen=True)
class VerifiedSearch:
    engine: Engine
    coverage: Coverage
    pair: Pair

    def fill(self, parts: Sequence[Part], options: SearchOptions) -> None:
        """Give each part its n-best list."""
        options = replace(options, split_sentences=False)
        for part in parts:
            self._start(part, options.nbest)

        def search(group: Sequence[Part], engine: Engine) -> None:
            replace(self, engine=engine)._search(group, options)

        groups = (
            [part for part in parts if bool(part.masked.spans) == has_spans] for has_spans in (True, False)
        )
        if jobs := [partial(search, group) for group in groups if group]:
            self.engine.run_together(jobs)

    def _search(self, parts: Sequence[Part], options: SearchOptions) -> None:
        """Each search is tried on the parts that the last one left short. All have spans, or none has."""
        # 1. As the user asked. Glossary terms stay, since the model may know them, and it then does best.
        self._search_freely([(part, part.terms_in_place) for part in _short(parts)], options)
        # 2. With stand-ins for the terms.
        with_terms = [part for part in _short(parts) if part.masked is not part.terms_in_place]
        self._search_freely([(part, part.masked) for part in with_terms], options)
        # 3. With the stand-ins as constraints, and no other digits.
        self._search_constrained(_short(parts), _widened(options, 2 * options.nbest + 2, _BEAMS_FOR_BANKS))
        # 4. The text between the spans, piece by piece, which cannot fail.
        for size in (options.nbest, 4 * options.nbest):
            self._search_between_spans(_short(parts), _widened(options, size))

    def _start(self, part: Part, size: int) -> None:
        part.nbest, part.wanted, masked = NBestList(size), size, part.masked
        if part.stored is not None:
            part.nbest.add(given(part.stored))
        if not WORD.search(masked.text):  # It has nothing but spans and marks.
            slots = range(len(masked.spans))
            part.nbest.add(
                given(protect.restore(masked.template, slots, masked, self.coverage, self.pair.tgt))
            )
            part.wanted = 1

    def _search_freely(self, jobs: Sequence[tuple[Part, Masked]], options: SearchOptions) -> None:
        jobs = [(part, masked) for part, masked in jobs if masked.model_input]
        # Where the best hypothesis may well fail verification, the rest of the beam is worth a look.
        if any(part.masked.spans for part, _ in jobs) and not (options.mbr or options.temperature):
            options = replace(options, nbest=options.beam)
        lists = self.engine.hypotheses([masked.model_input for _, masked in jobs], self.pair, options, None)
        for (part, _), found in zip(jobs, lists, strict=True):
            # Only what verification takes away is made good, and not what search itself cannot find.
            part.wanted = min(part.wanted, len(found))
        self._accept(self._verified(jobs, lists))

    def _search_constrained(self, parts: Sequence[Part], options: SearchOptions) -> None:
        parts = [part for part in parts if part.masked.model_input]
        inputs, phrases = (
            [part.masked.model_input for part in parts],
            [part.masked.stand_ins for part in parts],
        )
        lists = self.engine.constrained(inputs, phrases, self.pair, options)
        for part, text in self._accept(self._verified([(part, part.masked) for part in parts], lists)):
            if part.masked.spans:  # Without any, this was only a search that could write no digit.
                part.forced.add(text)

    def _search_between_spans(self, parts: Sequence[Part], options: SearchOptions) -> None:
        fragments = [list(map(_fragment, part.masked.text.split(SLOT))) for part in parts]
        texts = list(dict.fromkeys(words for _, words, _ in chain(*fragments) if words))
        translations = {"": [given("")]}
        for words, found in zip(texts, self.engine.hypotheses(texts, self.pair, options, None), strict=True):
            safe = (protect.sanitize(one.text, self.pair.tgt) or words for one in found)
            translations[words] = [one._replace(text=text) for one, text in zip(found, safe, strict=True)]
        candidates = []
        for part, own in zip(parts, fragments, strict=True):
            lists = [
                [
                    one._replace(text=SLOT * bool(index) + before + one.text + after)
                    for one in translations[words]
                ]
                for index, (before, words, after) in enumerate(own)
            ]
            joined = join(lists, [False] * len(lists), options)
            candidates += [_Candidate(part, part.masked, one, range(len(own) - 1)) for one in joined]
        for part, text in self._accept(candidates):
            part.forced.add(text)

    def _verified(self, jobs: Sequence[tuple[Part, Masked]], lists: NBestLists) -> list[_Candidate]:
        candidates = []
        for (part, masked), found in zip(jobs, lists, strict=True):
            unmasked = part.masked.spans if masked is not part.masked else []
            terms, safe = [span.text for span in unmasked if span.kind is Kind.TERM], []
            for hypothesis in found:
                if verified := protect.verify(hypothesis.text, masked, self.pair.tgt):
                    text, slots = verified
                    spans = [masked.spans[slot].text for slot in slots]
                    if not terms or uses_terms(markup.fill_slots(text, spans), terms):
                        safe.append(_Candidate(part, masked, hypothesis._replace(text=text), slots))
            candidates += safe[:1] if part.nbest.size == 1 else safe
        return candidates

    def _accept(self, candidates: Sequence[_Candidate]) -> list[tuple[Part, str]]:
        """Restore each candidate's marks, case and spans. It gives those for which the list had room."""
        accepted = []
        for (part, masked, hypothesis, slots), template in zip(
            candidates, self._with_marks(candidates), strict=True
        ):
            text = protect.restore(template, slots, masked, self.coverage, self.pair.tgt)
            if len(part.nbest.hypotheses) < part.nbest.size and text not in part.nbest:
                part.nbest.add(hypothesis._replace(text=text))
                accepted.append((part, text))
        return accepted

    def _with_marks(self, candidates: Sequence[_Candidate]) -> list[str]:
        """Each candidate as a template. An output that is the same as its input needs no alignment."""
        templates, projections = [], {}
        for index, (_, masked, hypothesis, slots) in enumerate(candidates):
            templates.append(masked.template if hypothesis.text == masked.text else hypothesis.text)
            if masked.text not in (masked.template, hypothesis.text):
                stand_ins = masked.stand_ins or [""] * len(masked.spans)
                pinned = [span.keeps_order for span in masked.spans]
                layout = markup.lay_out(masked.template)
                projections[index] = markup.Projection(layout, stand_ins, hypothesis.text, slots, pinned)
        if projections:
            projected = markup.project(list(projections.values()), self.engine.model, self.pair)
            for index, template in zip(projections, projected, strict=True):
                templates[index] = template
        return templates


def given(text: str) -> Hypothesis:
    """A translation that did not come from the model."""
    return Hypothesis(text, 0.0, 0.0, 1)


def join(
    lists: Sequence[Sequence[Hypothesis]], spaced: Sequence[bool], options: SearchOptions
) -> list[Hypothesis]:
    """The n-best list of a whole, from those of its parts. `spaced` says whether a space follows each."""
    assert options.length_penalty is not None
    if len(lists) == 1:
        return list(lists[0])
    ended = [
        [one._replace(text=one.text + _NO_SPACE * (not space), length=max(one.length, 1)) for one in found]
        for found, space in zip(lists, spaced, strict=True)
    ]
    joined = join_parts(ended, options.nbest, options.length_penalty)
    return [one._replace(text=one.text.replace(_NO_SPACE + " ", "").rstrip(_NO_SPACE)) for one in joined]


def _fragment(text: str) -> tuple[str, ...]:
    found = _FRAGMENT.fullmatch(text)
    assert found
    return found.groups("")


def _short(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if len(part.nbest.hypotheses) < part.wanted]


def _widened(options: SearchOptions, size: int, extra_beams: int = 0) -> SearchOptions:
    """Plain beam search for a list of this size."""
    beam = min(max(options.beam, size) + extra_beams, 2 * MAX_BEAM)
    return replace(options, nbest=min(size, beam), beam=beam, groups=1, temperature=None, mbr=None)
