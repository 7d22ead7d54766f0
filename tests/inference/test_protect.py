"""Protected spans and tags come through any model exactly."""

import random
import re
import time
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_text import copying, hostile, read_by_model, scripted, untrained_model
from toys import word_for_word, write

from creole_mt import Translator
from creole_mt.inference import markup
from creole_mt.inference.pipeline import Engine
from creole_mt.inference.spans import parse

NUMBERS = [
    "1", "100 mg", "2.5 mL", "0,5 g", "5-10 mg/kg", "250mg", "½ tsp", ".5 mg", "38.5 °C", "50%", "12,5 %",
    "-3", "≥ 18", "$250", "US$1,200.50", "3 000 HTG", "€5", "12/05/2024", "2024-05-12", "12 March 2024",
    "March 3, 2025", "9:30 am", "10:30 p.m.", "11h20", "509-555-0142", "+509 3456 7890", "(305) 555-0199",
    "COVID-19", "B12", "3rd", "٣", "40 milligrams",
]  # fmt: skip
OTHERS = [
    "https://example.org/a_b?x=1&y=(2)", "www.example.com/ede", "example.org", "o'neil.j+1@example.org",
    "{name}", "{{ count }}", "{0}", "${total}", "%s", "%(user)s", "%1$d", "%.2f", "$1", "<name>", "&amp;",
    "`rm -rf x`", "config.toml", "max_steps", "getUser()", "--dry-run", "/usr/local/bin", "@marie", "#kreyol",
]  # fmt: skip
WORDS = [
    "give",
    "the",
    "child",
    "water",
    "don't",
    "WASH",
    "Hands",
    "David",
    "UNICEF",
    "Łódź",
    "and/or",
    "😀",
    "—",
]
TAG = re.compile(r"</?g\d+>|<x\d+/>")


def random_line(rng):
    """Words, spans and nested tags. It gives the line and its spans."""
    parts, spans, unclosed = [], [], []
    for count in range(1, rng.choice([3, 8, 8, 40])):
        chance = rng.random()
        if chance < 0.35:
            spans.append(rng.choice(NUMBERS + OTHERS))
            parts += [spans[-1], rng.choice([" to ", ", the ", ". The ", " or "])]
        elif chance < 0.5:
            parts.append(f"<g{count}>")
            unclosed.append(f"</g{count}>")
        elif chance < 0.6 and unclosed:
            parts += [unclosed.pop(), rng.choice(["", " "])]
        elif chance < 0.7:
            parts += [f"<x{count}/>", rng.choice(["", " "])]
        else:
            parts += [rng.choice(WORDS), rng.choice([" ", " ", ", ", ". ", "... ", "! "])]
    line = rng.choice(["", "", "• ", "2) "]) + "".join(parts + unclosed[::-1])
    return " ".join(line.split()), spans


def assert_safe(line, spans, output):
    assert TAG.findall(output) == TAG.findall(line), (line, output)
    numbers = [Counter(re.findall(r"\d+(?:[.,]\d+)*|½", TAG.sub(" ", text))) for text in (line, output)]
    assert numbers[0] == numbers[1], (line, output)
    assert [output.count(span) for span in spans] == [line.count(span) for span in spans], (line, output)
    assert all(map(str.isprintable, output)) and ("example.net" not in output), (line, output)


@settings(max_examples=100)
@given(st.integers(0, 10**9), st.booleans(), st.sampled_from([1, 1, 3]))
def test_any_scripted_model_keeps_every_span_and_tag_in_every_entry(seed, split, n):
    rng = random.Random(seed)
    cases = [random_line(rng) for _ in range(3)]
    lists = hostile(seed).nbest([line for line, _ in cases], n, split_sentences=split)
    for (line, spans), nbest in zip(cases, lists, strict=True):
        assert 1 <= len(nbest) == len({one.text for one in nbest}) <= n
        for one in nbest:
            assert_safe(line, spans, one.text)


@pytest.mark.parametrize("options", [{}, {"beam": 1}, {"mbr": 3}, {"method": "sample"}, {"max_length": 2}])
def test_real_search_over_random_weights_keeps_them_too(options):
    rng = random.Random(1)
    cases = [random_line(rng) for _ in range(5)]
    outputs = Translator(Engine(untrained_model())).translate([line for line, _ in cases], **options)
    for (line, spans), output in zip(cases, outputs, strict=True):
        assert_safe(line, spans, output)


