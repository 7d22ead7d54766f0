"""Beam search, with the groups of diverse beam search (Vijayakumar et al. 2016).

Plain beam search is the case of one group, and greedy search that of one beam.

Shapes: B sentences still being searched, K beams, k = K / groups, T tokens so far, V tokens in the
vocabulary.
"""

import bisect
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.ops import Kernels
from creole_mt.model.transformer import UniqueLogits, expand_logits
from creole_mt.search.constraints import Constraints, TargetVocabulary
from creole_mt.search.options import SearchOptions

_TOP_K_BLOCK = 64


class Decoder(Protocol):
    """An incremental decoder over a batch of encoded sentences. It is all that search sees of a model."""

    def start(self) -> Tensor:
        """Logits [B, 1, V] of each sentence's first token."""

    def reorder(self, sentences: Tensor, parents: Tensor, /) -> None:
        """Keep these sentences [B]; each new beam continues the old beam in `parents` [B, K]."""

    def step(self, tokens: Tensor, /) -> Tensor | UniqueLogits:
        """Logits [B, K, V] of what follows once the beams take `tokens` [B, K], valid until the next step."""


class Hypothesis(NamedTuple):
    """A finished hypothesis."""

    text: str
    score: float  # logprob / length ** length_penalty
    logprob: float
    length: int  # in tokens, with EOS
    tokens: Sequence[int] = ()  # without EOS
    token_logprobs: Sequence[float] = ()  # of each token and of EOS, if they were asked for


