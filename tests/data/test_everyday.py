"""Word lists, linguists' examples, extra dev sets and the suites that come with them."""

import csv
import gzip
import json
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import ROOT, TINY, word_for_word, write

import creole_mt
from creole_mt.data import apics, everyday, word_lists
from creole_mt.data.catalogue import CREOLEVAL_CREOLES, DATASETS, Source
from creole_mt.data.corpus import Corpus, Example, PreparedPair, spooled
from creole_mt.data.corpus_writer import write_corpus
from creole_mt.data.flores import read_flores
from creole_mt.data.held_out import drop_evaluation_text
from creole_mt.data.lexique import count_rows, read_lexique
from creole_mt.utils.languages import Pair

HAT, JAM = Pair("hat", "eng"), Pair("jam", "eng")
ROWS = list(zip(*word_for_word(60), strict=True))


def prepared(pair, rows, **extra_dev):
    one = PreparedPair(pair, [Source("toy", "CC0", "nobody")], extra_dev=extra_dev)
    one.splits["train"] = spooled(Example(str(number), *row) for number, row in enumerate(rows))
    return one


def training(one):
    return [(example.src, example.tgt) for example in one.splits["train"]]


@pytest.mark.parametrize(
    ("part", "sense", "glosses"),
    [
        ("verb", "(transitive) to flatter, to fool (someone, or (rarely) oneself)", ["flatter", "fool"]),
        ("noun", "an onion; the bulb.", ["onion", "bulb"]),
        ("adv", "a lot, to the left", ["a lot", "to the left"]),
        ("conj", "and; connects two noun phrases.", ["and"]),
        ("name", "Paris, capital of France", ["Paris"]),
        ("noun", "plural of chat", []),
        ("verb", "Alternative form of bay, ba", []),
        ("noun", "a dish that is made of rice, beans and pork", []),
        ("character", "A letter", []),
    ],
)
def test_a_sense_gives_its_short_glosses(part, sense, glosses):
    assert word_lists.short_glosses(part, sense) == glosses


@given(st.text("ab ,;.()[]<>/", max_size=30))
def test_no_gloss_has_marks_or_loose_spaces(sense):
    assert all(re.fullmatch(r"[ab]+( [ab]+){0,3}", one) for one in word_lists.short_glosses("noun", sense))


def test_word_lists_keep_their_order_and_report_what_they_cannot_use(tmp_path):
    definitions = "<i>pron</i><br><ol><li>he, <b>him</b></li></ol><br>"
    definitions += "<i>verb</i><br><ol><li>to read</li><li>form of x</li></ol>"
    found = list(word_lists.wiktionary_entries(write(tmp_path / "a", ["", f"li|form l\t{definitions}"])))
    assert [one[1:3] for one in found[:3]] == [("li", "he"), ("li", "him"), ("li", "read")]
    assert [bool(one.problem) for one in found] == [False, False, False, True]
    found = word_lists.gatitos_entries(
        write(tmp_path / "b", ["charge\tsarz(e) (verb)", "flu\tgrip / lagrip"])
    )
    assert [one[1:3] for one in found] == [("sarze", "charge"), ("grip", "flu"), ("lagrip", "flu")]