def test_a_list_of_fifty_is_full_distinct_ordered_and_safe():
    cases = [("Give 100 mg to {name}.", ["100 mg", "{name}"]), ("WASH YOUR HANDS", [])]
    lists = Translator(Engine(untrained_model())).nbest([line for line, _ in cases], 50)
    for (line, spans), nbest in zip(cases, lists, strict=True):
        assert len({one.text for one in nbest}) == 50
        assert [one.score for one in nbest] == sorted((one.score for one in nbest), reverse=True)
        for one in nbest:
            assert_safe(line, spans, one.text)


@pytest.mark.parametrize("span", NUMBERS + OTHERS)
def test_the_model_reads_one_stand_in_for_a_whole_span(span):
    stand_in = "1" if span == "1" else "7" if span in [*NUMBERS, "$1"] else "David"
    assert read_by_model(f"Give {span}, (then {span}).").startswith(f"Give {stand_in}, (then ")
    assert copying().translate([f"Give {span}."]) == [f"Give {span}."]


@pytest.mark.parametrize(
    ("line", "language", "spans"),
    [
        ("Bwè 2 l dlo.", "hat", ["2 l"]),
        ("Nan 2010 m ale, a 3 m ap vini.", "hat", ["2010", "3"]),  # Here `m` is the pronoun.
        ("Vini 12 mas 2024.", "hat", ["12 mas 2024"]),
        ("In 3 out of 4, 5 may go.", "eng", ["3", "4", "5"]),
        ("50% said so.See a 10-year-old.", "eng", ["50%", "10"]),
        ("(See https://example.org/a).", "eng", ["https://example.org/a"]),
        ("Don`t say you can`t.", "eng", []),
    ],
)
def test_a_span_takes_no_word_of_its_sentence(line, language, spans):
    assert [line[one.start : one.end] for one in parse(line, language).spans] == spans


@pytest.mark.parametrize(
    "line", ["1", "3.5", "$250", "509-555-0142", "***", "-", "👩‍👩‍👧", "100 mg", "{a} %s", "<x1/>"]
)
def test_a_line_with_no_words_is_copied_without_the_model(line):
    translator = scripted(lambda text, rank: "The sons of Armies")
    assert translator.translate_checked([line])[0][:3] == (line, [], 1.0)
    assert not translator._engine.read


@pytest.mark.parametrize(
    "output",
    [
        "Bay sèt ak 4.",
        "Bay 7 ak 4 7.",
        "Bay 4 ak 7.",
        "Bay 74.",
        "Bay 7.4 la.",
        "Bay -7 ak 4.",
        "Bay 7 ak 4% la.",
    ],
)
def test_a_dose_that_is_spelt_out_repeated_swapped_or_altered_is_forced(output):
    translator = scripted(lambda text, rank: output if "7" in text else text)
    (result,) = translator.translate_checked(["Give 10 ml or 5 mg."])
    assert result.text == "Give 10 ml or 5 mg."
    assert [one.kind for one in result.warnings] == ["forced"] and "10 ml, 5 mg" in result.warnings[0].message


def test_digits_that_the_model_invents_are_refused():
    translator = scripted(lambda text, rank: ["Bay 22 lit.", "Bay de lit."][rank > 0])
    assert translator.translate(["Give two."]) == ["Bay de lit."]
    (result,) = scripted(lambda text, rank: "Bay 22 lit.").translate_checked(["Give two."])
    assert result.text == "Bay lit." and result.warnings[0].kind == "forced"


@pytest.mark.parametrize(
    "line",
    [
        "<g1>Wash</g1> your <g2>hands, <g3>then</g3></g2> call.<x1/>",
        "<g1>W</g1>ash the<x1/>hands <x2/> then go",
        "Give <g1>100</g1> mg to the child.",
        '<a href="https://example.org/?a=1">Call</a> the<br>child 😀, or **go** [there]...',
        "<g1>Wash your hands. Then call.</g1> <g2>Go!</g2><x1/>Take bread.",
        "1. Give bread/water to the child!!!",
    ],
)
@pytest.mark.parametrize("split", [False, True])
def test_a_model_that_copies_gives_the_line_back(line, split):
    assert copying().translate([line], split_sentences=split) == [line]


