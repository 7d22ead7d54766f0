"""Writing pairs of texts as CSV, xlsx or TMX, so that no program takes the text for a formula or markup."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from creole_mt import __version__
from creole_mt.server.languages import Direction, code_of, name_of

Rows = Sequence[tuple[str, str]]

# A spreadsheet runs what starts so. The table reader takes the added apostrophe off again.
_FORMULA = re.compile(r"'*\s*[-+=@]")


def _with_header(direction: Direction, rows: Rows) -> list[Sequence[str]]:
    names = [f"{name_of(language)} ({language})" for language in direction]
    return [["source", "target"] if direction.src == direction.tgt else names, *rows]


def to_csv(direction: Direction, rows: Rows) -> bytes:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        [f"'{cell}" if _FORMULA.match(cell) else cell for cell in row]
        for row in _with_header(direction, rows)
    )
    return text.getvalue().encode("utf-8-sig")  # Excel takes a file for UTF-8 only if it has the mark.


def to_xlsx(direction: Direction, rows: Rows) -> bytes:
    from openpyxl import Workbook

    sheet = (book := Workbook()).active
    sheet.column_dimensions["A"].width = sheet.column_dimensions["B"].width = 60
    for number, row in enumerate(_with_header(direction, rows), 1):
        for column, text in enumerate(row, 1):
            sheet.cell(number, column, text).data_type = "s"
    book.save(data := io.BytesIO())
    return data.getvalue()


def to_tmx(direction: Direction, rows: Rows) -> bytes:
    root, tags = Element("tmx", version="1.4"), list(map(code_of, direction))
    header = {
        "creationtool": "creole-mt", "creationtoolversion": __version__, "segtype": "sentence",
        "o-tmf": "creole-mt", "adminlang": "en", "srclang": tags[0], "datatype": "plaintext",
    }  # fmt: skip
    SubElement(root, "header", header)
    body = SubElement(root, "body")
    for row in rows:
        unit = SubElement(body, "tu")
        for tag, text in zip(tags, row, strict=True):
            SubElement(SubElement(unit, "tuv", {"xml:lang": tag}), "seg").text = text
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


WRITERS: dict[str, Callable[[Direction, Rows], bytes]] = {"csv": to_csv, "xlsx": to_xlsx, "tmx": to_tmx}
