"""The user's own text: what is dropped, what is warned of, and how sources combine."""

import gzip
import json
import random

import pytest
from toys import bare_corpus, changed, lines_of, word_for_word, write

from creole_mt.data import published
from creole_mt.data.cleaning import quality_warnings
from creole_mt.data.corpus import Corpus, Example
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
PREPARE = ["prepare", "--pair", "hat-eng", "--out", "corpus"]
ROWS = list(zip(*word_for_word(300), strict=True))


def table(path, rows):
    return write(path, ["hat;eng", *map(";".join, rows)])


def test_each_rule_is_counted_and_its_lines_written_out_unchanged(cli, tmp_path):
    faulty = [ROWS[0], ("sèl", ""), ("", ""), ("Wi.", "Yes, " + "and yes, " * 9 + "yes.")]
    spelt = [("Mwen p’ap fè sa… nº 2, kʰa", "I won't"), (ROWS[0][0], "another translation")]
    path = table(tmp_path / "t.csv", ROWS[:3] + faulty + spelt)
    out = cli(*PREPARE, "--table", path).out
    assert list(Corpus(tmp_path / "corpus").each("train", PAIR)) == ROWS[:3] + spelt
    dropped = [json.loads(line) for line in lines_of(tmp_path / "corpus/dropped.jsonl")]
    assert {one["reason"]: (one["source"], one["id"], one["src"], one["tgt"]) for one in dropped} == {
        "duplicate": ("t.csv", "5", *faulty[0]),
        "one side empty": ("t.csv", "6", *faulty[1]),
        "one side over 5 times as long": ("t.csv", "8", *faulty[3]),
    }
    assert out.count("dropped 1: ") == 4
    assert (
        "kept 6 train" in cli(*changed(PREPARE, "--out", "all"), "--table", path, "--max-length-ratio", 0).out
    )


def test_an_official_set_keeps_its_repeats(cli, tmp_path):
    official = ["--dev-table", table(tmp_path / "dev.csv", [ROWS[0]] * 3), "--test-size", 0]
    assert "kept 299 train, 3 dev" in cli(*PREPARE, "--table", table(tmp_path / "t.csv", ROWS), *official).out


def test_every_kind_of_source_joins_and_is_counted(cli, tmp_path):
    for name, lines in zip(("m.hat.gz", "m.eng.gz"), zip(*ROWS[:100], strict=True), strict=True):
        (tmp_path / name).write_bytes(gzip.compress("\n".join(lines).encode()))
    records = (json.dumps({"translation": {"ht": a, "en": b}}) for a, b in ROWS[200:])
    own = [
        *("--src-file", "m.hat.gz", "--tgt-file", "m.eng.gz"),
        *(
            "--table",
            table(tmp_path / "t.csv", ROWS[90:200]),
            "--table",
            write(tmp_path / "j.jsonl", records),
        ),
    ]
    out = cli(*PREPARE, *own, "--dev-size", 0, "--test-size", 0, "--weight", "j.jsonl=2").out
    for count, name in ((110, "t.csv"), (100, "j.jsonl"), (90, "m.hat.gz, m.eng.gz")):
        assert f" {count} training pairs from {name}\n" in out
    examples = list(Corpus(tmp_path / "corpus").examples("train", PAIR))
    assert sorted(one[1:3] for one in examples) == sorted(ROWS) and sum(one.weight for one in examples) == 400

    # The folder has a dev set and no test set, so only the latter is cut from the user's files.
    folder = bare_corpus(tmp_path / "m2m", seed=5)
    assert "8 dev, 30 test" in cli(*changed(PREPARE, "--out", "mixed"), *own, "--corpus", folder).out


def notes(rows, pair=PAIR):
    return " ".join(
        quality_warnings((Example(str(n), *row) for n, row in enumerate(rows, 1)), pair, "f", "line")
    )


def test_a_slip_is_found_with_its_place_and_direction():
    lengths = random.Random(0).choices(range(10, 200), k=400)
    src, tgt = ["a" * n for n in lengths], ["b" * (n + n % 7) for n in lengths]
    assert notes(zip(src, tgt, strict=True)) == ""
    assert "line 201, where each translation seems to be 1 late" in notes(
        zip(src, [*tgt[:200], "stray", *tgt[200:-1]], strict=True)
    )
    assert "In about 400 pairs" in notes(zip(src, tgt[::-1], strict=True))
    assert notes(sorted(zip(src, tgt, strict=True))) == ""


@pytest.mark.parametrize("spread", [0, 20])
def test_one_bad_pair_is_no_slip(spread):
    rows = [("a" * (30 + n % 4 * spread + n % 3), "b" * (30 + n % 4 * spread + n % 2)) for n in range(49)]
    assert notes([*rows[:13], ("a" * 400, "7"), *rows[13:]]) == ""


@pytest.mark.parametrize("name", ["gul-eng", "tcs-eng", "hat-eng", "mfe-eng", "mfe-fra"])
def test_real_text_raises_no_alarm_until_it_is_swapped(mirror, name):
    pair = Pair.parse(name)
    prepared = published.READERS["kreolmorisien" if pair.src == "mfe" else "bible"](pair)
    rows = [one[1:3] for one in prepared.splits["train"]]
    assert notes(rows, pair) == ""
    assert f"given as {pair.src} looks like {pair.tgt}" in notes((row[::-1] for row in rows), pair)