def test_marks_never_reach_the_model():
    plain = read_by_model("Wash your hands, then call.")
    for line in (
        "<g1>W</g1>ash <b>your</b> hands, then call.",
        "• Wash your hands 😀, then *call*.",
        "3) " + plain,
    ):
        assert read_by_model(line) == plain


def test_a_list_s_similar_entries_share_one_alignment(trained, monkeypatch):
    scored, real = [], markup.token_logprobs
    monkeypatch.setattr(markup, "token_logprobs", lambda *given: scored.extend(given[2]) or real(*given))
    (found,) = Translator.load(trained).nbest(["chen pen <b>dlo</b> dife kay"], 12)
    whole = [one.text for one in found if one.text.count("water") == 1]
    assert len(whole) > 5 and all(re.search("<b>[^<]*water[^<]*</b>", text) for text in whole)
    assert len(scored) < 12  # Each entry would take four passes of its own.


def test_lines_with_and_without_spans_are_searched_together_as_they_are_apart(trained):
    translator, threads = Translator.load(trained, batch_size=2), torch.get_num_threads()
    lines = [f"{line} {n}" if n % 3 == 0 else line for n, line in enumerate(word_for_word(12)[0])]
    try:
        torch.set_num_threads(2)
        together = translator.translate(lines)
        assert torch.get_num_threads() == 2 and translator._engine.shared_workers is None
    finally:
        torch.set_num_threads(threads)
    assert together == [translator.translate([line])[0] for line in lines]


def test_tags_follow_their_words_in_a_trained_model(trained):
    lines = ["chen <g1>dlo dife</g1> kay", "<g1>pen</g1> wouj 😀 gwo <g2>chat</g2>"]
    assert Translator.load(trained).translate(lines) == [
        "dog <g1>water fire</g1> house",
        "<g1>bread</g1> red 😀 big <g2>cat</g2>",
    ]


def test_sentences_are_not_cut_within_a_span():
    translator = copying()
    line = "1. Call at 9 a.m. Take `a. B c. D` home. Then go."
    assert translator.translate([line], split_sentences=True) == [line]
    assert {"Take David home.", "Then go."} < set(translator._engine.read)


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1",
        "1.",
        "a.",
        "a-",
        "a_",
        "{",
        "{a",
        "<",
        "<a b=",
        '<a b="',
        "%",
        "`a",
        "a@",
        '" ',
        "A ",
        "/a",
        "<g1>",
        "😀a",
    ],
)
def test_time_is_linear_in_a_hostile_line(unit, monkeypatch):
    monkeypatch.setattr("creole_mt.utils.text.MAX_UNSPACED_CHARACTERS", 100_000)
    translator, seconds = copying(), []
    for size in (100, 1_500, 12_000):
        began = time.process_time()
        translator.translate_checked(["Go " + unit * (size // len(unit)) + " on."])
        seconds.append(time.process_time() - began)
    assert seconds[2] < 24 * seconds[1] + 0.1  # Quadratic growth would be 64 times.


_ODD_PIECES = [
    *" \t\n.,;:!?'\"()[]{}<>/\\-—«»’…*_#@%$&`|15½aéAİßǅ中。ק\0\x01\x0e\u0301\u200d\ufe0f\ue000😀",
    " ", " ", "<g1>", "</g1>", "<x1/>", "<br>", "the", "WASH", "Hands", "5 mg", "www.a.org", "blood", "Go. ",
]  # fmt: skip


@given(st.integers(0, 10**9), st.booleans())
def test_no_jumble_of_characters_loses_a_tag_or_a_digit(tmp_path, seed, split):
    rng = random.Random(seed)
    lines = ["".join(rng.choices(_ODD_PIECES, k=rng.randint(0, 14))) for _ in range(8)]
    terms = write(tmp_path / "terms.csv", ["eng,hat", "blood,san", "the Hands,men yo"])
    results = hostile(seed).translate_checked(lines, split_sentences=split, glossary=terms, memory=terms)
    for line, result in zip(lines, results, strict=True):
        assert TAG.findall(result.text) == TAG.findall(line), line
        assert sorted(filter(str.isnumeric, result.text)) == sorted(filter(str.isnumeric, line)), line
        assert not re.search("[\0-\x1f]", result.text) and 0 <= result.confidence <= 1, line
