"""The decoding pipeline, from lines of text to n-best lists.

`Engine.hypotheses` runs the stages, and they follow it in this file in the same order: clean, split,
encode, batch, search, fill short lists, choose by MBR, redo lines that loop, score tokens, join.

A *line* is what the caller gave. A *source* is the token ids of what the model translates at once: a line,
one of its sentences, or a part of one that is too long.
"""

import copy
import logging
import math
import os
import reprlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import torch

from creole_mt.backends.cpu.threads import on_free_cores
from creole_mt.backends.device import is_out_of_memory
from creole_mt.errors import CreoleMTError
from creole_mt.inference.batching import BatchLimits, worker_pool
from creole_mt.inference.forced_decoding import token_logprobs
from creole_mt.inference.repetition import is_repetitive, repeats_anything
from creole_mt.inference.sentence_splitting import join_parts, split_long, split_sentences
from creole_mt.interop.opening import open_model
from creole_mt.model.attention import without_cudnn_attention
from creole_mt.model.ensemble import most_positions, networks_of, with_member
from creole_mt.model.io import Model
from creole_mt.model.placement import Placement
from creole_mt.search.beam import Decoder, Hypothesis, NBestList, beam_search
from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.ensemble import EnsembleDecoder
from creole_mt.search.lexical_constraints import Phrases, constrained_beam_search
from creole_mt.search.mbr import mbr_select
from creole_mt.search.options import SearchOptions, check_range
from creole_mt.search.sampling import sample
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.utils.arguments import PathLike, argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

log = logging.getLogger(__name__)

LENGTH_SLACK = 10  # tokens of output allowed beyond the model's length ratio
# Blocking 4-grams spares most names, but still lets one token come four times over.
_NGRAMS_BLOCKED_IN_LOOPS = (4, 2)

Sources = Sequence[list[int]]
NBestLists = list[list[Hypothesis]]


class _TranslationFields(NamedTuple):
    text: str
    score: float  # logprob / length ** length_penalty, which orders the list
    logprob: float  # natural log of the model's probability, with no penalty of any kind


class Translation(_TranslationFields):
    """A named tuple of `text`, `score` and `logprob`. Further details are attributes outside the tuple."""

    token_logprobs: tuple[float, ...] = ()  # of each token and of EOS, if they were asked for

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> "Translation":
        translation = cls(hypothesis.text, hypothesis.score, hypothesis.logprob)
        if hypothesis.token_logprobs:
            translation.token_logprobs = tuple(hypothesis.token_logprobs)
        return translation


