"""Decoding constraints: which tokens may follow a prefix.

Beam search and sampling both take their rules from here. The C beam step applies the same rules as it
scans the logits, and tests/search/test_constraints.py holds it to these.

Shapes: B sentences, K beams, T tokens so far, V tokens in the vocabulary.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from creole_mt.search.options import SearchOptions


class TargetVocabulary(NamedTuple):
    """All that search knows about the tokens."""

    eos: int
    banned: Sequence[int]  # never generated: padding, language tags and the like
    detokenize: Callable[[list[int]], str]  # Two hypotheses with the same text count as one.


class Constraints:
    """Banned tokens, minimum and maximum length, and n-gram blocking, for one search."""

    def __init__(
        self, vocabulary: TargetVocabulary, options: SearchOptions, vocab_size: int, device: torch.device
    ) -> None:
        self.eos = vocabulary.eos
        self.min_length = options.min_length
        self.no_repeat_ngram = options.no_repeat_ngram or 0
        self._banned = torch.tensor(vocabulary.banned, dtype=torch.long, device=device)
        self._not_eos = torch.arange(vocab_size, device=device) != self.eos  # [V]
        self.may_continue = self._not_eos.index_fill(0, self._banned, False)  # [V] neither EOS nor banned

    def apply(self, scores: Tensor, prefixes: Tensor, at_max_length: Tensor) -> None:
        """Set `scores` [B, K, V] to -inf, in place, for each token that may not follow `prefixes` [B, K, T].

        `at_max_length` [B] is on the CPU, so that looking at it does not wait for a GPU.
        """
        # 1. A banned token never comes.
        scores.index_fill_(2, self._banned, -math.inf)
        # 2. EOS does not come before the minimum length.
        if prefixes.shape[2] < self.min_length:
            scores[:, :, self.eos] = -math.inf
        # 3. EOS is forced at the maximum length.
        if at_max_length.any():
            scores.masked_fill_(at_max_length.to(scores.device)[:, None, None] & self._not_eos, -math.inf)
        # 4. No token completes an n-gram that its prefix already has.
        size, length = self.no_repeat_ngram, prefixes.shape[2]
        if 0 < size <= length:
            ngrams = prefixes.unfold(2, size, 1)  # [B, K, T - size + 1, size]
            repeats = (ngrams[..., :-1] == prefixes[:, :, None, length - size + 1 :]).all(dim=3)
            scores.scatter_add_(2, ngrams[..., -1], torch.where(repeats, -math.inf, 0.0))
