"""Forced decoding: the model's log-probability of given translations, as fairseq's SequenceScorer."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from creole_mt.model.attention import without_cudnn_attention
from creole_mt.model.ensemble import log_mean, most_positions, networks_of
from creole_mt.model.io import Model
from creole_mt.model.transformer import PackedSequences, Transformer
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

_TOKENS_PER_BATCH = {"cpu": 1_500, "cuda": 8_000}
_LOGITS_PER_BATCH = 1 << 27


class TargetScores(NamedTuple):
    logprobs: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in tokens, with EOS

    @property
    def per_token(self) -> NDArray[np.float64]:
        return self.logprobs / self.lengths


def score_targets(model: Model, pair: Pair, sources: Sequence[str], targets: Sequence[str]) -> TargetScores:
    """Each target's log-probability given its source. Text past the model's last position is not read."""
    encode = model.vocabulary.encode
    scores = token_logprobs(
        model, pair, encode(list(map(clean, sources))), encode(list(map(clean, targets)), True)
    )
    return TargetScores(
        np.array(list(map(sum, scores)), np.float64), np.array(list(map(len, scores)), np.int64)
    )


@torch.inference_mode()
def token_logprobs(
    model: Model, pair: Pair, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]
) -> list[list[float]]:
    """The log-probability of each token of each target, and of its EOS."""
    networks, vocabulary = networks_of(model), model.vocabulary
    device, max_length = model.network.device, most_positions(model) - MAX_SPECIAL_TOKENS
    prefix = vocabulary.target_prefix(pair)
    src = [vocabulary.source_ids(ids[:max_length], pair) for ids in sources]
    tgt = [[*prefix, *ids[:max_length], EOS] for ids in targets]
    sizes = [max(len(a), len(b)) for a, b in zip(src, tgt, strict=True)]
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    max_tokens = min(_TOKENS_PER_BATCH[device.type], _LOGITS_PER_BATCH // len(vocabulary))
    scores: list[list[float]] = [[] for _ in order]
    start = 0
    while start < len(order):
        batch = order[start : start + max(max_tokens // sizes[order[start]], 1)]
        start += len(batch)
        source = PackedSequences.padded([src[index] for index in batch]).to(device)
        target = PackedSequences.padded([tgt[index] for index in batch]).to(device)
        with without_cudnn_attention() if device.type == "cuda" else nullcontext():
            logprobs = log_mean(_logprobs(network, source, target, len(prefix)) for network in networks)
        for index, row in zip(batch, logprobs.tolist(), strict=True):
            scores[index] = row[: len(tgt[index]) - len(prefix)]
    return scores


def _logprobs(
    network: Transformer, source: PackedSequences, target: PackedSequences, prefix_length: int
) -> torch.Tensor:
    """[B, T - prefix_length] of each target token after the prefix."""
    states = network(source, PackedSequences(*(part[:, :-1] for part in target)))[:, prefix_length - 1 :]
    labels = target.tokens[:, prefix_length:]
    losses = F.cross_entropy(network.logits(states).flatten(0, 1).float(), labels.flatten(), reduction="none")
    return losses.neg().view_as(labels)