class Engine:
    """The inference engine: a model, ready to decode. `Translator`, evaluation and validation all run it."""

    def __init__(self, model: Model, batch_size: int | None = None) -> None:
        self.model = model
        self.networks = networks_of(model)
        self.device = model.network.device
        self.target_vocabulary = TargetVocabulary(
            EOS, model.vocabulary.suppressed_ids(), model.vocabulary.decode
        )
        self.limits = BatchLimits.for_models([one.config for one in self.networks], self.device, batch_size)
        self.max_output_length = most_positions(model) - MAX_SPECIAL_TOKENS
        self.shared_workers: Executor | None = None

    @classmethod
    def load(
        cls,
        path: PathLike | None,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        layout: str | None = None,
        tags: Mapping[str, str] | None = None,
        ensemble: Sequence[PathLike] = (),
    ) -> "Engine":
        check_range("batch_size", batch_size, 1, math.inf)
        placement = Placement.choose(device, precision)
        model = open_model(path, layout, tags, placement.loading_dtype)
        placement.apply(model.network)
        for name in ensemble:
            member = open_model(name, layout, tags, placement.loading_dtype)
            model = with_member(model, member, os.fspath(name))
            placement.apply(member.network)
        return cls(model, batch_size)

    def direction(self, src: str | None, tgt: str | None) -> Pair:
        return self.model.direction(src, tgt)

    @property
    def workers(self) -> int:
        """How many batches are decoded at once."""
        return self.limits.max_workers if self.shared_workers or torch.get_num_threads() % 2 == 0 else 1

    def run_together(self, jobs: Sequence[Callable[["Engine"], None]]) -> None:
        """Run independent jobs, each a series of searches, with their batches sharing the workers.

        A job's later searches are one batch of a few long lines, which would otherwise leave a core idle.
        """
        if min(len(jobs), self.workers) == 1:
            for job in jobs:
                job(self)
            return
        # The workers are shut down first, so an interrupt ends the jobs too.
        with worker_pool(len(jobs)) as callers, worker_pool(self.workers) as workers:
            sharing = copy.copy(self)
            sharing.shared_workers = workers
            for future in [callers.submit(job, sharing) for job in jobs]:
                future.result()
        vars(self).update(vars(sharing), shared_workers=None)  # It may have cached a property.

    def start_decoder(self, sources: Sources, pair: Pair) -> Decoder:
        """Run the encoder over a batch of sources that have their language tags."""
        prefix = self.model.vocabulary.target_prefix(pair)
        members = [network.start_decoding(sources, prefix) for network in self.networks]
        return EnsembleDecoder(members) if len(members) > 1 else members[0]

    def best(self, lines: Iterable[str], pair: Pair, options: SearchOptions) -> list[str]:
        return [nbest[0].text for nbest in self.hypotheses(lines, pair, options)]

    def nbest(
        self, lines: Iterable[str], pair: Pair, options: SearchOptions, first_line: int | None = 1
    ) -> list[list[Translation]]:
        lists = self.hypotheses(lines, pair, options, first_line)
        return [list(map(Translation.from_hypothesis, nbest)) for nbest in lists]

    def pooled(
        self, lines: Sequence[str], pair: Pair, searches: Sequence[SearchOptions], first_line: int | None = 1
    ) -> NBestLists:
        """For each line, the distinct hypotheses of all the searches, best first."""
        lists = [
            self.hypotheses(lines, pair, one, None if n else first_line) for n, one in enumerate(searches)
        ]
        pools = []
        for found in zip(*lists, strict=True):
            distinct: dict[str, Hypothesis] = {}
            for hypothesis in sorted(chain(*found), key=lambda one: -one.score):
                distinct.setdefault(hypothesis.text, hypothesis)
            pools.append(list(distinct.values()))
        return pools

    def hypotheses(
        self, lines: Iterable[str], pair: Pair, options: SearchOptions, first_line: int | None = 1
    ) -> NBestLists:
        """Run the pipeline. Each line gets an n-best list, and a blank line's has one blank entry.

        Warnings number the lines from `first_line`, and None silences them.
        """
        options = self.with_model_defaults(options)
        # From text to token ids.
        lines = clean_lines(lines)
        sentences = split_lines(lines, pair.src, options)
        sources, sources_per_line = encode(self.model, sentences, options, first_line)
        # From token ids to an n-best list for each source.
        results = search(self, sources, pair, options)
        results = fill_short_lists(self, sources, pair, options, results)
        results = choose_by_mbr(options, results)
        results = redo_loops(self, sources, pair, options, results)
        results = score_tokens(self.model, sources, pair, options, results)
        # Back to an n-best list for each line.
        return join(results, sources_per_line, options)

    def constrained(
        self, lines: Sequence[str], phrases: Sequence[Sequence[str]], pair: Pair, options: SearchOptions
    ) -> NBestLists:
        """Lexically constrained decoding: a hypothesis has its line's phrases in order, and no other digit.

        A line gets an empty list if the search finds nothing, or if it is longer than the model knows.
        """
        vocabulary = self.model.vocabulary
        encoded = vocabulary.encode(lines)
        fitting = [
            index for index, ids in enumerate(encoded) if len(ids) <= self.model.decoding.longest_source
        ]
        if options.no_repeat_ngram is None:  # A hypothesis that may not end yet is prone to loop.
            options = replace(options, no_repeat_ngram=_NGRAMS_BLOCKED_IN_LOOPS[0])
        required = [vocabulary.encode([f" {one}" for one in phrases[index]], True) for index in fitting]
        lists = search(self, [encoded[index] for index in fitting], pair, options, required)
        found = dict(zip(fitting, lists, strict=True))
        return [found.get(index, []) for index in range(len(lines))]

    @cached_property
    def token_classes(self) -> tuple[list[int], list[int]]:
        """For constrained search: the tokens that write a digit, and those that may not touch a phrase."""
        vocabulary = self.model.vocabulary
        anchor = vocabulary.encode(["a"], target=True)[0]
        skipped = len(vocabulary.decode(anchor))
        texts = [vocabulary.decode([*anchor, index])[skipped:] for index in range(vocabulary.piece_count)]
        digits = [index for index, text in enumerate(texts) if any(map(str.isnumeric, text))]
        return digits, [index for index, text in enumerate(texts) if text[:1] not in ' .,;:!?)]”’»"。、']

    def with_model_defaults(self, options: SearchOptions) -> SearchOptions:
        if options.min_length > self.max_output_length:
            raise CreoleMTError(
                f"{argument('min_length')} is above the {self.max_output_length} pieces that this model "
                "can write."
            )
        if options.length_penalty is None:
            return replace(options, length_penalty=self.model.decoding.length_penalty)
        return options


