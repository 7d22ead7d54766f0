"""Any spelling of a mark, and any case, reaches the model as its training text had it."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from scripted_text import TEXT, copying, read_by_model, scripted, untrained_model

from creole_mt import CreoleMTError, Translator
from creole_mt.inference.coverage import Coverage
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.seen_words import FILE, SeenWords
from creole_mt.tokenization.tokenizers import is_byte


@pytest.mark.parametrize("mark", "'’‘ʼ´`′ꞌ＇")
def test_each_language_gets_its_own_apostrophe(mark):
    assert read_by_model(f"You shouldn{mark}t drink.") == "You shouldn’t drink."
    assert read_by_model(f"M{mark}ap bay pen.", "hat") == "M'ap bay pen."


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("He said, “Go.”", ['He said, "Go."', "He said, « Go. »", "He said, „Go.“", 'He said, " Go. "']),
        ("He said, “Say ‘go’.”", ["He said, \"Say 'go'.\""]),
        (
            "Go—then call.",
            ["Go — then call.", "Go – then call.", "Go - then call.", "Go--then call.", "Go―then call."],
        ),
        ("A well-known fish.", ["A well‑known ﬁsh.", "A well‐known ｆｉｓｈ.", "A well-known 𝐟𝐢𝐬𝐡."]),
        (
            "Take bread.",
            [
                "Take br\u00adead.",
                "\u200eTake bread.\u200e",
                "Ta\u200dke\u00a0bre\u200bad.\ufe0f",
                "Take\0 bread .",
            ],
        ),
        ("Call Caesar.", ["Call Cæsar."]),
        ("I don’t drink.", ["I dont drink.", "i don't drink"]),
    ],
)
def test_spellings_of_one_sentence_translate_alike(expected, spellings):
    assert {read_by_model(line) for line in [expected, *spellings]} == {expected}


def test_creole_spelling_is_never_corrected():
    lines = ["Pa bwe dlo sa-a.", "Mwen pap bwè dlo, dont.", "Li té bwê dlo."]
    assert copying().translate(lines, "hat") == lines


def test_joiners_stay_in_emoji_and_in_scripts_that_need_them():
    lines = [
        "Go 👩\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 🏴\U000e0067\U000e007f now.",
        "Call می\u200cروم now.",
    ]
    assert copying().translate(lines) == lines


@pytest.mark.parametrize(
    ("line", "read", "output"),
    [
        (
            "I DON'T GIVE DAVID WATER. CALL THE LORD!",
            "I don’t give David water. Call the LORD!",
            "BAY LI DLO.",
        ),
        ("Wash Your Hands", "Wash your hands.", "Bay Li Dlo"),
        ("Give Water to the Child", "Give water to the child.", "Bay Li Dlo"),
        ("give the child water", "Give the child water.", "bay li dlo"),
        ("Call David, Moab.", "Call David, Moab.", "Bay li dlo."),
        ("Call the LORD.", "Call the LORD.", "Bay li dlo."),
    ],
)
def test_case_is_taken_off_and_put_back(line, read, output):
    translator = scripted(lambda text, rank: "Bay li dlo.")
    assert (translator.translate([line]), translator._engine.read) == ([output], [read])


def test_capitals_spare_spans_and_acronyms():
    assert read_by_model("Do NOT give it to the WHO or UNHCR.") == "Do not give it to the David or Moab."
    lines = ["Do NOT give it to the WHO or UNHCR.", "GIVE 5 mg AT www.example.org/a NOW"]
    assert copying().translate(lines) == lines


def test_names_and_titles_do_not_make_a_sentence_a_heading():
    assert scripted(lambda text, rank: "Rele li.").translate(["Ask The Baker for the key."]) == ["Rele li."]


def test_a_first_letter_that_the_model_writes_twice_is_dropped():
    translator = scripted(lambda text, rank: "M manje a.")
    assert translator.translate(["The food.", "I ate it."]) == ["Manje a.", "M manje a."]


def test_a_lone_quotation_mark_that_the_source_lacks_is_dropped():
    translator = scripted(lambda text, rank: "“Bay dlo.")
    assert translator.translate(["Give water.", '"Give water.']) == ["Bay dlo.", "“Bay dlo."]


def test_raw_is_the_models_own_output():
    assert copying().translate(["• DON'T give 5 mg"], raw=True) == ["• DON'T give 5 mg"]
    assert read_by_model("• DON'T give 5 mg", raw=True) == "• DON'T give 5 mg"


def test_without_a_record_untrained_embeddings_show_the_unseen_characters():
    model = untrained_model()
    network = Transformer(model.network.config).eval()
    network.load_state_dict(model.network.state_dict())
    older = replace(model, network=network, seen_words=None)
    # The vocabulary has both apostrophes, and random weights say nothing more.
    assert [Coverage(older).knows(mark, "eng") for mark in "'’«"] == [True, True, False]
    unused = [index for index, piece in enumerate(model.vocabulary.pieces) if is_byte(piece) or "'" in piece]
    with torch.no_grad():
        network.embedding.weight[unused] = 0.05 * network.embedding.weight[unused] + 1
    assert [Coverage(older).knows(mark, "eng") for mark in "'’«"] == [False, True, False]
    assert Coverage(older).punctuation("eng").apostrophe == "’"


def test_the_record_answers_for_words_and_holds_no_text(tmp_path):
    SeenWords.count([*TEXT.items(), ("eng", ["Call Marguerite on 5550142."])]).save(tmp_path)
    seen, stored = SeenWords.load(tmp_path), (tmp_path / FILE).read_text(encoding="utf-8")
    assert seen.has("marguerite", "eng") and seen.has("Marguerite", "eng") and not seen.has("Water", "eng")
    assert not seen.has("marguerite", "hat")
    assert sum(seen.has(f"word{number}", "eng") for number in range(3_000)) < 15
    assert "arguerite" not in stored and "5" not in json.loads(stored)["languages"]["eng"]["characters"]
    child = SeenWords.count([("eng", ["A vaccine."])])
    assert child.after(seen).has("vaccine", "eng") and child.after(seen).has("water", "eng")
    assert child.after(seen).complete and not child.after(None).complete


def test_training_stores_the_record_and_a_model_opens_without_it(trained, tmp_path):
    folder = shutil.copytree(trained / "best", tmp_path / "model")
    (result,) = Translator.load(folder).translate_checked(["chen dlo lapen"])
    assert list(map(str, result.warnings))[-1] == "unknown-words: training never saw lapen"
    (folder / FILE).write_text('{"format": "creole-mt set of seen words", "format_version": 1}')
    with pytest.raises(CreoleMTError, match="damaged"):
        Translator.load(folder)
    (folder / FILE).unlink()
    assert Translator.load(folder).translate(["CHEN DLO"]) == ["DOG WATER"]


@pytest.mark.parametrize("line", ["He said: “ Wash your hands.", "“ Go.”", "“Go.” “ Wash your hands."])
def test_a_straight_quotation_mark_before_a_space_may_open(line):
    assert read_by_model(line.replace("“", '"').replace("”", '"')) == line.replace("“ ", "“")


def test_repeated_exclamation_marks_do_not_follow_a_full_stop():
    translator = scripted(lambda text, rank: "Lave men ou.")
    assert translator.translate(["Wash your hands!!!", "Wash your hands?!"]) == [
        "Lave men ou!!!",
        "Lave men ou?!",
    ]
