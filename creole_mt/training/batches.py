"""Token-sized batches, packed into rows with almost no padding."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from creole_mt.model.transformer import Rows
from creole_mt.training.examples import Examples
from creole_mt.vocab.layouts import FRAME
from creole_mt.vocab.vocabulary import PAD

# Attention costs the square of a row's width, while narrow rows are hard to fill evenly.
_ROW_WIDTH = 96


class Batch(NamedTuple):
    source: Rows
    target: Rows
    labels: Tensor  # [B, T], PAD where nothing is predicted
    label_count: int


def pack(pairs: Sequence[tuple[list[int], list[int]]], prefix: int = 2) -> Batch:
    """Lay whole pairs into rows, longest first, each into the first row with room on both sides.

    The first `prefix` tokens of a target are given, not predicted.
    """
    sizes = np.array([(len(src), len(tgt) - 1) for src, tgt in pairs])
    capacity = 8 * math.ceil(max(_ROW_WIDTH, sizes.max()) / 8)
    filled = np.zeros_like(sizes)
    places = []
    for index in np.argsort(-sizes.sum(axis=1), kind="stable"):
        row = int(((filled + sizes[index]).max(axis=1) <= capacity).argmax())
        places.append((index, row, *filled[row].tolist()))
        filled[row] += sizes[index]
    row_count = np.count_nonzero(filled[:, 0])

    # Few distinct shapes let the matrix kernels be reused.
    source, target = (np.zeros((4, row_count, 8 * math.ceil(w / 8)), np.int64) for w in filled.max(axis=0))
    source[0] = target[0] = target[3] = PAD
    for number, (index, row, src_start, tgt_start) in enumerate(places, 1):
        src, tgt = pairs[index]
        for side, start, tokens in ((source, src_start, src), (target, tgt_start, tgt[:-1])):
            span = side[:, row, start : start + len(tokens)]
            span[0], span[1], span[2] = tokens, np.arange(len(tokens)), number
        target[3, row, tgt_start + prefix - 1 : tgt_start + len(tgt) - 1] = tgt[prefix:]
    labels = torch.from_numpy(target[3])
    rows = (Rows(*torch.from_numpy(side[:3])) for side in (source, target))
    return Batch(next(rows), next(rows), labels, int((labels != PAD).sum()))


class BatchStream:
    """Shuffled epochs, end to end. Its whole state is `position`, the examples given out so far."""

    def __init__(self, examples: Examples, batch_tokens: int, seed: int, position: int = 0) -> None:
        self.position = position
        self._examples, self._batch_tokens, self._seed = examples, batch_tokens, seed
        self._shuffled_epoch, self._order = -1, np.empty(0, np.int64)

    def next(self, most: int | None = None) -> Batch:
        """As many examples as fit the token budget on both sides, and never more than an epoch."""
        chosen: list[int] = []
        tokens = np.zeros(2, np.int64)
        while len(chosen) < (most or self._examples.epoch_size):
            index = self._peek()
            tokens += self._examples.lengths[index] + FRAME
            if chosen and tokens.max() > self._batch_tokens:
                break
            chosen.append(index)
            self.position += 1
        prefix = len(self._examples.vocabulary.layout.target_prefix)
        return pack([self._examples[index] for index in chosen], prefix)

    def first_epoch(self) -> Iterator[Batch]:
        while self.position < self._examples.epoch_size:
            yield self.next(most=self._examples.epoch_size - self.position)

    def _peek(self) -> int:
        epoch, place = divmod(self.position, self._examples.epoch_size)
        if epoch != self._shuffled_epoch:
            self._shuffled_epoch = epoch
            self._order = self._examples.epoch(np.random.default_rng([self._seed, epoch]))
        return int(self._order[place])
