import json
import unicodedata

import pytest
from toys import bare_corpus, changed, lines_of, snapshot, word_for_word, write

from creole_mt import CreoleMTError
from creole_mt.data.corpus import SPLITS, Corpus
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
PREPARE = ["prepare", "--pair", "hat-eng", "--src-file", "a", "--tgt-file", "b", "--out", "corpus"]


@pytest.fixture
def text(tmp_path):
    src, tgt = word_for_word(200)
    write(tmp_path / "a", src), write(tmp_path / "b", tgt)
    return src, tgt


def splits(folder, pair=PAIR):
    return {split: list(zip(*Corpus(folder).read(split, pair), strict=True)) for split in SPLITS}


def test_a_tenth_each_is_held_out_and_lines_stay_paired(cli, tmp_path, text):
    assert "kept 160 train, 20 dev, 20 test" in cli(*PREPARE).out
    found = splits(tmp_path / "corpus")
    assert sorted(pair for pairs in found.values() for pair in pairs) == sorted(zip(*text, strict=True))
    assert splits(tmp_path / "corpus", PAIR.reverse)["dev"] == [(b, a) for a, b in found["dev"]]
    numbers = [int(row.split("\t")[0]) for row in lines_of(tmp_path / "corpus/dev.hat-eng.meta.tsv")]
    assert [text[0][number - 1] for number in numbers] == [src for src, _ in found["dev"]]


def test_untidy_files_give_the_same_corpus(cli, tmp_path, text):
    cli(*PREPARE)
    untidy = "\ufeff" + "\t\r\n".join(text[0]).replace(" ", "\u00a0\u2028")
    (tmp_path / "a").write_bytes(unicodedata.normalize("NFD", untidy).encode())
    cli(*changed(PREPARE, "--out", "again"))
    assert snapshot(tmp_path / "again") == snapshot(tmp_path / "corpus")


def test_every_line_is_kept_or_counted_and_repeats_do_not_leak(cli, tmp_path, text):
    src, tgt = text
    write(tmp_path / "a", ["", "sèl", "", *src, *(f"{line.upper()}!" for line in src)])
    write(tmp_path / "b", ["", "", "alone", *tgt, *(f"other {n}" for n in range(200))])
    result = cli(*PREPARE, "--dev-size", 5, "--test-size", 0)
    entry = json.loads((tmp_path / "corpus/manifest.json").read_text())["pairs"]["hat-eng"]
    assert entry["dropped"] == {
        "both sides empty": 1,
        "one side empty": 2,
        "same text as a dev or test line": 5,
    }
    assert entry["counts"] == {"train": 390, "dev": 5, "test": 0}
    assert "dropped 2: one side empty" in result.out and "blank only in a" in result.err


def test_official_splits_and_excluded_text(cli, tmp_path, text):
    src, tgt = text
    write(tmp_path / "dev.a", src[:3]), write(tmp_path / "dev.b", tgt[:3]), write(tmp_path / "no", tgt[3:7])
    cli(*PREPARE, "--dev-src-file", "dev.a", "--dev-tgt-file", "dev.b", "--test-size", 0, "--exclude", "no")
    pairs = list(zip(src, tgt, strict=True))
    assert splits(tmp_path / "corpus") == {"train": pairs[7:], "dev": pairs[:3], "test": []}


def test_one_language_on_both_sides(cli, tmp_path, text):
    cli("prepare", "--pair", "hat-hat", *PREPARE[3:], "--dev-size", 0, "--test-size", 0)
    assert (
        lines_of(tmp_path / "corpus/train.hat-hat.src"),
        lines_of(tmp_path / "corpus/train.hat-hat.tgt"),
    ) == text


def test_an_existing_folder_is_never_overwritten(cli, tmp_path, text):
    cli(*PREPARE)
    before = snapshot(tmp_path / "corpus")
    assert "already holds this corpus" in cli(*PREPARE).err
    assert "other data" in cli.refusal(*PREPARE, "--dev-size", 3)
    assert snapshot(tmp_path / "corpus") == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--src-file", "a", "--tgt-file", "short"], "a has 200, short has 1"),
        (["--src-file", "a", "--tgt-file", "a"], "same text"),
        (["--tgt-file", "a"], "go together"),
        (["--dev-size", 500], "smaller --dev-size"),
        (["--dev-size", 100, "--test-size", 100], "left for training"),
        (["--dev-src-file", "a"], "go together"),
        (["--src-column", "1"], "is for a --table"),
        (["--versification", "english"], "is for --src-bible"),
        (["--max-length-ratio", 0.5], "above 1"),
        (["--pair", "acf-eng"], "one --pair"),
    ],
)
def test_refusals_write_nothing(cli, tmp_path, text, options, cause):
    write(tmp_path / "short", ["one"])
    assert cause in cli.refusal(*PREPARE, *options)
    assert not (tmp_path / "corpus").exists()


def test_a_creolem2m_folder_is_read_as_it_is(tmp_path):
    found = splits(bare_corpus(tmp_path / "m2m", train=10, dev=2), PAIR.reverse)
    src, tgt = word_for_word(12)
    pairs = list(zip(tgt, src, strict=True))
    assert found == {"train": pairs[:10], "dev": pairs[10:], "test": []}
    with pytest.raises(CreoleMTError, match="it has hat-eng"):
        Corpus(tmp_path / "m2m").read("train", Pair("acf", "eng"))


def test_a_newer_corpus_format_says_to_upgrade(cli, tmp_path, text):
    cli(*PREPARE)
    manifest = tmp_path / "corpus/manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    assert "Upgrade" in cli.refusal("vocab", "--data", "corpus", "--out", "vocab.model")


def test_kreolmorisienmt_keeps_its_official_dev_and_test(cli, mirror, tmp_path):
    cli("prepare", "--dataset", "kreolmorisien", "--pair", "mfe-eng", "--out", "corpus")
    entry = json.loads((tmp_path / "corpus/manifest.json").read_text())["pairs"]["mfe-eng"]
    assert entry["counts"] == {"train": 21_810 - sum(entry["dropped"].values()), "dev": 500, "test": 1_000}
    english = " ".join(lines_of(tmp_path / "corpus/dev.mfe-eng.eng")).split()
    assert english.count("the") > 300
