"""`decode`, when its input is a document."""

import json
import logging
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import typer

from creole_mt.cli.options import refuse_options
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.documents.base import Document
from creole_mt.documents.formats import check_output, open_document
from creole_mt.errors import CreoleMTError
from creole_mt.utils.file_kinds import document_format, refuse_unhandled, unhandled_format
from creole_mt.utils.text import clean, each_raw_line

log = logging.getLogger(__name__)

_NOT_FOR_DOCUMENTS = (
    "column", "shard", "nbest", "method", "groups", "diversity", "temperature", "seed", "threshold", "format",
    "selector",
)  # fmt: skip


def choose_document(
    context: typer.Context,
    input: Path | None,
    output: Path | None,
    encoding: str,
    source_language: Callable[[], str],
) -> Document[Any] | None:
    """The --input, read and checked, if it is a document. `source_language` may have to load the model."""
    if input:
        refuse_unhandled(input)
    name = document_format(input) if input and not context.params["table"] else None
    if input is None or name is None:
        if output and (name := document_format(output) or unhandled_format(output)) and name != "JSON":
            raise CreoleMTError(
                f"--output {output} is named like a document ({name}), so it needs an --input in the same "
                "format. Nothing is converted from one format into another."
            )
        return None
    if name == "JSON" and (context.params["column"] or _is_json_table(input, encoding, source_language)):
        return None
    refuse_options(
        context, _NOT_FOR_DOCUMENTS, f"cannot go with {input}, a document that is written back as {name}"
    )
    check_output(input, None if output == Path("-") else output)
    return open_document(input, encoding)


def _is_json_table(path: Path, encoding: str, source_language: Callable[[], str]) -> bool:
    """Whether it is JSON Lines. One object on one line is, if a key names the column to translate."""
    if not path.is_file():
        return False
    try:
        lines = list(islice(filter(clean, each_raw_line(path, encoding)), 2))
        if not (lines and isinstance(json.loads(lines[0].strip("\ufeff"), strict=False), dict)):
            return False
    except (CreoleMTError, ValueError, RecursionError):
        return False
    if len(lines) > 1:
        return True
    column = ColumnSpec(source_language(), "src", "--column")
    try:
        list(open_table(path, [column], encoding).sheets[0].rows())
    except CreoleMTError:
        return False
    log.info(
        "%s is read as a table of one row. Put its keys on separate lines to translate every value.", path
    )
    return True
