"""The constraints against their definitions, and the C beam step against the constraints."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scripted import SEEDS

from creole_mt.search.beam import Beams, beam_step
from creole_mt.search.constraints import Constraints, TargetVocabulary
from creole_mt.search.options import SearchOptions

AT_MAX_LENGTH = torch.tensor([False, False, True])
RULES = {"length": st.integers(0, 6), "min_length": st.integers(0, 4), "no_repeat": st.integers(0, 4)}


def random_case(seed, vocab_size, length, options):
    """Prefixes of two tokens, so that n-grams repeat, with any EOS and any banned tokens."""
    torch.manual_seed(seed)
    eos, *others = torch.randperm(vocab_size).tolist()
    banned = [token for token in others if torch.rand(()) < 0.2]
    prefixes = torch.tensor(others[:2])[torch.randint(2, (3, options.beam, length))]
    constraints = Constraints(TargetVocabulary(eos, banned, str), options, vocab_size, torch.device("cpu"))
    return constraints, banned, prefixes


@given(seed=SEEDS, **RULES)
def test_exactly_the_tokens_that_break_a_rule_are_masked(seed, length, min_length, no_repeat):
    options = SearchOptions.choose(beam=2, min_length=min_length, no_repeat_ngram=no_repeat)
    constraints, banned, prefixes = random_case(seed, 6, length, options)

    def is_allowed(prefix, token, at_max_length):
        if token == constraints.eos:
            return len(prefix) >= min_length
        longer = [*prefix, token]
        ngrams = [longer[start : start + no_repeat] for start in range(len(longer) - no_repeat + 1)]
        repeats = no_repeat and ngrams and ngrams[-1] in ngrams[:-1]
        return not (token in banned or at_max_length or repeats)

    allowed = [
        [[is_allowed(prefix, token, last) for token in range(6)] for prefix in beams]
        for beams, last in zip(prefixes.tolist(), AT_MAX_LENGTH.tolist(), strict=True)
    ]
    scores = torch.randn(3, 2, 6)
    expected = scores.masked_fill(~torch.tensor(allowed), -math.inf)
    constraints.apply(scores, prefixes, AT_MAX_LENGTH)
    assert scores.equal(expected)


@given(seed=SEEDS, size=st.integers(1, 6), groups=st.integers(1, 4), vocab_size=st.integers(3, 70), **RULES)
def test_the_c_beam_step_keeps_the_same_rules(
    kernels, monkeypatch, seed, size, groups, vocab_size, length, min_length, no_repeat
):
    if not kernels:
        pytest.skip("torch is the oracle here")
    beam = size * groups
    options = SearchOptions.choose(1, beam, groups, 0.7, min_length=min_length, no_repeat_ngram=no_repeat)
    constraints, _, prefixes = random_case(seed, vocab_size, length, options)
    logits = 3 * torch.randn(3, beam, vocab_size)
    # The tokens that the rules are about are likely ones, or a rule could be broken unseen.
    logits[:, :, [constraints.eos, *prefixes.unique().tolist()]] += 4
    so_far = (-5 * torch.rand(3, beam)).masked_fill(torch.rand(3, beam) < 0.2, -math.inf)

    def step_with(build):
        monkeypatch.setenv("CREOLE_MT_KERNELS", build)
        step = beam_step(logits, Beams(prefixes, so_far, AT_MAX_LENGTH), constraints, options)
        live, finished = step.logprobs > -math.inf, step.eos_logprobs[step.finishes]
        return step.logprobs, step.parents[live], step.tokens[live], step.finishes, finished, step.pruned

    torch.testing.assert_close(step_with("none"), step_with(kernels.name))
