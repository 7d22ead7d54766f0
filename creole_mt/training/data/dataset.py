"""The examples that a run learns from, and their order."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from creole_mt.inference.pipeline import LENGTH_SLACK
from creole_mt.model.io import DecodingDefaults
from creole_mt.tokenization.vocabulary import BOS, EOS, Vocabulary
from creole_mt.training.data.accepted_sets import Sets
from creole_mt.training.data.augment import Variation
from creole_mt.training.data.encoded import Encoded
from creole_mt.training.mixture import Marks, resample, temperature_factors
from creole_mt.utils.languages import Pair

# It leads a source that a model wrote (Caswell et al. 2019). Every vocabulary has it, and no text spells it.
BACK_TRANSLATED = BOS


@dataclass
class Examples:
    """Sentence pairs as spans of one array; the two directions of a pair share their pieces."""

    vocabulary: Vocabulary
    directions: list[Pair]
    pieces: NDArray[Any]
    starts: NDArray[np.int64]  # [N, 2], source then target
    lengths: NDArray[np.int16]  # [N, 2]
    direction_of: NDArray[np.int16]  # [N]
    sets: Sets | None
    rates: NDArray[np.float64] | None = None  # [N], how often an epoch shows each; None: once
    back_translated: NDArray[np.bool_] | None = None  # [N]
    variation: Variation | None = None

    def epoch(self, chance: np.random.Generator) -> NDArray[np.int64]:
        """Shuffled indices: every example at its rate, or a few draws from each accepted set."""
        shown = self._unweighted(chance)
        if self.rates is not None:
            shown = resample(shown, self.rates, self.epoch_size, chance)
        return chance.permutation(shown)

    def _unweighted(self, chance: np.random.Generator | None = None) -> NDArray[np.int64]:
        return (
            self.sets.draw(chance or np.random.default_rng(0)) if self.sets else np.arange(len(self.lengths))
        )

    def _epoch_total(self, amounts: NDArray[Any]) -> int:
        shown = self._unweighted()
        return round(float((amounts[shown] if self.rates is None else (amounts * self.rates)[shown]).sum()))

    @cached_property
    def epoch_size(self) -> int:
        count = len(self.lengths)
        return max(self._epoch_total(np.ones(count, np.int8)), min(count, 1))

    def at_temperature(self, temperature: float) -> "Examples":
        """With each direction's share of the tokens brought nearer to the others'."""
        if temperature == 1:
            return self
        rates, shown = np.ones(len(self.lengths)) if self.rates is None else self.rates, self._unweighted()
        sizes = np.bincount(self.direction_of[shown], (self.lengths.sum(axis=1) * rates)[shown])
        factors = temperature_factors(sizes.astype(np.float64), temperature)
        return replace(self, rates=rates * factors[self.direction_of])

    def select(self, indices: NDArray[np.int64], chance: Random) -> list[tuple[list[int], list[int]]]:
        """For each, what the encoder reads, and the whole target from its prefix to its end mark."""
        starts, tagged = self.starts[indices], self.back_translated
        tags = np.zeros_like(indices) if tagged is None else tagged[indices]
        facts = (self.direction_of[indices], tags, starts, starts + self.lengths[indices])
        selected = []
        for direction, tag, (src, tgt), (src_end, tgt_end) in zip(*(f.tolist() for f in facts), strict=True):
            before, after, prefix = self._frames[direction]
            source, target = self.pieces[src:src_end].tolist(), self.pieces[tgt:tgt_end].tolist()
            if self.variation:
                source, target = self.variation((source, target), chance, direction)
            selected.append(([*before, *[BACK_TRANSLATED] * tag, *source, *after], [*prefix, *target, EOS]))
        return selected

    def sample_text(self, direction: int, most_cells: int) -> list[tuple[str, str]]:
        """A direction's pairs, evenly thinned until the products of their lengths sum to about this."""
        (own,) = (self.direction_of == direction).nonzero()
        own = own[:: int(self.lengths[own].prod(axis=1).sum()) // most_cells + 1]
        spans = zip(self.starts[own].ravel().tolist(), self.lengths[own].ravel().tolist(), strict=True)
        texts = [self.vocabulary.decode(self.pieces[at : at + size].tolist()) for at, size in spans]
        return list(zip(texts[::2], texts[1::2], strict=True))

    @cached_property
    def _frames(self) -> list[tuple[list[int], list[int], list[int]]]:
        """For each direction, the tokens before and after a source, and before a target."""
        cut, frames = len(self.vocabulary.layout.before_source), []
        for pair in self.directions:
            around = self.vocabulary.source_ids([], pair)
            frames.append((around[:cut], around[cut:], self.vocabulary.target_prefix(pair)))
        return frames

    @cached_property
    def target_tokens(self) -> int:
        """In an epoch."""
        return self._epoch_total(self.lengths[:, 1]) + self.epoch_size

    def decoding_defaults(self, length_penalty: float) -> DecodingDefaults:
        src, tgt = self.lengths.T
        ratio = float(np.quantile((tgt - LENGTH_SLACK) / src, 0.999))
        return DecodingDefaults(length_penalty, int(src.max()), round(max(ratio, 1.5), 2))


def with_reverses(pairs: Sequence[Pair]) -> list[Pair]:
    """A pair of one language comes twice, and the second time its sides are swapped."""
    return [*pairs, *(pair.reverse for pair in pairs if pair.reverse not in pairs or pair.src == pair.tgt)]


def make_examples(
    encoded: Encoded,
    directions: Sequence[Pair],
    vocabulary: Vocabulary,
    longest: int,
    sets: Mapping[Pair, Sets] | None = None,
    marks: Mapping[Pair, Marks] | None = None,
) -> tuple[Examples, Counter[Pair]]:
    """The examples, and how many pairs were skipped for having over `longest` pieces on a side."""
    offsets = encoded.lengths.cumsum(dtype=np.int64).reshape(-1, 2)
    offsets -= encoded.lengths
    ends = dict(zip(encoded.counts, accumulate(encoded.counts.values()), strict=True))
    columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
    kept_sets, skipped = [], Counter[Pair]()
    for place, direction in enumerate(directions):
        as_is = direction in ends and direction not in directions[:place]
        pair, step = (direction, 1) if as_is else (direction.reverse, -1)
        count = encoded.counts[pair]
        starts, lengths = (
            part[ends[pair] - count : ends[pair], ::step] for part in (offsets, encoded.lengths)
        )
        fits = (lengths.max(axis=1) <= longest) & (lengths.min(axis=1) > 0)
        too_long = ~fits
        if sets:
            own = sets.get(pair) or Sets.of_single_lines(count)
            fits &= own.shares > 0
        if marks:
            weights, written = marks.get(pair) or Marks(np.ones(count), np.zeros((count, 2), bool))
            source_written, target_written = written[:, ::step].T
            too_long |= source_written & (lengths[:, 0] == longest)  # no room for the tag
            fits &= ~too_long & ~target_written  # a model's output is never a target
            columns["rates"].append(weights[fits])
            columns["back_translated"].append(source_written[fits])
        if sets:
            kept_sets.append(own.keep(fits))
        skipped[pair] = max(skipped[pair], int(too_long.sum()))
        columns["starts"].append(starts[fits])
        columns["lengths"].append(lengths[fits].astype(np.int16))
        columns["direction_of"].append(np.full(fits.sum(), place, np.int16))
    joined: dict[str, Any] = {name: np.concatenate(columns.pop(name)) for name in list(columns)}
    all_sets = Sets.join(kept_sets) if sets else None
    return Examples(vocabulary, list(directions), encoded.pieces, sets=all_sets, **joined), +skipped
