"""The training dataset: every example of every direction, as offsets into the encoded text."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.inference.pipeline import LENGTH_SLACK
from creole_mt.model.io import DecodingDefaults
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.accepted_sets import AcceptedSets
from creole_mt.training.data.encoded import EncodedText
from creole_mt.utils.languages import Pair


class LineMetadata(NamedTuple):
    """What a corpus says of each of a pair's N lines."""

    weights: NDArray[np.float64]  # [N]
    model_written: NDArray[np.bool_]  # [N, 2], source then target: the synthetic side of a back-translation
    respelt: NDArray[np.bool_] | None = None  # likewise; None if no line is
    distilled: NDArray[np.bool_] | None = None  # likewise, the side that a teacher wrote
    retranslated: NDArray[np.bool_] | None = None  # [N], distilled from a source that another line has


@dataclass
class Dataset:
    """N examples. The two directions of a pair share their pieces."""

    vocabulary: Vocabulary
    directions: list[Pair]
    pieces: NDArray[Any]
    offsets: NDArray[np.int64]  # [N, 2] into `pieces`, source then target
    lengths: NDArray[np.int16]  # [N, 2]
    direction_ids: NDArray[np.int16]  # [N] into `directions`
    accepted_sets: AcceptedSets | None
    weights: NDArray[np.float64] | None = None  # [N], how often an epoch samples each; None: once
    back_translated: NDArray[np.bool_] | None = None  # [N]
    retranslated: NDArray[np.bool_] | None = None  # [N]

    @cached_property
    def epoch_size(self) -> int:
        """In examples."""
        count = len(self.lengths)
        return max(self._sum_over_epoch(np.ones(count, np.int8)), min(count, 1))

    @cached_property
    def target_tokens(self) -> int:
        """In an epoch, with EOS counted."""
        return self._sum_over_epoch(self.lengths[:, 1]) + self.epoch_size

    @cached_property
    def distinct_target_tokens(self) -> int:
        """Less a teacher's translations of the other examples: a sentence said twice is no more text."""
        if self.retranslated is None or not self.retranslated.any():
            return self.target_tokens
        distinct = ~self.retranslated
        return self._sum_over_epoch(self.lengths[:, 1] * distinct) + self._sum_over_epoch(distinct)

    def unweighted_epoch(self, rng: np.random.Generator | None = None) -> NDArray[np.int64]:
        """The index of every example, or of a few draws from each accepted set."""
        if self.accepted_sets:
            return self.accepted_sets.draw(rng or np.random.default_rng(0))
        return np.arange(len(self.lengths))

    def _sum_over_epoch(self, amounts: NDArray[Any]) -> int:
        weighted = amounts if self.weights is None else amounts * self.weights
        return round(float(weighted[self.unweighted_epoch()].sum()))

    def at_temperature(self, temperature: float) -> "Dataset":
        """Temperature sampling: each direction's share of the tokens is brought nearer to the others'."""
        if temperature == 1:
            return self
        weights = np.ones(len(self.lengths)) if self.weights is None else self.weights
        epoch = self.unweighted_epoch()
        sizes = np.bincount(self.direction_ids[epoch], (self.lengths.sum(axis=1) * weights)[epoch])
        factors = temperature_factors(sizes.astype(np.float64), temperature)
        return replace(self, weights=weights * factors[self.direction_ids])

    def sample_pieces(self, direction: int, max_cells: int) -> list[tuple[list[int], list[int]]]:
        """A direction's pairs, evenly thinned until the products of their lengths sum to about this."""
        (own,) = (self.direction_ids == direction).nonzero()
        own = own[:: int(self.lengths[own].prod(axis=1).sum()) // max_cells + 1]
        spans = zip(self.offsets[own].ravel().tolist(), self.lengths[own].ravel().tolist(), strict=True)
        sides = [self.pieces[at : at + size].tolist() for at, size in spans]
        return list(zip(sides[::2], sides[1::2], strict=True))

    def sample_text(self, direction: int, max_cells: int) -> list[tuple[str, str]]:
        decode = self.vocabulary.decode
        return [(decode(src), decode(tgt)) for src, tgt in self.sample_pieces(direction, max_cells)]

    def decoding_defaults(self, length_penalty: float) -> DecodingDefaults:
        src, tgt = self.lengths.T
        ratio = float(np.quantile((tgt - LENGTH_SLACK) / src, 0.999))
        return DecodingDefaults(length_penalty, int(src.max()), round(max(ratio, 1.5), 2))


def temperature_factors(sizes: NDArray[np.float64], temperature: float) -> NDArray[np.float64]:
    """What to multiply each size by, so that shares go as size ** (1 / temperature) and the total stays."""
    wanted = (sizes / sizes.max()) ** (1 / temperature)
    return np.divide(wanted * sizes.sum() / wanted.sum(), sizes, out=np.ones_like(wanted), where=sizes > 0)


def with_reverses(pairs: Sequence[Pair]) -> list[Pair]:
    """A pair of one language comes twice, and the second time its sides are swapped."""
    return [*pairs, *(pair.reverse for pair in pairs if pair.reverse not in pairs or pair.src == pair.tgt)]


def make_dataset(
    encoded: EncodedText,
    directions: Sequence[Pair],
    vocabulary: Vocabulary,
    max_length: int,
    accepted_sets: Mapping[Pair, AcceptedSets] | None = None,
    metadata: Mapping[Pair, LineMetadata] | None = None,
    respelt_targets: float = 1.0,
) -> tuple[Dataset, Counter[Pair]]:
    """The dataset, and how many pairs were skipped for having over `max_length` pieces on a side."""
    all_offsets = encoded.lengths.cumsum(dtype=np.int64).reshape(-1, 2)
    all_offsets -= encoded.lengths
    ends = dict(zip(encoded.counts, accumulate(encoded.counts.values()), strict=True))
    columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
    kept_sets, skipped = [], Counter[Pair]()
    for direction_id, direction in enumerate(directions):
        as_stored = direction in ends and direction not in directions[:direction_id]
        pair, step = (direction, 1) if as_stored else (direction.reverse, -1)
        count = encoded.counts[pair]
        offsets, lengths = (
            part[ends[pair] - count : ends[pair], ::step] for part in (all_offsets, encoded.lengths)
        )
        keep = (lengths.max(axis=1) <= max_length) & (lengths.min(axis=1) > 0)
        too_long = ~keep
        if accepted_sets:
            sets = accepted_sets.get(pair) or AcceptedSets.of_single_lines(count)
            keep &= sets.probabilities > 0
        if metadata:
            unmarked = LineMetadata(np.ones(count), np.zeros((count, 2), bool))
            weights, written, respelt, distilled, retranslated = metadata.get(pair, unmarked)
            source_written, target_written = written[:, ::step].T
            if respelt is not None:
                target_respelt = respelt[:, ::step][:, 1]
                weights = np.where(target_respelt, weights * respelt_targets, weights)
                keep &= weights > 0
            too_long |= source_written & (lengths[:, 0] == max_length)  # no room for the back-translation tag
            keep &= ~too_long & ~target_written  # a back-translation is never a target
            if distilled is not None:
                keep &= ~distilled[:, ::step][:, 0]  # and a teacher's translation is never a source
            retranslated = np.zeros(count, bool) if retranslated is None else retranslated
            columns["retranslated"].append(retranslated[keep])
            columns["weights"].append(weights[keep])
            columns["back_translated"].append(source_written[keep])
        if accepted_sets:
            kept_sets.append(sets.keep(keep))
        skipped[pair] = max(skipped[pair], int(too_long.sum()))
        columns["offsets"].append(offsets[keep])
        columns["lengths"].append(lengths[keep].astype(np.int16))
        columns["direction_ids"].append(np.full(keep.sum(), direction_id, np.int16))
    joined: dict[str, Any] = {name: np.concatenate(columns.pop(name)) for name in list(columns)}
    all_sets = AcceptedSets.concatenate(kept_sets) if accepted_sets else None
    return Dataset(vocabulary, list(directions), encoded.pieces, accepted_sets=all_sets, **joined), +skipped
