"""What a file's name says that it is."""

from pathlib import Path

JSON_LINES = (".jsonl", ".ndjson", ".json")
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".odt", ".pdf", ".parquet", ".zip")


def suffix_of(path: Path) -> str:
    """In lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_workbook(path: Path) -> bool:
    return suffix_of(path) in (".xlsx", ".xlsm")


def is_table(path: Path) -> bool:
    return is_workbook(path) or suffix_of(path) in (".csv", ".tsv", ".tmx", *JSON_LINES, *UNREADABLE)
