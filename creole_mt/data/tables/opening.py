"""Choosing a table's reader by its file's name."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.delimited import Delimited
from creole_mt.data.tables.json_lines import JsonLines
from creole_mt.data.tables.sheet import TableFile
from creole_mt.errors import CreoleMTError
from creole_mt.utils.compressed import check_zip
from creole_mt.utils.file_kinds import JSON_LINES, UNREADABLE, is_workbook, refuse_document, suffix_of
from creole_mt.utils.text import count_lines


def check_table(path: Path, encoding: str) -> None:
    """Refuse what cannot be read, whatever its columns."""
    refuse_document(path, "a table, such as xlsx or CSV")
    suffix = suffix_of(path)
    if suffix in (*UNREADABLE, ".tmx"):
        raise CreoleMTError(f"{path}: a {suffix} file cannot be read here. Save the table as xlsx or CSV.")
    if path.exists() and not path.is_file():
        raise CreoleMTError(f"{path} is not a file. A table is read more than once, so a pipe will not do.")
    if not is_workbook(path):
        count_lines(path, encoding)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            check_zip(archive, path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise CreoleMTError(f"{path} cannot be read as an xlsx workbook. Has it a password?") from None


def open_table(path: Path, wanted: Sequence[ColumnSpec], encoding: str) -> TableFile:
    check_table(path, encoding)
    if is_workbook(path):
        from creole_mt.data.tables.workbook import Workbook

        return Workbook(path, wanted)
    return (JsonLines if suffix_of(path) in JSON_LINES else Delimited)(path, wanted, encoding)
