import csv
import json
import signal

import openpyxl
import pytest
from toys import lines_of, write

from creole_mt import Translator
from creole_mt.cli.main import main
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.data.tables.translating import source_blocks, write_translations
from creole_mt.inference.pipeline import Engine
from creole_mt.inference.sentence_splitting import split_sentences

TEXTS = ["chen dlo", "gwo kay wouj"]


@pytest.fixture
def decode(cli, trained):
    return lambda *options: cli("decode", "--model", trained, *options)


@pytest.fixture
def answers(trained):
    return Translator.load(trained).translate(TEXTS)


def test_a_csv_comes_back_as_it_was_with_one_more_column(decode, answers, tmp_path):
    rows = ["\ufeffLesson 1", "n;Kreyòl;note", f'1;{TEXTS[0]};"a; b"', "", "2;;none", f"-3;{TEXTS[1]}"]
    (tmp_path / "in.csv").write_bytes("".join(f"{row}\r\n" for row in rows).encode())
    decode("--input", "in.csv", "--output", "out.csv")
    added = ["", ";eng", f";{answers[0]}", "", "", f";;{answers[1]}"]
    assert lines_of(tmp_path / "out.csv") == [f"{row}{more}\r" for row, more in zip(rows, added, strict=True)]


def test_a_named_column_and_nbest_beside_a_humans_translation(decode, answers, tmp_path):
    write(tmp_path / "in.txt", ["English\tLiy", f'"dog" water\t{TEXTS[0]}'])
    header, row = (
        line.split("\t")
        for line in decode("--table", "in.txt", "--column", "liy", "--nbest", 2).out.splitlines()
    )
    assert header == ["English", "Liy", "eng (model) 1", "eng (model) 2"]
    assert row[:3] == ['"dog" water', TEXTS[0], answers[0]] and row[3] not in ("", answers[0])


def test_json_lines_gain_a_key(decode, answers, tmp_path):
    write(tmp_path / "in.jsonl", [json.dumps({"id": [1], "translation": {"ht": text}}) for text in TEXTS])
    records = list(map(json.loads, decode("--table", "in.jsonl").out.splitlines()))
    assert records == [
        {"id": [1], "translation": {"ht": a, "eng": b}} for a, b in zip(TEXTS, answers, strict=True)
    ]


def echo(source, output):
    table = open_table(source, [ColumnSpec("hat", "src", "--column")], "utf-8")
    write_translations(
        table, output, "eng", 1, (([text], []) for _, texts in source_blocks(table) for text in texts)
    )


def test_text_that_looks_like_a_formula_stays_text_in_a_csv(tmp_path):
    texts = ["=1+1", "@home", "- Wi, li di.", "+509 pou Ayiti"]
    echo(write(tmp_path / "in.csv", ["hat", *texts]), tmp_path / "out.csv")
    assert list(csv.reader(lines_of(tmp_path / "out.csv")[1:])) == [[f"'{text}"] * 2 for text in texts]
    (sheet,) = open_table(tmp_path / "out.csv", [ColumnSpec("eng", "src", "--column")], "utf-8").sheets
    assert [row.text(1) for row in sheet.rows()][1:] == texts


def test_a_workbook_keeps_its_formulas_styles_and_other_sheets_and_gains_only_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Haitian", "n"], ["=wi", 2, "=B2*2"], [], ["non"]):
        book.active.append(row)
    book.active["A2"].data_type, book.active["A1"].style = "s", "Title"
    book.create_sheet("Notes").append(["Ask Marie"])
    book.save(tmp_path / "in.xlsx")
    echo(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    sheet, notes = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [cell.value for cell in sheet["D"]] == ["eng", "=wi", None, "non"] and sheet["A1"].style == "Title"
    assert [cell.data_type for cell in sheet[2]] == ["s", "n", "f", "s"] and notes["A1"].value == "Ask Marie"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--output", "in.csv"], "overwrite"),
        (["--output", "out.xlsx"], "end as in.csv does"),
        (["--format", "jsonl"], "for lines of text"),
        (["--column", "nowhere"], "no header names nowhere"),
        (["--column", "9"], "no column 9"),
        (["--output", "old.csv"], "row 3"),
    ],
)
def test_mistakes_leave_both_files(cli, trained, tmp_path, options, cause):
    lines = ["hat,n", "chen,1", "chen, dlo,2"]
    write(tmp_path / "in.csv", lines), write(tmp_path / "old.csv", ["old"])
    assert cause in cli.refusal("decode", "--model", trained, "--table", "in.csv", *options)
    assert (lines_of(tmp_path / "in.csv"), lines_of(tmp_path / "old.csv")) == (lines, ["old"])


def test_sentences_are_cut_at_their_ends_and_not_at_abbreviations():
    sentences = ["M. Jean peye 3.50 goud.", "Li renmen m.", "Èske Mme. Paul ale?", "Wi!"]
    assert split_sentences(" ".join(sentences), "hat") == sentences
    assert split_sentences("Dr. Brown kom. Im go.", "jam") == ["Dr. Brown kom.", "Im go."]
    assert split_sentences("", "xyz") in ([], [""])


def test_a_paragraph_is_translated_a_sentence_at_a_time(decode, trained, tmp_path):
    sentences, translator = ["Gwo chen dlo.", "Piti kay wouj!"], Translator.load(trained)
    expected = " ".join(translator.translate(sentences))
    assert translator.translate(["", " ".join(sentences)], split_sentences=True) == ["", expected]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("n", "text"), (1, "\n".join(sentences))])
    assert decode("--table", "in.csv", "--split-sentences").out.endswith(f",{expected}\r\n")


@pytest.mark.parametrize(
    "command",
    [
        ["score", "--hyp", "t.csv", "--ref", "t.txt"],
        ["evaluate", "--pair", "hat-eng", "--src-file", "t.txt", "--ref", "t.txt", "--hyp", "t.csv"],
        ["prepare", "--pair", "hat-eng", "--table", "t.csv", "--exclude", "t.csv", "--out", "corpus"],
    ],
)
def test_a_table_is_never_read_as_lines(cli, tmp_path, command):
    write(tmp_path / "t.csv", ["hat;eng", "chen;dog"]), write(tmp_path / "t.txt", ["eng", "dog"])
    assert "t.csv is named like a table" in cli.refusal(*command)


def test_a_terminated_job_leaves_no_file(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "hypotheses", lambda *_: signal.raise_signal(signal.SIGTERM))
    write(tmp_path / "in.csv", ["hat", "chen"])
    with pytest.raises(SystemExit, match="143"):
        main(["decode", "--model", str(trained), "--table", "in.csv", "--output", "out.csv"])
    assert not list(tmp_path.glob("*out.csv*"))
