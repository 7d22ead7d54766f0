"""Reading lines of text: the one place where a user's bytes become sentences."""

import codecs
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, repeat, zip_longest
from pathlib import Path
from typing import TypeVar

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.compressed import open_bytes
from creole_mt.utils.file_kinds import is_table, refuse_document, suffix_of
from creole_mt.utils.storage import text_output

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
MAX_UNSPACED_CHARACTERS = 10_000  # in text to translate
_BLOCK_BYTES = 1 << 18
_MAX_NUL_SHARE = 0.02  # UTF-16 has one for each space at least. A stray one is let through.
_ID_COLUMN = re.compile(r"\ufeff?(\d+)\t(.*)", re.DOTALL)
_Item = TypeVar("_Item")


def clean(line: str) -> str:
    """Normalise a line to NFC, with single spaces and no byte-order mark or NUL. Spelling is left alone."""
    return " ".join(unicodedata.normalize("NFC", line.replace("\ufeff", "").replace("\0", "")).split())


def readable_name(name: str) -> str:
    """A file's name as text. Python holds the bytes of a name that is not UTF-8 as surrogates."""
    return clean(re.sub("[\ud800-\udfff]", "\ufffd", name))


def encoding_advice() -> str:
    return (
        f"Save it as UTF-8, or name its encoding with {argument('encoding')} "
        "(such as cp1252, utf-16, or utf-16-le if it has no byte-order mark), which holds for every file."
    )


def refuse_utf8_as_other(data: bytes, name: str, encoding: str) -> None:
    """One option gives every file's encoding, and cp1252 would read UTF-8 as nonsense, with no error."""
    if data.isascii() or codecs.lookup(encoding).name.startswith("utf"):
        return
    with suppress(UnicodeError):
        if not codecs.getincrementaldecoder("utf-8")().decode(data).isascii():  # `data` may end mid-character
            raise CreoleMTError(
                f"{name} is in UTF-8, but {argument('encoding', encoding)} applies to every file. "
                "Save them all as UTF-8, and leave that option out."
            )


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Yield raw lines in blocks, each as soon as it has arrived. Only a line feed ends a line."""
    try:
        "".encode(encoding)  # unlike a codec look-up, this also refuses zlib, hex and the like
    except LookupError:
        raise CreoleMTError(
            f"Unknown {argument('encoding')} {encoding!r}. Try utf-8, utf-16 or cp1252."
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)()
    lines_read, unfinished, all_ascii = 0, "", True
    while True:
        block = stream.read1(_BLOCK_BYTES)
        refuse_utf8_as_other(block * all_ascii, name, encoding)
        all_ascii &= block.isascii()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            readable = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise CreoleMTError(
                f"{name}, line {lines_read + readable.count(10) + 1}: not valid {encoding}. "
                + encoding_advice()
            ) from None
        if text.count("\0") > max(1, _MAX_NUL_SHARE * len(text)):
            raise CreoleMTError(f"{name} is full of NUL characters, as UTF-16 is. {encoding_advice()}")
        *lines, unfinished = (unfinished + text).split("\n")
        if len(lines[0] if lines else unfinished) > MAX_LINE_CHARACTERS:
            raise CreoleMTError(
                f"{name}, line {lines_read + 1}: over the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Put one sentence on each line, with LF or CRLF line ends."
            )
        lines_read += len(lines)
        if lines:
            yield lines
        if not block:
            break
    if not lines_read and unfinished.count("\r") > 2:
        raise CreoleMTError(f"{name} ends its lines with CR alone. Save it with LF or CRLF line ends.")
    if unfinished.strip("\ufeff"):
        yield [unfinished]


def refuse_unspaced(lines: Iterable[str], first_line: int | None) -> None:
    """Such a run is encoded data, on which a model would spend minutes. Lines need not have numbers."""
    for number, line in enumerate(lines, first_line or 0):
        run = max(line.split(), key=len, default="") if len(line) > MAX_UNSPACED_CHARACTERS else ""
        if len(run) > MAX_UNSPACED_CHARACTERS:
            place = f"Line {number}" if first_line else "The text"
            raise CreoleMTError(
                f"{place} has {len(run):,} characters with no space, from {run[:20]!r}. "
                f"The limit is {MAX_UNSPACED_CHARACTERS:,}: remove them, or break them up."
            )


def each_raw_line(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    refuse_document(path)
    with open_bytes(path) as stream:
        for block in stream_lines(stream, str(path), encoding):
            yield from block


def count_lines(path: Path, encoding: str) -> int:
    """Count a file's lines, which also finds any fault in its encoding or line lengths."""
    with open_bytes(path) as stream:
        return sum(map(len, stream_lines(stream, str(path), encoding)))


