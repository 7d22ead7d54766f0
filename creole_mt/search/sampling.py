"""Top-k sampling without replacement, by stochastic beam search (Kool et al. 2019).

Each prefix carries a key: its log-probability plus Gumbel noise, drawn so that a prefix's key is
the largest of its continuations'. The n sequences with the largest keys are a sample of n.

Shapes: B sentences still being searched, K beams, C = TOP_K next tokens, V tokens in the vocabulary.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.model.transformer import expand_logits
from creole_mt.search.beam import Decoder, Hypothesis, NBestList
from creole_mt.search.constraints import Constraints, TargetVocabulary
from creole_mt.search.options import SearchOptions

# Label smoothing spreads a tenth of the probability over all tokens, and samples from that tail are noise.
TOP_K = 32


def sample(
    decoder: Decoder,
    max_lengths: Sequence[int],
    vocabulary: TargetVocabulary,
    options: SearchOptions,
    seeds: Sequence[int],
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.list_size` distinct samples, best score first."""
    assert options.temperature and options.length_penalty is not None
    logits = decoder.start()
    device, batch_size = logits.device, len(max_lengths)
    constraints = Constraints(vocabulary, options, logits.shape[2], device)
    finished = [NBestList(options.list_size) for _ in range(batch_size)]  # ranked by key until the end
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    sentences = list(range(batch_size))  # those still in the batch
    logprobs, tempered, keys = torch.zeros((3, batch_size, 1), device=device)
    prefixes = torch.empty((batch_size, 1, 0), dtype=torch.long, device=device)

    for length in range(max(max_lengths) + 1):
        next_logprobs = logits.log_softmax(dim=2, dtype=torch.float32)  # [B, K, V]
        at_max_length = torch.tensor([max_lengths[sentence] == length for sentence in sentences])
        constraints.apply(next_logprobs, prefixes, at_max_length)
        top, tokens = next_logprobs.topk(min(TOP_K, next_logprobs.shape[2]))  # [B, K, C]
        del next_logprobs  # It is as large as the next step's logits.
        logprobs = logprobs[:, :, None] + top
        tempered = tempered[:, :, None] + (top / options.temperature).log_softmax(dim=2)
        noise = torch.stack([torch.rand(top.shape[1:], generator=generators[one]) for one in sentences])
        keys = _child_keys(keys, tempered, noise.to(device))

        finishes = (tokens == vocabulary.eos) & (keys > -math.inf)
        rows, beams, _ = finishes.nonzero(as_tuple=True)
        columns = (
            part.tolist() for part in (rows, keys[finishes], logprobs[finishes], prefixes[rows, beams])
        )
        for row, key, logprob, ids in zip(*columns, strict=True):
            nbest = finished[sentences[row]]
            if key > nbest.score_to_beat and (text := vocabulary.detokenize(ids)):
                nbest.add(Hypothesis(text, key, logprob, length + 1, ids))

        keys = keys.masked_fill(finishes, -math.inf).flatten(1)
        keys, indices = keys.topk(min(options.beam, keys.shape[1]))
        upper_bound = keys[:, 0].tolist()  # No continuation has a larger key than its prefix.
        active = [row for row, one in enumerate(sentences) if upper_bound[row] > finished[one].score_to_beat]
        if not active:
            break
        rows, sentences = torch.tensor(active, device=device), [sentences[row] for row in active]
        keys, parents = keys[rows], indices[rows] // top.shape[2]
        logprobs, tempered, tokens = (
            part.flatten(1).gather(1, indices)[rows] for part in (logprobs, tempered, tokens)
        )
        tempered = tempered.masked_fill(keys == -math.inf, -math.inf)
        prefixes = torch.cat([prefixes[rows[:, None], parents], tokens[:, :, None]], dim=2)
        decoder.reorder(rows, parents)
        logits = expand_logits(decoder.step(tokens))

    return [_rank_by_score(nbest.hypotheses, options.length_penalty) for nbest in finished]


def _child_keys(parents: Tensor, tempered: Tensor, uniform: Tensor) -> Tensor:
    """Gumbel keys [B, K, C], shifted so that each parent's largest equals its own key."""
    keys = tempered - uniform.log().neg().log()
    below_top = keys - keys.amax(dim=2, keepdim=True)
    shift = parents[:, :, None] - keys + below_top.expm1().neg().log()
    return (parents[:, :, None] - F.softplus(shift)).nan_to_num(nan=-math.inf, neginf=-math.inf)


def _rank_by_score(samples: Sequence[Hypothesis], length_penalty: float) -> list[Hypothesis]:
    """Replace each sample's key by the score that beam search would give it."""
    scored = (one._replace(score=one.logprob / one.length**length_penalty) for one in samples)
    return sorted(scored, key=lambda one: -one.score)