class NBestList:
    """The n best finished hypotheses with distinct text, best first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.hypotheses: list[Hypothesis] = []
        self._by_text: dict[str, Hypothesis] = {}
        self.score_to_beat = -math.inf

    def __contains__(self, text: str) -> bool:
        return text in self._by_text

    def add(self, hypothesis: Hypothesis) -> None:
        if duplicate := self._by_text.get(hypothesis.text):
            if duplicate.score >= hypothesis.score:
                return
            self.hypotheses.remove(duplicate)
        self._by_text[hypothesis.text] = hypothesis
        bisect.insort(self.hypotheses, hypothesis, key=lambda kept: -kept.score)
        if len(self.hypotheses) > self.size:
            del self._by_text[self.hypotheses.pop().text]
        if len(self.hypotheses) == self.size:
            self.score_to_beat = self.hypotheses[-1].score


class Beams(NamedTuple):
    """The state of the search before a beam step."""

    prefixes: Tensor  # [B, K, T]
    logprobs: Tensor  # [B, K] of each prefix; -inf marks an empty beam
    at_max_length: Tensor  # [B] on the CPU: whether the sentence must end at this step


class BeamStep(NamedTuple):
    """The result of a beam step: the new beams, and the old ones that finish."""

    parents: Tensor  # [B, K] the old beam that each new beam continues
    tokens: Tensor  # [B, K]
    logprobs: Tensor  # [B, K] of the whole new prefix, without any diversity penalty
    eos_logprobs: Tensor  # [B, K] of each old beam followed by EOS; valid where it finishes
    finishes: Tensor  # [B, K] the old beams that become finished hypotheses
    pruned: Tensor  # [B] whether any continuation was left out


def beam_search(
    decoder: Decoder, max_lengths: Sequence[int], vocabulary: TargetVocabulary, options: SearchOptions
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.list_size` finished hypotheses, best first."""
    assert options.length_penalty is not None
    first_logits = decoder.start()
    logits: Tensor | UniqueLogits = first_logits
    device, batch_size = first_logits.device, len(max_lengths)
    constraints = Constraints(vocabulary, options, first_logits.shape[2], device)
    results = [NBestList(options.list_size) for _ in range(batch_size)]
    finished = results  # the lists of the sentences that are still in the batch
    # The bookkeeping is in numpy, whose operations on a few numbers cost a fraction of torch's.
    limits = np.array(max_lengths)
    # Every group starts from the one empty prefix. Its other beams are empty until a step fills them.
    logprobs = np.full((batch_size, options.beam), -math.inf, np.float32)
    logprobs[:, :: options.beam // options.groups] = 0
    prefixes = np.empty((batch_size, options.beam, 0), np.int64)
    pruned, beam_indices = np.zeros(batch_size, bool), np.arange(options.beam)

    def on_device(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array) if device.type == "cpu" else torch.from_numpy(array).to(device)

    for length in range(max(max_lengths) + 1):
        beams = Beams(on_device(prefixes), on_device(logprobs), torch.from_numpy(limits == length))
        step = beam_step(logits, beams, constraints, options)
        if options.groups > 1 and len(last := np.flatnonzero(limits == length + 1)):
            _replace_duplicates(step, last.tolist(), logits, beams, constraints, options)
        parents, tokens, logprobs, eos_logprobs, finishes, newly_pruned = (
            part.numpy(force=True) for part in step
        )
        _add_finished(finished, prefixes, finishes, eos_logprobs, vocabulary, options.length_penalty)

        # A beam lives while it could still enter its sentence's list. Greedy search ends at its first EOS.
        pruned |= newly_pruned
        upper_bound = _score_upper_bound(logprobs, length, limits, pruned, options.length_penalty)
        to_beat = [
            math.inf if options.beam == 1 and one.hypotheses else one.score_to_beat for one in finished
        ]
        alive = upper_bound > np.array(to_beat)[:, None]
        rows = np.flatnonzero(alive.any(axis=1))
        if not len(rows):
            break

        # Sentences with no live beam leave the batch.
        finished = [finished[row] for row in rows.tolist()]
        limits, pruned, alive = limits[rows], pruned[rows], alive[rows]
        logprobs = np.where(alive, logprobs[rows], np.float32(-math.inf))
        # A dead beam copies its sentence's best, because a decoder may compute equal beams only once.
        copied = rows[:, None], np.where(alive, beam_indices, logprobs.argmax(axis=1)[:, None])
        parents, tokens = parents[copied], tokens[copied]
        prefixes = np.concatenate([prefixes[rows[:, None], parents], tokens[:, :, None]], axis=2)
        decoder.reorder(on_device(rows), on_device(parents if length else np.zeros_like(parents)))
        logits = decoder.step(on_device(tokens))
    return [nbest.hypotheses for nbest in results]


def _replace_duplicates(
    step: BeamStep,
    sentences: Sequence[int],
    logits: Tensor | UniqueLogits,
    beams: Beams,
    constraints: Constraints,
    options: SearchOptions,
) -> None:
    """In `step`, give each beam that repeats another the best continuation that no beam has.

    These sentences have just taken their last token, so groups that have met cannot part again, and would
    leave the list short.
    """
    distinct = beams.logprobs.clone()
    prefixes = {row: list(map(tuple, beams.prefixes[row].tolist())) for row in sentences}
    for row in sentences:
        distinct[row, _repeats(prefixes[row], distinct[row])] = -math.inf
    plain = beam_step(logits, beams._replace(logprobs=distinct), constraints, replace(options, groups=1))
    for row in sentences:
        taken, offered = (
            [(prefixes[row][parent], token) for parent, token in zip(*choices, strict=True)]
            for choices in ((one.parents[row].tolist(), one.tokens[row].tolist()) for one in (step, plain))
        )
        repeats = _repeats(taken, step.logprobs[row])
        kept = set(compress(taken, step.logprobs[row].isfinite().tolist()))
        spare = [beam for beam, one in enumerate(offered) if one not in kept][: len(repeats)]
        for own, other in zip(step[:3], plain[:3], strict=True):  # parents, tokens and log-probabilities
            own[row, repeats[: len(spare)]] = other[row, spare]


def _repeats(beams: Sequence[Hashable], logprobs: Tensor) -> list[int]:
    """The places of the live beams that equal an earlier live one."""
    first: dict[Hashable, int] = {}
    live = logprobs.isfinite().nonzero().flatten().tolist()
    return [place for place in live if first.setdefault(beams[place], place) != place]


def _add_finished(
    finished: Sequence[NBestList],
    prefixes: NDArray[np.int64],
    finishes: NDArray[np.bool_],
    eos_logprobs: NDArray[np.float32],
    vocabulary: TargetVocabulary,
    length_penalty: float,
) -> None:
    """Offer each beam that took EOS to its sentence's list. Hypotheses with no text are left out."""
    rows, beams = finishes.nonzero()
    length = prefixes.shape[2] + 1
    for row, beam, logprob in zip(
        rows.tolist(), beams.tolist(), eos_logprobs[finishes].tolist(), strict=True
    ):
        score = logprob / length**length_penalty
        if score > finished[row].score_to_beat:
            tokens = prefixes[row, beam].tolist()
            if text := vocabulary.detokenize(tokens):
                finished[row].add(Hypothesis(text, score, logprob, length, tokens))


def _score_upper_bound(
    logprobs: NDArray[np.float32],
    length: int,
    limits: NDArray[np.int64],
    pruned: NDArray[np.bool_],
    length_penalty: float,
) -> NDArray[np.float64]:
    """An upper bound [B, K] on the score with which each beam can finish.

    Until a continuation is pruned, search is exact, and so is this bound: a prefix may run to the
    maximum length at no cost. After that search is approximate anyway, and the exact bound would keep
    most sentences going to the maximum length, so it becomes the score of ending at the next step.
    """
    final_length = np.where(pruned | (length_penalty <= 0), length + 2.0, limits + 1.0)
    return logprobs / final_length[:, None] ** length_penalty


def beam_step(
    logits: Tensor | UniqueLogits, beams: Beams, constraints: Constraints, options: SearchOptions
) -> BeamStep:
    """One beam step: each group keeps its k best continuations, and some beams finish.

    A token costs a group `options.diversity` for each earlier group that took it at this step.
    `logits` is [B, K, V], or [B, 1, V] at the first step.
    """
    if kernels := kernels_for(beams.logprobs.device):
        return _compiled_beam_step(kernels, logits, beams, constraints, options)
    logprobs = expand_logits(logits).log_softmax(dim=2, dtype=torch.float32)
    so_far = beams.logprobs[:, :, None]
    totals = logprobs.add_(so_far) if logprobs.shape[1] == options.beam else logprobs + so_far  # [B, K, V]
    constraints.apply(totals, beams.prefixes, beams.at_max_length)
    # A finished hypothesis takes no place in the beam.
    eos_logprobs = totals[:, :, constraints.eos].clone()
    totals[:, :, constraints.eos] = -math.inf

    batch_size, _, vocab_size = totals.shape
    group_size = options.beam // options.groups
    penalties = totals.new_zeros((batch_size, vocab_size + 1))  # Empty beams count in the extra column.
    chosen, finishes, pruned = [], [], []
    for first in range(0, options.beam, group_size):
        group = totals[:, first : first + group_size]
        if first:
            group = group - penalties[:, None, :-1]
        # One more than stay, [B, k + 1], tells whether any is pruned.
        ranked, indices = top_k(group.flatten(1), min(group_size + 1, group_size * vocab_size))
        overflows = ranked[:, -1] > -math.inf
        # A beam finishes if that is as good as a continuation that stays, or if there is room for all.
        cutoff = ranked[:, group_size - 1]
        if options.beam > 1:
            cutoff = cutoff.masked_fill(~overflows, -math.inf)
        finishes.append(eos_logprobs[:, first : first + group_size] >= cutoff[:, None])
        pruned.append(overflows)
        chosen.append(indices[:, :group_size] + first * vocab_size)
        if first + group_size < options.beam:
            taken = (chosen[-1] % vocab_size).masked_fill(ranked[:, :group_size] == -math.inf, vocab_size)
            penalties.scatter_(1, taken, penalties.gather(1, taken) + options.diversity)
    indices = torch.cat(chosen, dim=1)  # [B, K] into K * V
    return BeamStep(
        parents=indices // vocab_size,
        tokens=indices % vocab_size,
        logprobs=totals.flatten(1).gather(1, indices),
        eos_logprobs=eos_logprobs,
        finishes=torch.cat(finishes, dim=1) & (eos_logprobs > -math.inf),
        pruned=torch.stack(pruned).any(dim=0),
    )


def _compiled_beam_step(
    kernels: Kernels,
    logits: Tensor | UniqueLogits,
    beams: Beams,
    constraints: Constraints,
    options: SearchOptions,
) -> BeamStep:
    """The same step in C, which never builds the [B, K, V] log-probabilities."""
    if isinstance(logits, Tensor):
        rows = torch.arange(logits.shape[:2].numel()).view(logits.shape[:2])
        logits = UniqueLogits(logits.flatten(0, 1), rows.expand(-1, options.beam))
    step = kernels.beam_step(
        logits.unique.float().contiguous(),
        logits.rows.contiguous(),
        beams.logprobs.float().contiguous(),
        beams.prefixes.contiguous(),
        constraints.may_continue,
        beams.at_max_length,
        eos=constraints.eos,
        may_end=beams.prefixes.shape[2] >= constraints.min_length,
        no_repeat_ngram=constraints.no_repeat_ngram,
        groups=options.groups,
        diversity=options.diversity,
    )
    return BeamStep(*step)


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A faster `topk` for the rows of [B, N]: the k largest lie in the k blocks with the largest maxima."""
    size, block = values.shape[1], _TOP_K_BLOCK
    if size < 4 * k * block:
        return values.topk(k)
    whole = size - size % block
    blocks = values[:, :whole].unflatten(1, (-1, block)).amax(dim=2).topk(k, sorted=False).indices
    inside = (blocks[:, :, None] * block + torch.arange(block, device=values.device)).flatten(1)
    leftover = torch.arange(whole, size, device=values.device).expand(len(values), -1)
    candidates = torch.cat([inside, leftover], dim=1)
    ranked, chosen = values.gather(1, candidates).topk(k)
    return ranked, candidates.gather(1, chosen)