def test_examples_become_running_text_or_are_dropped(tmp_path):
    cases = [
        ("[Di pikni-dem] Ø ramp [...].", "[The] children play (outside). OR: They romp.",
         ("Di pikni dem ramp.", "The children play.")),
        ("Im (a) kom?", "Is he/she coming? (lit. Is it?)", ("Im a kom?", "Is he coming?")),
        ("daag [daːg]", "dog; hound", ("daag", "dog")),
        ("*Mi a did go.", "I went.", "starred"),
        ("Mi go.", "", "no translation"),
        ("Jiizas baal.", "Jesus wept. (Jn 11.35)", "Bible"),
        ("aks/ask", "ask", "alternatives"),
        ("sɪŋ", "sing", "phonetic"),
    ]  # fmt: skip
    with (tmp_path / "examples.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [("8-1", "8", text, english, "") for text, english, _ in cases]
        header = ("ID", "Language_ID", "Primary_Text", "Translated_Text", "Type")
        csv.writer(file).writerows([header, *rows, ("58-1", "58", "Yandi kwend-aka.", "He went.", "")])
    for entry, (*_, expected) in zip(apics.entries(tmp_path / "examples.csv", "jam"), cases, strict=True):
        assert expected in entry.problem if isinstance(expected, str) else entry[1:] == (*expected, "")
    assert [one.text for one in apics.entries(tmp_path / "examples.csv", "ktu")] == ["Yandi kwendaka."]


def test_xcopas_turned_choices_meet_their_own_english(tmp_path):
    item = '<item id="{}" most-plausible-alternative="1"><p>P</p><a1>one</a1><a2>two</a2></item>'
    english = write(tmp_path / "copa.xml", ["<copa>", item.format(401), item.format(402), "</copa>"])
    records = [
        {"idx": 0, "label": 0, "premise": "p", "choice1": "youn", "choice2": "de"},
        {"idx": 1, "label": 1, "premise": "p", "choice1": "de", "choice2": "youn"},
    ]
    found = everyday.xcopa_entries(write(tmp_path / "val", map(json.dumps, records)), english, "val")
    assert {one[1:3] for one in found} == {("p", "P"), ("youn", "one"), ("de", "two")}


def test_lexique_reads_alike_from_the_zip_and_a_saved_copy(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("Lexique383.tsv", "ortho\tfreq\tcgramortho\nété\t1.5\tNOM,VER\n")
    (tmp_path / "b").write_bytes(
        gzip.compress('1_ortho\t2_freq\t3_cgramortho\r\nété\t1,5\t"NOM,VER"\r\n'.encode())
    )
    for path in (tmp_path / "a", tmp_path / "b"):
        assert list(read_lexique(path)) == [{"ortho": "été", "freq": "1.5", "cgramortho": "NOM,VER"}]
        assert count_rows(path) == 1


def test_extra_dev_sets_are_fingerprinted_and_follow_a_corpus_but_never_train(cli, tmp_path):
    write_corpus(tmp_path / "plain", [prepared(JAM, ROWS[:20])])
    assert Corpus(tmp_path / "plain").extra_dev_sets(JAM) == {}
    assert "extra_dev" not in (tmp_path / "plain/manifest.json").read_text()
    write_corpus(tmp_path / "first", [prepared(JAM, ROWS[20:40], stories=ROWS[:3])])
    cli("prepare", "--pair", "eng-jam", "--corpus", "plain", "--corpus", "first", "--out", "mixed")
    mixed = Corpus(tmp_path / "mixed")
    assert mixed.extra_dev_sets(JAM) == {"stories": ROWS[:3]}
    assert mixed.extra_dev_sets(JAM.reverse) == {"stories": [row[::-1] for row in ROWS[:3]]}
    assert not set(mixed.each("train", JAM)) & set(ROWS[:3])
    before = mixed.files_sha256([JAM])
    write(tmp_path / "mixed/dev-stories.eng-jam.jam", "abc")
    assert mixed.files_sha256([JAM]) != before


def test_a_word_is_dropped_only_when_it_equals_a_held_out_line():
    word, sentence = "antidisestablishmentarianism", "The farmers plant their rice after the first rains."
    corpus = prepared(JAM, [], stories=[("Daag!", word + "s"), ("x", sentence)])
    corpus.splits["test"].append(Example("1", "pus", "cat"))
    rows = [
        ("a", word),
        ("b", "farmers"),
        ("daag", "dog"),
        ("c", sentence.replace("rice", "corn")),
        ("d", "Cat"),
    ]
    added = prepared(JAM, rows)
    drop_evaluation_text([added], beside=[corpus])
    assert training(added) == rows[:2] and added.dropped.total() == 3


def test_a_training_only_table_loses_no_term(cli, tmp_path):
    write(tmp_path / "text.csv", ["jam,eng", *map(",".join, ROWS[:40])])
    # Some terms are in the other table too, and some have another translation there.
    terms = [*ROWS[:15], *((a, "other") for a, _ in ROWS[15:30]), *ROWS[40:]]
    write(tmp_path / "terms.csv", ["English;Patwa", *(f"{b};{a}" for a, b in terms)])
    (summary,) = creole_mt.prepare(pair="jam-eng", table="text.csv", train_table="terms.csv", out="a").pairs
    assert (summary.dev, summary.test) == (2, 2)
    assert set(terms) <= set(Corpus(tmp_path / "a").each("train", JAM))
    out = cli("prepare", "--pair", "jam-eng", "--train-table", "terms.csv", "--out", "b").out
    assert "kept 50 train, 0 dev, 0 test" in out


def test_a_recipe_passes_on_a_training_only_table(recipe):
    words = ["jam", "eng", "--table", "a.csv", "--train-table", "terms.csv", "--dry-run"]
    assert "train_table=['terms.csv']" in recipe("recipes/creolem2m/train.toml", *words).out


def test_refusals_say_what_there_is(cli):
    def refusal(pair, *options):
        return cli.refusal("prepare", "--out", "out", "--pair", pair, *options)

    assert "--dataset everyday gives it a little text, from gatitos, apics" in refusal("jam-eng")
    assert "everyday has no pis-eng text" in refusal("pis-eng", "--dataset", "everyday")
    assert "It has eng with hat" in refusal("jam-eng", "--dataset", "xcopa")
    assert "xcopa has no jam-eng" in refusal("jam-eng", "--dataset", "xcopa", "--dataset", "everyday")
    assert "Choose from xcopa" in refusal("jam-eng", "--dataset", "everyday", "--exclude-dataset", "apic")
    assert "is for --dataset everyday" in refusal("jam-eng", "--exclude-dataset", "apics")


def test_the_list_and_the_manual_agree_on_each_creoles_data(cli):
    listed = dict(re.findall(r"(?m)^([a-z]{3})  (\S.*)", cli("download").out))
    manual = (ROOT / "docs/data.md").read_text(encoding="utf-8")
    assert listed == dict(re.findall(r"(?m)^\| ([a-z]{3}) \| .* \| (.*) \|$", manual))
    assert tuple(listed) == CREOLEVAL_CREOLES and listed["jam"] == "gatitos, apics"
    assert f"in {len(apics.LANGUAGE_IDS)} contact languages" in manual


def test_the_atlas_numbers_are_those_of_its_own_table(mirror):
    with (mirror / "apics/languages.csv").open(encoding="utf-8", newline="") as file:
        codes = {row["ID"]: row["ISO639P3code"] for row in csv.DictReader(file)}
    ours = {str(id): code for code, ids in apics.LANGUAGE_IDS.items() for id in ids}
    assert {code for id, code in ours.items() if codes[id] != code} == {"cbk", "djk", "gcf", "gpe", "pih"}
    assert not any(codes[id] for id, code in ours.items() if codes[id] != code)


def test_every_real_word_list_is_clean(mirror):
    for name, codes in (("wiktionary", "hat kea lou mfe pap srn tdt tpi"), ("gatitos", "crs sag tdt")):
        for code in codes.split():
            rows = training(everyday.read(name, Pair(code, "eng")))
            assert len(rows) > 400
            assert not [
                row for row in rows if re.search(r"[<>|\[\]]|\(.*\)|(plural|form) of \w", " ".join(row))
            ]
    for name in ("gatitos", "tatoeba-french", "wiktionary-french", "wikipron-french"):
        assert all(DATASETS[name].fetch(key).is_file() for key in DATASETS[name].files)


def test_real_haitian_everyday_text_is_clear_of_every_dev_and_test_set(mirror, tmp_path):
    flores = {split: read_flores(split, HAT) for split in ("dev", "test")}
    school = (mirror / "mit-haiti/ht-fr.trg").read_text(encoding="utf-8").splitlines()[5].partition("\t")[2]
    own = [
        f"{flores['test']['hat'][0]}\t{'word ' * 20}",
        f"{school}\t{'mot ' * 9}",
        "yon chat ble\ta blue cat",
    ]
    write(tmp_path / "own.tsv", ["hat\teng", *own])
    options = {"dataset": "everyday", "train_table": "own.tsv", "max_length_ratio": 0}
    (summary,) = creole_mt.prepare(pair="eng-hat", out="out", **options).pairs
    assert summary.extra_dev == {"flores": 997, "xcopa": 300} and summary.train_by_source["own.tsv"] == 1
    assert set(summary.train_by_source) == {
        "own.tsv",
        "xcopa",
        "cmu-medical",
        "tico19",
        "wiktionary",
        "apics",
    }
    corpus = Corpus(tmp_path / "out")
    rows, dev = set(corpus.each("train", HAT)), corpus.extra_dev_sets(HAT)
    assert {("Li te frajil.", "It was fragile."), ("enpe la", "a bit here"), ("zanmi", "friend")} <= rows
    assert dev["flores"][0] == (flores["dev"]["hat"][0], flores["dev"]["eng"][0])
    assert dev["xcopa"][0] == ("Msye a te louvri tiyo a.", "The man turned on the faucet.")
    assert not {text for row in rows for text in row} & {text for row in dev["xcopa"] for text in row}


def test_a_pair_with_no_dev_set_trains_and_is_warned_off_its_own_examples(cli, mirror):
    prepare = ["prepare", "--pair", "kri-eng", "--dataset", "everyday"]
    assert "apics" not in cli(*prepare, "--exclude-dataset", "apics", "--out", "without").out
    assert "0 dev, 0 test" in cli(*prepare, "--out", "corpus").out
    cli("train", "--data", "corpus", "--out", "run", *TINY, "--max-steps", 2)
    evaluate = ["evaluate", "--model", "run", "--suite", "apics", "--pair", "kri-eng"]
    assert "was trained on APiCS" in cli(*evaluate, "--beam", 1, "--raw", "--no-overlap").err


@pytest.mark.parametrize(
    ("suite", "pair", "split", "member"),
    [
        ("tatoeba", "eng-cbk", "test", "cbk"),
        ("tatoeba", "gcf-fra", "test", "fra"),
        ("flores", "pap-eng", "devtest", "devtest/eng_Latn.devtest"),
    ],
)
def test_a_real_suites_own_reference_scores_in_full(mirror, suite, pair, split, member):
    if suite == "flores":
        with tarfile.open(mirror / "flores/flores200_dataset.tar.gz") as archive:
            Path("hyp").write_bytes(archive.extractfile(f"./flores200_dataset/{member}").read())
    else:
        Path("hyp").write_bytes((mirror / f"tatoeba/tatoeba-test-v2021-08-07.{member}").read_bytes())
    (result,) = creole_mt.evaluate(suite=suite, pair=pair, split=split, hyp="hyp").results
    assert result.chrf_plus_plus == 100 and result.sources != result.references
