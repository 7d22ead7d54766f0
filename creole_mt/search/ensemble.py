"""Ensemble decoding: several models behind the one decoder interface.

Shapes: B sentences, K beams each, R distinct beams in all, V tokens.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from creole_mt.model.ensemble import log_mean
from creole_mt.model.transformer import UniqueLogits, expand_logits
from creole_mt.search.beam import Decoder


class EnsembleDecoder:
    """Its logits are the log of its members' mean probability."""

    def __init__(self, members: Sequence[Decoder]) -> None:
        self._members = members

    def start(self) -> Tensor:
        return _average(member.start() for member in self._members)

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        for member in self._members:
            member.reorder(sentences, parents)

    def step(self, tokens: Tensor) -> Tensor | UniqueLogits:
        outputs = [member.step(tokens) for member in self._members]
        shared = [one for one in outputs if isinstance(one, UniqueLogits)]
        # Members that merged the same beams are averaged over [R, V], not [B, K, V].
        if len(shared) == len(outputs) and all(one.rows.equal(shared[0].rows) for one in shared[1:]):
            return UniqueLogits(_average(one.unique for one in shared), shared[0].rows)
        return _average(map(expand_logits, outputs))


def _average(logits: Iterable[Tensor]) -> Tensor:
    return log_mean(one.log_softmax(dim=-1, dtype=torch.float32) for one in logits)
