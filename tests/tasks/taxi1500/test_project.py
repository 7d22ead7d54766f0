"""Projecting labels, and reading them back."""

import csv
import io
import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machine.scripture import ALL_BOOK_IDS, ENGLISH_VERSIFICATION, ORIGINAL_VERSIFICATION, VerseRef
from toys import lines_of, write

from creole_mt import CreoleMTError
from creole_mt.data.bible import RANGE
from creole_mt.data.corpus import SPLITS
from creole_mt.data.verses import taxi_labels, taxi_reference
from creole_mt.tasks.taxi1500.folder import (
    TOPICS,
    Benchmark,
    Verse,
    read_benchmark,
    read_verses,
    write_benchmark,
)
from creole_mt.tasks.taxi1500.projection import project
from creole_mt.utils.text import clean

VERSES = [
    Verse("43001001", "Faith", 'Li di: "Kwè, epi w ap viv".'),
    Verse("43001002", "Sin", "=Peche; se sa"),
    Verse("66018007", "Violence", '"Lagè a'),
]


def tables(folder):
    return {split: read_verses(Path(folder, f"{split}.tsv"), "utf-8") for split in SPLITS}


def haitian(mirror):
    return dict(
        zip(lines_of(mirror / "ebible/vref.txt"), lines_of(mirror / "ebible/hatbsa.txt"), strict=True)
    )


def test_every_id_is_the_verse_that_paratext_maps_it_to(mirror):
    ids = [id for split in SPLITS for id in taxi_labels(split)]
    assert len(ids) == 1_077
    for id in ids:
        english = VerseRef(ALL_BOOK_IDS[int(id[:2]) - 1], int(id[2:5]), int(id[5:]), ENGLISH_VERSIFICATION)
        assert taxi_reference(id) == str(english.to_versification(ORIGINAL_VERSIFICATION))


def test_haitian_has_the_papers_splits_and_topics(cli, mirror):
    command = ["taxi", "project", "--bible", mirror / "ebible/hatbsa.txt", "--out", "hat"]
    assert "1,077 of 1,077 verses: 860 train, 106 dev, 111 test" in cli(*command).out
    found, bible = tables("hat"), haitian(mirror)
    verses = [verse for split in SPLITS for verse in found[split]]
    assert Counter(verse.topic for verse in verses) == {
        "Recommendation": 281, "Faith": 260, "Description": 184, "Sin": 153, "Grace": 140, "Violence": 59,
    }  # fmt: skip
    assert found["test"][0] == ("55002024", "Recommendation", clean(bible["2TI 2:24"]))
    learnt = set(read_benchmark(Path("hat"), "utf-8").bible())
    assert len(learnt) > 29_000 and learnt.isdisjoint(one.text for one in found["dev"] + found["test"])
    assert "already holds this" in cli(*command).err
    assert "other data" in cli.refusal("taxi", "project", "--lang", "acf", "--out", "hat")


@pytest.mark.parametrize("form", ["pbc", "usfm"])
def test_each_format_gives_the_same_verses(cli, mirror, tmp_path, form):
    labels = dict(sorted(label for split in SPLITS for label in taxi_labels(split).items()))
    lines = [f"{id}\tVèsè {id}" for id in labels]
    if form == "usfm":
        lines, last = [], "00000"
        for id in labels:
            lines += [f"\\id {ALL_BOOK_IDS[int(id[:2]) - 1]}"] * (id[:2] != last[:2])
            lines += [f"\\c {int(id[2:5])}", "\\p"] * (id[:5] != last[:5]) + [f"\\v {int(id[5:])} Vèsè {id}"]
            last = id
    cli("taxi", "project", "--bible", write(tmp_path / "bible.txt", lines), "--out", "own")
    verses = sorted(verse for split in tables("own").values() for verse in split)
    assert verses == [(id, topic, f"Vèsè {id}") for id, topic in labels.items()]


@pytest.mark.parametrize("kept", [899, 900])
def test_the_900_verse_rule(cli, mirror, tmp_path, kept):
    bible = haitian(mirror) | {
        taxi_reference(id): "." * (int(id) % 4) for id in list(taxi_labels("train"))[: 1_077 - kept]
    }
    result = cli.run(
        "taxi", "project", "--bible", write(tmp_path / "bible.txt", bible.values()), "--out", "own"
    )
    assert f"{1_077 - kept} missing" in result.out
    assert (result.status == 0) == Path("own").exists() == (kept == 900)
    assert ("has 899 of the 1,077" in result.err and "fewer than 900" in result.err) == (kept == 899)


