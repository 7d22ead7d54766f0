"""Search over lines of text: encoding, batching and putting results back in order."""

import logging
import math
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch

from creole_mt.backends.device import is_out_of_memory, without_cudnn_attention
from creole_mt.errors import CreoleMTError
from creole_mt.inference.batching import Budget, in_lanes
from creole_mt.inference.forced_decoding import force_ids
from creole_mt.inference.passes import search_in_passes
from creole_mt.inference.sentence_splitting import join_parts, split_long, split_sentences
from creole_mt.interop.opening import open_model
from creole_mt.model.decoding import Placement, start_decoder
from creole_mt.model.ensemble import most_positions, networks_of, with_member
from creole_mt.model.io import Model
from creole_mt.search.averaging import AveragingDecoder
from creole_mt.search.beam import Alphabet, Hypothesis, beam_search
from creole_mt.search.options import SearchOptions
from creole_mt.search.sampling import sample
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

log = logging.getLogger(__name__)

LENGTH_SLACK = 10  # pieces of output allowed beyond the model's length ratio


class Translation(NamedTuple):
    text: str
    score: float  # logprob / length ** length_penalty, which orders the list
    logprob: float  # natural log of the model's probability, with no penalty of any kind


class Engine:
    """What decoding, evaluation and validation during training all run."""

    def __init__(self, model: Model, batch_size: int | None = None) -> None:
        self.model = model
        self._alphabet = Alphabet(EOS, model.vocabulary.suppressed_ids(), model.vocabulary.decode)
        shapes = [network.config for network in networks_of(model)]
        self._budget = Budget(shapes, model.network.embedding.weight.device, batch_size)
        self._longest_output = most_positions(model) - MAX_SPECIAL_TOKENS

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        layout: str | None = None,
        tags: Mapping[str, str] | None = None,
        ensemble: Sequence[str | os.PathLike[str]] = (),
    ) -> "Engine":
        if isinstance(ensemble, (str, os.PathLike)):
            raise CreoleMTError("Pass a list of models as the ensemble, not one path.")
        if batch_size is not None and batch_size < 1:
            raise CreoleMTError(f"--batch-size must be at least 1, not {batch_size}.")
        placement = Placement.choose(device, precision)
        model = open_model(path, layout, tags)
        placement.apply(model.network)
        for name in ensemble:
            model = with_member(model, member := open_model(name, layout, tags), os.fspath(name))
            placement.apply(member.network)
        return cls(model, batch_size)

    def direction(self, src: str | None, tgt: str | None) -> Pair:
        return self.model.direction(src, tgt)

    def best(self, lines: Iterable[str], pair: Pair, options: SearchOptions) -> list[str]:
        return [translations[0].text for translations in self.nbest(lines, pair, options)]

    def nbest(
        self, lines: Iterable[str], pair: Pair, options: SearchOptions, first_line: int | None = 1
    ) -> list[list[Translation]]:
        lists = self.hypotheses(lines, pair, options, first_line)
        return [[Translation(*one[:3]) for one in found] for found in lists]

    def hypotheses(
        self, lines: Iterable[str], pair: Pair, options: SearchOptions, first_line: int | None = 1
    ) -> list[list[Hypothesis]]:
        """A list for each line; a blank line's has one blank entry.

        Warnings number the lines from `first_line`, and None silences them.
        """
        if isinstance(lines, str):
            raise CreoleMTError("Pass a list of lines, not one string.")
        vocabulary, defaults = self.model.vocabulary, self.model.decoding
        penalty = defaults.length_penalty if options.length_penalty is None else options.length_penalty
        options = replace(options, length_penalty=penalty)
        if options.min_length > self._longest_output:
            raise CreoleMTError(
                f"--min-length is above the {self._longest_output} pieces that this model can write."
            )

        texts = [
            split_sentences(line, pair.src) if options.by_sentence else [line] for line in map(clean, lines)
        ]
        encoded, parts_of_lines = iter(vocabulary.encode(list(chain(*texts)))), []
        for number, sentences in enumerate(texts, first_line or 1):
            whole, parts = [ids for _ in sentences if (ids := next(encoded))], []
            for ids in whole:
                too_long = len(ids) > defaults.longest_source
                parts += split_long(ids, defaults.longest_source, vocabulary) if too_long else [ids]
            if first_line and len(parts) > len(whole):
                log.warning(
                    "Line %d is longer than the model knows: translated in %d parts.", number, len(parts)
                )
            parts_of_lines.append(parts)

        found = iter(self._search([part for parts in parts_of_lines for part in parts], pair, options))
        joined = (
            join_parts([next(found) for _ in parts], options.nbest, penalty) for parts in parts_of_lines
        )
        return [line or [Hypothesis("", 0.0, 0.0, 0)] for line in joined]

    def pooled(
        self, lines: Sequence[str], pair: Pair, searches: Sequence[SearchOptions], first_line: int | None = 1
    ) -> list[list[Hypothesis]]:
        """For each line, all that any of the searches finds, best first."""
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

    def _search(
        self, sources: Sequence[list[int]], pair: Pair, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        results = search_in_passes(partial(self._in_batches, pair), sources, options, self._alphabet.spell)
        if options.with_steps:
            asked = [(ids, one.tokens) for ids, found in zip(sources, results, strict=True) for one in found]
            steps = iter(force_ids(self.model, pair, [ids for ids, _ in asked], [ids for _, ids in asked]))
            return [[one._replace(steps=next(steps)) for one in found] for found in results]
        return results

    def _in_batches(
        self, pair: Pair, sources: Sequence[list[int]], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """Sources of like length go together, longest first, so that a lack of memory shows at once."""
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        results: dict[int, list[Hypothesis]] = {}

        def attempt(batch: list[int]) -> list[list[Hypothesis]] | None:
            try:
                return self._search_batch([sources[index] for index in batch], pair, options)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                return None

        lengths = [max(len(ids), options.min_length) for ids in sources]
        while len(results) < len(order):
            batches = self._budget.cut(order[len(results) :], lengths, options.beam)
            with without_cudnn_attention(), in_lanes(min(self._budget.lanes, len(batches))) as each:
                for batch, found in zip(batches, each(attempt, batches), strict=True):
                    if found is None:
                        self._budget.ran_out(len(batch), lengths[batch[0]], options.beam)
                        break
                    results.update(zip(batch, found, strict=True))
        return [results[index] for index in range(len(sources))]

    @torch.inference_mode()
    def _search_batch(
        self, sources: Sequence[list[int]], pair: Pair, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        vocabulary = self.model.vocabulary
        tagged = [vocabulary.source_ids(ids, pair) for ids in sources]
        limits = [self._output_limit(len(ids), options) for ids in sources]
        prefix = vocabulary.target_prefix(pair)
        members = [start_decoder(network, tagged, prefix) for network in networks_of(self.model)]
        decoder = AveragingDecoder(members) if len(members) > 1 else members[0]
        if not options.temperature:
            return beam_search(decoder, limits, self._alphabet, options)
        # Seeded by its own text, a line's draws do not depend on the lines around it.
        seeds = [zlib.crc32(repr((options.seed, ids)).encode()) for ids in tagged]
        return sample(decoder, limits, self._alphabet, options, seeds)

    def _output_limit(self, source_length: int, options: SearchOptions) -> int:
        natural = math.ceil(self.model.decoding.length_ratio * source_length) + LENGTH_SLACK
        return min(
            options.max_length or max(natural, options.min_length + LENGTH_SLACK), self._longest_output
        )
