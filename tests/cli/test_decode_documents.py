import json
import logging
from pathlib import Path

import docx
import polib
import pysubs2
import pytest
from toys import word_for_word, write

from creole_mt import CreoleMTError, Translator
from creole_mt.documents import translating
from creole_mt.documents.formats import open_document
from creole_mt.utils.languages import Pair

SOURCES, _ = word_for_word(3)
CUE = ["1", "00:00:01,000 --> 00:00:03,000", SOURCES[0]]


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


@pytest.fixture(scope="module")
def expected(translator):
    return translator.translate(SOURCES, split_sentences=True)


def test_a_word_file_gets_the_models_translations(cli, trained, expected):
    document = docx.Document()
    document.add_heading(SOURCES[0])
    document.add_paragraph().add_run(SOURCES[1]).bold = True
    document.save("a.docx")
    cli("decode", "--model", trained, "--input", "a.docx", "--output", "b.docx")
    heading, paragraph = docx.Document("b.docx").paragraphs
    assert [heading.text, paragraph.text] == expected[:2]
    assert heading.style.name == "Heading 1" and paragraph.runs[0].bold


def test_subtitles_in_another_encoding_go_to_standard_output(cli, trained, expected):
    Path("a.srt").write_text("\n".join(CUE), "utf-16")
    assert "--encoding" in cli.refusal("decode", "--model", "absent", "--input", "a.srt")
    out = cli("decode", "--model", trained, "--input", "a.srt", "--encoding", "utf-16").out
    (cue,) = pysubs2.SSAFile.from_string(out)
    assert (cue.start, cue.end, cue.plaintext.replace("\n", " ")) == (1000, 3000, expected[0])


def test_python_gets_a_result_and_a_warning(translator, expected, caplog):
    write(Path("a.md"), ["---", "a: b", "---", f"# {SOURCES[0]}", "", f"- {SOURCES[0]}"])
    result = translator.translate_document("a.md", "b.md")
    assert (result.src, result.segments, result.untranslated) == ("hat", 2, {"block(s) of front matter": 1})
    assert Path("b.md").read_text("utf-8").endswith(f"# {expected[0]}\n\n- {expected[0]}\n")
    assert "left untranslated: 1 block(s) of front matter" in caplog.text
    with pytest.raises(CreoleMTError, match=r"`output` must end in \.md"):
        translator.translate_document("a.md", "b.html")


def test_a_catalogue_chooses_its_direction(translator):
    directions = [Pair("hat", "eng"), Pair("eng", "hat")]

    def direction(src, tgt):
        return next(pair for pair in directions if src in (None, pair.src) and tgt in (None, pair.tgt))

    write(Path("a.po"), ['msgid ""', 'msgstr "Language: ht\\n"', "", f'msgid "{SOURCES[0]}"', 'msgstr ""'])
    assert translating.choose_direction(open_document(Path("a.po")), None, None, direction) == ("eng", "hat")
    translator.translate_document("a.po", "b.po", "hat", "eng")
    assert polib.pofile("b.po").metadata["Language"] == "en"


def test_segments_go_in_blocks_and_each_only_once(monkeypatch, caplog):
    monkeypatch.setattr(translating, "BLOCK_SEGMENTS", 2)
    caplog.set_level(logging.INFO)
    Path("a.json").write_text(json.dumps(list("abacde")))
    blocks = []

    def translate(block):
        blocks.append(block)
        return [segment.upper() for segment in block]

    translating.translate_document(
        open_document(Path("a.json")), Path("b.json"), Pair("hat", "eng"), translate
    )
    assert blocks == [["a", "b"], ["c", "d"], ["e"]] and "Translated 40%." in caplog.text
    assert json.loads(Path("b.json").read_text()) == list("ABACDE")


def test_json_is_a_table_only_where_it_reads_as_one(cli, trained, expected):
    def decode(*objects, indent=None):
        write(Path("a.json"), [json.dumps(one, indent=indent) for one in objects])
        return cli("decode", "--model", trained, "--input", "a.json").out

    row, filled = {"hat": SOURCES[0]}, {"hat": SOURCES[0], "eng": expected[0]}
    assert list(map(json.loads, decode(row, row).splitlines())) == [filled, filled]
    assert json.loads(decode(row)) == filled
    assert json.loads(decode(row, indent=1)) == {"hat": expected[0]}
    assert json.loads(decode({"hat": {"a": SOURCES[0]}})) == {"hat": {"a": expected[0]}}
    assert json.loads(decode({"title": SOURCES[0]})) == {"title": expected[0]}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("decode --input a.pdf", "the PDF format"),
        ("decode --input a.srt --output b.vtt", "--output must end in .srt"),
        ("decode --input a.txt --output b.docx", "named like a document (Word)"),
        ("decode --input a.srt --nbest 5", "--nbest cannot go with a.srt"),
        ("decode --input a.srt --format jsonl", "--format cannot go with a.srt"),
        ("decode --input a.srt --column 1", "--column cannot go with a.srt"),
        ("decode --table a.srt", "(SRT, .srt), and this option takes a table"),
        ("decode --input a.docx --output b.docx", "cannot be read as a Word document"),
        ("paraphrase --input a.srt", "(SRT, .srt)"),
        ("paraphrase --input a.docx", "(Word, .docx)"),
        ("score --hyp a.srt --ref a.txt", "(SRT, .srt)"),
        ("score --hyp a.txt --ref a.pdf", "(PDF, .pdf)"),
    ],
)
def test_refusals_come_before_the_model_loads(cli, command, message):
    for suffix in ("srt", "txt", "pdf", "docx"):
        write(Path(f"a.{suffix}"), CUE)
    model = [] if command.startswith("score") else ["--model", "absent"]
    assert message in cli.refusal(*command.split(), *model)
    assert not list(Path().glob("*b.*"))


def test_a_corpus_file_is_not_taken_for_a_document(cli):
    write(Path("test.tex-eng.tex"), SOURCES)
    assert "100.0" in cli("score", "--hyp", "test.tex-eng.tex", "--ref", "test.tex-eng.tex").out