def clean_lines(lines: Iterable[str], name: str = "lines") -> list[str]:
    """Compose accents and collapse white space, as training did. Errors call the argument `name`."""
    if isinstance(lines, str | bytes | Mapping) or not isinstance(lines, Iterable):
        given = "one string" if isinstance(lines, str) else reprlib.repr(lines)
        raise CreoleMTError(f"Pass a list of {name}, not {given}.")
    cleaned = []
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise CreoleMTError(f"`{name}[{index}]` must be a string, not {reprlib.repr(line)}.")
        try:
            line.encode()
        except UnicodeEncodeError:
            raise CreoleMTError(
                f"`{name}[{index}]` has a lone surrogate, which is not text. Read it with its right encoding."
            ) from None
        cleaned.append(clean(line))
    return cleaned


def split_lines(lines: Sequence[str], language: str, options: SearchOptions) -> list[list[str]]:
    """Sentence splitting, if it was asked for. Otherwise each line is one sentence."""
    return [split_sentences(line, language) if options.split_sentences else [line] for line in lines]


def encode(
    model: Model, sentences: Sequence[Sequence[str]], options: SearchOptions, first_line: int | None
) -> tuple[list[list[int]], list[int]]:
    """Tokenize each line's sentences. It gives all the sources, and how many each line has.

    A blank sentence makes no source, and one longer than any in training makes several.
    """
    vocabulary, limit = model.vocabulary, model.decoding.longest_source
    encoded = iter(vocabulary.encode(list(chain(*sentences))))
    sources, sources_per_line = [], []
    for number, line in enumerate(sentences, first_line or 1):
        whole, parts = [ids for ids in islice(encoded, len(line)) if ids], []
        for ids in whole:
            parts += split_long(ids, limit, vocabulary) if len(ids) > limit else [ids]
        if first_line and len(parts) > len(whole):
            warn_of_split(number, len(parts), options)
        sources += parts
        sources_per_line.append(len(parts))
    return sources, sources_per_line


def warn_of_split(number: int, parts: int, options: SearchOptions) -> None:
    given = {"min_length": options.min_length > 1, "max_length": options.max_length}
    limits = " and ".join(argument(name) for name, is_given in given.items() if is_given)
    note = f", with {limits} for each" if limits else ""
    log.warning("Line %d is longer than the model knows: translated in %d parts%s.", number, parts, note)


