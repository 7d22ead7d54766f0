"""Metrics and the fast models' arithmetic, against other libraries, brute force and known figures."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import f1_score as span_f1
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score
from sklearn.utils.class_weight import compute_sample_weight
from toys import word_for_word

from creole_mt.tasks.understanding import baselines, loading
from creole_mt.tasks.understanding.datasets import datasets
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.fast.ngrams import NgramClassifier
from creole_mt.tasks.understanding.fast.tagger import viterbi
from creole_mt.tasks.understanding.metrics import ACCURACY, MACRO_F1, SPAN_F1
from creole_mt.tasks.understanding.tasks import TASKS

TAG = st.sampled_from(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])


def labelled(labels):
    return [Example(("text",), label) for label in labels]


def real(name):
    return loading.load(loading.fetch(next(one for one in datasets() if one.name == name)))


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=6), min_size=1, max_size=5))
def test_span_f1_is_seqeval_s(sentences):
    gold, guesses = zip(*(zip(*pairs, strict=True) for pairs in sentences), strict=True)
    expected = span_f1(list(map(list, gold)), list(map(list, guesses)), zero_division=0)
    assert SPAN_F1.score(labelled(gold), guesses) == pytest.approx(100 * expected)


def test_half_an_entity_earns_nothing():
    gold = labelled([("B-PER", "I-PER", "O", "O")])
    assert SPAN_F1.score(gold, [("B-PER", "O", "O", "O")]) == 0
    assert ACCURACY.score(gold, [("B-PER", "O", "O", "O")]) == 75


@given(st.lists(st.tuples(*[st.sampled_from("abcd")] * 2), min_size=1))
def test_macro_f1_is_scikit_learn_s(rows):
    gold, guesses = zip(*rows, strict=True)
    assert MACRO_F1.score(labelled(gold), guesses) == pytest.approx(
        100 * f1_score(gold, guesses, average="macro")
    )


def test_the_interval_is_the_binomial_s_and_chance_is_a_random_guesser_s():
    gold = labelled("a" * 300 + "b" * 100)
    interval = np.percentile(ACCURACY.resampled(gold, "a" * 400), [2.5, 97.5])
    assert interval == pytest.approx(75 + np.array([-196, 196]) * (0.75 * 0.25 / 400) ** 0.5, abs=0.5)
    draws = np.random.default_rng(0).choice(list("abc"), (100, 400)).tolist()
    for metric in (ACCURACY, MACRO_F1):
        assert metric.chance(gold, "abc") == pytest.approx(
            np.mean([metric.score(gold, one) for one in draws]), abs=0.5
        )


@given(st.integers(0, 999), st.integers(1, 5))
def test_viterbi_is_brute_force(seed, length):
    emissions, transitions = np.split(np.random.default_rng(seed).normal(size=(length + 3, 3)), [length])

    def total(path):
        return emissions[range(length), path].sum() + sum(transitions[step] for step in pairwise(path))

    assert tuple(viterbi(emissions, transitions)) == max(product(range(3), repeat=length), key=total)


def test_the_ngram_classifier_is_kernel_ridge_regression():
    texts = word_for_word(80)[0]
    labels = [int(n % 5 == 0) + int(n % 7 == 0) for n in range(60)]
    model = NgramClassifier.fit(
        [Example((text,), str(label)) for text, label in zip(texts, labels, strict=False)], True
    )
    rows = model.features(texts).toarray().astype(float)
    kernel = rows @ rows[:60].T + 1
    ridge = KernelRidge(1.5, kernel="precomputed")
    ridge.fit(kernel[:60], np.eye(3)[labels], compute_sample_weight("balanced", labels))
    assert model.scores([Example((text,)) for text in texts[60:]]) == pytest.approx(
        ridge.predict(kernel[60:]), abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "task", "baseline", "known"),
    [
        ("mctest", "mctest", baselines.word_overlap, [59.2, 62.7, 60.5, 59.9]),
        ("relations", "relations", baselines.commonest_label, [6.6, 10.4, 3.3, 7.4]),
        ("singlish", "pos", baselines.commonest_tag, [76.5]),
        ("tatoeba-jam-eng", "matching", baselines.nearest_spelling, [84.9]),
    ],
)
def test_baselines_score_as_another_implementation_does(mirror, name, task, baseline, known):
    data = real(name)
    scores = [TASKS[task].metric.score(test, baseline(data.train, test)) for test in data.tests.values()]
    assert scores == pytest.approx(known, abs=0.3)


def test_a_model_that_reads_only_the_options_spacing_is_at_chance(mirror):
    import json

    def by_spacing(options):
        odd = {letter for letter, text in zip("ABCD", options, strict=True) if text == text.lstrip()}
        return odd or set("ABCD")

    for test, examples in list(real("mctest").tests.items())[1:3]:
        lines = (mirror / "understanding/mctest" / test.files[0]).read_text().splitlines()
        assert ACCURACY.score(examples, [by_spacing(json.loads(line)["choices"]) for line in lines]) == 100
        assert ACCURACY.score(examples, [by_spacing(one.options.values()) for one in examples]) == 25
        assert all(text == " ".join(text.split()) for one in examples for text in one.options.values())


def test_chavacano_s_subjects_are_those_of_its_table(mirror):
    import csv

    examples = next(found for test, found in real("relations").tests.items() if test.language == "cbk")
    rows = csv.DictReader((mirror / "understanding/relations/cbk-zam.csv").read_text().splitlines())
    for one, row in zip(examples, rows, strict=True):
        assert [one.texts[0][slice(*span)] for span in one.spans] == [
            row["ENT1"].strip(),
            row["ENT2"].strip(),
        ]
