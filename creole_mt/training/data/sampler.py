"""Token-sized batches, packed into rows with almost no padding."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import PAD
from creole_mt.training.data.dataset import Examples
from creole_mt.training.distributed import ProcessGroup

# Attention costs the square of a row's width, while narrow rows are hard to fill evenly.
_ROW_WIDTH = 96

Indices = NDArray[np.int64]


class Batch(NamedTuple):
    source: Tensor  # [3, B, S], the parts of `Rows`
    target: Tensor  # [4, B, T], the same and then the labels: PAD where nothing is predicted


class Update(NamedTuple):
    batches: list[Batch]  # this process's
    labels: int  # of all processes
    position: int  # of the stream, after it


def _round_up(number: int, step: int) -> int:
    return step * math.ceil(number / step)


def _place(sizes: Indices, capacity: int) -> tuple[Indices, Indices]:
    """Each pair's row [N] and starts [N, 2]: longest first, into the first row with room on both sides."""
    src_room, tgt_room = np.full((2, len(sizes)), capacity, np.int32)
    rows, starts = np.empty(len(sizes), np.int64), np.empty_like(sizes)
    order = np.argsort(-sizes.sum(axis=1), kind="stable")
    for index, (src, tgt) in zip(order.tolist(), sizes[order].tolist(), strict=True):
        row = rows[index] = ((src_room >= src) & (tgt_room >= tgt)).argmax()
        starts[index] = src_room[row], tgt_room[row]
        src_room[row] -= src
        tgt_room[row] -= tgt
    return rows, capacity - starts


def pack(pairs: Sequence[tuple[list[int], list[int]]], prefix: int = 2, few_shapes: bool = False) -> Batch:
    """Lay whole pairs into rows. The first `prefix` tokens of a target are given, not predicted.

    `few_shapes` pads a little more, since each shape needs a CUDA graph of its own.
    """
    sizes = np.array([(len(src), len(tgt) - 1) for src, tgt in pairs])
    capacity = _round_up(max(_ROW_WIDTH, sizes.max()), 32 if few_shapes else 8)
    rows, starts = _place(sizes, capacity)
    height = int(rows.max()) + 1
    if few_shapes:
        height = _round_up(height, 1 << max(height.bit_length() - 4, 0))

    sides = []
    for side, lengths in enumerate(sizes.T):
        width = capacity if few_shapes else _round_up((starts[:, side] + lengths).max(), 8)
        packed = np.zeros((3 + side, height, width), np.int64)
        packed[0::3] = PAD
        owners = np.repeat(np.arange(len(pairs)), lengths)
        positions = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        tokens = np.fromiter(chain.from_iterable(pair[side] for pair in pairs), np.int64)
        read = np.arange(len(owners)) + side * owners  # a target's end mark is a label, and never read
        parts = [tokens[read], positions, owners + 1]
        if side:
            parts.append(np.where(positions >= prefix - 1, tokens[read + 1], PAD))
        packed[:, rows[owners], starts[owners, side] + positions] = parts
        sides.append(torch.from_numpy(packed))
    return Batch(*sides)


class BatchStream:
    """Shuffled epochs, end to end. Its whole state is `position`, the examples given out so far."""

    def __init__(self, examples: Examples, batch_tokens: int, seed: int, position: int = 0) -> None:
        self.position = position
        self._examples, self._batch_tokens, self._seed = examples, batch_tokens, seed
        self._shuffled_epoch, self._order = -1, np.empty(0, np.int64)
        self._prefix = len(examples.vocabulary.layout.target_prefix)

    def next_update(self, batches: int, passes: int, team: ProcessGroup, few_shapes: bool) -> Update:
        """The same examples, however many processes share them and in however many `passes` each."""
        chosen = np.concatenate([self._take(self._examples.epoch_size) for _ in range(batches)])
        lengths, prefix = self._examples.lengths[chosen], self._prefix
        order, own = chosen[np.argsort(lengths.sum(axis=1), kind="stable")], slice(team.rank, None, team.size)
        chance = Random(f"{self._seed} {self.position}")
        if self._examples.variation:  # it changes lengths, so each process must vary every example
            every = self._examples.select(order, chance)
            pairs, labels = every[own], sum(len(target) - prefix for _, target in every)
        else:
            pairs, labels = self._examples.select(order[own], chance), int(lengths[:, 1].sum()) + len(chosen)
        packed = [pack(pairs[start::passes], prefix, few_shapes) for start in range(min(passes, len(pairs)))]
        if not packed:  # the others still wait for this process's gradient
            packed = [pack(self._examples.select(chosen[:1], chance), prefix, few_shapes)]
            packed[0].target[3] = PAD
        return Update(packed, labels, self.position)

    def first_epoch(self) -> Iterator[Batch]:
        chance = Random(self._seed)
        while self.position < self._examples.epoch_size:
            chosen = self._take(self._examples.epoch_size - self.position)
            yield pack(self._examples.select(chosen, chance), self._prefix)

    def _take(self, most: int) -> Indices:
        """As many examples as fit the token budget on both sides, and at least one."""
        taken, tokens = np.empty(0, np.int64), np.zeros(2, np.int64)
        while len(taken) < most:
            coming = self._rest_of_epoch()[
                : min(most - len(taken), self._batch_tokens // MAX_SPECIAL_TOKENS + 1)
            ]
            totals = tokens + (self._examples.lengths[coming] + MAX_SPECIAL_TOKENS).cumsum(axis=0)
            count = max(int((totals.max(axis=1) <= self._batch_tokens).sum()), int(not len(taken)))
            taken, tokens = np.append(taken, coming[:count]), totals[-1]
            self.position += count
            if count < len(coming):
                break
        return taken

    def _rest_of_epoch(self) -> Indices:
        epoch, place = divmod(self.position, self._examples.epoch_size)
        if epoch != self._shuffled_epoch:
            self._shuffled_epoch = epoch
            self._order = self._examples.epoch(np.random.default_rng([self._seed, epoch]))
        return self._order[place:]
