from itertools import combinations
from statistics import fmean, harmonic_mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from creole_mt.data.staple_files import Prompt
from creole_mt.tasks.staple.edit_extraction import accepted_sentences, edits_within_set
from creole_mt.tasks.staple.estimator import Estimator
from creole_mt.tasks.staple.selection import Baselines, by_expected_f1
from creole_mt.tasks.staple.training_sets import TrainingSets
from creole_mt.tasks.staple.words import Edit, Sentence, difference

SEEDS = st.integers(0, 10**6)


def prompt(text, *translations):
    return Prompt(text, text, [(one, 1 / rank) for rank, one in enumerate(translations, 1)])


@pytest.mark.parametrize(
    ("text", "edits", "expected"),
    [
        ("Tenho que sair.", [(1, 1, "eu"), (2, 3, "de")], "Eu tenho de sair."),
        ("Bem, o chefe disse?", [(1, 2, "bom"), (5, 5, "isso")], "Bom, o chefe disse isso?"),
        ("¿Eu vi Ana, ontem?", [(1, 2, ""), (3, 4, "a ana")], "¿Vi a Ana, ontem?"),
        ("I go.", [(1, 1, "now")], "Now I go."),
        ("Sim, eu vou.", [(2, 3, "")], "Sim, vou."),
        ("Sim, vou.", [(2, 2, "eu")], "Sim, eu vou."),
        ("彼は私に答えなかった。", [(1, 3, ""), (3, 4, "僕")], "僕に答えなかった。"),
        ("私はTVを見る。", [(3, 4, "テ レ ビ")], "私はテレビを見る。"),
        ("나는 학생이다.", [(1, 2, "저는")], "저는 학생이다."),
    ],
)
def test_edits_keep_case_punctuation_and_spacing(text, edits, expected):
    edits = [Edit(start, end, tuple(new.split())) for start, end, new in edits]
    assert Sentence(text).edited(edits, {"i": "I"}) == expected


TEXTS = st.lists(st.sampled_from(["a", "B", "c'e", " ", " ", ", ", "私", "は", "。"]), max_size=8).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_a_difference_leads_to_the_other_sentence(one, other):
    old, new = Sentence(f"x {one}"), Sentence(other)
    edit = difference(old.words, new.words)
    assert edit.apply(old.words) == new.words
    if "。" not in one:  # which can join two Latin words into one
        assert Sentence(old.edited([edit], {})).words == new.words
    assert old.edited([], {}) == old.text


def test_only_edits_that_cannot_be_composed_are_kept():
    texts = [f"{who} {verb}" for who in ("o chefe", "a chefa") for verb in ("disse", "falou")]
    first = next(edits_within_set(accepted_sentences(prompt("p", *texts))))
    assert set(first.edits) == {Edit(1, 3, ("a", "chefa")), Edit(3, 4, ("falou",))}


def proposals(prompts, text, own=None):
    training_sets, sentence = TrainingSets(prompts, {}), Sentence(text)
    found = training_sets.rule_sets[0].propose(sentence.words, np.ones(len(prompts)), own)
    return {sentence.edited([edit], {}): statistics[0] for edit, _, statistics in found}


def test_an_ending_carries_over_to_a_new_verb_once_two_prompts_show_it():
    prompts = [prompt(verb, f"você {verb}a", f"tu {verb}as") for verb in ("cant", "fal")]
    assert "tu compras pão" in proposals(prompts, "você compra pão")
    assert not proposals(prompts[:1], "você compra pão")


def test_context_decides_between_senses():
    prompts = [prompt(f"{n}", f"w{n} o banco", f"w{n} o assento") for n in range(3)]
    prompts += [prompt(f"m{n}", f"w{n} um banco", f"v{n} um banco") for n in range(3)]
    assert (
        proposals(prompts, "x o banco")["x o assento"] > 2 * proposals(prompts, "x um banco")["x um assento"]
    )


def test_a_prompt_left_out_counts_as_if_it_were_absent():
    prompts = [prompt("a cat", "um gato", "um bichano", "o gato"), prompt("a dog", "um cão", "o cão")]
    assert proposals(prompts, "um gato", own=0) == pytest.approx(proposals(prompts[1:], "um gato"))
    assert "um bichano" in proposals(prompts, "um gato")
    words = Sentence("um bichano").words
    left_out, absent = (
        TrainingSets(prompts, {}).lexical_features("a cat", 0),
        TrainingSets(prompts[1:], {}).lexical_features("a cat"),
    )
    assert left_out.compute(words) == pytest.approx(absent.compute(words))


@given(SEEDS)
def test_the_selected_set_is_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    probabilities, weights = rng.uniform(0.01, 1, 8), rng.dirichlet(np.full(10, 0.4))[:8]

    def f1(kept):
        return harmonic_mean(
            [fmean(probabilities[i] for i in kept), sum(probabilities[i] * weights[i] for i in kept)]
        )

    best = max(f1(kept) for size in range(1, 9) for kept in combinations(range(8), size))
    assert f1(by_expected_f1(probabilities, weights)) == pytest.approx(best, rel=0.01)


def test_the_baselines_find_their_best_settings():
    scores = [np.array([-1.0, -0.1, -0.3, -2.0]), np.array([-0.5, -1.5, -1.6]), np.array([-3, -3.1, -5])]
    right = [np.array([0.0, 1, 1, 0]), np.array([1.0, 0, 0]), np.array([1.0, 1, 0])]
    baselines = Baselines.fit(scores, right, [hits / hits.sum() for hits in right])
    assert baselines.top_k == 2 and list(baselines.keep(scores[0], "top-k")) == [1, 2]
    assert [list(baselines.keep(own, "threshold")) for own in scores] == [[1, 2], [0], [0, 1]]


def test_the_estimator_recovers_a_known_probability():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 100, 3))
    truth = 1 / (1 + np.exp(1 - 2 * np.abs(x[..., 0]) - x[..., 1]))
    estimator = Estimator.fit(list(x), list((rng.random(truth.shape) < truth).astype(float)))
    assert np.abs(estimator.estimate(x[0], prompt=0) - truth[0]).mean() < 0.05
