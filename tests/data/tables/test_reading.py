"""Each form of a table gives the clean file's pairs, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from creole_mt import CreoleMTError
from creole_mt.data.own_text import ReadOptions, read_own_text
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.names import names_language
from creole_mt.data.tables.opening import open_table
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

PAIRS = [
    ("Bonjou, zanmi.", "Hello, friend."),
    ('"Ale!" li di; mwen ale.', '"Go!" he said; I went.'),
    ("NA", "None"),
    ("=2 pen", "- two loaves"),
    ("Solèy la cho.", "The sun is hot."),
]
HEADED = [("hat", "eng"), *PAIRS]


def read(path, pair="hat-eng", **columns):
    sizes = {"dev": 0, "test": 0}
    return read_own_text(
        Pair.parse(pair), {"train": [(Path(path),)]}, sizes, ReadOptions("", "utf-8", 0, **columns)
    )


def pairs(path, **options):
    return [(one.src, one.tgt) for one in read(path, **options).splits["train"]]


def saved(content, name="table.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save("table.xlsx")
    return "table.xlsx"


LAYOUTS = {
    "clean": HEADED,
    "swapped": [row[::-1] for row in HEADED],
    "names": [(" Haitian Creole", "ENGLISH "), *PAIRS],
    "roles": [("target", "Source"), *(row[::-1] for row in PAIRS)],
    "title": [("Haitian",), ("Exported", "2026-01-01"), (), *HEADED],
    "empty rows": [row for one in HEADED for row in (("", ""), one, ())],
    "other columns": [("id", "en-US", "English notes", "ht", ""), *((7, b, "x", a, "y") for a, b in PAIRS)],
    "joined": [*HEADED[:3], ("ENG", "hat"), *(row[::-1] for row in PAIRS[2:])],
    "line breaks": [("Kreyòl\n(source)", "Anglè"), *((a.replace(" ", "\n"), b) for a, b in PAIRS)],
    "tabs in cells": [("hat", "eng", "notes"), *((f"{a}\t", b, "") for a, b in PAIRS)],
    "language columns": [
        ("id", "source_language", "target_language", "source", "target"),
        *((1, "en", "ht", b, a) for a, b in PAIRS),
    ],
    "from and to": [("to", "from", "source", "target"), *(("ht", "English", b, a) for a, b in PAIRS)],
    "numbered sides": [("lang1", "text1", "lang2", "text2"), *(("en", b, "ht", a) for a, b in PAIRS)],
    "language columns, no header": [("eng", "hat", b, a) for a, b in PAIRS],
    "a language beside named columns": [("lang", "hat", "eng"), *(("ht", *row) for row in PAIRS)],
    "no header": PAIRS,
    "no header, numbered": [(number, *row) for number, row in enumerate(PAIRS)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_delimited_tables(layout, separator, quoting):
    assert pairs(saved("\ufeff" + delimited(LAYOUTS[layout], delimiter=separator, quoting=quoting))) == PAIRS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workbooks(layout):
    assert pairs(workbook(Text=LAYOUTS[layout])) == PAIRS


def test_a_tsv_whose_quotes_are_text_loses_no_row():
    rows = [('"Mwen ale.', '"I go.'), ("Wi.", "Yes."), ('Orevwa."', 'Goodbye."'), ('"Non."', '"No."')]
    for count in (3, 4):
        assert pairs(saved("hat\teng\n" + "".join(f"{a}\t{b}\n" for a, b in rows[:count]))) == rows[:count]


@pytest.mark.parametrize("nest", [lambda one: one, lambda one: {"id": [1], "translation": one}])
def test_json_lines_flat_nested_and_compressed(nest):
    lines = [json.dumps(nest({"EN": b, "ht": a})) for a, b in [*PAIRS, ("sèl", None), (float("nan"), "x")]]
    prepared = read(saved(gzip.compress("\r\n\r\n".join(lines).encode()), "table.JSONL.gz"))
    assert [one[1:3] for one in prepared.splits["train"]] == PAIRS and prepared.dropped["one side empty"] == 2


def test_cells_that_excel_has_typed_and_several_sheets(caplog):
    rows = [("hat", "eng"), (1804, 1804.0), ("vre", True), ("jou", datetime.date(2026, 1, 2)), ("a", "#N/A")]
    path = workbook(
        One=rows, Notes=[("Ask Marie",)], Two=[("eng", "hat"), ("dog_x000D_\nfood", "manje chen")]
    )
    assert pairs(path) == [
        ("1804", "1804"),
        ("vre", "TRUE"),
        ("jou", "2026-01-02"),
        ("manje chen", "dog food"),
    ]
    assert "sheet Notes is left out" in caplog.text


def test_a_hidden_sheet_is_left_out(caplog):
    book = openpyxl.load_workbook(workbook(Old=[("hat", "eng"), ("wi", "no")], Final=HEADED))
    book["Old"].sheet_state = "hidden"
    book.save("table.xlsx")
    assert pairs("table.xlsx") == PAIRS and "sheet Old is left out: it is hidden" in caplog.text


@pytest.mark.parametrize("count", [1, 5])
def test_rows_that_give_their_languages_are_data(count):
    rows = LAYOUTS["language columns"][: count + 1]
    assert pairs(saved(delimited(rows))) == PAIRS[:count]
    records = "".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:])
    assert pairs(saved(records, "t.jsonl")) == PAIRS[:count]
    for layout, column in ((rows, 3), (LAYOUTS["language columns, no header"], 2)):
        (sheet,) = open_table(Path(saved(delimited(layout))), [ColumnSpec("eng", "src", "")], "utf-8").sheets
        assert sheet.columns.indices == [column]
    assert pairs("table.csv", src_column="4", tgt_column="3") == PAIRS


def test_columns_by_option():
    path = saved(delimited([("n", "Vèsyon A", "Vèsyon B"), *((1, *row) for row in PAIRS)]))
    assert pairs(path, src_column="vèsyon a", tgt_column="3", pair="hat-hat") == PAIRS
    assert pairs(saved(delimited(HEADED)), src_column="1", tgt_column="2") == PAIRS
    assert pairs(saved(delimited((b, "x", a) for a, b in PAIRS)), src_column="3", tgt_column="1") == PAIRS


def test_headings_that_mislead():
    assert pairs(saved("id,Tetun,Indonesia\n1,asu,anjing\n2,bee,#N/A\n"), pair="tdt-ind") == [
        ("asu", "anjing")
    ]
    assert pairs(saved("id,tdt\nanjing,asu\n"), pair="tdt-ind") == [("asu", "anjing")]
    assert pairs(saved("English (US),English (UK),Haitian\na,b,c\n"), tgt_column="1") == [("c", "a")]
    assert pairs(workbook(One=[("Kreyòl",), *PAIRS]), tgt_column="2") == PAIRS


def test_a_table_with_no_header_says_where_it_starts(caplog):
    read(saved(delimited(PAIRS)))
    assert "no header" in caplog.text and "Bonjou, zanmi. | Hello, friend." in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "hat,eng\nBonjou, zanmi,Hello\n", "row 2: 3 cells"),
        ("t.csv", "hat,eng,notes\nwi,yes,\nBonjou, zanmi,Hello,\n", "row 3: 4 cells"),
        ("t.csv", 'hat,eng\nwi,yes\n"Ale,Go\nnon,no\n', "line 3"),
        ("t.csv", "hat,English,en\na,b,c\n", r"2 \(English\) and 3 \(en\).*`tgt_column`"),
        ("t.csv", "Kreyòl,Français\nwi,oui\n", "no header names hat and eng"),
        ("t.csv", "wi,yes,note\nnon,no,note\n", "`src_column` and `tgt_column`"),
        ("t.csv", "source,target,lang\nwi,oui,fr\n", "no header names"),
        (
            "t.csv",
            "src_lang,tgt_lang,src,tgt\nht,en,wi,yes\nen,ht,no,non\n",
            "row 3: column 3 is read as hat",
        ),
        ("t.csv", "hat,eng,wi,yes\nhat,eng,a,b\nhat,fra,wi,oui\n", "row 3: .* says that it is fra"),
        ("t.csv", "direction,source,target\nhat-eng,wi,yes\neng-hat,no,non\n", "no header names"),
        ("t.jsonl", '{"from": "en", "to": "fr", "source": "yes", "target": "oui"}', "no keys name"),
        ("t.csv", "a,b;c\nd,e;f\n", "could be separated by"),
        ("t.csv", "hat,eng\n", "No row"),
        ("t.csv", "", "no text"),
        ("t.csv", "hat,eng\nfè,do".encode("cp1252"), "line 2.*`encoding`"),
        ("t.jsonl", '[\n{"hat": "wi", "eng": "yes"}]', "line 1: expected one whole JSON object"),
        ("t.jsonl", '{"hat": "\\ud800", "eng": "yes"}', "line 1"),
        ("t.jsonl", '{"hat": ["wi"], "eng": "yes"}', "hat is not text"),
        ("t.jsonl", '{"fr": "oui", "en": "yes"}', "It has: fr, en"),
        ("t.xlsx", "hat,eng\n", "cannot be read as an xlsx"),
        ("t.xls", "", "Save the table as xlsx or CSV"),
        ("t.csv.gz", gzip.compress(b"hat,eng\nwi,yes\n")[:-9], "not a whole gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_is_named(name, content, cause):
    with pytest.raises(CreoleMTError, match=cause):
        read(saved(content, name))


@pytest.mark.parametrize(
    ("code", "yes", "no"),
    [
        ("hat", "HT|hat_Latn|text_ht|Kreyòl ayisyen|Créole haïtien|Source (ht-HT)", "hat size|Kreyòl|"),
        ("eng", "en_GB|Anglais|Inglés|English translation", "Jamaican Creole English|English notes|en route"),
        ("fra", "fre|Français|French", "French Creole"),
        ("jam", "Jamaican|Jamaican Creole English|Patwa", "English"),
        ("yor", "Yoruba|yo", "text"),
    ],
)
def test_headings(code, yes, no):
    assert [heading for heading in f"{yes}|{no}".split("|") if names_language(heading, code)] == yes.split(
        "|"
    )


CELLS = st.text("ab \"',;|\n=è", min_size=1, max_size=6).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t|"), st.booleans())
def test_whatever_a_csv_writer_saves_is_read_back(rows, separator, quote_all):
    expected = list(dict.fromkeys((clean(a), clean(b)) for a, b in rows))
    assume(any(a != b for a, b in expected))
    assume(not any(cell.lstrip().startswith("'") for row in rows for cell in row))
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    assert pairs(saved(delimited([("hat", "eng"), *rows], delimiter=separator, quoting=quoting))) == expected


FRAGMENTS = [
    "hat",
    "eng",
    "source",
    "wi",
    "1",
    *"\"',;|\t\n\r\0 {}[]:",
    '{"hat":',
    '"eng":',
    '"x"',
    "null",
    "\\ud800",
]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=30),
    st.sampled_from(["t.csv", "t.jsonl"]),
    st.sampled_from([{}, {"src_column": "2"}, {"src_column": "1", "tgt_column": "3"}, {"tgt_column": "wi"}]),
)
def test_any_text_gives_clean_pairs_or_a_message(fragments, name, columns):
    with suppress(CreoleMTError):
        found = pairs(saved("".join(fragments), name), **columns)
        assert found and all(text and text == clean(text) and text.encode() for row in found for text in row)
