"""Glossaries and translation memories."""

import json

import openpyxl
import pytest
from scripted_text import copying, hostile, read_by_model, scripted
from toys import write

from creole_mt import CreoleMTError

TERMS = [
    ("blood", "san"), ("blood pressure", "tansyon"), ("high blood", "wo san"), ("Fever", "Lafyèv"),
    ("HIV", "VIH"), ("vitamin B12", "vitamin B12 la"), ("can", "bwat"), ("child's", "timoun nan"),
    ("March", "mas"), ("mg", "miligram"), ("example", "egzanp"),
]  # fmt: skip
TMX = """<tmx version="1.4"><body><tu><tuv xml:lang="en-US"><seg>Don't give 5 mg.</seg></tuv>
<tuv xml:lang="ht"><seg>Pa bay 5 mg.</seg></tuv></tu></body></tmx>"""


@pytest.fixture
def glossary(tmp_path):
    return write(tmp_path / "terms.csv", ["Haitian,English", *(f"{hat},{eng}" for eng, hat in TERMS)])


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("Take high blood pressure.", "Take high tansyon."),
        ("Blood, bloody fever and BLOOD.", "San, bloody lafyèv and SAN."),
        ("TAKE BLOOD PRESSURE", "TAKE TANSYON"),
        ("Take HIV/AIDS and vitamin B12.", "Take VIH/AIDS and vitamin B12 la."),
        ("I can't take the child’s can.", "I can’t take the timoun nan bwat."),
        ("Take <g1>blood</g1> pressure <g2>fever</g2>.", "Take <g1>tansyon</g1> <g2>lafyèv</g2>."),
        ("Take 5 mg on 12 March at example.org.", "Take 5 mg on 12 mas at example.org."),
        ("Fever", "Lafyèv"),
    ],
)
def test_terms_are_whole_words_in_any_case_and_the_longest_wins(glossary, line, output):
    assert copying().translate([line], glossary=glossary) == [output]


def test_it_works_backwards_even_without_a_header(glossary, tmp_path):
    bare = write(tmp_path / "bare.tsv", ["blood pressure\ttansyon", "fever\tlafyèv"])
    for table in (glossary, bare):
        assert copying().translate(["Pran tansyon."], "hat", glossary=table) == ["Pran blood pressure."]
        assert copying().translate(["Take blood pressure."], "eng", glossary=table) == ["Take tansyon."]


@pytest.mark.parametrize("seed", range(25))
def test_any_model_uses_every_term_in_every_entry(glossary, seed):
    for one in hostile(seed).nbest(
        ["Take blood pressure, fever and 5 mg for the fever."], 3, glossary=glossary
    )[0]:
        assert [one.text.lower().count(text) for text in ("tansyon", "lafyèv", "5 mg")] == [1, 2, 1]


def test_a_term_that_starts_a_sentence_is_not_addressed_as_a_person(glossary):
    translator = scripted(lambda text, rank: text.replace("David ", "David, "))
    assert translator.translate(["Fever can't wait."], glossary=glossary) == ["Lafyèv can’t wait."]


def test_a_term_that_the_model_knows_is_left_to_it(glossary):
    translator = scripted(lambda text, rank: text.replace("the blood", "san an"))
    assert translator.translate(["Take the blood."], glossary=glossary) == ["Take san an."]
    assert read_by_model("Take the blood.", glossary=glossary) == "Take the blood."


def test_any_table_format_serves_and_a_changed_file_is_read_again(tmp_path):
    book = openpyxl.Workbook()
    for row in [("English", "Kreyòl"), ("blood", "san")]:
        book.active.append(row)
    book.save(tmp_path / "terms.xlsx")
    lines, translator = (
        write(tmp_path / "terms.jsonl", [json.dumps({"eng": "blood", "hat": "san"})]),
        copying(),
    )
    for table in (tmp_path / "terms.xlsx", lines):
        assert translator.translate(["Take blood."], glossary=table) == ["Take san."]
    write(lines, [json.dumps({"eng": "blood", "hat": "san wouj"})])
    assert translator.translate(["Take blood."], glossary=lines) == ["Take san wouj."]


def test_rows_that_cannot_be_used_are_counted(tmp_path, caplog):
    table = write(tmp_path / "terms.csv", ["eng,hat", "blood,san", "blood,sang", "fever,"])
    assert copying().translate(["Take blood."], glossary=table) == ["Take san."]
    assert "1 row(s) with one side empty" in caplog.text and "1 row(s) repeat" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["French,Spanish", "sang,sangre"], r"no header names eng and hat.*\nAdd one\.$"),
        (["eng,hat", "blood,"], "has text in both"),
        (["eng,hat", "<b>blood</b>,san"], "has a tag"),
        (None, "is not a file"),
    ],
)
def test_a_bad_glossary_is_refused(tmp_path, rows, message):
    with pytest.raises(CreoleMTError, match=message):
        copying().translate([], glossary=write(tmp_path / "terms.csv", rows) if rows else "none.csv")


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("Don’t  give 5 mg.", "Pa bay 5 mg."),
        ("DON'T GIVE 5 mg.", "PA BAY 5 mg."),
        ("• <g1>Don't give 5 mg.</g1>", "• <g1>Pa bay 5 mg.</g1>"),
        ("Go. Don't give 5 mg. Go.", "Go. Pa bay 5 mg. Go."),
        ("Don't give 50 mg.", "Don’t give 50 mg."),
        ("Don't give 5 Mg.", "Don’t give 5 Mg."),
        ("Don't give 5 mg?", "Don’t give 5 mg?"),
    ],
)
def test_the_memory_answers_only_for_the_same_segment(tmp_path, line, output):
    memory = write(tmp_path / "memory.tmx", [TMX])
    assert copying().translate([line], memory=memory, split_sentences=True) == [output]


def test_a_stored_translation_heads_a_full_list_and_is_trusted(tmp_path):
    memory = write(tmp_path / "memory.tmx", [TMX])
    translator = scripted(lambda text, rank: "Go " * rank + text)
    (result,) = translator.translate_checked(["Pa bay 5 mg."], "hat", n=3, memory=memory)
    assert result[:3] == ("Don't give 5 mg.", [], 1.0) and len({one.text for one in result.nbest}) == 3
