"""Corrections and the glossary: using, searching, importing and exporting them."""

import csv
import io
from xml.etree import ElementTree

import openpyxl
import pytest

ROWS = {
    '=HYPERLINK("a") dlo': "+water; it’s, @all",
    "'=chen": "-dog",
    "Kay <b>wouj</b> & solèy": "A <b>red</b> house & ]]> sun",
}


def listed(server, kind="corrections", **fields):
    return {one["q"]: one["s"] for one in server.get("/api/entries", kind=kind, **fields)["entries"]}


def test_a_correction_is_used_at_once_and_after_a_restart(start):
    server = start()
    for s in ("A wolf.", "A big red wolf."):
        server.post("/suggest", q="Gwo chen wouj.", s=s)
        assert server.translate("Piti kay ble. Gwo  chen wouj.").endswith(f". {s}")
    server = start()
    assert server.translate("<p>Gwo chen wouj.</p>", format="html") == "<p>A big red wolf.</p>"
    assert listed(server, source="en", target="ht") == {}
    (entry,) = server.get("/api/entries", kind="corrections")["entries"]
    server.post("/api/entries/delete", kind="corrections", id=entry["id"])
    assert "wolf" not in server.translate("Gwo chen wouj.")
    server.post("/suggest", q="Dlo. Dife.", s="Firewater.")
    assert server.post("/api/sentences", q="Dlo. Dife.") == [
        [{"q": "Dlo. Dife.", "s": "Firewater.", "saved": True, "warnings": []}]
    ]


def test_a_term_serves_both_directions_and_a_bad_one_is_refused(server):
    server.post("/api/entries", kind="glossary", q="solèy", s="star")
    for q, s in (("<b>dlo</b>", "<b>water</b>"), ("\u3164", "blank"), ("dlo", "\0")):
        assert server.refusal("/api/entries", kind="glossary", q=q, s=s)[0] == 400
    assert "same tags" in server.refusal("/suggest", q="dlo", s="<i>water</i>")[1]
    assert "star" in server.translate("gwo solèy wouj")
    assert "solèy" in server.translate("big star red", source="en", target="ht")
    assert listed(server, "glossary", search="SOLEY", source="en", target="ht") == {"star": "solèy"}
    assert listed(server, "glossary", search="%") == {}


@pytest.mark.parametrize("format", ["csv", "xlsx", "tmx"])
def test_an_export_is_text_and_is_read_back(server, format):
    for q, s in ROWS.items():
        server.post("/suggest", q=q, s=s)
    content = server.send("/api/entries/export", "GET", kind="corrections", format=format).content
    texts = {*ROWS, *ROWS.values()}
    if format == "csv":
        cells = [cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"))) for cell in row]
        assert len(cells) == 8 and not any(cell[0] in "=+-@" for cell in cells)
    elif format == "xlsx":
        cells = [cell for row in openpyxl.load_workbook(io.BytesIO(content)).active for cell in row]
        assert {cell.data_type for cell in cells} == {"s"} and texts < {cell.value for cell in cells}
    else:
        assert {one.text for one in ElementTree.fromstring(content).iter("seg")} == texts
    job = server.read_table(f"a.{format}", content, kind="corrections", source="en", target="ht")
    assert job["result"]["dropped"] == {}
    assert listed(server, source="en", target="ht") == {s: q for q, s in ROWS.items()}


def test_an_import_counts_every_row(server):
    server.post("/api/entries", kind="glossary", q="chen", s="cur")
    table = "Our words\nNote;English;Kreyòl\n;hound;chen\n;dog;chen\n;;dlo\n;a<b;kay\n;loaf;pen\n"
    result = server.read_table("mo.csv", table, kind="glossary")["result"]
    assert result["columns"] == [["ht", 3, "Kreyòl"], ["en", 2, "English"]]
    assert (result["imported"], result["replaced"], list(result["dropped"].values())) == (2, 1, [1] * 4)
    assert listed(server, "glossary") == {"chen": "hound", "pen": "loaf"}
    error = server.read_table("mo.csv", "a,b,c\nd,e,f\n", kind="glossary")["error"]
    assert error.startswith("mo.csv: no header names hat and eng")
