"""What a file's name says that it is."""

import re
from pathlib import Path

from creole_mt.errors import CreoleMTError

JSON_LINES = (".jsonl", ".ndjson", ".json")
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".odt", ".pdf", ".parquet", ".zip")
# A `.json` file may also be JSON Lines, which only its content tells.
DOCUMENTS = {
    ".docx": "Word", ".md": "Markdown", ".markdown": "Markdown", ".html": "HTML", ".htm": "HTML",
    ".xhtml": "HTML", ".srt": "SRT", ".vtt": "WebVTT", ".po": "gettext PO", ".pot": "gettext PO",
    ".xlf": "XLIFF", ".xliff": "XLIFF", ".json": "JSON",
}  # fmt: skip
# Documents that would be garbled if they were read as lines: their endings, and what to save them as.
_UNHANDLED = {
    "PDF": (".pdf", ".docx"),
    "PowerPoint": (".ppt .pptx .pptm .pps .ppsx .potx", ".docx or .txt"),
    "Word 97-2003": (".doc .dot", ".docx"),
    "Word template or macro": (".docm .dotx .dotm", ".docx"),
    "OpenDocument": (".odt .ott .fodt .odp", ".docx"),
    "RTF": (".rtf", ".docx"),
    "Pages": (".pages", ".docx"),
    "EPUB": (".epub", ".html or .docx"),
    "InDesign": (".idml .indd", ".xlf"),
    "LaTeX": (".tex", ".md or .docx"),
    "reStructuredText": (".rst", ".md"),
    "AsciiDoc": (".adoc", ".md"),
    "MDX": (".mdx", ".md"),
    "SubStation Alpha": (".ass .ssa", ".srt or .vtt"),
    "SubViewer": (".sbv", ".srt or .vtt"),
    "TTML": (".ttml .dfxp", ".srt or .vtt"),
    "compiled gettext": (".mo", ".po"),
    "Trados or memoQ": (".sdlxliff .mqxliff", ".xlf"),
    "XML": (".xml .resx", ".xlf or .po"),
    "YAML": (".yaml .yml", ".json or .po"),
    "string resource": (".properties .strings .arb", ".xlf or .po"),
}


def suffix_of(path: Path) -> str:
    """In lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_workbook(path: Path) -> bool:
    return suffix_of(path) in (".xlsx", ".xlsm")


def is_table(path: Path) -> bool:
    return is_workbook(path) or suffix_of(path) in (".csv", ".tsv", ".tmx", *JSON_LINES, *UNREADABLE)


def _document_suffix(path: Path) -> str:
    """None for one side of a corpus, such as `train.tex-eng.tex`: many endings are language codes too."""
    suffix = suffix_of(path)
    pair = re.search(r"\.([a-z]{3})-([a-z]{3})\.[a-z]{3}$", path.name)
    return "" if pair and suffix[1:] in pair.groups() else suffix


def document_format(path: Path) -> str | None:
    return DOCUMENTS.get(_document_suffix(path))


def unhandled_format(path: Path) -> str | None:
    suffix = _document_suffix(path)
    return next((name for name, (endings, _) in _UNHANDLED.items() if suffix in endings.split()), None)


def refuse_unhandled(path: Path) -> None:
    if name := unhandled_format(path):
        raise CreoleMTError(
            f"{path}: the {name} format ({suffix_of(path)}) cannot be read. Save or convert it as "
            f"{_UNHANDLED[name][1]}."
        )


def refuse_document(path: Path, takes: str = "plain text, a sentence a line") -> None:
    """Its markup or time codes would pass for sentences. `takes` says what the option reads instead."""
    name = document_format(path) or unhandled_format(path)
    if name and name != "JSON":
        hint = " `decode` translates a whole document as its input." if document_format(path) else ""
        if name in ("gettext PO", "XLIFF"):
            hint += " `prepare` reads it as a table."
        elif name in ("SRT", "WebVTT"):
            hint += " `prepare` reads two subtitle files as the two sides."
        raise CreoleMTError(
            f"{path} is named like a document ({name}, {suffix_of(path)}), and this option takes "
            f"{takes}.{hint}"
        )
