from pathlib import Path

import polib
import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from translators import shout, translate_file

from creole_mt.data.document_pairs import group_by_time
from creole_mt.documents.subtitles import Cue

RICE = ("Nou vann diri.", "We sell rice.")


def prepare(pair, *options):
    return ["prepare", "--pair", pair, "--dev-size", 0, "--test-size", 0, "--out", pair, *options]


def pairs(pair):
    sides = (Path(pair, f"train.{pair}.{code}").read_text("utf-8").splitlines() for code in pair.split("-"))
    return list(zip(*sides, strict=True))


def write_po(**metadata):
    catalogue = polib.POFile()
    catalogue.metadata = metadata
    catalogue.append(polib.POEntry(msgid=RICE[1], msgstr=RICE[0]))
    catalogue.append(polib.POEntry(msgid="A draft", msgstr="Yon bouyon", flags=["fuzzy"]))
    catalogue.append(polib.POEntry(msgid="Not yet"))
    catalogue.append(
        polib.POEntry(
            msgid="a child", msgid_plural="children", msgstr_plural={0: "yon timoun", 1: "timoun yo"}
        )
    )
    catalogue.save("a.po")


def test_po_gives_its_finished_entries_in_either_direction(cli):
    write_po(Language="ht_HT")
    result = cli(*prepare("hat-eng", "--table", "a.po"))
    assert pairs("hat-eng") == [RICE, ("yon timoun", "a child"), ("timoun yo", "children")]
    assert (
        "1: fuzzy or needing review" in result.out + result.err
        and "1: untranslated" in result.out + result.err
    )
    cli(*prepare("eng-hat", "--table", "a.po"))
    assert pairs("eng-hat") == [pair[::-1] for pair in pairs("hat-eng")]


@pytest.mark.parametrize(
    ("pair", "metadata"), [("hat-eng", {}), ("hat-eng", {"Language": "fr"}), ("hat-fra", {"Language": "ht"})]
)
def test_an_unclear_direction_must_be_given(cli, pair, metadata):
    write_po(**metadata)
    assert "--src-column msgid or --src-column msgstr" in cli.refusal(*prepare(pair, "--table", "a.po"))
    cli(*prepare(pair, "--table", "a.po", "--src-column", "msgstr"))
    assert pairs(pair)[0] == RICE


@pytest.mark.parametrize(
    ("head", "unit", "tag"),
    [
        (
            'version="1.2"><file source-language="en-US" target-language="ht">',
            "<trans-unit>{}</trans-unit>",
            "g",
        ),
        ('version="2.0" srcLang="en" trgLang="ht"><file>', "<unit><segment>{}</segment></unit>", "pc"),
    ],
)
def test_xliff_leaves_out_machine_output(cli, head, unit, tag):
    done = unit.format(f"<source>We <{tag}>sell</{tag}> rice.</source><target>Nou<ph/>vann diri.</target>")
    Path("a.xlf").write_text(f"<xliff {head}{done}{unit.format('<source>Not yet</source>')}</file></xliff>")
    translate_file("a.xlf", shout)
    result = cli(*prepare("hat-eng", "--table", "out.xlf"))
    assert pairs("hat-eng") == [RICE] and "1: fuzzy or needing review" in result.out + result.err


def write_cues(name, cues, shift=0):
    subtitles = pysubs2.SSAFile()
    subtitles.events = [pysubs2.SSAEvent(start + shift, end + shift, text) for start, end, text in cues]
    subtitles.save(name)


HAITIAN = [
    (0, 2000, r"{\i1}Nou vann\Ndiri.{\i0}"), (3000, 5000, "Wa a rive"), (5000, 7000, "nan vil la."),
    (9000, 10_000, "Mizik"), (12_000, 14_000, r"- Ki moun?\N- Se mwen."),
]  # fmt: skip
ENGLISH = [
    (100, 2100, "We sell rice."),
    (3000, 7100, "The king reached the city."),
    (12_000, 14_000, "Who? It is me."),
]


def test_subtitles_are_paired_by_time(cli):
    write_cues("a.srt", HAITIAN)
    write_cues("b.vtt", ENGLISH)
    result = cli(*prepare("hat-eng", "--src-file", "a.srt", "--tgt-file", "b.vtt"))
    assert pairs("hat-eng") == [
        RICE, ("Wa a rive nan vil la.", "The king reached the city."),
        ("Ki moun? Se mwen.", "Who? It is me."),
    ]  # fmt: skip
    assert "1: cue with no partner in time" in result.out + result.err


def test_subtitles_that_cannot_be_paired_are_refused(cli):
    write_cues("a.srt", HAITIAN)
    write_cues("b.srt", ENGLISH, shift=1800)
    Path("b.txt").write_text("We sell rice.\n")
    assert "Synchronise" in cli.refusal(*prepare("hat-eng", "--src-file", "a.srt", "--tgt-file", "b.srt"))
    assert "both be subtitles" in cli.refusal(
        *prepare("hat-eng", "--src-file", "a.srt", "--tgt-file", "b.txt")
    )
    assert "(SRT, .srt)" in cli.refusal(*prepare("hat-eng", "--table", "a.srt"))


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(1000, 5000), st.integers(-200, 200), st.booleans()))
)
def test_cues_that_are_nearly_in_step_find_their_partners(timings):
    left, right, expected, end = [], [], [], 0
    for number, (gap, length, jitter, in_both) in enumerate(timings):
        start, end = end + gap, end + gap + length
        left.append(Cue(start, end, str(number)))
        right += [Cue(start + jitter, end + jitter, str(number))] * in_both
        expected.append(([left[-1]], right[-1:] * in_both))
    assert list(group_by_time(left, right)) == expected
