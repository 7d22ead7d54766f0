"""Damaged, oversized and misnamed documents."""

import gzip
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import read, shout, translate_text

from creole_mt.documents import reading
from creole_mt.documents.formats import check_output, open_document
from creole_mt.errors import CreoleMTError

CUE = "1\n00:00:01,000 --> 00:00:02,000\nHello\n\n"
UNIT = '<xliff version="1.2"><file><body><trans-unit><source>{}</source></trans-unit></body></file></xliff>'
TYPES = (
    '<Types><Override PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-'
    'officedocument.wordprocessingml.document.main+xml"/></Types>'
)
FAULTS = [
    ("a.srt", CUE + "2\n00:00:03,000 -> 00:00:04,000\nBye\n", "line 5"),
    ("a.srt", CUE + "00:00:03,000 --> 00:0", "broken time code"),
    ("a.srt", "Plain text\n", "no time codes"),
    ("a.vtt", CUE, "does not start with WEBVTT"),
    ("a.vtt", "WEBVTT\n\n00:01.000 -> 00:02.000\nHello\n", "line 3"),
    ("a.po", 'msgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr "cut sh', "line 4"),
    ("a.po", 'msgid "a"\n', "not whole"),
    ("a.json", '{"a": "b",\n}', "line 2"),
    ("a.json", "[" * 100_000, "200 levels"),
    ("a.html", "<p>Hello <a href=" + "<a " * 50_000, "never ends"),
    ("a.html", "<p>Hello<script>", "never ends"),
    ("a.html", "<div>" * 100_000, "200 levels"),
    ("a.html", "<\0p\0>\0", "NUL characters"),
    ("a.md", ">" * 10_000 + " deep", "50 levels"),
    ("a.xlf", UNIT[:60], "cannot be read as XML"),
    ("a.xlf", "", "cannot be read as XML"),
    ("a.xlf", "<html/>", "not <xliff>"),
    ("a.xlf", UNIT.format("<g>" * 100_000), "200 levels"),
    ("a.xlf", '<!DOCTYPE x [<!ENTITY a SYSTEM "other.txt">]>' + UNIT.format("&a;"), "declares XML entities"),
    ("a.docx", "Not an archive", "not a .docx file"),
    ("a.pdf", "%PDF", "the PDF format"),
    ("a.PPTX", "", "the PowerPoint format"),
    ("a.txt", "", "not named like a document"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS, ids=[f"{one[0]} {one[2]}" for one in FAULTS])
def test_a_fault_is_named(name, text, message):
    with pytest.raises(CreoleMTError, match=message):
        read(name, text)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.txt": "text"}, "another kind"),
        ({"[Content_Types].xml": TYPES}, "word/document.xml is missing"),
        ({"[Content_Types].xml": TYPES, "word/document.xml": "<a>"}, "cannot be read as XML"),
        ({"[Content_Types].xml": TYPES, "word/document.xml": "<a>" * 300}, "200 levels"),
        ({"[Content_Types].xml": TYPES, "word/document.xml": 20_000_000}, "over 100 times its size"),
    ],
)
def test_a_word_files_fault_is_named(members, message):
    with zipfile.ZipFile("a.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str) else bytes(content))
    with pytest.raises(CreoleMTError, match=message):
        open_document(Path("a.docx"))


def test_an_external_dtd_is_not_read():
    Path("other.dtd").write_text('<!ENTITY a "from the other file">')
    text = f'<!DOCTYPE xliff SYSTEM "{Path("other.dtd").resolve()}">' + UNIT.format("Hello &a;")
    output = translate_text("a.xlf", text, shout)
    assert "HELLO &a;" in output and "from the other" not in output.lower()


def test_the_size_limit_counts_unpacked_bytes(monkeypatch):
    Path("a.md.gz").write_bytes(gzip.compress(b"word " * 100))
    assert len(open_document(Path("a.md.gz")).segments) == 1
    monkeypatch.setattr(reading, "MAX_TEXT_BYTES", 400)
    with pytest.raises(CreoleMTError, match="limit of 400 bytes"):
        open_document(Path("a.md.gz"))


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("a.srt", "b.vtt", "must end in .srt"),
        ("a.md", "b.txt", ".md or .markdown"),
        ("a.docx", None, "needs an"),
        ("a.md", "a.md", "overwrite"),
    ],
)
def test_an_output_must_fit(name, output, message):
    Path(name).touch()
    with pytest.raises(CreoleMTError, match=message):
        check_output(Path(name), output and Path(output))


SAMPLES = {
    "a.srt": CUE + "2\n00:00:03,000 --> 00:00:04,000\n- <i>One</i>\n- Two\n",
    "a.vtt": "WEBVTT\n\nNOTE a\n\nid\n00:01.000 --> 00:02.000 line:0\n<v A>One &amp; two\n",
    "a.po": '#, x\nmsgctxt "a"\nmsgid "b\\n"\nmsgid_plural "c"\nmsgstr[0] ""\nmsgstr[1] "d"\n#~ msgid "e"\n',
    "a.json": '{"a": ["b \\u00e9", 1], "c": {"d": "e"}}',
    "a.html": '<![CDATA[a]]><p title=a lang="en">b <b>c</b><!-- d --><br/><script>e</script>&amp;',
    "a.md": '> a **b** [c](d "e")  \n> ![f][g] <b title="h">i</b>\n\n|a|\n|-|\n|b|\n\n[g]: h "i"\n',
    "a.xlf": UNIT.format('a <g id="1">b</g><x id="2"/>'),
}


@settings(max_examples=25)
@given(st.integers(0, 100), st.integers(0, 8), st.sampled_from(["", *'\n\r"<>\\[#- 1\xa0']))
def test_damage_never_crashes_a_reader(start, length, inserted):
    for name, text in SAMPLES.items():
        Path(name).with_stem("out").unlink(missing_ok=True)
        try:
            translate_text(name, text[:start] + inserted + text[start + length :], shout)
        except CreoleMTError:
            assert not Path(name).with_stem("out").exists()