@given(st.lists(st.tuples(st.sampled_from(["", RANGE, "text", "text"]), st.sampled_from([*SPLITS, None]))))
def test_each_label_is_kept_or_counted_and_held_out_text_stays_out(rows):
    references = [f"JHN 1:{number}" for number in range(1, len(rows) + 1)]
    bible = [f"text {place}" if line == "text" else line for place, (line, _) in enumerate(rows)]
    labels = {
        split: {str(43001001 + place): "Sin" for place, row in enumerate(rows) if row[1] == split}
        for split in SPLITS
    }
    benchmark, problems = project(bible, references, labels, None)

    def text_of(place):
        return next((line for line in reversed(bible[: place + 1]) if line != RANGE), "")

    kept = [verse for verses in benchmark.splits.values() for verse in verses]
    assert all(verse.text == text_of(int(verse.id) - 43001001) != "" for verse in kept)
    assert len({verse.text for verse in kept}) == len(kept)
    accounted = (
        [taxi_reference(one.id) for one in kept] + problems["missing"] + problems["merged_with_labelled"]
    )
    assert sorted(accounted) == sorted(taxi_reference(id) for split in SPLITS for id in labels[split])
    held_out = {text_of(place) for place, row in enumerate(rows) if row[1] in ("dev", "test")}
    assert held_out.isdisjoint(benchmark.bible())


def test_a_merged_verse_keeps_its_range_unless_that_has_another_label():
    bible = ["ab", RANGE, "cd", RANGE, "", "Ab!", "gh", RANGE]
    ids = {"train": [3, 5], "test": [2, 4]}
    labels = {split: {str(43001000 + n): "Sin" for n in numbers} for split, numbers in ids.items()}
    benchmark, problems = project(bible, [f"JHN 1:{n}" for n in range(1, 9)], labels, "hat")
    assert benchmark == Benchmark(
        "hat", {"train": [], "test": [("43001002", "Sin", "ab")]}, {"JHN 1:7+JHN 1:8": "gh"}
    )
    assert problems == {
        "missing": ["JHN 1:5"],
        "merged": ["JHN 1:2"],
        "merged_with_labelled": ["JHN 1:3", "JHN 1:4"],
    }


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_table_as_a_spreadsheet_saves_it(tmp_path, separator, order):
    rows = [("id", "label", "verse"), *((id, topic.upper(), text) for id, topic, text in VERSES)]
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows(
        [["Taxi1500, 2024"], [], *([*(row[place] for place in order), ""] for row in rows), ["", ""]]
    )
    (tmp_path / "train.tsv").write_bytes(saved.getvalue().encode("utf-8-sig"))
    assert read_verses(tmp_path / "train.tsv", "utf-8") == VERSES


def test_a_saved_table_with_an_error_cell_and_a_line_typed_in(tmp_path, caplog):
    lines = ['1\tSin\t"Li di: ""wi"""', "2\tSin\t#N/A", '3\tSin\tLi di: "non"']
    verses = read_verses(write(tmp_path / "train.tsv", lines), "utf-8")
    assert [verse.text for verse in verses] == ['Li di: "wi"', 'Li di: "non"']
    assert "1 verse(s) with no text" in caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["43001001\tFath\tKwè", "43001002\tSin\tPeche"], "line 1: expected"),
        (["43001001\tSin\tPeche", "the rest of it"], "line 2: expected"),
        (["43001001,Sin,Peche, se sa"], "line 1: expected"),
        (['43001001,Sin,"Peche'], "quotation mark"),
        (["43001001\tSin\tPeche\t", "43001002\tSin\t\task Marie"], "line 2: its text is in another column"),
        (["id\tlabel\ttext"], "has no lines"),
        ([f"{number}\tSin\tPeche" for number in range(10_001)], "over the limit"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, lines, message):
    with pytest.raises(CreoleMTError, match=message):
        read_verses(write(tmp_path / "train.tsv", lines), "utf-8")


@given(st.lists(st.text("ab \"',;|=-", min_size=1).map(lambda text: clean(f"{text}c")), min_size=1))
def test_what_is_written_is_read_back(tmp_path_factory, texts):
    splits = {
        split: [Verse(f"{book}{n:06}", TOPICS[n % 6], text) for n, text in enumerate(texts)]
        for book, split in enumerate(SPLITS, 43)
    }
    benchmark, folder = Benchmark("hat", splits, {"JHN 1:1": texts[0]}), tmp_path_factory.mktemp("taxi")
    write_benchmark(folder, benchmark, {})
    assert read_benchmark(folder, "utf-8") == benchmark
    assert not any(line.split("\t")[2].startswith(("=", "-")) for line in lines_of(folder / "test.tsv"))


@given(st.lists(st.sampled_from(["43001001", "Sin", "a", "²", "\0", *'\t,;"\n\r '])).map("".join))
def test_any_table_gives_verses_or_a_message(tmp_path, content):
    with suppress(CreoleMTError):
        verses = read_verses(write(tmp_path / "train.tsv", [content]), "utf-8")
        assert verses and all(verse.text and verse.topic == "Sin" for verse in verses)


def test_the_recipe_comes_near_the_figure_for_untuned_ngrams(recipe, one_process, script, mirror):
    report = json.loads(recipe("recipes/taxi1500/run.toml", "ht", "gul", "--classifier=ngrams", "--json").out)
    assert [result["test"] for result in report["results"]] == ["data/taxi1500/hat", "data/taxi1500/gul"]
    assert 0.53 < report["macro_f1"] < 0.7
    options = ["--zero-shot", "--classifier", "ngrams", "--seeds", 1]
    assert "trained on data/taxi1500/eng" in script("recipes/taxi1500/run.sh", "hat", *options).stdout
