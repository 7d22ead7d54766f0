import math
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from scripted import EOS, SEEDS, Scripted, detokenize, logprob, random_model

from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.options import plan_searches
from creole_mt.search.sampling import sample


def draw(models, limit, nbest, temperature=1.0, banned=(), seeds=None, **lengths):
    (options,) = plan_searches(["sample"], nbest, nbest, None, None, temperature, 1, 1.0, **lengths)
    vocabulary = TargetVocabulary(EOS, banned, detokenize)
    return sample(Scripted(models), [limit] * len(models), vocabulary, options, seeds or range(len(models)))


def exact_probs(model, temperature):
    """Of each string of one or two letters, where the first step cannot end and the third must."""

    def step(prefix, token):
        weights = [p ** (1 / temperature) * bool(prefix or t) for t, p in enumerate(model(prefix))]
        return weights[token] / sum(weights)

    return {detokenize([a, b][: 1 + bool(b)]): step((), a) * step((a,), b) for a in (1, 2) for b in (0, 1, 2)}


@pytest.mark.parametrize("temperature", [1.0, 2.0])
@pytest.mark.parametrize("nbest", [1, 2])
def test_draws_follow_sampling_without_replacement(temperature, nbest):
    model, trials = random_model(3, 3), 2_000
    probs = exact_probs(model, temperature)
    counts = Counter(one.text for found in draw([model] * trials, 2, nbest, temperature) for one in found)
    for text, p in probs.items():
        second = sum(q * p / (1 - q) for other, q in probs.items() if other != text)
        assert counts[text] / trials == pytest.approx(p + second * (nbest - 1), abs=0.035)


@given(SEEDS)
def test_a_large_sample_is_every_allowed_string_with_its_true_probability(seed):
    model = random_model(seed, 4)
    (found,) = draw([model], 3, 30, 0.7, banned=[3], min_length=2, no_repeat_ngram=2)
    allowed = [t for n in (2, 3) for t in product((1, 2), repeat=n) if t not in ((1, 1, 1), (2, 2, 2))]
    expected = {detokenize(tokens): logprob(model, [*tokens, EOS]) for tokens in allowed}
    assert {one.text: one.logprob for one in found} == pytest.approx(expected, abs=1e-4)
    assert [one.score for one in found] == sorted((one.logprob / one.length for one in found), reverse=True)
    assert all(math.isfinite(one.score) for one in found)


def test_draws_depend_on_the_seed_and_not_on_the_batch():
    models = [random_model(seed, 6) for seed in range(3)]
    together = draw(models, 6, 5, seeds=[7, 8, 9])
    assert draw(models[1:2], 6, 5, seeds=[8]) == together[1:2] != draw(models[1:2], 6, 5, seeds=[1])
