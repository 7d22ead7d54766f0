"""USFM, Paratext and PBC."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import TINY, lines_of

from creole_mt import CreoleMTError
from creole_mt.data import verses
from creole_mt.data.bible import RANGE, UNDRAFTED, align
from creole_mt.data.corpus import Corpus, PreparedPair
from creole_mt.data.own_bible import read_own_bible
from creole_mt.data.pbc import read_pbc
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

REFERENCES = [f"{chapter}:{verse}" for chapter in ("PSA 3", "JON 2", "MAT 1") for verse in range(1, 10)]
MATTHEW = r"""\id MAT Notes
\h Matye
\mt1 Bon Nouvèl
\ip An introduction.
\c 1
\s1 A heading
\r (Luke 3:23)
\p
\v 1 Youn\f + \fr 1:1 \ft A footnote.\f*, \w de|lemma="x"\w* \x - \xo 1:1 \xt Gen 1:1\x*
\nd twa\nd* \f + \ft n\f*.
\q1 Kat
\q2 senk~sis.\fig A picture|src="a.png" ref="1:1"\fig*
\d A title in mid-chapter
\s1 A heading with no paragraph after it
\v 2-3 \wj Sèt\wj* \rq Isa 1:1\rq*
\p
\v 4a Uit
\v 4b nèf.
\v 5 Once.
\v 5 Twice.
\v 6 \va 7\va* \zaln-s |x-strong="G1"\*\w Dis|x-n="1"\w*\zaln-e\*\ef + A study note\ef*.
\v 7
\v 99 Past the end.
"""


def read(content, name="book.txt", versification=None, references=REFERENCES):
    if content is not None:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content.encode())
    prepared = PreparedPair(Pair("hat", "eng"), [])
    lines = read_own_bible(Path(name), references, prepared, "src", "utf-8", versification)
    found = zip(references, lines, strict=True)
    return {verse: line for verse, line in found if line not in ("", UNDRAFTED)}, prepared


@pytest.mark.parametrize(
    "content", [MATTHEW, "\ufeff\r\n" + MATTHEW.replace("\n", "\r\n").replace("MAT", "mat")]
)
def test_only_verse_text_is_read_and_what_has_no_place_is_counted(content):
    found, prepared = read(content)
    assert found == {
        "MAT 1:1": "Youn, de twa. Kat senk sis.",
        "MAT 1:2": "Sèt",
        "MAT 1:3": RANGE,
        "MAT 1:4": "Uit nèf.",
        "MAT 1:6": "Dis.",
    }
    assert [(row.id, row.src) for row in prepared.dropped_examples] == [
        ("MAT 1:5", "Once."), ("MAT 1:5", "Twice."), ("MAT 1:99", "Past the end."),
    ]  # fmt: skip
    assert "MAT 1:99" in prepared.notes[0] and "--versification" in prepared.notes[0]


def test_numbering_is_mapped_by_the_option_else_the_project_else_as_english(tmp_path):
    books = "\\id PSA\n\\c 3\n\\d Title\n\\q1\n\\v 1 a\n\\id JON\n\\c 1\n\\p\n\\v 17 b\n\\c 2\n\\p\n\\v 1 c\n"
    english, original = {"PSA 3:2": "a", "JON 2:1": "b", "JON 2:2": "c"}, {"PSA 3:1": "a", "JON 2:1": "c"}
    assert read(books, "project/all.SFM")[0] == english == read(None, "project")[0]
    (tmp_path / "project/Settings.xml").write_text(
        "<ScriptureText><Versification>1</Versification></ScriptureText>"
    )
    assert read(None, "project")[0] == original
    assert read(None, "project", "english")[0] == english
    shutil.copy("project/all.SFM", "project/copy.usfm")
    with pytest.raises(CreoleMTError, match="PSA is in both"):
        read(None, "project")


@pytest.mark.parametrize(
    "body",
    [
        '\\v 1\n\\zaln-s |x-strong="H1" x-lemma="a"\n\\w Youn|x-n="1"\\w*\n\\zaln-e\\*, de\n\\v 2 Twa',
        '\\v 1 \\k-s | x-tw="rc://*/tw"\nYoun\n\\k-e\\*, \\qt-s |Pilat\\*de\\qt-e\\*\n\\v 2 Twa',
        "\\v 1 Youn\\fm \\f + \\ft A note.\\f*, de\n\\v 2 Twa",
        "\\v1 Youn, de\n\\v2 Twa\n\\v 3\n\\q1 ...\n\\q2 …",
        "\\v 1 Youn, \\wj de\n\\v 2 Twa\n\\s1 A heading\\f + \\ft Its note\n\\p",
    ],
)
def test_untidy_markup_gives_the_clean_verses(body):
    found, prepared = read("\\id MAT\n\\id Bouyon 2\n\\c 1\n\\p\n" + body)
    assert found == {"MAT 1:1": "Youn, de", "MAT 1:2": "Twa"} and not prepared.notes


@pytest.mark.parametrize(
    ("body", "count", "cause"),
    [
        ("\\v 1 Youn\\f + \\ft A note. de", 1, "MAT 1:1: \\f is not closed"),
        ("\\v 1a Youn\\x - \\xt Gen 1:1\\f* de \\v 1b twa", 2, "\\x is not closed"),
        ("\\v 1 Youn \\rq Isa 1:1 de \\v 2 twa", 2, "MAT 1:1, MAT 1:2: \\rq is not closed"),
        ('\\v 1 \\w Youn|lemma="a" de', 1, "attributes would be read as words"),
        ("\\v 1,3 Youn", 1, "number is not like 4"),
        ("\\v 1 ... \\id MAR \\c 1 \\p \\v 1 Youn \\id MAT \\c 1", 1, "MAR is not a known book code"),
    ],
)
def test_a_verse_with_faulty_markup_is_counted_and_its_fault_named(body, count, cause):
    found, prepared = read(f"\\id MAT\n\\c 1\n\\p\n{body}\n\\p\n\\v 4,5 Kat")
    assert found == {"MAT 1:4": "Kat", "MAT 1:5": RANGE} and prepared.dropped.total() == count
    assert cause in prepared.notes[0] and "--versification" not in prepared.notes[0]


@pytest.mark.parametrize(("last", "kept"), [(8, [("Youn", "One")]), (7, []), (9, [])])
def test_undrafted_verses_never_train_but_show_where_a_psalm_ends(last, kept):
    undrafted = "".join(f"\\v {number}\n\\q1 ...\n\\q2 ...\n" for number in range(2, last + 1))
    Path("psalm.sfm").write_text(f"\\id PSA\n\\c 3\n\\q1\n\\v 1 Youn\n{undrafted}")
    prepared = PreparedPair(Pair("hat", "eng"), [])
    lines = read_own_bible(Path("psalm.sfm"), REFERENCES[:9], prepared, "src", "utf-8", None)
    align(prepared, REFERENCES[:9], lines, ["", "One", *["Another"] * 7], {})
    assert [one[1:3] for one in prepared.splits["train"]] == kept


def test_a_back_translation_has_its_parents_versification(caplog):
    def project(name, settings):
        Path(name).mkdir()
        Path(name, "Settings.xml").write_text(f"<ScriptureText>{settings}</ScriptureText>")

    project("back", "<Guid>b</Guid><TranslationInfo>BackTranslation:KRE:a</TranslationInfo>")
    assert read("\\id PSA\n\\c 3\n\\q1\n\\v 1 a", "back/PSA.SFM")[0] == {"PSA 3:2": "a"}
    assert "from the project KRE, which is not beside it" in caplog.text
    project("parent", "<Guid>a</Guid><Versification>1</Versification>")
    assert read(None, "back")[0] == read(None, "back/PSA.SFM")[0] == {"PSA 3:1": "a"}


def test_a_psalm_that_counts_its_title_is_never_read_as_english():
    psalm = "\\id PSA\n\\c 3\n\\q1\n" + "".join(f"\\v {n} text {n}\n" for n in range(1, 10))
    found, prepared = read(psalm)
    assert not found and prepared.dropped.total() == 9 and "--versification" in prepared.notes[0]
    assert read(psalm, versification="original")[0] == {f"PSA 3:{n}": f"text {n}" for n in range(1, 10)}


def test_pbc_keeps_the_spaces_between_korean_words(tmp_path):
    (tmp_path / "kor.txt").write_text("40001001\t물 주세요 .\n", encoding="utf-8")
    assert [verse.text for verse in read_pbc(tmp_path / "kor.txt", "kor", "utf-8")] == ["물 주세요."]


def test_pbc_is_detokenised_and_an_empty_verse_joins_the_one_above():
    lines = [
        "# language_name: x",
        "19003001\tLi di : “ M’ap vini , wi ! ” ak “ Non ” ( Sela )",
        "19003002\t",
        "",
        "40001001 A & b .",
    ]
    found, _ = read("\n".join(lines))
    assert found["PSA 3:2"] == "Li di: “M’ap vini, wi!” ak “Non” (Sela)"
    assert (found["PSA 3:3"], found["MAT 1:1"], len(found)) == (RANGE, "A & b.", 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\\c 1\n\\v 1 a", "does not name its book"),
        ("\\id FRT\n\\p Preface", "no verses"),
        ("40001001\ta\nb", "line 2"),
        ("In the beginning", "not USFM or PBC"),
    ],
)
def test_mistakes_are_named(content, cause):
    with pytest.raises(CreoleMTError, match=cause):
        read(content)


def test_a_missing_library_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "machine.scripture", None)
    with pytest.raises(CreoleMTError, match="pip install sil-machine"):
        read(MATTHEW)


MARKERS = [
    *(f"\\{marker} " for marker in "id c v p s d f f* x ft w w* va tr tc1 esb z".split()),  # noqa: SIM905
    *(
        "MAT",
        "1 ",
        "2",
        "3a",
        "-",
        "999999999",
        "٢",
        ",",
        "\n",
        "\t",
        " ",
        "|",
        "\\",
        "text",
        "40001001",
        "40001002",
    ),
]


@given(
    st.sampled_from(["\\id MAT\n\\c 1\n\\p\n\\v 1 a", "40001001\ta"]),
    st.lists(st.sampled_from(MARKERS), max_size=25),
)
def test_any_markup_gives_clean_verses_or_a_message(start, markers):
    with suppress(CreoleMTError):
        found, _ = read(start + "".join(markers))
        assert all(line == clean(line) for line in found.values())
        assert RANGE not in list(found.values())[:1]


def test_real_usfm_gives_the_verses_that_ebible_took_from_it(mirror):
    references = verses.verse_list()
    english = dict(zip(references, map(clean, lines_of(mirror / "ebible/engwebp.txt")), strict=True))
    found, prepared = read(None, mirror / "formats/usfm", "english", references)
    assert set(found) == {verse for verse in english if english[verse] and verse[:3] in "RUT JON MAL 3JN"}
    assert sum(english[verse] == text for verse, text in found.items()) > 0.95 * len(found)
    assert not prepared.dropped


def test_the_recipe_pairs_a_users_bible_on_the_shared_held_out_verses(recipe, thin_mirror, tmp_path):
    (bible,) = (thin_mirror / "formats/pbc").iterdir()
    briefly = [*TINY, "--max-steps", 1, "--dev-lines", 4]
    recipe("recipes/creolem2m/train.toml", "jam", "eng", "--src-bible", bible, *briefly)
    corpus, pair = Corpus(tmp_path / "data/jam-eng-own"), Pair("jam", "eng")
    held_out = verses.held_out_verses(verses.verse_list())
    for split in ("train", "dev", "test"):
        assert {
            held_out.get(verse, "train") for one in corpus.examples(split, pair) for verse in one.verses
        } == {split}
    assert not any(" ," in line or " ." in line for line in corpus.read("train", pair)[0])
