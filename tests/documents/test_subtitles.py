import pysubs2
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from translators import copy, hostile, read, shout, translate_text

SRT = """1
00:00:01,000 --> 00:00:03,000 X1:10 X2:20
{\\an8}<i>The king comes
to the city.</i>

2
00:00:04,000 --> 00:00:06,500
- Who is <b>there</b>?
- We sell bread.

3
00:00:07,000 --> 00:00:08,000
1984

4
01:00:09,000 --> 01:00:10,000
Yes.
"""
VTT = """WEBVTT - A film
Language: ht

STYLE
::cue { color: red }

NOTE Keep this
note as it is

opening
00:01.000 --> 00:03.000 align:start line:0
<v Anne>Salt &amp; bread
<v Paul>We <c.loud>sell</c> it.

00:00:04.000 --> 00:00:06.500
The king comes
to the city.
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.vtt", VTT)])
def test_a_copying_model_changes_no_byte(name, text, line_end):
    text = "\ufeff" + text.replace("\n", line_end)
    assert translate_text(name, text, copy) == text


def test_lines_are_joined_and_speakers_kept_apart():
    assert read("a.srt", SRT).segments == [
        "The king comes to the city.",
        "Who is <g1>there</g1>?",
        "We sell bread.",
        "Yes.",
    ]
    assert read("a.vtt", VTT).segments == [
        "Salt & bread",
        "We <g1>sell</g1> it.",
        "The king comes to the city.",
    ]
    cue = "1\n00:00:01,000 --> 00:00:02,000\n"
    assert read("a.srt", cue + "<i>- Hi. - Who is\nthere?</i>").segments == ["Hi.", "Who is there?"]
    assert read("a.srt", cue + "Wait. - he said - no").segments == ["Wait. - he said - no"]


def test_only_text_changes():
    assert translate_text("a.srt", SRT, shout).lower() == SRT.lower()
    output = translate_text("a.vtt", VTT.replace(": ht", ": en"), shout)
    assert output.lower() == VTT.lower()
    assert (
        "note as it is\n\nopening" in output and "<v Anne>SALT &amp; BREAD\n<v Paul>WE <c.loud>SELL" in output
    )


def test_a_long_translation_is_wrapped_unless_two_people_speak():
    long = "Wa a ap vini nan vil la demen maten ak tout moun li yo."
    cues = pysubs2.SSAFile.from_string(translate_text("a.srt", SRT, lambda _: long))
    wrapped = "Wa a ap vini nan vil la demen\nmaten ak tout moun li yo."
    assert [cue.plaintext for cue in cues] == [wrapped, f"- {long}\n- {long}", "1984", wrapped]


@pytest.mark.parametrize("gap", ["\n", "\n\n\n", "\n \n"])
def test_untidy_blank_lines_are_read(gap):
    assert read("a.srt", SRT.replace("\n\n", gap)).cues == read("a.srt", SRT).cues


def test_times_are_those_that_pysubs2_reads():
    expected = [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(SRT)]
    assert [cue[:2] for cue in read("a.srt", SRT).cues] == expected
    assert [cue[:2] for cue in read("a.vtt", VTT).cues] == expected[:2]


@given(st.integers(0, 10**6))
def test_a_hostile_model_changes_no_cue(seed):
    def srt(text):
        cues = pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True)
        return [
            (cue.start, cue.end, cue.text.count("<i>"), cue.text.count("<b>"), cue.text.count("{"))
            for cue in cues
        ]

    def vtt(text):
        return [
            (cue.identifier, cue.start, cue.end, cue.raw_text.count("<")) for cue in webvtt.from_string(text)
        ]

    output = translate_text("a.srt", SRT, hostile(seed))
    assert srt(output) == srt(SRT) and output.count("\n\n") == 3 and "<script" not in output
    assert vtt(translate_text("a.vtt", VTT, hostile(seed))) == vtt(VTT)
