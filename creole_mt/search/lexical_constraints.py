"""Lexically constrained beam search, with dynamic beam allocation (Post and Vilar 2018).

Each hypothesis must hold its sentence's phrases, in the order given. Hypotheses that have written the same
number of the phrases' tokens form a *bank*. The beam is shared among the banks, so those that have paid for
an unlikely phrase are not pruned by those that have not.

Shapes: B sentences still being searched, K beams, C phrase tokens at most, N candidates, V tokens in the
vocabulary.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from creole_mt.model.transformer import expand_logits
from creole_mt.search.beam import Decoder, Hypothesis, NBestList, top_k
from creole_mt.search.constraints import Constraints, TargetVocabulary
from creole_mt.search.options import SearchOptions

Phrases = Sequence[Sequence[int]]

_MAX_TOKENS_PER_BEAM = 32  # Without this, the candidates would grow with the square of the beam.


def constrained_beam_search(
    decoder: Decoder,
    max_lengths: Sequence[int],
    vocabulary: TargetVocabulary,
    options: SearchOptions,
    phrases: Sequence[Phrases],
    continues_word: Sequence[int] = (),
) -> list[list[Hypothesis]]:
    """For each sentence, up to `options.list_size` hypotheses that hold its phrases, best first.

    A phrase may use banned tokens. No token of `continues_word` follows a phrase, and a phrase of one token
    comes nowhere else.
    """
    assert options.length_penalty is not None
    logits = decoder.start()
    device, vocab_size, beam = logits.device, logits.shape[2], options.beam
    constraints = Constraints(vocabulary, options, vocab_size, device)
    required, within_phrase, needed = (part.to(device) for part in _tabulate(phrases))
    # These two are 0 or -inf, since adding them costs far less than masking.
    reserved = torch.zeros((len(phrases), 1, vocab_size), device=device)
    for row, own in enumerate(phrases):
        reserved[row, 0, [phrase[0] for phrase in own if len(phrase) == 1]] = -math.inf
    in_word = torch.zeros(vocab_size, device=device)
    in_word[list(continues_word)] = -math.inf
    limits = torch.tensor(max_lengths, device=device)
    results = [NBestList(options.list_size) for _ in phrases]
    finished = results  # the lists of the sentences that are still in the batch

    logprobs = torch.full((len(phrases), beam), -math.inf, device=device)
    logprobs[:, 0] = 0
    prefixes = torch.empty((len(phrases), beam, 0), dtype=torch.long, device=device)
    banks = torch.zeros_like(logprobs, dtype=torch.long)  # [B, K] the phrase tokens written so far
    after_phrase = torch.zeros_like(logprobs, dtype=torch.bool)  # [B, K] whether the last token was one

    for length in range(max(max_lengths) + 1):
        totals = logits.log_softmax(dim=2, dtype=torch.float32) + logprobs[:, :, None]  # [B, K, V]
        complete, at_max_length = banks == needed[:, None], limits == length
        # A beam can write its next phrase token, ...
        phrase_tokens = required.gather(1, banks)[:, :, None]
        advance = totals.gather(2, phrase_tokens).masked_fill(complete[:, :, None], -math.inf)
        # ... or end, if it has all the phrases, ...
        constraints.apply(totals, prefixes, at_max_length.cpu())
        ends = totals[:, :, vocabulary.eos].masked_fill(~complete, -math.inf)
        _add_finished(finished, prefixes, ends, vocabulary, options.length_penalty)
        # ... or write any other token, unless it is within a phrase.
        totals[:, :, vocabulary.eos] = -math.inf
        totals += reserved
        totals[after_phrase] += in_word
        best = top_k(totals.flatten(0, 1), min(beam, vocab_size, _MAX_TOKENS_PER_BEAM))
        free, free_tokens = (part.unflatten(0, totals.shape[:2]) for part in best)
        free.masked_fill_(within_phrase.gather(1, banks)[:, :, None], -math.inf)

        scores = torch.cat([advance, free], dim=2)
        per_beam = scores.shape[2]
        scores = scores.flatten(1)  # [B, N]
        advanced = torch.arange(scores.shape[1], device=device) % per_beam == 0  # [N]
        new_banks = torch.minimum(banks.repeat_interleave(per_beam, dim=1) + advanced, needed[:, None])
        # A candidate goes if it has no room left for its phrases, or could not enter the list by ending next.
        to_beat = torch.tensor([one.score_to_beat for one in finished], device=device)
        no_room = (needed - limits + length + 1)[:, None] > new_banks
        hopeless = scores / (length + 2) ** options.length_penalty <= to_beat[:, None]
        scores = scores.masked_fill(no_room | hopeless, -math.inf)
        chosen = _allocate(scores, new_banks, beam)

        rows = (scores.amax(dim=1) > -math.inf).nonzero()[:, 0]
        if not len(rows):
            break
        chosen, finished = chosen[rows], [finished[row] for row in rows.tolist()]
        required, within_phrase, reserved = required[rows], within_phrase[rows], reserved[rows]
        needed, limits = needed[rows], limits[rows]
        logprobs, banks = scores[rows].gather(1, chosen), new_banks[rows].gather(1, chosen)
        parents, after_phrase = chosen // per_beam, advanced[chosen]
        tokens = torch.cat([phrase_tokens, free_tokens], dim=2).flatten(1)[rows].gather(1, chosen)
        prefixes = torch.cat([prefixes[rows[:, None], parents], tokens[:, :, None]], dim=2)
        decoder.reorder(rows, parents if length else torch.zeros_like(parents))
        logits = expand_logits(decoder.step(tokens))
    return [nbest.hypotheses for nbest in results]


def _tabulate(phrases: Sequence[Phrases]) -> tuple[Tensor, Tensor, Tensor]:
    """The phrases' tokens [B, C + 1], whether each continues a phrase [B, C + 1], and their number [B]."""
    counts = [sum(map(len, own)) for own in phrases]
    required = torch.zeros((len(phrases), max(counts) + 1), dtype=torch.long)
    within_phrase = torch.zeros_like(required, dtype=torch.bool)
    for row, (own, count) in enumerate(zip(phrases, counts, strict=True)):
        required[row, :count] = torch.tensor([token for phrase in own for token in phrase])
        within_phrase[row, :count] = torch.tensor([n > 0 for phrase in own for n in range(len(phrase))])
    return required, within_phrase, torch.tensor(counts)


def _allocate(scores: Tensor, banks: Tensor, beam: int) -> Tensor:
    """The candidates [B, K] that stay: each bank's best, fullest bank first, then the second best."""
    scores, order = scores.sort(dim=1, descending=True, stable=True)
    banks, count = banks.gather(1, order), int(banks.max()) + 1
    rank_in_bank = F.one_hot(banks, count).cumsum(dim=1).gather(2, banks[:, :, None])[:, :, 0]
    turn = (rank_in_bank * count - banks).masked_fill(scores == -math.inf, torch.iinfo(torch.long).max)
    return order.gather(1, turn.topk(beam, largest=False).indices)


def _add_finished(
    finished: Sequence[NBestList],
    prefixes: Tensor,
    ends: Tensor,
    vocabulary: TargetVocabulary,
    length_penalty: float,
) -> None:
    length = prefixes.shape[2] + 1
    for row, column in (ends > -math.inf).nonzero().tolist():
        logprob = float(ends[row, column])
        if (score := logprob / length**length_penalty) > finished[row].score_to_beat:
            tokens = prefixes[row, column].tolist()
            if text := vocabulary.detokenize(tokens):
                finished[row].add(Hypothesis(text, score, logprob, length, tokens))
