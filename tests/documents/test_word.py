import io
import zipfile
from pathlib import Path

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from lxml import etree
from PIL import Image
from translators import copy, hostile, shout, translate_file

from creole_mt.documents.formats import open_document

NAMESPACES = nsdecls("w", "r") + ' xmlns:v="urn:schemas-microsoft-com:vml"'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{result}{end}"


PARAGRAPHS = [
    run("Dri") + '<w:proofErr w:type="spellStart"/>' + run("nk ", '<w:lang w:val="en-US"/>')
    + run("clean", "<w:b/>") + run(" ") + run("water", "<w:b/>") + run(" daily."),
    run("See ") + f'<w:hyperlink w:anchor="top">{run("the guide")}</w:hyperlink>' + run(" on page ")
    + field("PAGE", run("3")) + run(".") + '<w:r><w:footnoteReference w:id="2"/></w:r>',
    '<w:bookmarkStart w:id="1" w:name="top"/>' + run("All in italics.", "<w:i/>")
    + '<w:bookmarkEnd w:id="1"/>',
    "<w:r><w:t>Name</w:t><w:tab/><w:t>first</w:t><w:br/><w:t>second</w:t></w:r>",
    run("Type ") + run("wash -x", '<w:rStyle w:val="VerbatimChar"/>') + run(" or &lt;x1/&gt; here"),
    run("Open ") + field(' HYPERLINK "http://a.b" ', run("this site")) + field("AUTHOR", run("Anne")),
    f"<w:r><w:pict><v:shape><v:textbox><w:txbxContent><w:p>{run('In a box')}</w:p></w:txbxContent>"
    "</v:textbox></v:shape></w:pict></w:r>",
    run("Bold", "<w:b/>") + f'<w:ins w:id="3" w:author="A">{run(" added")}</w:ins>'
    '<w:del w:id="4" w:author="A"><w:r><w:delText>removed</w:delText></w:r></w:del>',
]  # fmt: skip


@pytest.fixture(scope="module")
def leaflet(tmp_path_factory):
    document, picture = docx.Document(), io.BytesIO()
    document.add_heading("Safe water", 1)
    for content in PARAGRAPHS:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {NAMESPACES}>{content}</w:p>"))
    document.add_paragraph("An item", "List Bullet")
    document.add_table(1, 2).cell(0, 0).text = "A cell"
    Image.new("RGB", (2, 2)).save(picture, "PNG")
    document.add_picture(picture)._inline.docPr.set("descr", "A glass")
    document.sections[0].header.paragraphs[0].text = "The header"
    document.sections[0].footer.paragraphs[0].text = "The footer"
    note = f'<w:footnote w:id="2"><w:p>{run("A note")}</w:p></w:footnote>'
    notes = f"<w:footnotes {NAMESPACES}>{note}</w:footnotes>"
    part = Part(
        PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode(), document.part.package
    )
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    for style in list(document.styles)[40:]:  # most of the template's size
        if style.name != "List Bullet":
            style.delete()
    path = tmp_path_factory.mktemp("word") / "leaflet.docx"
    document.save(path)
    return path


def runs(path):
    return [[(one.text, one.bold, one.italic) for one in p.runs] for p in docx.Document(path).paragraphs]


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def skeleton(path):
    """Every element but those that hold, format or only edit text."""
    skipped = ("r", "t", "rPr", "b", "i", "lang", "proofErr")
    return {
        name: [one.tag for one in etree.fromstring(data).iter() if etree.QName(one).localname not in skipped]
        for name, data in parts(path).items()
        if name.startswith(("word/document", "word/foot", "word/header"))
    }


def test_segments(leaflet):
    document = open_document(leaflet)
    assert document.segments == [
        "Safe water", "Drink <g1>clean water</g1> daily.", "See <g1>the guide</g1> on page <x1/>.",
        "All in italics.", "Name <x1/> first <x2/> second", "Type <x1/> or <x2/> here",
        "Open <g1>this site</g1><x1/>", "In a box", "Bold <g1>added</g1>", "An item", "A cell", "A glass",
        "The header", "The footer", "A note",
    ]  # fmt: skip
    assert document.untranslated == {"text(s) in fields": 1, "tracked deletion(s)": 1}


def test_a_copying_model_gives_the_same_document(leaflet):
    _, output = translate_file(leaflet, copy, "hat-eng")
    before, after = parts(leaflet), parts(output)
    assert list(before) == list(after) and runs(output) == runs(leaflet)
    for name in (name for name in before if before[name] != after[name]):
        old, new = (etree.tostring(etree.fromstring(one[name]), method="c14n") for one in (before, after))
        assert old == new


def test_only_text_and_language_change(leaflet):
    _, output = translate_file(leaflet, shout)
    assert skeleton(output) == skeleton(leaflet)
    assert runs(output)[1] == [("DRINK ", None, None), ("CLEAN WATER", True, None), (" DAILY.", None, None)]
    assert runs(output)[3] == [("ALL IN ITALICS.", None, True)]
    document = docx.Document(output)
    assert [p.text for p in document.paragraphs[4:7]] == [
        "NAME\tFIRST\nSECOND", "TYPE wash -x OR <x1/> HERE", "OPEN THIS SITEAnne",
    ]  # fmt: skip
    assert document.paragraphs[2].hyperlinks[0].text == "THE GUIDE"
    assert document.tables[0].cell(0, 0).text == "A CELL"
    assert document.sections[0].header.paragraphs[0].text == "THE HEADER"
    assert open_document(output).segments == list(map(shout, open_document(leaflet).segments))
    assert b'<w:lang w:val="ht"' in parts(output)["word/styles.xml"]


def test_words_that_move_out_of_a_tag_get_plain_formatting():
    document = docx.Document()
    paragraph = document.add_paragraph()
    paragraph.add_run("Clean").bold = True
    paragraph.add_run(" cold ")
    paragraph.add_run("water").italic = True
    document.save("a.docx")
    _, output = translate_file(Path("a.docx"), lambda _: "a <g1>b</g1><g2>c</g2> d")
    assert runs(output) == [[("a ", None, None), ("b", True, None), ("c", None, True), (" d", None, None)]]


@pytest.mark.parametrize("seed", range(8))
def test_a_hostile_model_changes_no_structure(leaflet, seed):
    _, output = translate_file(leaflet, hostile(seed))
    assert skeleton(output) == skeleton(leaflet)
    assert docx.Document(output).paragraphs[2].hyperlinks[0].text.strip()
