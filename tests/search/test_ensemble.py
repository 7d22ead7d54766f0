"""Ensembles, against brute force over the mean of their members' probabilities."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scripted import EOS, SEEDS, Scripted, detokenize, logprob, random_model
from toys import TINY, bare_corpus, word_for_word

from creole_mt import CreoleMTError, Translator
from creole_mt.inference.batching import BatchLimits
from creole_mt.inference.forced_decoding import token_logprobs
from creole_mt.inference.pipeline import Engine, make_batches
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import Provenance, load_model, save_model
from creole_mt.model.transformer import Transformer, UniqueLogits, expand_logits
from creole_mt.search.beam import beam_search
from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.ensemble import EnsembleDecoder
from creole_mt.search.options import SearchOptions, plan_searches
from creole_mt.utils.languages import Pair

SRC, _ = word_for_word(4, seed=5)
PAIR = Pair("hat", "eng")


@pytest.fixture
def variant(trained, tmp_path):
    """Saves the trained model's vocabulary with a random network of another shape, and these changes."""

    def save(name, **changes):
        model = load_model(trained / "best")
        torch.manual_seed(0)
        shape = replace(model.network.config, width=32, heads=1, decoder_layers=2, max_positions=40)
        network = Transformer(shape)
        network.init_weights()
        save_model(replace(model, network=network, **changes), tmp_path / name)
        return name

    return save


class Unnormalised(Scripted):
    def start(self):
        return super().start() + 3


@given(SEEDS, st.integers(1, 2))
def test_search_equals_brute_force_over_the_mean(seed, others):
    members = [[random_model(f"{seed} {n} {row}", 3) for row in range(2)] for n in range(1 + others)]
    decoder = EnsembleDecoder([Unnormalised(members[0]), *map(Scripted, members[1:])])
    options, limits = SearchOptions.choose(5, beam=8, length_penalty=0), [2, 3]
    for row, found in enumerate(beam_search(decoder, limits, TargetVocabulary(EOS, [], detokenize), options)):

        def mean(prefix, row=row):
            return np.mean([member[row](prefix) for member in members], axis=0)

        strings = [tokens for size in range(1, limits[row] + 1) for tokens in product((1, 2), repeat=size)]
        expected = sorted(((logprob(mean, [*one, EOS]), detokenize(one)) for one in strings), reverse=True)[
            :5
        ]
        assert [one.text for one in found] == [text for _, text in expected]
        assert [one.logprob for one in found] == pytest.approx([value for value, _ in expected], abs=1e-4)


@pytest.mark.parametrize("rows", [[[0, 1, 0]], [[1, 0, 1]], None])
def test_members_need_not_merge_their_beams_alike(rows):
    class Fixed:
        def __init__(self, logits):
            self.step = lambda _: logits

    torch.manual_seed(0)
    first = UniqueLogits(torch.randn(2, 5), torch.tensor([[0, 1, 0]]))
    second = UniqueLogits(torch.randn(2, 5), torch.tensor(rows)) if rows else torch.randn(1, 3, 5)
    expected = (expand_logits(first).softmax(2) + expand_logits(second).softmax(2)) / 2
    torch.testing.assert_close(
        expand_logits(EnsembleDecoder([Fixed(first), Fixed(second)]).step(None)).exp(), expected
    )


def test_a_model_with_itself_is_the_model(trained, kernels):
    alone, thrice = (Translator.load(trained, precision="fp32", ensemble=[trained] * n) for n in (0, 2))
    for ask in (lambda one: one.nbest(SRC, 10), lambda one: one.paraphrase(SRC[:1], 2)):
        for expected, found in zip(ask(alone), ask(thrice), strict=True):
            assert [one.text for one in found] == [one.text for one in expected]
            assert np.allclose([one[1:] for one in found], [one[1:] for one in expected], atol=1e-3)


@pytest.mark.parametrize("method", ["diverse", "sample"])
def test_members_of_two_shapes_report_their_mean_probabilities(trained, variant, kernels, method):
    names = [trained, variant("other")]
    members = [Engine.load(name, precision="fp32").model for name in names]
    engine = Engine.load(trained, precision="fp32", ensemble=names[1:])
    (options,) = plan_searches([method], 4, None, None, None, None, 1)
    lists = engine.hypotheses(SRC, PAIR, replace(options, token_scores=True))
    for ids, found in zip(engine.model.vocabulary.encode(SRC), lists, strict=True):
        assert len(found) == 4
        for one in found:
            mean = np.exp([token_logprobs(member, PAIR, [ids], [one.tokens])[0] for member in members]).mean(
                axis=0
            )
            assert one.token_logprobs == pytest.approx(np.log(mean).tolist(), abs=1e-3)
            assert one.logprob == pytest.approx(math.fsum(one.token_logprobs), abs=1e-3)


def test_limits_directions_and_provenance_are_those_of_all_members(cli, trained, variant):
    other = variant("other", directions=[PAIR.reverse], provenance=Provenance([], ["GEN 1:1"]))
    model = Engine.load(trained, ensemble=[other, trained]).model
    assert model.directions == [PAIR.reverse] and model.provenance.verses == ["GEN 1:1"]
    command = ["decode", "--model", trained, "--ensemble", other]
    assert cli(*command, stdin="red cat\n").out == "wouj chat\n"
    assert "38 pieces" in cli.refusal(*command, "--min-length", 39, stdin="red cat\n")
    assert "only eng-hat in common" in cli.refusal(*command, "--src", "hat")
    message = cli.refusal(*command, "--ensemble", variant("third", directions=[PAIR]))
    assert "third translates hat-eng, not eng-hat" in message and "--seed" in message


def test_another_seed_makes_a_member_and_another_corpus_does_not(cli, trained, tmp_path):
    corpus = bare_corpus(tmp_path / "corpus")
    for seed in (1, 2):
        cli("train", "--data", corpus, "--out", seed, *TINY, "--max-steps", 1, "--seed", seed)
    command = ["decode", "--model", 1, "--format", "jsonl"]
    assert cli(*command, "--ensemble", 2, stdin="chen\n").out != cli(*command, stdin="chen\n").out
    message = cli.refusal(*command, "--ensemble", trained)
    assert str(trained) in message and "vocabulary" in message and "--seed" in message


def test_misuse_is_refused(cli, trained):
    assert "--ensemble cannot go" in cli.refusal("decode", "--ensemble", trained, "--selector", "absent")
    assert "absent" in cli.refusal("decode", "--model", trained, "--ensemble", "absent")
    with pytest.raises(CreoleMTError, match="`ensemble` must be a list"):
        Translator.load(trained, ensemble=str(trained))


@pytest.mark.parametrize(("tokens", "length"), [(1_000, 100), (250_000, 5)], ids=["cache", "logits"])
def test_the_batch_limits_count_every_member(tokens, length):
    shape, lines = ModelConfig(tokens, 12, 12, 1024, 16, 4096, "gelu", 200), list(range(100))
    limits = (BatchLimits.for_models([shape] * n, torch.device("cpu"), None) for n in (1, 2))
    alone, paired = (len(make_batches(lines, [length] * 100, 4, one)[0]) for one in limits)
    assert paired == alone // 2 > 0
