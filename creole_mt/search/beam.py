"""Diverse beam search (Vijayakumar et al. 2016). Plain beam search is the case of one group.

Shapes: B sentences still being searched, K beams, T tokens so far, V tokens.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from creole_mt.model.paged_kv_cache import SharedLogits
from creole_mt.search.beam_step import Beams, Choice, choose
from creole_mt.search.options import SearchOptions


class Decoder(Protocol):
    """A model that has read a batch of sentences."""

    def start(self) -> Tensor:
        """Logits [B, 1, V] of each sentence's first token."""

    def reorder(self, sentences: Tensor, parents: Tensor) -> None:
        """Keep these sentences [B]; each new beam continues the old beam in `parents` [B, K]."""

    def step(self, tokens: Tensor) -> Tensor | SharedLogits:
        """Logits [B, K, V] of what follows once the beams take `tokens` [B, K]."""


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


def beam_search(
    decoder: Decoder, max_lengths: Sequence[int], alphabet: Alphabet, options: SearchOptions
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.nbest` hypotheses, best first."""
    assert options.length_penalty is not None
    first = decoder.start()
    logits: Tensor | SharedLogits = first
    device, count = first.device, len(max_lengths)
    results = [BestList(options.nbest) for _ in range(count)]
    active = results
    allowed = torch.ones(first.shape[2], dtype=torch.bool, device=device)
    allowed[[alphabet.end, *alphabet.banned]] = False
    limits = torch.tensor(max_lengths, device=device)
    # Every group starts from the one empty prefix; its other beams are impossible until filled.
    logprobs = torch.full((count, options.beam), -math.inf, device=device)
    logprobs[:, :: options.beam // options.groups] = 0
    prefixes = torch.empty((count, options.beam, 0), dtype=torch.long, device=device)
    pruned = torch.zeros(count, dtype=torch.bool, device=device)
    own_places = torch.arange(options.beam, device=device)

    for length in range(max(max_lengths) + 1):
        choice = choose(logits, Beams(prefixes, logprobs, limits == length), allowed, alphabet.end, options)
        _collect(active, prefixes, choice, alphabet, options.length_penalty)
        pruned |= choice.pruned
        hope = _best_reachable(choice.logprobs, length, limits, pruned, options.length_penalty)
        to_beat = [math.inf if options.beam == 1 and one.hypotheses else one.score_to_beat for one in active]
        alive = hope > torch.tensor(to_beat, device=device)[:, None]
        going = [row for row, any_alive in enumerate(alive.any(dim=1).tolist()) if any_alive]
        if not going:
            break

        rows = torch.tensor(going, device=device)
        logprobs = choice.logprobs.masked_fill(~alive, -math.inf)[rows]
        # A beam with no hope copies its sentence's best, and a decoder may then skip it.
        copied = torch.where(alive[rows], own_places, logprobs.argmax(dim=1, keepdim=True))
        parents, tokens = choice.parents[rows[:, None], copied], choice.tokens[rows[:, None], copied]
        active, limits, pruned = [active[row] for row in going], limits[rows], pruned[rows]
        prefixes = torch.cat([prefixes[rows[:, None], parents], tokens[:, :, None]], dim=2)
        decoder.reorder(rows, parents if length else torch.zeros_like(parents))
        logits = decoder.step(tokens)
    return [best.hypotheses for best in results]


def _collect(
    lists: Sequence[BestList], prefixes: Tensor, choice: Choice, alphabet: Alphabet, penalty: float
) -> None:
    rows, beams = choice.ends.nonzero(as_tuple=True)
    if not len(rows):
        return
    length = prefixes.shape[2] + 1
    finished = (part.tolist() for part in (rows, choice.ending[rows, beams], prefixes[rows, beams]))
    for row, logprob, tokens in zip(*finished, strict=True):
        score = logprob / length**penalty
        if score > lists[row].score_to_beat and (text := alphabet.spell(tokens)):
            lists[row].add(Hypothesis(text, score, logprob, length, tokens))


def _best_reachable(logprobs: Tensor, length: int, limits: Tensor, pruned: Tensor, penalty: float) -> Tensor:
    """[B, K] the best score to expect from each beam.

    While the beam has held every prefix, search is exact, and so is this bound: a prefix may
    run to the length limit at no cost. After that search is approximate anyway, and the bound
    would keep most sentences going to the limit, so it is the score of ending at the next step.
    """
    soonest = torch.full_like(limits, length + 2)
    final_length = torch.where(pruned, soonest, limits + 1) if penalty > 0 else soonest
    return logprobs / final_length[:, None].float() ** penalty
