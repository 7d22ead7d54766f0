"""The batch sampler: shuffle epochs, cut them into batches of so many tokens, and pack those into rows."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from creole_mt.config import TrainConfig
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import BOS, EOS, PAD
from creole_mt.training.data.augment import Augmenter
from creole_mt.training.data.dataset import Dataset
from creole_mt.training.distributed import ProcessGroup

# It leads a source that a model wrote (Caswell et al. 2019). Every vocabulary has it, and no text spells it.
BACK_TRANSLATION_TAG = BOS
# Attention costs the square of a row's width, while narrow rows are hard to fill evenly.
_ROW_WIDTH = 96

Indices = NDArray[np.int64]
TokenPair = tuple[list[int], list[int]]  # what the encoder reads, and the target from its prefix to EOS


class Batch(NamedTuple):
    """B rows, each of which holds several sentences."""

    source: Tensor  # [3, B, S]: tokens, positions and segment ids
    target: Tensor  # [4, B, T]: the same and then the labels, which are PAD where nothing is predicted


class StepBatches(NamedTuple):
    """The data of one optimizer step."""

    micro_batches: list[Batch]  # this process's
    target_tokens: int  # of all processes
    position: int  # of the sampler, after this step


class BatchSampler:
    """Shuffled epochs, end to end. Its whole state is `position`, the examples given out so far."""

    def __init__(
        self,
        dataset: Dataset,
        config: TrainConfig,
        position: int = 0,
        augmenter: Augmenter | None = None,
        group: ProcessGroup | None = None,
        micro_batches: int = 1,
        few_shapes: bool = False,
    ) -> None:
        self.dataset, self.position = dataset, position
        self._config, self._augmenter = config, augmenter
        self._micro_batches, self._few_shapes = micro_batches, few_shapes
        self._shard = slice(group.rank, None, group.world_size) if group else slice(None)
        self._shuffled_epoch, self._order = -1, np.empty(0, np.int64)
        vocabulary = dataset.vocabulary
        self._prefix_length, cut = len(vocabulary.layout.target_prefix), len(vocabulary.layout.before_source)
        # For each direction, the special tokens before and after a source, and before a target.
        self._special_tokens = []
        for pair in dataset.directions:
            around = vocabulary.source_ids([], pair)
            self._special_tokens.append((around[:cut], around[cut:], vocabulary.target_prefix(pair)))

    def next_step(self) -> StepBatches:
        """The same examples, however many processes and micro-batches share them."""
        dataset, prefix = self.dataset, self._prefix_length
        indices = np.concatenate(
            [self._take_batch(dataset.epoch_size) for _ in range(self._config.accumulate)]
        )
        lengths = dataset.lengths[indices]
        by_length = indices[np.argsort(lengths.sum(axis=1), kind="stable")]
        rng = Random(f"{self._config.seed} {self.position}")
        if self._augmenter:  # it changes lengths, so each process must augment every example
            all_pairs = self.token_pairs(by_length, rng)
            pairs, tokens = all_pairs[self._shard], sum(len(target) - prefix for _, target in all_pairs)
        else:
            pairs, tokens = (
                self.token_pairs(by_length[self._shard], rng),
                int(lengths[:, 1].sum()) + len(indices),
            )
        count = self._micro_batches
        packed = [
            pack(pairs[start::count], prefix, self._few_shapes) for start in range(min(count, len(pairs)))
        ]
        if not packed:  # the others still wait for this process's gradient
            packed = [pack(self.token_pairs(indices[:1], rng), prefix, self._few_shapes)]
            packed[0].target[3] = PAD
        return StepBatches(packed, tokens, self.position)

    def first_epoch(self) -> Iterator[Batch]:
        rng = Random(self._config.seed)
        while self.position < self.dataset.epoch_size:
            indices = self._take_batch(self.dataset.epoch_size - self.position)
            yield pack(self.token_pairs(indices, rng), self._prefix_length)

    def _take_batch(self, max_examples: int) -> Indices:
        """As many examples as fit the token budget on both sides, and at least one."""
        budget, taken, tokens = self._config.batch_tokens, np.empty(0, np.int64), np.zeros(2, np.int64)
        while len(taken) < max_examples:
            coming = self._rest_of_epoch()[: min(max_examples - len(taken), budget // MAX_SPECIAL_TOKENS + 1)]
            totals = tokens + (self.dataset.lengths[coming] + MAX_SPECIAL_TOKENS).cumsum(axis=0)
            count = max(int((totals.max(axis=1) <= budget).sum()), int(not len(taken)))
            taken, tokens = np.append(taken, coming[:count]), totals[-1]
            self.position += count
            if count < len(coming):
                break
        return taken

    def _rest_of_epoch(self) -> Indices:
        epoch, offset = divmod(self.position, self.dataset.epoch_size)
        if epoch != self._shuffled_epoch:
            self._shuffled_epoch = epoch
            self._order = shuffled_epoch(self.dataset, np.random.default_rng([self._config.seed, epoch]))
        return self._order[offset:]

    def token_pairs(self, indices: Indices, rng: Random) -> list[TokenPair]:
        """These examples, augmented, and with their language tags and EOS."""
        dataset, offsets = self.dataset, self.dataset.offsets[indices]
        tagged = (
            np.zeros_like(indices) if dataset.back_translated is None else dataset.back_translated[indices]
        )
        columns = (dataset.direction_ids[indices], tagged, offsets, offsets + dataset.lengths[indices])
        pairs = []
        for direction, tag, (src, tgt), (src_end, tgt_end) in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            before, after, prefix = self._special_tokens[direction]
            source, target = dataset.pieces[src:src_end].tolist(), dataset.pieces[tgt:tgt_end].tolist()
            if self._augmenter:
                source, target = self._augmenter((source, target), rng, direction)
            pairs.append(([*before, *[BACK_TRANSLATION_TAG] * tag, *source, *after], [*prefix, *target, EOS]))
        return pairs


def shuffled_epoch(dataset: Dataset, rng: np.random.Generator) -> Indices:
    """Each example as often as its weight asks, in random order."""
    indices = dataset.unweighted_epoch(rng)
    if dataset.weights is not None:
        indices = systematic_sample(indices, dataset.weights, dataset.epoch_size, rng)
    return rng.permutation(indices)


def systematic_sample(
    indices: Indices, weights: NDArray[np.float64], count: int, rng: np.random.Generator
) -> Indices:
    """`count` of the indices, each as often as its weight asks, rounded up or down at random."""
    shuffled = rng.permutation(indices)
    edges = np.cumsum(weights[shuffled])
    points = (np.arange(count) + rng.random()) * (edges[-1] / count)
    return shuffled[np.searchsorted(edges[:-1], points, side="right")]


def pack(pairs: Sequence[TokenPair], prefix_length: int = 2, few_shapes: bool = False) -> Batch:
    """Sequence packing: lay whole pairs into rows, so that almost nothing is padding.

    A target's prefix is given, not predicted. `few_shapes` pads a little more, since each shape needs a CUDA
    graph of its own.
    """
    sizes = np.array([(len(src), len(tgt) - 1) for src, tgt in pairs])
    capacity = _round_up(max(_ROW_WIDTH, sizes.max()), 32 if few_shapes else 8)
    rows, starts = _first_fit_decreasing(sizes, capacity)
    height = int(rows.max()) + 1
    if few_shapes:
        height = _round_up(height, 1 << max(height.bit_length() - 4, 0))

    sides = []
    for side, lengths in enumerate(sizes.T):
        width = capacity if few_shapes else _round_up((starts[:, side] + lengths).max(), 8)
        packed = np.zeros((3 + side, height, width), np.int64)
        packed[0::3] = PAD
        pair_ids = np.repeat(np.arange(len(pairs)), lengths)
        positions = np.arange(len(pair_ids)) - (lengths.cumsum() - lengths)[pair_ids]
        tokens = np.fromiter(chain.from_iterable(pair[side] for pair in pairs), np.int64)
        inputs = np.arange(len(pair_ids)) + side * pair_ids  # a target's EOS is a label, and never an input
        parts = [tokens[inputs], positions, pair_ids + 1]
        if side:
            parts.append(np.where(positions >= prefix_length - 1, tokens[inputs + 1], PAD))
        packed[:, rows[pair_ids], starts[pair_ids, side] + positions] = parts
        sides.append(torch.from_numpy(packed))
    return Batch(*sides)


def _first_fit_decreasing(sizes: Indices, capacity: int) -> tuple[Indices, Indices]:
    """Each pair's row [N] and starts [N, 2]: longest first, into the first row with room on both sides."""
    src_room, tgt_room = np.full((2, len(sizes)), capacity, np.int32)
    rows, room_before = np.empty(len(sizes), np.int64), np.empty_like(sizes)
    order = np.argsort(-sizes.sum(axis=1), kind="stable")
    for index, (src, tgt) in zip(order.tolist(), sizes[order].tolist(), strict=True):
        row = rows[index] = ((src_room >= src) & (tgt_room >= tgt)).argmax()
        room_before[index] = src_room[row], tgt_room[row]
        src_room[row] -= src
        tgt_room[row] -= tgt
    return rows, capacity - room_before


def _round_up(number: int, step: int) -> int:
    return step * math.ceil(number / step)
