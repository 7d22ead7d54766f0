"""Search over scripted models, against brute force and a plain-Python diverse beam."""

import math
import random
from collections import Counter
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scripted import EOS, SEEDS, Scripted, detokenize, logprob, random_model

from creole_mt import CreoleMTError
from creole_mt.inference.sentence_splitting import join_parts
from creole_mt.search.beam import Hypothesis, beam_search, top_k
from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.options import SearchOptions


def search(models, limits, detokenize=detokenize, banned=(), length_penalty=1.0, **options):
    options = SearchOptions.choose(length_penalty=length_penalty, **options)
    return beam_search(Scripted(models), limits, TargetVocabulary(EOS, banned, detokenize), options)


def brute_force(model, letters, lengths, penalty, detokenize=detokenize, no_repeat=0):
    best = {}
    for tokens in (tokens for length in lengths for tokens in product(letters, repeat=length)):
        ngrams = [tokens[n : n + no_repeat] for n in range(len(tokens) - no_repeat + 1)]
        if not no_repeat or len(set(ngrams)) == len(ngrams):
            score = logprob(model, [*tokens, EOS]) / (len(tokens) + 1) ** penalty
            best[detokenize(tokens)] = max(score, best.get(detokenize(tokens), -math.inf))
    return sorted(best.items(), key=lambda item: -item[1])


def assert_same(found, expected):
    assert [one.text for one in found] == [text for text, _ in expected]
    assert [one.score for one in found] == pytest.approx([score for _, score in expected], abs=1e-4)


@given(SEEDS, st.integers(1, 16), st.sampled_from([-0.5, 0, 0.8, 1, 2]), st.integers(1, 2), st.integers(0, 3))
def test_a_beam_wide_enough_for_every_prefix_equals_brute_force(seed, n, penalty, shortest, no_repeat):
    models, limits = [random_model(seed + row, 4) for row in range(3)], [4, 2, 3]
    options = {"length_penalty": penalty, "min_length": shortest, "no_repeat_ngram": no_repeat}
    results = search(models, limits, banned=[3], nbest=n, beam=16, groups=1, **options)
    for model, limit, found in zip(models, limits, results, strict=True):
        assert_same(
            found, brute_force(model, [1, 2], range(shortest, limit + 1), penalty, no_repeat=no_repeat)[:n]
        )


def test_a_long_hypothesis_wins_late():
    def model(prefix):
        if not prefix:
            return [0, 0.9, 0.1, 0]
        if prefix == (1,):
            return [0.5, 0, 0, 0.5]
        return [1, 0, 0, 0] if len(prefix) == 9 else [0, 0, 1, 0]

    assert search([model], [12], banned=[3], beam=2)[0][0].text == "b" * 9


@given(SEEDS)
def test_two_segmentations_of_one_text_are_listed_once(seed):
    def ambiguous(tokens):
        return "".join(["", "a", "aa", "b"][token] for token in tokens)

    model = random_model(seed, 4)
    (found,) = search([model], [3], detokenize=ambiguous, nbest=20, beam=27, groups=1)
    assert_same(found, brute_force(model, [1, 2, 3], range(1, 4), 1.0, ambiguous)[:20])


@given(SEEDS)
def test_beam_one_is_greedy(seed):
    model, tokens = random_model(seed, 5), []
    while len(tokens) < 8:
        token = max(range(0 if tokens else 1, 5), key=model(tuple(tokens)).__getitem__)
        if token == EOS:
            break
        tokens.append(token)
    assert search([model], [8], beam=1)[0][0].text == detokenize(tokens)


@given(SEEDS, st.integers(1, 4), st.integers(1, 3), st.sampled_from([0.3, 1.0, 5.0]))
def test_groups_pay_once_for_each_earlier_group_and_report_true_logprobs(seed, groups, width, strength):
    model, beams = random_model(seed, 6), [[()] for _ in range(groups)]
    for _ in range(4):
        taken, prefixes = Counter(), {prefix for group in beams for prefix in group}
        for group in beams:
            candidates = [(*prefix, token) for prefix in group for token in range(1, 6)]
            group[:] = sorted(candidates, key=lambda c: strength * taken[c[-1]] - logprob(model, c))[:width]
            taken.update({tokens[-1] for tokens in group})
    # At the maximum length, the best other continuations stand in for the duplicates.
    size, ends = groups * width, {tokens for group in beams for tokens in group}
    others = {(*prefix, token) for prefix in prefixes for token in range(1, 6)} - ends
    ends.update(sorted(others, key=lambda tokens: -logprob(model, tokens))[: size - len(ends)])
    expected = {detokenize(tokens): logprob(model, [*tokens, EOS]) for tokens in ends}
    (found,) = search([model], [4], nbest=size, beam=size, groups=groups, diversity=strength, min_length=4)
    assert {one.text: one.logprob for one in found} == pytest.approx(expected, abs=1e-4)


