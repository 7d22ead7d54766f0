import hashlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import lines_of, write

from creole_mt.data import published, verses
from creole_mt.data.bible import RANGE, align
from creole_mt.data.corpus import Corpus, PreparedPair
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")


def aligned(src, tgt, held_out=None, chapter="MAT 1"):
    prepared = PreparedPair(PAIR, [])
    align(prepared, [f"{chapter}:{n + 1}" for n in range(len(src))], src, tgt, held_out or {})
    return prepared


def texts(prepared, split="train"):
    return [(example.src, example.tgt) for example in prepared.splits[split]]


def test_a_range_takes_all_its_verses_from_the_other_side():
    prepared = aligned(["A", "B", "C", "D"], ["ab", RANGE, "", "d"])
    assert texts(prepared) == [("A B", "ab"), ("D", "d")]
    assert +prepared.dropped == {"verse missing from one Bible": 1}


def test_overlapping_ranges_join():
    assert texts(aligned(["AB", RANGE, "C"], ["a", "bc", RANGE])) == [("AB C", "a bc")]


def test_a_range_with_a_held_out_verse_is_never_in_training():
    prepared = aligned(["A", "B", "C"], ["ab", RANGE, "c"], {"MAT 1:2": "test"})
    assert texts(prepared) == [("C", "c")]
    assert prepared.dropped["verse merged with one of another split"] == 2


def test_held_out_text_is_dropped_from_training_even_if_the_other_bible_lacks_the_verse():
    prepared = aligned(
        ["Amèn.", "X", "", "Y", "Z"], ["a", "b", "Go!", "go", "z"], {"MAT 1:1": "dev", "MAT 1:3": "test"}
    )
    assert texts(prepared) == [("X", "b"), ("Z", "z")]
    assert texts(aligned(["Amèn.", "amèn"], ["a", "b"], {"MAT 1:1": "dev"})) == []


@given(
    st.lists(st.tuples(*[st.sampled_from(["own", "own", "merged", "missing"])] * 2), min_size=1, max_size=12)
)
def test_both_sides_of_a_pair_always_cover_the_same_verses(kinds):
    def bible(side):
        lines, head = [], None
        for number, kind in enumerate(row[side] for row in kinds):
            if kind == "merged" and head is not None:
                lines[head] += f" v{number}"
                lines.append(RANGE)
            else:
                head = None if kind == "missing" else number
                lines.append("" if kind == "missing" else f"v{number}")
        return lines

    src, tgt = bible(0), bible(1)
    prepared = aligned(src, tgt)
    assert all(one == other for one, other in texts(prepared))
    kept = sum(len(example.id.split("+")) for example in prepared.splits["train"])
    assert kept + prepared.dropped.total() == sum(bool(a or b) for a, b in zip(src, tgt, strict=True))


@pytest.mark.parametrize("count", [3, 9, 30])
@pytest.mark.parametrize("title", ["A psalm of David", ""])
def test_a_psalm_numbered_from_its_title_in_one_bible_is_left_out(count, title):
    rng = random.Random(count)
    psalm = [f"verse{n} " + "x" * rng.randint(20, 150) for n in range(count)]
    prepared = aligned([title, *psalm], [*psalm, ""], chapter="PSA 3")
    assert texts(prepared) == [] and "PSA 3" in prepared.notes[0]
    assert len(texts(aligned([title, *psalm], ["", *psalm], chapter="PSA 3"))) == count


def test_a_short_passage_is_kept_or_said_to_be_too_short_to_check():
    chapter = [f"verse {n}" for n in range(20)]
    passage = [*chapter[:4], *[""] * 16]
    assert len(texts(aligned(passage, chapter, chapter="LUK 11"))) == 4
    prepared = aligned(passage, chapter, chapter="PSA 51")
    assert not texts(prepared) and "too few to check their numbering: PSA 51" in prepared.notes[0]


def test_lengths_tell_a_missing_last_verse_from_a_shift():
    rng = random.Random(0)
    psalm = [f"verse{n} " + "x" * rng.randint(20, 150) for n in range(20)]
    assert len(texts(aligned([*psalm[:-1], ""], psalm))) == 19
    assert texts(aligned(["Title", *psalm[:-1]], psalm)) == []


def test_the_held_out_verses_are_fixed_and_include_taxi1500s(mirror):
    references = verses.verse_list()
    held_out = verses.held_out_verses(references)
    books = list(dict.fromkeys(verse[:3] for verse in references))
    ids = {}
    for verse, split in held_out.items():
        chapter, number = map(int, verse[4:].split(":"))
        ids[f"{books.index(verse[:3]) + 1}{chapter:03}{number:03}"] = split
    assert all("40" <= verse[:2] <= "66" for verse in ids)
    for split, size in (("dev", 1_000), ("test", 2_000)):
        assert list(ids.values()).count(split) == size
        assert {ids[row.split()[0]] for row in lines_of(mirror / f"taxi1500/labels_{split}.tsv")} == {split}
    # Scores are comparable between releases only while this holds.
    assert hashlib.sha256(repr(sorted(held_out.items())).encode()).hexdigest()[:16] == "6535f9b31f8bdbbd"


def test_no_language_trains_on_another_languages_held_out_verses(cli, mirror, tmp_path):
    out = cli("prepare", "--pair", "hat-eng", "--pair", "mkn-eng", "--out", "bibles").out
    assert "hat-eng: kept 28,078 train, 1,000 dev, 2,000 test" in out and "CC BY-ND 4.0" in out
    corpus = Corpus(tmp_path / "bibles")
    held_out_text = {
        line for p in corpus.pairs for s in ("dev", "test") for side in corpus.read(s, p) for line in side
    }
    held_out = verses.held_out_verses(verses.verse_list())
    for pair in corpus.pairs:
        assert len(corpus.training_verses(pair)) > 6_000
        assert corpus.training_verses(pair).isdisjoint(held_out)
        assert all(held_out_text.isdisjoint(side) for side in corpus.read("train", pair))


def test_a_real_bible_with_unmapped_psalm_titles_is_never_paired_off_by_one(mirror, tmp_path):
    references, english = verses.verse_list(), lines_of(mirror / "ebible/engwebp.txt")
    shifted = []
    for psalm in range(1, 151):
        first = references.index(f"PSA {psalm}:1")
        end = references.index(f"PSA {psalm + 1}:1" if psalm < 150 else "PRO 1:1")
        if not english[first].strip():
            shifted.append(f"PSA {psalm}")
            english[first:end] = sorted(english[first:end], key=lambda line: not line.strip())
    prepared = published.read_bibles(PAIR, tgt_file=write(tmp_path / "english.txt", english))
    assert len(shifted) > 50
    kept = {example.id.split(":")[0] for example in prepared.splits["train"]}
    assert kept.isdisjoint(shifted) and {"PSA 1", "PSA 119"} <= kept


def test_a_language_without_an_open_bible_is_told_about_own_files(cli):
    message = cli.refusal("prepare", "--pair", "jam-eng", "--out", "corpus")
    assert "jam" in message and "--src-file" in message