def make_batches(order: list[int], lengths: Sequence[int], beam: int, limits: BatchLimits) -> list[list[int]]:
    """Cut `order`, the indices of sources from longest to shortest, into batches within the limits."""
    batches, start = [], 0
    while start < len(order):
        beams = min(limits.max_beams, limits.max_tokens // lengths[order[start]])
        size = limits.batch_size or max(beams // beam, 1)
        batches.append(order[start : start + size])
        start += size
    return batches


def search(
    engine: Engine, sources: Sources, pair: Pair, options: SearchOptions, phrases: Sequence[Phrases] = ()
) -> NBestLists:
    """Search the sources in batches. After a batch runs out of memory, the rest go in smaller ones."""
    # The longest go first, so that a lack of memory shows at once.
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    lengths = [max(len(ids), options.min_length) for ids in sources]
    results: dict[int, list[Hypothesis]] = {}
    while len(results) < len(order):
        batches = make_batches(order[len(results) :], lengths, options.beam, engine.limits)
        workers = min(engine.workers, len(batches))
        with ExitStack() as stack:
            if engine.device.type == "cuda":
                stack.enter_context(without_cudnn_attention())
            run = partial(_search_batch, engine, pair=pair, options=options, workers=workers)
            inputs = ([sources[index] for index in batch] for batch in batches)
            required = ([phrases[index] for index in batch if phrases] for batch in batches)
            outputs = (
                (engine.shared_workers or stack.enter_context(worker_pool(workers))).map(
                    run, inputs, required
                )
                if workers > 1
                else map(run, inputs, required)
            )
            for batch, lists in zip(batches, outputs, strict=True):
                if lists is None:
                    engine.limits.shrink(len(batch), lengths[batch[0]], options.beam, workers)
                    break
                results.update(zip(batch, lists, strict=True))
    return [results[index] for index in range(len(sources))]


def _search_batch(
    engine: Engine,
    sources: Sources,
    phrases: Sequence[Phrases],
    pair: Pair,
    options: SearchOptions,
    workers: int,
) -> NBestLists | None:
    """None means that memory ran out."""
    try:
        with torch.inference_mode(), on_free_cores(workers):
            return _run_search(engine, sources, phrases, pair, options)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return None


def _run_search(
    engine: Engine, sources: Sources, phrases: Sequence[Phrases], pair: Pair, options: SearchOptions
) -> NBestLists:
    """Beam search, constrained search or sampling over one batch."""
    tagged = [engine.model.vocabulary.source_ids(ids, pair) for ids in sources]
    max_lengths = [_max_length(engine, len(ids), options) for ids in sources]
    decoder = engine.start_decoder(tagged, pair)
    if phrases:
        digits, continuing = engine.token_classes
        vocabulary = engine.target_vocabulary._replace(banned=[*engine.target_vocabulary.banned, *digits])
        return constrained_beam_search(decoder, max_lengths, vocabulary, options, phrases, continuing)
    if not options.temperature:
        return beam_search(decoder, max_lengths, engine.target_vocabulary, options)
    # Each source is seeded by its own tokens, so its samples do not depend on the lines around it.
    seeds = [zlib.crc32(repr((options.seed, ids)).encode()) for ids in tagged]
    return sample(decoder, max_lengths, engine.target_vocabulary, options, seeds)


def _max_length(engine: Engine, source_length: int, options: SearchOptions) -> int:
    by_source = math.ceil(engine.model.decoding.length_ratio * source_length)
    wanted = options.max_length or max(by_source, options.min_length) + LENGTH_SLACK
    return min(wanted, engine.max_output_length)


def fill_short_lists(
    engine: Engine, sources: Sources, pair: Pair, options: SearchOptions, results: NBestLists
) -> NBestLists:
    """Search with a plain beam of twice the size wherever a list is short.

    A list ends up short when several tokenizations give the same text, or when few tokens are allowed.
    """
    short = [index for index, nbest in enumerate(results) if len(nbest) < options.list_size]
    if not short or options.beam == 1:
        return results
    wider = replace(options, beam=2 * options.beam, groups=1)
    results = list(results)
    for index, extra in zip(short, search(engine, [sources[i] for i in short], pair, wider), strict=True):
        merged = NBestList(options.list_size)
        for hypothesis in results[index] + extra:
            merged.add(hypothesis)
        results[index] = merged.hypotheses
    return results


def choose_by_mbr(options: SearchOptions, results: NBestLists) -> NBestLists:
    """Minimum-Bayes-risk decoding, if it was asked for, keeps one hypothesis of each list."""
    return [[mbr_select(nbest)] if nbest else [] for nbest in results] if options.mbr else results


def redo_loops(
    engine: Engine, sources: Sources, pair: Pair, options: SearchOptions, results: NBestLists
) -> NBestLists:
    """Search again, with n-gram blocking, each source whose best hypothesis is a repetition loop.

    Greedy search, sampling, a minimum length and the user's own blocking give their output as it comes.
    """
    if (
        options.beam == 1
        or options.temperature
        or options.min_length > 1
        or options.no_repeat_ngram is not None
    ):
        return results
    results = list(results)
    looping: Sequence[int] = range(len(sources))
    for size in _NGRAMS_BLOCKED_IN_LOOPS:
        looping = [index for index in looping if _best_loops(engine, sources[index], results[index])]
        if not looping:
            break
        again, blocking = [sources[index] for index in looping], replace(options, no_repeat_ngram=size)
        lists = search(engine, again, pair, blocking)
        lists = fill_short_lists(engine, again, pair, blocking, lists)
        for index, nbest in zip(looping, choose_by_mbr(blocking, lists), strict=True):
            results[index] = nbest or results[index]
    return results


def _best_loops(engine: Engine, source: list[int], nbest: Sequence[Hypothesis]) -> bool:
    # Few outputs repeat anything, so few sources need to be detokenized.
    if not nbest or not repeats_anything(nbest[0].text):
        return False
    return is_repetitive(engine.target_vocabulary.detokenize(source), nbest[0].text)


def score_tokens(
    model: Model, sources: Sources, pair: Pair, options: SearchOptions, results: NBestLists
) -> NBestLists:
    """Add each token's log-probability, if it was asked for, by forced decoding. Search keeps only sums."""
    if not options.token_scores:
        return results
    repeated = [ids for ids, nbest in zip(sources, results, strict=True) for _ in nbest]
    scores = iter(token_logprobs(model, pair, repeated, [one.tokens for one in chain(*results)]))
    return [[one._replace(token_logprobs=next(scores)) for one in nbest] for nbest in results]


def join(results: NBestLists, sources_per_line: Sequence[int], options: SearchOptions) -> NBestLists:
    """Make each line's n-best list from those of its sources."""
    assert options.length_penalty is not None
    remaining, lists = iter(results), []
    for count in sources_per_line:
        parts = list(islice(remaining, count))
        nbest = parts[0] if count == 1 else join_parts(parts, options.nbest, options.length_penalty)
        lists.append(nbest or [Hypothesis("", 0.0, 0.0, 0)])
    return lists
