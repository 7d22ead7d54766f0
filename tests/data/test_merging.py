"""Corpora from several sources."""

import json
from collections import Counter

import pytest
from toys import accepted_sets, blocks, snapshot, word_for_word, write

from creole_mt.data import verses
from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import SPLITS, Corpus, Example, PreparedPair
from creole_mt.data.merging import apply_weights, parse_weights
from creole_mt.data.splits import text_key
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
LONG = "The farmers of the northern valley plant their rice after the first rains of May."
MIX = ["prepare", "--pair", "hat-eng", "--corpus", "first", "--corpus", "second", "--out", "mixed"]


@pytest.fixture
def folders(tmp_path):
    sides = word_for_word(68)  # no sentence is in both
    for name, start in (("first", 0), ("second", 34)):
        (tmp_path / name).mkdir()
        for code, lines in zip(PAIR, sides, strict=True):
            write(tmp_path / name / f"train.hat-eng.{code}", lines[start : start + 30])
            write(tmp_path / name / f"dev.{code}", lines[start + 30 : start + 34])
    return Corpus(tmp_path / "first"), Corpus(tmp_path / "second")


def rows(corpus, split, pair=PAIR):
    return list(corpus.each(split, pair))


def dropped(folder, pair=PAIR):
    return json.loads((folder / "manifest.json").read_text())["pairs"][str(pair)]["dropped"]


def test_training_joins_and_the_first_dev_set_stands(cli, tmp_path, folders):
    out = cli(*MIX).out
    mixed = Corpus(tmp_path / "mixed")
    assert rows(mixed, "train") == rows(folders[0], "train") + rows(folders[1], "train")
    assert rows(mixed, "dev") == rows(folders[0], "dev")
    assert "30 training pairs from second" in out and "dropped 4: in a second dev set" in out
    assert [source.name for source in mixed.sources(PAIR)] == ["first", "second"]


def test_a_held_out_line_is_kept_out_of_every_other_pair_even_reworded(cli, tmp_path, folders):
    write(tmp_path / "first/dev.hat", ["Kiltivatè yo.", "Bonjou."])
    write(tmp_path / "first/dev.eng", [LONG, "Good morning."])
    other = tmp_path / "other"
    other.mkdir()
    write(other / "train.eng-acf.eng", [LONG.replace("northern", "north"), "GOOD MORNING", "Good night.", ""])
    write(other / "train.eng-acf.acf", ["a", "b", "Bonswè.", "c"])
    cli(
        "prepare",
        "--pair",
        "hat-eng",
        "--pair",
        "acf-eng",
        "--corpus",
        "first",
        "--corpus",
        other,
        "--out",
        "two",
    )
    acf = Pair("acf", "eng")
    assert rows(Corpus(tmp_path / "two"), "train", acf) == [("Bonswè.", "Good night.")]
    assert sorted(dropped(tmp_path / "two", acf).values()) == [1, 2]


def test_weights_multiply_and_survive_another_mix(cli, tmp_path, folders):
    cli(*MIX, "--weight", "SECOND=2", "--weight", "entries=0.25")
    cli("prepare", "--pair", "eng-hat", "--corpus", "mixed", "--weight", "second=3", "--out", "again")
    expected = [
        (name, tgt, factor * (0.25 if len(src.split()) <= 3 else 1))
        for corpus, name, factor in zip(folders, ("first", "second"), (1, 6), strict=True)
        for src, tgt in rows(corpus, "train")
    ]
    found = Corpus(tmp_path / "again").examples("train", PAIR.reverse)
    assert [(one.origin, one.src, one.weight) for one in found] == expected


def test_a_weight_of_zero_keeps_only_a_sources_held_out_sets(cli, tmp_path, folders):
    assert "dropped 30: given a --weight of 0" in cli(*MIX, "--weight", "first=0").out
    mixed = Corpus(tmp_path / "mixed")
    assert rows(mixed, "train") == rows(folders[1], "train") and rows(mixed, "dev") == rows(folders[0], "dev")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--weight", "third=1"], "first; second; entries"),
        (["--weight", "first=nan"], "from 0 to 100"),
        (["--weight", "0.5"], "gatitos=0.5"),
        (["--pair", "acf-eng"], "has acf-eng text"),
        (["--dataset", "gatitos"], "has no hat-eng"),
        (["--dataset", "flores"], "Choose from"),
        (["--corpus", "sets"], "accepted sets"),
    ],
)
def test_refusals_write_nothing(cli, tmp_path, folders, options, cause):
    gold = write(tmp_path / "gold", blocks(accepted_sets(5)))
    cli("prepare", "--pair", "hat-eng", "--gold", gold, "--out", "sets")
    before = snapshot(tmp_path)
    assert cause in cli.refusal(*MIX, *options)
    assert snapshot(tmp_path) == before


def test_a_users_word_list_joins_their_sentences(cli, tmp_path, folders):
    files = [
        "--src-file",
        write(tmp_path / "w.hat", ["dlo"]),
        "--tgt-file",
        write(tmp_path / "w.eng", ["water"]),
    ]
    cli("prepare", "--pair", "hat-eng", *files, "--out", "words")
    cli(*MIX, "--corpus", "words", "--weight", "w.hat, w.eng=0.5")
    last = list(Corpus(tmp_path / "mixed").examples("train", PAIR))[-1]
    assert (last.src, last.weight) == ("dlo", 0.5)


def test_morisien_with_bibles_has_no_gospel_verse_and_no_held_out_text(cli, mirror, tmp_path):
    pairs = [f"--pair={name}" for name in ("mfe-eng", "mfe-fra", "acf-eng")]
    names = [f"--dataset={name}" for name in ("ebible/engbsb", "kreolmorisien", "gatitos", "bible")]
    cli("prepare", *pairs, *names, "--out", "all")
    corpus, acf = Corpus(tmp_path / "all"), Pair("acf", "eng")
    origins = Counter(one.origin for pair in corpus.pairs for one in corpus.examples("train", pair))
    assert origins["gatitos"] > 4_000 and origins["kreolmorisien"] > 36_000
    assert min(origins[f"ebible/acfNT+ebible/{name}"] for name in ("engwebp", "engbsb")) > 2_400
    assert {one.origin for one in corpus.examples("test", acf)} == {"ebible/acfNT+ebible/engwebp"}
    books = {one.id[:3] for split in SPLITS for one in corpus.examples(split, acf)}
    assert len(books) == 23 and books.isdisjoint({"MAT", "MRK", "LUK", "JHN"})
    assert corpus.training_verses(acf).isdisjoint(verses.held_out_verses(verses.verse_list()))
    keys = {
        split: {text_key(text) for pair in corpus.pairs for row in corpus.each(split, pair) for text in row}
        for split in SPLITS
    }
    assert keys["train"].isdisjoint(keys["dev"] | keys["test"])


def test_a_weight_takes_the_name_that_two_sources_are_reported_under():
    prepared = PreparedPair(Pair("hat", "eng"), [Source(name, "", "") for name in ("a/hat", "a/Eng")])
    prepared.splits["train"].append(Example("1", "wi", "yes"))
    apply_weights([prepared], parse_weights([f"{prepared.origin}=2"]))
    assert [one.weight for one in prepared.splits["train"]] == [2]
