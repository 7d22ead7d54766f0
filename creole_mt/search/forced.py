"""The model's probability of translations that it did not search for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from creole_mt.languages import Pair
from creole_mt.model.folder import Model
from creole_mt.model.transformer import Rows
from creole_mt.text import clean
from creole_mt.vocab.vocabulary import EOS, PAD

_TOKENS_PER_BATCH = {"cpu": 1_500, "cuda": 8_000}


class Forced(NamedTuple):
    logprobs: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in pieces, the end mark counted

    @property
    def per_piece(self) -> NDArray[np.float64]:
        return self.logprobs / self.lengths


@torch.inference_mode()
def force(model: Model, pair: Pair, sources: Sequence[str], targets: Sequence[str]) -> Forced:
    """Each target's log-probability given its source. Text past the model's last position is not read."""
    network, vocabulary = model.network, model.vocabulary
    device, room = network.embedding.weight.device, network.config.max_positions - 2
    prefix = vocabulary.target_prefix(pair.tgt)
    src = [vocabulary.as_source(ids[:room], pair.src) for ids in vocabulary.encode(list(map(clean, sources)))]
    tgt = [[*prefix, *ids[:room], EOS] for ids in vocabulary.encode(list(map(clean, targets)))]
    sizes = [max(len(a), len(b)) for a, b in zip(src, tgt, strict=True)]
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    logprobs, start = np.zeros(len(order)), 0
    while start < len(order):
        batch = order[start : start + max(_TOKENS_PER_BATCH[device.type] // sizes[order[start]], 1)]
        start += len(batch)
        source = Rows.padded([src[index] for index in batch]).to(device)
        target = Rows.padded([tgt[index] for index in batch]).to(device)
        states = network(source, Rows(*(part[:, :-1] for part in target)))[:, len(prefix) - 1 :]
        labels = target.tokens[:, len(prefix) :]
        logits = F.linear(states, network.embedding.weight).flatten(0, 1).float()
        losses = F.cross_entropy(logits, labels.flatten(), ignore_index=PAD, reduction="none")
        logprobs[batch] = -losses.view_as(labels).sum(dim=1).cpu().numpy()
    return Forced(logprobs, np.array([len(ids) - len(prefix) for ids in tgt], np.int64))
