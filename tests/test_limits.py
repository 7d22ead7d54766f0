"""Input past a limit is refused by name, before any model loads. benchmarks/limits.py times the refusals."""

import gzip
import json
import zipfile

import openpyxl
import pytest
from toys import write

from creole_mt.utils.text import MAX_LINE_CHARACTERS

PREPARE = ["prepare", "--pair", "hat-eng", "--out", "corpus", "--table"]
LONG, BLANKS = "a" * (MAX_LINE_CHARACTERS + 1), b"\n" * 20_000_000


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", lambda: f"hat,eng\nwi,{LONG}".encode(), "line 2: over the limit"),
        ("t.csv", lambda: b'hat,eng\nwi,"' + b"a long cell\n" * 100_000, "line 2: field larger"),
        ("t.csv.gz", lambda: gzip.compress(BLANKS), "100 times its size"),
        ("t.tmx", lambda: f"<tmx><body><tu>{LONG}".encode(), "unit of over"),
        ("t.tmx", lambda: b'<!DOCTYPE tmx [<!ENTITY a "b">]><tmx>&a;</tmx>', "entities"),
        ("t.jsonl", lambda: json.dumps(dict.fromkeys(range(1_001))).encode(), "different keys"),
        ("t.jsonl", lambda: b"[" * 100_000, "line 1"),
    ],
)
def test_tables(cli, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content())
    assert cause in cli.refusal(*PREPARE, name)


def test_zips_that_expand(cli, tmp_path):
    for name in ("t.xlsx", "t.zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("member", BLANKS)
    gold = write(tmp_path / "gold", ["1|a", "b|1.0"])
    for command in (
        [*PREPARE, "t.xlsx"],
        ["decode", "--table", "t.xlsx", "--output", "out.xlsx"],
        ["score", "--gold", gold, "--pred", "t.zip"],
    ):
        assert "100 times its size" in cli.refusal(*command)


def test_a_workbook_with_xml_entities(cli):
    openpyxl.Workbook().save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("t.xlsx", "w") as archive:
        for name in plain.namelist():
            declaration = b'<!DOCTYPE worksheet [<!ENTITY a "b">]>' * name.endswith("sheet1.xml")
            archive.writestr(name, declaration + plain.read(name))
    assert "EntitiesForbidden" in cli.refusal(*PREPARE, "t.xlsx")


def test_decode_checks_a_whole_file_first(cli, tmp_path):
    assert "line 2: over the limit" in cli.refusal("decode", "--input", write(tmp_path / "in", ["wi", LONG]))


@pytest.mark.parametrize("command", ["decode", "paraphrase"])
def test_a_long_run_with_no_space_is_refused_before_it_is_translated(cli, trained, tmp_path, command):
    path, cause = write(tmp_path / "in", ["wi", "a" * 900_000]), "Line 2 has 900,000 characters with no space"
    assert cause in cli.refusal(command, "--input", path)
    assert cause in cli.refusal(command, "--model", trained, stdin=path.read_bytes())


def test_a_line_of_100000_characters_is_within_the_limit(cli, tmp_path):
    path = write(tmp_path / "t.csv", ["hat,eng", f"{'wi ' * 34_000},{'yes ' * 25_000}"])
    assert "kept 1 train" in cli(*PREPARE, path).out
