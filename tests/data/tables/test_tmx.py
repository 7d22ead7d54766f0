from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from creole_mt import CreoleMTError
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.tmx import read_tmx

MEMORY = """<?xml version="1.0" encoding="{}"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"><note>Not text</note></header><body>
<tu><prop type="x">Nor this</prop>
  <tuv xml:lang="EN-US"><seg>Press <bpt i="1">&lt;b&gt;</bpt>Save<ept i="1">&lt;/b&gt;</ept>.</seg></tuv>
  <tuv xml:lang="ht-HT"><note>Nor this</note>
    <seg>Peze <hi>Sove</hi><ph>{{1}}<sub>Nor this</sub></ph>.</seg></tuv>
</tu>
<tu><tuv lang="hat"><seg>Koulè<ph>&lt;br/&gt;</ph>a &amp; dlo</seg></tuv>
  <tuv xml:lang="fr"><seg>Non</seg></tuv>
  <tuv xml:lang="en_GB"><seg>Colour</seg></tuv><tuv xml:lang="en-US"><seg>Color</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu>
</body></tmx>"""


def read(content, src="hat", tag=None, encoding="utf-8"):
    Path("m.tmx").write_bytes(content)
    wanted = ColumnSpec(src, "src", "--src-column"), ColumnSpec("eng", "tgt", "--tgt-column", tag)
    return [row.cells for row in read_tmx(Path("m.tmx"), wanted, encoding)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_regional_tags_and_inline_markup(encoding, caplog):
    content = MEMORY.format(encoding).encode(encoding)
    assert read(content) == [["Peze Sove.", "Press Save."], ["Koulè a & dlo", "Colour"], ["", "Alone"]]
    assert "left out 1 second variant" in caplog.text
    assert [cells[1] for cells in read(content, tag="en-us")] == ["Press Save.", "Color", ""]


@pytest.mark.parametrize(
    ("declared", "saved", "given"),
    [
        ("utf-16", "utf-8", "utf-8"),
        ("windows-1252", "utf-8-sig", "utf-8"),
        ("utf-8", "cp1252", "cp1252"),
        ("utf-8", "utf-16", "cp1252"),
        ("utf-16", "utf-16-be", "utf-8"),
    ],
)
def test_a_memory_saved_again_in_another_encoding(declared, saved, given):
    assert read(MEMORY.format(declared).encode(saved), encoding=given)[1][0] == "Koulè a & dlo"


@pytest.mark.parametrize("text", ["a&#x1E;b&#xB;c&#x1f;d", "a&#30;b&#011;c&#31;d", "a\x1eb\vc\x1fd"])
def test_words_control_characters_cost_nothing_wherever_a_block_ends(text):
    memory = MEMORY.format("utf-8").replace("Alone", text * 5_000)
    assert read(memory.encode())[2][1] == "a-b cd" * 5_000


def test_mistakes_are_named():
    content = MEMORY.format("utf-8").encode()
    with pytest.raises(CreoleMTError, match="tags: EN-US, ht-HT, hat, fr"):
        read(content, "jam")
    with pytest.raises(CreoleMTError, match="line 13"):
        read(content[:-3])


@given(
    st.integers(0, len(MEMORY)),
    st.integers(0, 40),
    st.sampled_from(["", "<", "&", "<tu>", "</body>", "<ph/>", "\0"]),
)
def test_a_damaged_memory_gives_text_or_a_message(start, length, insert):
    text = MEMORY.format("utf-8")
    with suppress(CreoleMTError):
        rows = read((text[:start] + insert + text[start + length :]).encode())
        assert any(map(all, rows)) and "\0" not in str(rows)