def read_raw_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return list(each_raw_line(path, encoding))


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return [clean(line) for line in each_raw_line(path, encoding)]


def has_ids(raw_lines: Iterable[str]) -> bool:
    """Whether every line is `number TAB text`, as in MIT-Haiti, or blank."""
    any_text = False
    for line in raw_lines:
        row = _ID_COLUMN.fullmatch(line)
        if row is None and clean(line):
            return False
        any_text = any_text or bool(row and clean(row[2]))
    return any_text


def _split_id(raw_line: str) -> tuple[str, str]:
    row = _ID_COLUMN.fullmatch(raw_line)
    return (row[1], clean(row[2])) if row else ("", "")


def split_ids(raw_lines: Sequence[str]) -> tuple[list[str] | None, list[str]]:
    """Ids, if the lines have them, and clean text."""
    if not has_ids(raw_lines):
        return None, [clean(line) for line in raw_lines]
    rows = list(map(_split_id, raw_lines))
    return [number for number, _ in rows], [text for _, text in rows]


def refuse_table(path: Path, encoding: str) -> None:
    """Refuse a table where plain text is expected: its rows would pass for sentences."""
    refuse_document(path)
    if is_table(path) and not (suffix_of(path) == ".tsv" and has_ids(each_raw_line(path, encoding))):
        raise CreoleMTError(
            f"{path} is named like a table, and this option takes plain text. Save the column as a .txt "
            f"file, a sentence a line. `prepare`, `decode` and `score` take a whole table as "
            f"{argument('table')}."
        )


def _each_id_and_text(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    refuse_table(path, encoding)
    # A pipe cannot be read twice, so it is held in memory.
    buffered = None if path.is_file() else read_raw_lines(path, encoding)
    first_pass, lines = (each_raw_line(path, encoding) if buffered is None else buffered for _ in range(2))
    numbered = has_ids(first_pass)
    if numbered:
        log.info("%s: reading `id TAB text` lines without their ids.", path)
    return map(_split_id, lines) if numbered else zip(repeat(""), map(clean, lines))


def each_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Iterate over line-aligned files together. Unequal lengths or ids raise an error at the end."""
    shared, extra, uneven, clash = 0, Counter[int](), False, ""
    for row in zip_longest(*(_each_id_and_text(path, encoding) for path in paths)):
        if None in row:
            # Blank lines after the end of the shortest file pair with nothing, so they shift nothing.
            extra.update(index for index, cell in enumerate(row) if cell)
            uneven = uneven or any(cell[1] for cell in row if cell)
            continue
        shared += 1
        ids, texts = zip(*row, strict=True)
        if any(ids) and not clash and len(set(ids) - {""}) > 1:
            found = (f"id {id} in {path}" for id, path in zip(ids, paths, strict=True) if id)
            clash = f"Line {shared} has {' but '.join(found)}."
        yield texts
    if uneven:
        counts = ", ".join(f"{path} has {shared + extra[index]}" for index, path in enumerate(paths))
        raise CreoleMTError(f"The files must have the same number of lines, but {counts}.")
    for index, count in sorted(extra.items()):
        log.warning("%s: ignoring %d blank line(s) at the end.", paths[index], count)
    if clash:
        raise CreoleMTError(clash)


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> list[list[str]]:
    return columns(each_aligned(paths, encoding), len(paths))


def columns(rows: Iterable[Sequence[str]], count: int) -> list[list[str]]:
    return [list(column) for column in zip(*rows, strict=True)] or [[] for _ in range(count)]


def in_blocks(items: Iterable[_Item], size: int = 10_000) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with text_output(path) as file:
        file.writelines(f"{line}\n" for line in lines)
