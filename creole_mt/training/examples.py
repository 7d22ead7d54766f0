"""A run's text as token ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from creole_mt.languages import Pair
from creole_mt.model.folder import DecodingDefaults
from creole_mt.search.engine import LENGTH_SLACK
from creole_mt.training.sets import Sets
from creole_mt.training.text import Bitext
from creole_mt.vocab.vocabulary import EOS, Vocabulary

_ENCODING_CHUNK = 20_000


@dataclass
class Examples:
    """Sentence pairs as spans of one array; the two directions of a pair share their pieces."""

    vocabulary: Vocabulary
    directions: list[Pair]
    pieces: NDArray[np.int32]
    starts: NDArray[np.int64]  # [N, 2], source then target
    lengths: NDArray[np.int64]  # [N, 2]
    direction_of: NDArray[np.int64]  # [N]
    sets: Sets | None

    def epoch(self, chance: np.random.Generator) -> NDArray[np.int64]:
        """Shuffled indices: every example, or a few draws from each accepted set."""
        return chance.permutation(self.sets.draw(chance) if self.sets else np.arange(len(self.lengths)))

    @cached_property
    def epoch_size(self) -> int:
        return len(self.epoch(np.random.default_rng(0)))

    def __getitem__(self, index: int) -> tuple[list[int], list[int]]:
        """What the encoder reads, and the whole target sequence from its prefix to its end mark."""
        pair = self.directions[self.direction_of[index]]
        src, tgt = (
            self.pieces[start : start + length].tolist()
            for start, length in zip(self.starts[index], self.lengths[index], strict=True)
        )
        return self.vocabulary.as_source(src, pair), [*self.vocabulary.target_prefix(pair), *tgt, EOS]

    @property
    def target_tokens(self) -> int:
        """In an epoch."""
        return int(self.lengths[self.epoch(np.random.default_rng(0)), 1].sum()) + self.epoch_size

    def decoding_defaults(self, length_penalty: float) -> DecodingDefaults:
        src, tgt = self.lengths.T
        ratio = float(np.quantile((tgt - LENGTH_SLACK) / src, 0.999))
        return DecodingDefaults(length_penalty, int(src.max()), round(max(ratio, 1.5), 2))


def with_reverses(pairs: Sequence[Pair]) -> list[Pair]:
    """A pair of one language comes twice, and the second time its sides are swapped."""
    return [*pairs, *(pair.reverse for pair in pairs if pair.reverse not in pairs or pair.src == pair.tgt)]


def encode(
    bitext: Bitext,
    directions: Sequence[Pair],
    vocabulary: Vocabulary,
    longest: int,
    sets: Mapping[Pair, Sets] | None = None,
) -> tuple[Examples, Counter[Pair]]:
    """The examples, and how many pairs were skipped for having over `longest` pieces on a side."""
    chunks: list[NDArray[np.int32]] = [np.empty(0, np.int32)]
    spans, kept_sets, skipped, offset = {}, {}, Counter[Pair](), 0
    for pair, sides in bitext.items():
        sizes: list[int] = []
        for lines, is_target in zip(sides, (False, True), strict=True):
            for start in range(0, len(lines), _ENCODING_CHUNK):
                ids = vocabulary.encode(lines[start : start + _ENCODING_CHUNK], is_target)
                sizes += map(len, ids)
                chunks.append(np.fromiter(chain.from_iterable(ids), np.int32))
        lengths = np.array(sizes).reshape(2, -1).T
        starts = (offset + np.cumsum(sizes) - sizes).reshape(2, -1).T
        offset += sum(sizes)
        fits = (lengths.max(axis=1) <= longest) & (lengths.min(axis=1) > 0)
        skipped[pair] = int((~fits).sum())
        if sets:
            own = sets.get(pair) or Sets.of_single_lines(len(fits))
            fits &= own.shares > 0
            kept_sets[pair] = own.keep(fits)
        spans[pair] = np.stack([starts[fits], lengths[fits]])  # [2, N, 2]
    forward = [pair in spans and pair not in directions[:place] for place, pair in enumerate(directions)]
    stored = [pair if as_is else pair.reverse for pair, as_is in zip(directions, forward, strict=True)]
    parts = [spans[pair][:, :, :: 1 if as_is else -1] for pair, as_is in zip(stored, forward, strict=True)]
    starts, lengths = np.concatenate([np.empty((2, 0, 2), np.int64), *parts], axis=1)
    direction_of = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    joined = Sets.join([kept_sets[pair] for pair in stored]) if sets else None
    pieces = np.concatenate(chunks)
    return Examples(vocabulary, list(directions), pieces, starts, lengths, direction_of, joined), +skipped
