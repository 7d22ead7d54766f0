"""`prepare` from Python."""

import dataclasses
import os
from pathlib import Path

import pytest
from toys import accepted_sets, blocks, lines_of, snapshot, word_for_word, write

from creole_mt import CreoleMTError, prepare
from creole_mt.api.vocab import build_vocabulary


@pytest.fixture
def rows():
    """my.csv has 50 pairs, then a duplicate and a row with one side. words.csv has one entry."""
    rows = list(map(",".join, zip(*word_for_word(50), strict=True)))
    write(Path("my.csv"), ["hat,eng", *rows, rows[0], "chen,"])
    write(Path("words.csv"), ["hat,eng", "zwazo,bird"])
    return rows


def test_it_makes_the_commands_corpus_and_prints_nothing(cli, rows, capsys):
    write(Path("secret.txt"), [row.split(",")[0] for row in rows[:20]])
    shown = cli(
        "prepare", "--pair", "hat-eng", "--table", "my.csv", "--table", "words.csv", "--dev-size", 0,
        "--weight", "words.csv=0", "--exclude", "secret.txt", "--out", "by-command",
    ).out  # fmt: skip
    corpus = prepare(
        pair="hat-eng", table=["my.csv", Path("words.csv")], dev_size=0, weight={"words.csv": 0},
        exclude="secret.txt", out="corpus",
    )  # fmt: skip
    assert capsys.readouterr().out == ""
    assert snapshot(corpus.path) == snapshot(Path("by-command")) and f"{corpus}\n" == shown
    assert len(corpus.pairs[0].dropped) == 4


def test_the_result_accounts_for_every_row(rows):
    corpus = prepare(
        pair="hat-eng", table="my.csv", src_column=1, tgt_column="eng", test_size=7, out="corpus"
    )
    (pair,) = corpus.pairs
    assert (pair.pair, pair.train, pair.dev, pair.test, pair.prompts) == ("hat-eng", 38, 5, 7, None)
    assert pair.dropped == {"one side empty": 1, "duplicate": 1} and pair.train_by_source == {"my.csv": 38}
    assert len(lines_of(corpus.path / "train.hat-eng.hat")) == 38 and len(lines_of(corpus.dropped_file)) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        pair.train = 0
    assert corpus.written and not prepare(pair="hat-eng", table="my.csv", test_size=7, out=corpus).written


def test_a_result_is_a_path(rows):
    corpus = prepare(pair="hat-eng", table="my.csv", out="corpus")
    assert prepare(pair="eng-hat", corpus=corpus, out="again").pairs[0].train == 40
    vocabulary = build_vocabulary(data=corpus, size=300, out="shared.model")
    assert (os.fspath(vocabulary), vocabulary.lines, vocabulary.languages) == (
        "shared.model",
        80,
        ("eng", "hat"),
    )


def test_a_tilde_is_the_home_folder(rows, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    Path("my.csv").rename("~my.csv")
    assert prepare(pair="hat-eng", table="~my.csv", out="~/corpus").path == tmp_path / "home/corpus"


def test_accepted_sets_count_their_prompts():
    write(Path("gold.txt"), blocks(accepted_sets(30)))
    corpus = prepare(pair="hat-eng", gold="gold.txt", dev_size=4, test_size=0, out="corpus")
    assert corpus.pairs[0].prompts == (26, 4, 0)


def test_with_nothing_left_both_callers_see_what_was_dropped(cli, rows):
    with pytest.raises(CreoleMTError, match=r"(?s)No hat-eng pair is left.*dropped 1: given a"):
        prepare(pair="hat-eng", table="words.csv", weight="words.csv=0", out="corpus")
    result = cli.run(
        "prepare", "--pair", "hat-eng", "--table", "words.csv", "--weight", "words.csv=0", "--out", "corpus"
    )
    assert result.status == 1 and "dropped 1: given a" in result.out and "see above" in result.err
    assert not Path("corpus").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pair": []}, "`pair` needs a language pair"),
        ({"pair": None}, "`pair` must be a string or a list"),
        ({"pair": ["hat-eng", "jam-eng"]}, "for one `pair`"),
        ({"table": 3}, "`table` must be a string or a path or a list"),
        ({"tabel": "my.csv"}, "Did you mean `table`"),
        ({"dev_size": "5"}, "`dev_size` must be a whole number"),
        ({"dev_size": -1}, "`dev_size` must be at least 0"),
        ({"dev_size": 500}, "a smaller `dev_size`"),
        ({"dev_size": 5, "dev_table": "words.csv"}, "`dev_size` or files"),
        ({"table": None, "test_size": 0}, "`test_size` is for tables"),
        ({"table": None, "src_column": 1}, "`src_column` is for a `table`"),
        ({"src_column": 0}, "`src_column` counts columns from 1"),
        ({"versification": "english"}, "`versification` is for `src_bible` or `tgt_bible`"),
        ({"test_src_file": "a.txt"}, "`test_src_file` and `test_tgt_file` go together"),
        ({"max_length_ratio": -2}, "`max_length_ratio` must be above 1"),
        ({"max_length_ratio": float("nan")}, "`max_length_ratio` must be above 1"),
        ({"weight": {"my.csv": -1}}, "`weight` takes a source and a number"),
        ({"weight": {"other": 1}}, "`weight`: no source is called other"),
        ({"dataset": "news"}, "`dataset='news'`"),
        ({"encoding": "klingon"}, "Unknown `encoding`"),
        ({"dev_gold": "gold.txt"}, "Give `gold`"),
        ({"out": "my.csv"}, "`out` needs a new folder"),
    ],
)
def test_errors_name_the_argument(rows, arguments, message):
    with pytest.raises(CreoleMTError, match=message):
        prepare(**{"pair": "hat-eng", "table": "my.csv", "out": "corpus", **arguments})
    assert not Path("corpus").exists()