@given(SEEDS)
def test_a_huge_penalty_gives_each_group_its_own_first_token_but_one_group_ignores_it(seed):
    model = random_model(seed, 9)
    (found,) = search([model], [3], nbest=4, groups=4, diversity=1e6, min_length=3)
    assert len({one.text[0] for one in found}) == 4
    assert search([model], [6], nbest=4, groups=1, diversity=1e6) == search([model], [6], nbest=4)


@given(SEEDS, st.sampled_from([1, 2, 3]))
def test_sentences_do_not_affect_each_other(seed, groups):
    models, limits = [random_model(seed + row, 5) for row in range(3)], [2, 9, 5]
    alone = [search([m], [limit], nbest=6, groups=groups)[0] for m, limit in zip(models, limits, strict=True)]
    for found, expected in zip(search(models, limits, nbest=6, groups=groups), alone, strict=True):
        assert_same(found, [(one.text, one.score) for one in expected])


def test_a_beam_that_cannot_enter_the_list_is_dropped_while_a_better_one_goes_on():
    asked = []

    def model(prefix):
        asked.append(prefix)
        if len(prefix) < 2:
            return {(): [0, 0.9, 0.07, 0.03], (1,): [0.1, 0.899, 0.0006, 0.0004]}.get(
                prefix, [0.999, 0.001, 0, 0]
            )
        return [1, 0, 0, 0] if len(prefix) == 4 else [0, 1, 0, 0]

    (found,) = search([model], [9], beam=2)
    assert found[0].text == "aaaa" and {prefix for prefix in asked if len(prefix) > 1} == {
        (1,) * length for length in (2, 3, 4)
    }


def test_finished_sentences_leave_the_batch():
    decoder = Scripted([random_model(0, 4), lambda prefix: [0.0, 1.0, 0.0, 0.0]])
    beam_search(
        decoder, [1, 5], TargetVocabulary(EOS, [], detokenize), SearchOptions.choose(length_penalty=1)
    )
    assert decoder.batch_sizes == [2, 2, 1, 1, 1, 1]


@given(SEEDS, st.integers(2, 4))
def test_joined_parts_are_the_best_combinations(seed, count):
    rng = random.Random(seed)
    parts = [
        [
            Hypothesis(f"{part}{n}", cost / 3, cost, 3)
            for n, cost in enumerate(sorted((-rng.random() for _ in range(5)), reverse=True))
        ]
        for part in "abcd"[:count]
    ]
    combinations = [
        (" ".join(h.text for h in c), sum(h.logprob for h in c) / (3 * count)) for c in product(*parts)
    ]
    assert_same(join_parts(parts, 5, 1.0), sorted(combinations, key=lambda item: -item[1])[:5])


@pytest.mark.parametrize(
    ("asked", "beam", "groups"),
    [
        ({}, 4, 1),
        ({"nbest": 9}, 9, 1),
        ({"nbest": 10}, 10, 2),
        ({"nbest": 50}, 50, 2),
        ({"nbest": 23}, 24, 2),
        ({"nbest": 50, "groups": 1}, 50, 1),
        ({"nbest": 10, "beam": 15}, 15, 3),
        ({"nbest": 11, "beam": 11}, 12, 2),
        ({"nbest": 10, "beam": 53}, 54, 2),
        ({"nbest": 11, "beam": 11, "groups": 11}, 11, 11),
    ],
)
def test_default_beam_and_groups(asked, beam, groups):
    options = SearchOptions.choose(**asked)
    assert (options.beam, options.groups) == (beam, groups)


@pytest.mark.parametrize(
    "asked", [{"nbest": 0}, {"nbest": 10**9}, {"diversity": math.nan}, {"max_length": 0}]
)
def test_values_out_of_range_are_refused(asked):
    with pytest.raises(CreoleMTError, match=f"`{next(iter(asked)).replace('nbest', 'n')}` must be"):
        SearchOptions.choose(**asked)


@given(SEEDS, st.integers(1, 9), st.integers(9, 5_000), st.sampled_from([0, 0.5, 0.999]))
def test_top_k_is_the_head_of_a_sort(seed, k, size, impossible):
    rng = torch.Generator().manual_seed(seed)
    values = torch.randn(3, size, generator=rng).round(decimals=2)
    values[0] = values[0].sort().values  # the best stand together, past the last whole block
    values[torch.rand(3, size, generator=rng) < impossible] = -math.inf
    ranked, places = top_k(values, k)
    assert ranked.tolist() == [sorted(row, reverse=True)[:k] for row in values.tolist()]
    assert values.gather(1, places).equal(ranked) and all(len(set(row)) == k for row in places.tolist())
