"""One step of diverse beam search: which continuations stay, and which beams finish.

Shapes: B sentences, K beams, k = K / groups, T tokens so far, V tokens.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from creole_mt.backends.cpu import Kernels, kernels_for
from creole_mt.model.paged_kv_cache import SharedLogits, spread
from creole_mt.search.options import SearchOptions

_BLOCK = 64


class Beams(NamedTuple):
    prefixes: Tensor  # [B, K, T]
    logprobs: Tensor  # [B, K]
    at_limit: Tensor  # [B] whether the sentence must end here


class Choice(NamedTuple):
    parents: Tensor  # [B, K] the beam that each new beam continues
    tokens: Tensor  # [B, K]
    logprobs: Tensor  # [B, K] of the whole prefix, without any diversity penalty
    ending: Tensor  # [B, K] the log-probability of each old beam that finishes here
    ends: Tensor  # [B, K] which those are
    pruned: Tensor  # [B] whether any continuation was left out


def choose(
    logits: Tensor | SharedLogits, beams: Beams, allowed: Tensor, end: int, options: SearchOptions
) -> Choice:
    """Each group's best continuations; a token costs `diversity` for each earlier group that took it.

    `logits` is [B, K, V], or [B, 1, V] at the start. `allowed` [V] marks the tokens that may continue a beam.
    """
    if kernels := kernels_for(allowed.device):
        if isinstance(logits, Tensor):
            rows = torch.arange(logits.shape[:2].numel()).view(logits.shape[:2])
            logits = SharedLogits(logits.flatten(0, 1), rows.expand(-1, options.beam))
        return _choose_compiled(kernels, logits, beams, allowed, end, options)
    logprobs, so_far = spread(logits).log_softmax(dim=2, dtype=torch.float32), beams.logprobs
    ending = logprobs[:, :, end] + so_far
    if beams.prefixes.shape[2] < options.min_length:
        ending.fill_(-math.inf)
    so_far = so_far.masked_fill(beams.at_limit[:, None], -math.inf)[:, :, None]
    totals = logprobs.add_(so_far) if logprobs.shape[1] == options.beam else logprobs + so_far
    totals.add_(allowed.log())
    block_repeats(totals, beams.prefixes, options.no_repeat_ngram or 0)
    return _choose_by_group(totals, ending, options)


def _choose_compiled(
    kernels: Kernels, logits: SharedLogits, beams: Beams, allowed: Tensor, end: int, options: SearchOptions
) -> Choice:
    (count, _, length), tokens_known = beams.prefixes.shape, len(allowed)
    kinds = (torch.long, torch.long, torch.float32, torch.float32, torch.bool)
    choice = Choice._make(
        [*(torch.empty(count, options.beam, dtype=kind) for kind in kinds), torch.empty_like(beams.at_limit)]
    )
    kernels.call(
        "choose", logits.distinct.float().contiguous(), logits.rows.contiguous(), count, options.beam,
        tokens_known, beams.logprobs.float().contiguous(),
        beams.prefixes.contiguous(), length, allowed, beams.at_limit, end, length >= options.min_length,
        min(options.no_repeat_ngram or 0, length + 1), options.beam // options.groups,
        float(options.diversity),
        choice.logprobs.new_zeros(count, tokens_known) if options.groups > 1 else None, *choice,
    )  # fmt: skip
    return choice


def block_repeats(totals: Tensor, prefixes: Tensor, size: int) -> None:
    """Rule out each token that would complete an n-gram that its beam already has."""
    length = prefixes.shape[2]
    if not 0 < size <= length:
        return
    ngrams = prefixes.unfold(2, size, 1)  # [B, K, T - size + 1, size]
    repeats = (ngrams[..., :-1] == prefixes[:, :, None, length - size + 1 :]).all(dim=3)
    totals.scatter_add_(2, ngrams[..., -1], torch.where(repeats, -math.inf, 0.0))


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A faster `topk` for the rows of [B, N]: the k largest lie in the k blocks with the largest maxima."""
    size = values.shape[1]
    if size < 4 * k * _BLOCK:
        return values.topk(k)
    whole = size - size % _BLOCK
    blocks = values[:, :whole].unflatten(1, (-1, _BLOCK)).amax(dim=2).topk(k, sorted=False).indices
    inside = (blocks[:, :, None] * _BLOCK + torch.arange(_BLOCK, device=values.device)).flatten(1)
    leftover = torch.arange(whole, size, device=values.device).expand(len(values), -1)
    places = torch.cat([inside, leftover], dim=1)
    ranked, chosen = values.gather(1, places).topk(k)
    return ranked, places.gather(1, chosen)


def _choose_by_group(totals: Tensor, ending: Tensor, options: SearchOptions) -> Choice:
    count, _, tokens_known = totals.shape
    width = options.beam // options.groups
    # The extra column takes the votes of impossible beams.
    penalties = totals.new_zeros((count, tokens_known + 1))
    chosen, ends, pruned = [], [], []
    for first in range(0, options.beam, width):
        group = totals[:, first : first + width]
        if first:
            group = group - penalties[:, None, :-1]
        ranked, places = top_k(group.flatten(1), min(width + 1, width * tokens_known))  # [B, k + 1]
        overflows = ranked[:, -1] > -math.inf
        # A beam finishes if that is as good as a continuation that stays, or if there is room for all.
        bar = ranked[:, width - 1]
        if options.beam > 1:
            bar = bar.masked_fill(~overflows, -math.inf)
        ends.append(ending[:, first : first + width] >= bar[:, None])
        pruned.append(overflows)
        chosen.append(places[:, :width] + first * tokens_known)
        if first + width < options.beam:
            taken = (chosen[-1] % tokens_known).masked_fill(ranked[:, :width] == -math.inf, tokens_known)
            penalties.scatter_(1, taken, penalties.gather(1, taken) + options.diversity)
    places = torch.cat(chosen, dim=1)
    return Choice(
        parents=places // tokens_known,
        tokens=places % tokens_known,
        logprobs=totals.flatten(1).gather(1, places),
        ending=ending,
        ends=torch.cat(ends, dim=1) & (ending > -math.inf),
        pruned=torch.stack(pruned).any(dim=0),
    )
