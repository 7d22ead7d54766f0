"""Minimum-Bayes-risk decoding, against sacreBLEU."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics.chrf import CHRF
from toys import word_for_word

from creole_mt import Translator
from creole_mt.search.beam import Hypothesis
from creole_mt.search.mbr import mbr_select, pairwise_chrf
from creole_mt.search.options import SearchOptions

SRC, _ = word_for_word(5, seed=5)
# Few letters, so that long n-grams match and repeat.
TEXTS = st.lists(st.text("aab \u00a0è🙂", max_size=30) | st.text(max_size=8), min_size=1, max_size=6)


def chrf(hypothesis, reference):
    return CHRF().sentence_score(hypothesis, [reference]).score


def most_central(texts):
    return max(texts, key=lambda text: round(sum(chrf(text, other) for other in texts if other != text), 6))


@given(TEXTS)
@example(["", " "])
@example(["ab", "a b", "abababab", "b", ""])
def test_pairwise_chrf_is_sacrebleus(texts):
    expected = [chrf(hypothesis, reference) for hypothesis in texts for reference in texts]
    assert pairwise_chrf(texts).flatten().tolist() == pytest.approx(expected, abs=1e-9)


def test_the_consensus_beats_a_likelier_outlier_and_ties_go_to_the_likelier():
    texts = ["fire", "the big dog ran", "the big do gran", "a big dog ran", "the big dog"]
    candidates = [Hypothesis(text, -rank, -rank, 1) for rank, text in enumerate(texts)]
    assert mbr_select(candidates) == candidates[1] and mbr_select(candidates[:1]) == candidates[0]


@pytest.mark.parametrize("search", [["--groups", 1], ["--method", "diverse"], ["--method", "sample"]])
def test_the_command_chooses_from_the_list_that_the_other_options_give(cli, trained, search):
    def lists(*options):
        command = ["decode", "--model", trained, "--format", "jsonl", "--no-repeat-ngram", 0]
        out = cli(*command, *search, *options, stdin="\n".join(SRC)).out
        return [json.loads(row)["translations"] for row in out.splitlines()]

    for (chosen,), candidates in zip(lists("--mbr", 12), lists("--nbest", 12), strict=True):
        assert chosen in candidates and chosen["text"] == most_central([one["text"] for one in candidates])


def test_the_api_takes_a_plain_beam_and_keeps_odd_lines_in_place(trained):
    translator = Translator.load(trained, precision="fp32")
    # A high penalty puts long ramblings first, which MBR should pass over.
    rambling = {"length_penalty": 8, "no_repeat_ngram": 0}
    lists = translator.nbest(SRC, 12, groups=1, **rambling)
    *chosen, blank, long = translator.translate([*SRC, " ", "kay pen dlo " * 20], mbr=12, **rambling)
    assert chosen == [most_central([one.text for one in found]) for found in lists]
    assert chosen != [found[0].text for found in lists] and blank == "" and len(long.split()) > 10
    options = SearchOptions.choose(mbr=50)
    assert (options.nbest, options.beam, options.groups) == (1, 50, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([0], "between 2 and 500"),
        ([1], "between 2 and 500"),
        ([501], "between 2 and 500"),
        ([8, "--nbest", 2], "--nbest"),
        ([8, "--beam", 4], "--beam"),
        ([8, "--threshold", 0], "--threshold"),
        ([8, "--method", "beam", "--method", "sample"], "--method"),
        ([8, "--selector", "absent"], "--selector"),
    ],
)
def test_what_cannot_go_with_it_is_refused_before_the_model_loads(cli, options, cause):
    message = cli.refusal("decode", "--model", "absent", "--mbr", *options)
    assert "--mbr" in message and cause in message
