"""Sampling without replacement, by stochastic beam search (Kool et al. 2019).

Each prefix carries a key: its log-probability plus Gumbel noise, drawn so that a prefix's key is
the largest of its continuations'. The n sequences with the largest keys are a sample of n.
Shapes: B sentences still being searched, K beams, C choices of next token, V tokens.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.model.paged_kv_cache import spread
from creole_mt.search.beam import Alphabet, BestList, Decoder, Hypothesis
from creole_mt.search.beam_step import block_repeats
from creole_mt.search.options import SearchOptions

# Label smoothing spreads a tenth of the probability over all pieces; drawn from, that is noise.
CHOICES = 32


def sample(
    decoder: Decoder,
    max_lengths: Sequence[int],
    alphabet: Alphabet,
    options: SearchOptions,
    seeds: Sequence[int],
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.nbest` distinct draws, best score first."""
    assert options.temperature and options.length_penalty is not None
    logits = decoder.start()
    device, count = logits.device, len(max_lengths)
    drawn = [BestList(options.nbest) for _ in range(count)]  # scored by key
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    active = list(range(count))
    logprobs, tempered, keys = torch.zeros((3, count, 1), device=device)
    prefixes = torch.empty((count, 1, 0), dtype=torch.long, device=device)

    for length in range(max(max_lengths) + 1):
        must_end = [max_lengths[sentence] == length for sentence in active]
        steps, tokens = _choices(logits, prefixes, must_end, alphabet, options)  # [B, K, C]
        logprobs = logprobs[:, :, None] + steps
        tempered = tempered[:, :, None] + (steps / options.temperature).log_softmax(dim=2)
        noise = torch.stack([torch.rand(steps.shape[1:], generator=generators[one]) for one in active])
        keys = _child_keys(keys, tempered, noise.to(device))

        ends = (tokens == alphabet.end) & (keys > -math.inf)
        rows, beams, _ = ends.nonzero(as_tuple=True)
        finished = (part.tolist() for part in (rows, keys[ends], logprobs[ends], prefixes[rows, beams]))
        for row, key, logprob, ids in zip(*finished, strict=True):
            if key > drawn[active[row]].score_to_beat and (text := alphabet.spell(ids)):
                drawn[active[row]].add(Hypothesis(text, key, logprob, length + 1, ids))

        keys = keys.masked_fill(ends, -math.inf).flatten(1)
        keys, places = keys.topk(min(options.beam, keys.shape[1]))
        hope = keys[:, 0].tolist()
        going = [row for row, sentence in enumerate(active) if hope[row] > drawn[sentence].score_to_beat]
        if not going:
            break
        rows, active = torch.tensor(going, device=device), [active[row] for row in going]
        keys, parents = keys[rows], places[rows] // steps.shape[2]
        logprobs, tempered, tokens = (
            part.flatten(1).gather(1, places)[rows] for part in (logprobs, tempered, tokens)
        )
        tempered = tempered.masked_fill(keys == -math.inf, -math.inf)
        prefixes = torch.cat([prefixes[rows[:, None], parents], tokens[:, :, None]], dim=2)
        decoder.reorder(rows, parents)
        logits = spread(decoder.step(tokens))

    penalty = options.length_penalty
    scored = ((one._replace(score=one.logprob / one.length**penalty) for one in d.hypotheses) for d in drawn)
    return [sorted(hypotheses, key=lambda one: -one.score) for hypotheses in scored]


def _choices(
    logits: Tensor, prefixes: Tensor, must_end: list[bool], alphabet: Alphabet, options: SearchOptions
) -> tuple[Tensor, Tensor]:
    """The log-probabilities and ids of the likeliest tokens that may follow."""
    allowed = logits.log_softmax(dim=2, dtype=torch.float32)  # [B, K, V]
    ending = allowed[:, :, alphabet.end].clone()
    allowed[:, :, list(alphabet.banned)] = -math.inf
    block_repeats(allowed, prefixes, options.no_repeat_ngram or 0)
    if any(must_end):
        allowed[torch.tensor(must_end, device=allowed.device)] = -math.inf
    may_end = prefixes.shape[2] >= options.min_length
    allowed[:, :, alphabet.end] = ending if may_end else -math.inf
    return allowed.topk(min(CHOICES, allowed.shape[2]))


def _child_keys(parents: Tensor, tempered: Tensor, uniform: Tensor) -> Tensor:
    """Gumbel keys [B, K, C], shifted so that each parent's largest equals its own key."""
    keys = tempered - uniform.log().neg().log()
    below_top = keys - keys.amax(dim=2, keepdim=True)
    shift = parents[:, :, None] - keys + below_top.expm1().neg().log()
    return (parents[:, :, None] - F.softplus(shift)).nan_to_num(nan=-math.inf, neginf=-math.inf)
