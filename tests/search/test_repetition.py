"""Recognising loops, and searching again only the lines that have one."""

from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import EOS, Scripted

from creole_mt.inference import pipeline
from creole_mt.inference.repetition import is_repetitive
from creole_mt.search.beam import beam_search
from creole_mt.search.constraints import TargetVocabulary
from creole_mt.search.options import SearchOptions, plan_searches
from creole_mt.utils.languages import Pair

REFRAIN = " ".join(f"and the king of the city said {word}," for word in ("go", "come", "stay", "eat"))


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("", "", False),
        ("li di", "He said, he said; HE SAID.", True),
        ("li di", "he said he said so", False),
        ("Li sen! Li sen! Li sen!", "Holy, holy, holy", False),
        ("Li sen! Li sen! Li sen!", "Holy, holy, holy, holy", True),
        ("wa a pale", REFRAIN, True),
        ("wa di ale, wa di vini, wa di rete, wa di manje", REFRAIN, False),
        ("Bondye", "the son of Abababababel", True),
        ("hahahahaha", "hahahahaha", False),
        ("yon milya", "1000000000 or 1,000,000,000,000 bananas in Mississippi . . .", False),
    ],
)
def test_what_counts_as_a_loop(source, output, expected):
    assert is_repetitive(source, output) == expected


@given(st.text("ab", max_size=18), st.text("abc", min_size=1, max_size=4), st.integers(0, 5))
def test_runs_are_counted_as_brute_force_counts_them(start, run, copies):
    letters = (start + run * copies)[-18:]
    runs = {letters[a:b] for b in range(len(letters) + 1) for a in range(b)}
    most = max((n for one in runs for n in range(19) if one * n in letters), default=0)
    output = " ".join(letters)
    assert is_repetitive("", output) == (most >= 3)
    # The source's own word pairs excuse any phrase, so that only runs decide.
    excuse = " ".join(f"x y {n}" for n in range(20))
    assert not is_repetitive(f"{excuse} {'z ' * most}", output)
    assert is_repetitive(f"{excuse} {'z ' * (most - 1)}", output) == (most >= 3)


def test_a_very_long_line_is_checked_whole():
    words = [f"w{n}" for n in range(10_000)]
    assert not is_repetitive("", " ".join(words * 2)) and is_repetitive("", " ".join(words * 3))
    assert is_repetitive("", "a " * 30_000) and is_repetitive("", "ab" * 30_000)


def detokenize(tokens):
    return " ".join("-abcd"[token] for token in tokens)


def wanting(target):
    """A model that follows `target`, and would end as soon as it had left it."""

    def model(prefix):
        probs = [0.02, 1e-4, 1e-4, 1e-4, 1e-4]
        on_course = len(prefix) < len(target) and list(prefix) == target[: len(prefix)]
        probs[target[len(prefix)] if on_course else EOS] = 1
        return [rng / sum(probs) for rng in probs]

    return model


# For each source, what the model would write.
OUTPUTS = {(1, 2): [1, 2, 1, 2], (2,): [1, 2] * 4, (3,): [3] * 6, (4, 4, 4): [1, 1, 1]}


def translate(options):
    """Each source's best text, and the blocking and sources of each search."""
    searches = []

    def search(engine, sources, pair, options):
        searches.append((options.no_repeat_ngram, list(map(tuple, sources))))
        decoder = Scripted([wanting(OUTPUTS[tuple(ids)]) for ids in sources])
        return beam_search(decoder, [10] * len(sources), engine.target_vocabulary, options)

    engine = pipeline.Engine.__new__(pipeline.Engine)
    engine.target_vocabulary, engine.max_output_length = TargetVocabulary(EOS, [], detokenize), 10
    engine.model = SimpleNamespace(
        vocabulary=SimpleNamespace(encode=lambda _: list(map(list, OUTPUTS))),
        decoding=SimpleNamespace(longest_source=10),
    )
    with mock.patch.object(pipeline, "search", search):
        lists = engine.hypotheses(map(detokenize, OUTPUTS), Pair("hat", "eng"), options)
    return [found[0].text for found in lists], searches


@pytest.mark.parametrize("options", [{}, {"nbest": 3}, {"groups": 2}])
def test_only_lines_that_loop_are_searched_again(options):
    texts, searches = translate(SearchOptions.choose(length_penalty=1, **options))
    assert texts == ["a b a b", "a b a b a", "c c", "a a a"]
    assert searches == [(None, list(OUTPUTS)), (4, [(2,), (3,)]), (2, [(3,)])]


def test_what_mbr_chooses_does_not_loop_either():
    plain, mended = (
        translate(SearchOptions.choose(length_penalty=1, mbr=4, no_repeat_ngram=size))[0]
        for size in (0, None)
    )
    assert is_repetitive("c", plain[2]) and not any(map(is_repetitive, map(detokenize, OUTPUTS), mended))


@pytest.mark.parametrize(
    "options",
    [
        SearchOptions.choose(length_penalty=1, no_repeat_ngram=0),
        SearchOptions.choose(length_penalty=1, no_repeat_ngram=9),
        SearchOptions.choose(length_penalty=1, beam=1),
        SearchOptions.choose(length_penalty=1, min_length=2),
        *plan_searches(["sample"], 1, None, None, None, None, 1, 1.0),
    ],
)
def test_some_searches_are_left_alone(options):
    texts, searches = translate(options)
    assert texts == list(map(detokenize, OUTPUTS.values())) and len(searches) == 1
