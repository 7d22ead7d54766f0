"""Lexically constrained search, against enumeration."""

import re
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import EOS, SEEDS, Scripted, detokenize, logprob, random_model

from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.lexical_constraints import constrained_beam_search
from creole_mt.search.options import SearchOptions

# The tokens a and b are free, and c and d are banned outside the phrases.
VOCABULARY = TargetVocabulary(EOS, [3, 4], detokenize)
PHRASES = st.lists(st.sampled_from([(3,), (4,), (1, 3), (4, 2)]), max_size=2)


def search(seed, phrases, limits, beam, nbest, continues_word=()):
    models = [random_model(seed + index, 5) for index in range(len(phrases))]
    options = replace(SearchOptions.choose(nbest, beam, 1), length_penalty=0.0)
    return models, constrained_beam_search(
        Scripted(models), limits, VOCABULARY, options, phrases, continues_word
    )


def holds(text, phrases, gap="[ab]*"):
    return re.fullmatch("[ab]*" + "".join(detokenize(phrase) + gap for phrase in phrases), text)


@settings(max_examples=25)
@given(SEEDS, st.lists(PHRASES, min_size=1, max_size=3))
def test_a_beam_that_holds_every_prefix_finds_the_best_that_hold_the_phrases(seed, phrases):
    models, lists = search(seed, phrases, [4] * len(phrases), 80, 3, continues_word=[2])
    for model, own, found in zip(models, phrases, lists, strict=True):
        every = (tokens for length in range(1, 5) for tokens in product(range(1, 5), repeat=length))
        fitting = [tokens for tokens in every if holds(detokenize(tokens), own, "(a[ab]*)?")]
        best = sorted((logprob(model, [*tokens, EOS]) for tokens in fitting), reverse=True)[:3]
        assert [one.logprob for one in found] == pytest.approx(best, abs=1e-4)


@given(SEEDS, PHRASES, st.integers(1, 3), st.integers(1, 8))
def test_any_beam_finds_a_hypothesis_if_the_phrases_fit(seed, phrases, beam, limit):
    _, (found,) = search(seed, [phrases], [limit], beam, 1)
    assert len(found) == (sum(map(len, phrases)) <= limit)
    assert all(holds(one.text, phrases) for one in found)
