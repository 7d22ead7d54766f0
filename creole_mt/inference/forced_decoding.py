"""The model's probability of translations that it did not search for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from creole_mt.model.ensemble import log_mean, most_positions, networks_of
from creole_mt.model.io import Model
from creole_mt.model.transformer import Rows, Transformer
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

_TOKENS_PER_BATCH = {"cpu": 1_500, "cuda": 8_000}
_LOGITS_PER_BATCH = 1 << 27


class Forced(NamedTuple):
    logprobs: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in pieces, the end mark counted

    @property
    def per_piece(self) -> NDArray[np.float64]:
        return self.logprobs / self.lengths


def force(model: Model, pair: Pair, sources: Sequence[str], targets: Sequence[str]) -> Forced:
    """Each target's log-probability given its source. Text past the model's last position is not read."""
    encode = model.vocabulary.encode
    steps = force_ids(model, pair, encode(list(map(clean, sources))), encode(list(map(clean, targets)), True))
    return Forced(np.array(list(map(sum, steps)), np.float64), np.array(list(map(len, steps)), np.int64))


@torch.inference_mode()
def force_ids(
    model: Model, pair: Pair, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]
) -> list[list[float]]:
    """The log-probability of each piece of each target, and of its end mark."""
    networks, vocabulary = networks_of(model), model.vocabulary
    device, room = model.network.embedding.weight.device, most_positions(model) - MAX_SPECIAL_TOKENS
    prefix = vocabulary.target_prefix(pair)
    src = [vocabulary.source_ids(ids[:room], pair) for ids in sources]
    tgt = [[*prefix, *ids[:room], EOS] for ids in targets]
    sizes = [max(len(a), len(b)) for a, b in zip(src, tgt, strict=True)]
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    budget = min(_TOKENS_PER_BATCH[device.type], _LOGITS_PER_BATCH // len(vocabulary))
    steps: list[list[float]] = [[] for _ in order]
    start = 0
    while start < len(order):
        batch = order[start : start + max(budget // sizes[order[start]], 1)]
        start += len(batch)
        source = Rows.padded([src[index] for index in batch]).to(device)
        target = Rows.padded([tgt[index] for index in batch]).to(device)
        logprobs = log_mean(_logprobs(network, source, target, len(prefix)) for network in networks)
        for index, row in zip(batch, logprobs.tolist(), strict=True):
            steps[index] = row[: len(tgt[index]) - len(prefix)]
    return steps


def _logprobs(network: Transformer, source: Rows, target: Rows, given: int) -> torch.Tensor:
    """[B, T - given] of each target token after the first `given`."""
    states = network(source, Rows(*(part[:, :-1] for part in target)))[:, given - 1 :]
    labels = target.tokens[:, given:]
    losses = F.cross_entropy(network.logits(states).flatten(0, 1).float(), labels.flatten(), reduction="none")
    return losses.neg().view_as(labels)
