"""Choosing a document's format by its file's name."""

from importlib import import_module
from pathlib import Path
from typing import Any

from creole_mt.documents.base import Document
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.file_kinds import DOCUMENTS, document_format, refuse_unhandled, suffix_of
from creole_mt.utils.storage import refuse_read_only

# Each format's module imports its own library, so only the one in use is loaded.
_CLASSES = {
    "Word": "word.WordDocument",
    "Markdown": "markdown.MarkdownDocument",
    "HTML": "html.HtmlDocument",
    "SRT": "subtitles.SrtDocument",
    "WebVTT": "subtitles.VttDocument",
    "gettext PO": "po.PoDocument",
    "XLIFF": "xliff.XliffDocument",
    "JSON": "json.JsonDocument",
}


def open_document(path: Path, encoding: str = "utf-8") -> Document[Any]:
    """Read and check the whole file."""
    module, name = _CLASSES[_format_of(path)].split(".")
    document: Document[Any] = getattr(import_module(f"{__package__}.{module}"), name)(path, encoding)
    return document


def check_output(path: Path, output: Path | None) -> None:
    """Refuse an output that is named like another format, or is the document itself."""
    name, flag = _format_of(path), argument("output")
    if output is None or (output.exists() and not output.is_file() and not output.is_dir()):
        if name == "Word":
            raise CreoleMTError(f"A Word document needs an {flag} file that ends in .docx.")
    elif DOCUMENTS.get(output.suffix.lower()) != name:
        endings = " or ".join(suffix for suffix in DOCUMENTS if DOCUMENTS[suffix] == name)
        raise CreoleMTError(
            f"{path} is written back as {name}, so {flag} must end in {endings}, and {output.name} does not."
        )
    elif output.is_dir():
        raise CreoleMTError(f"{output} is a folder, and {flag} names a file.")
    elif output.exists() and path.exists() and output.samefile(path):
        raise CreoleMTError(f"{flag} would overwrite {path}. Choose another name.")
    else:
        refuse_read_only(output)


def _format_of(path: Path) -> str:
    refuse_unhandled(path)
    if (name := document_format(path)) is None:
        raise CreoleMTError(f"{path} is not named like a document. Those end in {', '.join(DOCUMENTS)}.")
    if name == "Word" and path.suffix.lower() != suffix_of(path):
        raise CreoleMTError(f"{path} is compressed. Unpack it first.")
    return name
