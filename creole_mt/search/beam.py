"""Diverse beam search (Vijayakumar et al. 2016). Plain beam search is the case of one group.

Shapes: B sentences still being searched, K beams, k = K / groups, T tokens so far, V tokens.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from creole_mt.search.options import SearchOptions

_BLOCK = 64


class Decoder(Protocol):
    """A model that has read a batch of sentences."""

    def start(self) -> Tensor:
        """Log-probabilities [B, 1, V] of each sentence's first token."""

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        """Keep these sentences [B]; each new beam continues the old beam in `parents` [B, K]."""

    def step(self, tokens: Tensor) -> Tensor:
        """Log-probabilities [B, K, V] of what follows once the beams take `tokens` [B, K]."""


@dataclass(frozen=True)
class Alphabet:
    """What search needs to know of the tokens."""

    end: int
    banned: Sequence[int]
    spell: Callable[[list[int]], str]


class Hypothesis(NamedTuple):
    text: str
    score: float
    logprob: float
    length: int  # the end mark counted
    tokens: Sequence[int] = ()
    steps: Sequence[float] = ()  # the log-probability of each token and of the end mark, if asked for


class BestList:
    """The n best hypotheses with distinct text, best first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.hypotheses: list[Hypothesis] = []
        self._by_text: dict[str, Hypothesis] = {}
        self.score_to_beat = -math.inf

    def add(self, hypothesis: Hypothesis) -> None:
        if twin := self._by_text.get(hypothesis.text):
            if twin.score >= hypothesis.score:
                return
            self.hypotheses.remove(twin)
        self._by_text[hypothesis.text] = hypothesis
        bisect.insort(self.hypotheses, hypothesis, key=lambda kept: -kept.score)
        if len(self.hypotheses) > self.size:
            del self._by_text[self.hypotheses.pop().text]
        if len(self.hypotheses) == self.size:
            self.score_to_beat = self.hypotheses[-1].score


class _Choice(NamedTuple):
    parents: Tensor  # [B, K] the beam that each new beam continues
    tokens: Tensor  # [B, K]
    logprobs: Tensor  # [B, K] of the whole prefix, without any diversity penalty
    ends: Tensor  # [B, K] the old beams that finish here
    pruned: Tensor  # [B] whether any continuation was left out


def beam_search(
    decoder: Decoder, max_lengths: Sequence[int], alphabet: Alphabet, options: SearchOptions
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.nbest` hypotheses, best first."""
    assert options.length_penalty is not None
    next_logprobs = decoder.start()
    device, count = next_logprobs.device, len(max_lengths)
    results = [BestList(options.nbest) for _ in range(count)]
    active = results
    banned = torch.tensor(alphabet.banned, dtype=torch.long, device=device)
    limits = torch.tensor(max_lengths, device=device)
    # Every group starts from the one empty prefix; its other beams are impossible until filled.
    logprobs = torch.full((count, options.beam), -math.inf, device=device)
    logprobs[:, :: options.beam // options.groups] = 0
    prefixes = torch.empty((count, options.beam, 0), dtype=torch.long, device=device)
    pruned = torch.zeros(count, dtype=torch.bool, device=device)

    for length in range(max(max_lengths) + 1):
        totals = next_logprobs + logprobs[:, :, None]  # [B, K, V]
        ending = totals[:, :, alphabet.end].clone()
        if length < options.min_length:
            ending.fill_(-math.inf)
        totals[:, :, alphabet.end] = -math.inf
        totals.index_fill_(2, banned, -math.inf)
        block_repeats(totals, prefixes, options.no_repeat_ngram)
        if length in max_lengths:
            totals[limits == length] = -math.inf

        choice = _choose(totals, ending, options)
        _collect(active, prefixes, ending, choice.ends, alphabet, options.length_penalty)
        pruned |= choice.pruned
        hope = _best_reachable(choice.logprobs, length, limits, pruned, options.length_penalty).tolist()
        going = [
            row
            for row, best in enumerate(active)
            if hope[row] > best.score_to_beat and not (options.beam == 1 and best.hypotheses)
        ]
        if not going:
            break

        rows = torch.tensor(going, device=device)
        parents, tokens, logprobs = choice.parents[rows], choice.tokens[rows], choice.logprobs[rows]
        active, limits, pruned = [active[row] for row in going], limits[rows], pruned[rows]
        prefixes = torch.cat([prefixes[rows[:, None], parents], tokens[:, :, None]], dim=2)
        decoder.reorder(rows, parents if length else torch.zeros_like(parents))
        next_logprobs = decoder.step(tokens)
    return [best.hypotheses for best in results]


def block_repeats(totals: Tensor, prefixes: Tensor, size: int) -> None:
    """Rule out each token that would complete an n-gram that its beam already has."""
    length = prefixes.shape[2]
    if not 0 < size <= length:
        return
    ngrams = prefixes.unfold(2, size, 1)  # [B, K, T - size + 1, size]
    repeats = (ngrams[..., :-1] == prefixes[:, :, None, length - size + 1 :]).all(dim=3)
    sentences, beams, starts = repeats.nonzero(as_tuple=True)
    totals[sentences, beams, ngrams[sentences, beams, starts, -1]] = -math.inf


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


def _choose(totals: Tensor, ending: Tensor, options: SearchOptions) -> _Choice:
    """Each group's best continuations; a token costs `diversity` for each earlier group that took it."""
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
    return _Choice(
        parents=places // tokens_known,
        tokens=places % tokens_known,
        logprobs=totals.flatten(1).gather(1, places),
        ends=torch.cat(ends, dim=1) & (ending > -math.inf),
        pruned=torch.stack(pruned).any(dim=0),
    )


def _collect(
    lists: Sequence[BestList],
    prefixes: Tensor,
    ending: Tensor,
    ends: Tensor,
    alphabet: Alphabet,
    penalty: float,
) -> None:
    rows, beams = ends.nonzero(as_tuple=True)
    length = prefixes.shape[2] + 1
    finished = zip(rows.tolist(), ending[rows, beams].tolist(), prefixes[rows, beams].tolist(), strict=True)
    for row, logprob, tokens in finished:
        score = logprob / length**penalty
        if score > lists[row].score_to_beat and (text := alphabet.spell(tokens)):
            lists[row].add(Hypothesis(text, score, logprob, length, tokens))


def _best_reachable(logprobs: Tensor, length: int, limits: Tensor, pruned: Tensor, penalty: float) -> Tensor:
    """[B] the best score to expect from each sentence's live beams.

    While the beam has held every prefix, search is exact, and so is this bound: a prefix may
    run to the length limit at no cost. After that search is approximate anyway, and the bound
    would keep most sentences going to the limit, so it is the score of ending at the next step.
    """
    soonest = torch.full_like(limits, length + 2)
    final_length = torch.where(pruned, soonest, limits + 1) if penalty > 0 else soonest
    return logprobs.amax(dim=1) / final_length.float() ** penalty
