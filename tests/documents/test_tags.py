import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from translators import TAG, shout

from creole_mt.documents.tags import Markup, TaggedText

KINDS = {"[": Markup.OPEN, "]": Markup.CLOSE, "@": Markup.PLACEHOLDER, "^": Markup.ANCHOR, "|": Markup.BREAK}


def tagged(picture, **options):
    parts = re.split(r"([\[\]@^|])", picture)
    return TaggedText(parts[::2], [KINDS[mark] for mark in parts[1::2]], **options)


@pytest.mark.parametrize(
    ("picture", "segment"),
    [
        ("Drink [clean ]water@.", "Drink <g1>clean</g1> water<x1/>."),
        (" ^[[All of it.]^] ", "All of it."),
        ("[One] and [two [three]]", "<g1>One</g1> and <g2>two <g3>three</g3></g2>"),
        ("1.|First line|second line|", "First line <x1/> second line"),
        ("@ is a command", "<x1/> is a command"),
        ("half] a [pair", "half<x1/> a <x2/>pair"),
        ("[12] @", ""),
    ],
)
def test_segments(picture, segment):
    assert tagged(picture).segment == segment


def test_text_that_looks_like_a_tag_survives():
    paragraph = tagged("Write <g1> or <x1/> in [bold] text")
    assert paragraph.segment == "Write <x1/> or <x2/> in <g1>bold</g1> text"
    assert paragraph.restore(shout(paragraph.segment)) == (
        ["WRITE <g1> OR <x1/> IN ", "BOLD", " TEXT"],
        False,
    )
    assert "".join(paragraph.restore("a b c d e")[0]) == "a <g1> b <x1/> c d e"


def test_preformatted_text_keeps_its_line_ends_and_edges():
    paragraph = tagged(" one\n\n  two\tthree\n", preformatted=True)
    assert paragraph.restore("a<x1/>b <x2/> c") == ([" a\n\n  b\tc\n"], False)


@pytest.mark.parametrize("translation", ["a b c", "a </g1>b<g1> c", "a <g1></g1> b c", "a <g1>b</g1> c<x7/>"])
def test_wrong_tags_are_put_back_by_position(translation):
    assert tagged("one [two] three").restore(translation) == (["a ", "b", " c"], True)


@pytest.mark.parametrize("translation", ["", " \0", "<g1></g1>"])
def test_an_empty_translation_keeps_the_source(translation):
    assert tagged("one [two]").restore(translation)[0] == ["one ", "two", ""]


@given(
    st.text("ab []@^|.", max_size=20),
    st.lists(st.sampled_from(["X", "Y ", " Z", "<g1>", "</g1>", "<x1/>", "<g2>", "</g2>"]), max_size=8),
)
def test_no_translation_loses_a_character_or_empties_a_link(picture, pieces):
    paragraph, translation = tagged(f"a{picture}[b]"), "W" + "".join(pieces)
    texts, _ = paragraph.restore(translation)
    assert len(texts) == len(paragraph.texts) and texts[-2].strip()
    assert re.findall("[W-Z]", "".join(texts)) == re.findall("[W-Z]", TAG.sub("", translation))
