"""Reading lines of text: the one place where a user's bytes become sentences."""

import codecs
import io
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from creole_mt.errors import CreoleMTError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_BYTES = 1 << 18
_ID_COLUMN = re.compile(r"\ufeff?(\d+)\t(.*)", re.DOTALL)


def clean(line: str) -> str:
    """Compose accents and reduce any run of white space to one space. Spelling is left alone."""
    return " ".join(unicodedata.normalize("NFC", line.replace("\ufeff", "")).split())


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Yield raw lines in blocks, each as soon as it has arrived. Only a line feed ends a line."""
    try:
        "".encode(encoding)  # unlike a codec look-up, this also refuses zlib, hex and the like
    except LookupError:
        raise CreoleMTError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    lines_read, unfinished = 0, ""
    while True:
        block = stream.read1(_BLOCK_BYTES)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            readable = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise CreoleMTError(
                f"{name}, line {lines_read + readable.count(10) + 1}: not valid {encoding}. Save it as "
                "UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)."
            ) from None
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


def read_raw_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    with path.open("rb") as stream:
        return [line for block in stream_lines(stream, str(path), encoding) for line in block]


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return [clean(line) for line in read_raw_lines(path, encoding)]


def split_ids(raw_lines: Sequence[str]) -> tuple[list[str] | None, list[str]]:
    """Ids and clean text if every line is `number TAB text`, as in MIT-Haiti; else no ids."""
    rows = []
    for line in raw_lines:
        row = _ID_COLUMN.fullmatch(line)
        if row is None and clean(line):
            break
        rows.append((row[1], clean(row[2])) if row else ("", ""))
    if len(rows) == len(raw_lines) and any(text for _, text in rows):
        return [number for number, _ in rows], [text for _, text in rows]
    return None, [clean(line) for line in raw_lines]


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> list[list[str]]:
    """Read files whose lines belong together, and refuse them if they cannot."""
    ids, texts = zip(*(split_ids(read_raw_lines(path, encoding)) for path in paths), strict=True)
    # Blank lines after the end of the shortest file pair with nothing, so they shift nothing.
    length = min(map(len, texts))
    if any(any(lines[length:]) for lines in texts):
        counts = ", ".join(f"{path} has {len(lines)}" for path, lines in zip(paths, texts, strict=True))
        raise CreoleMTError(f"The files must have the same number of lines, but {counts}.")
    for path, lines in zip(paths, texts, strict=True):
        if len(lines) > length:
            log.warning("%s: ignoring %d blank line(s) at the end.", path, len(lines) - length)
    _check_ids({path: column for path, column in zip(paths, ids, strict=True) if column})
    return [lines[:length] for lines in texts]


def _check_ids(columns: dict[Path, list[str]]) -> None:
    first = next(iter(columns), None)
    for path, column in columns.items():
        assert first is not None
        log.info("%s: reading `id TAB text` lines without their ids.", path)
        for line, (expected, found) in enumerate(zip(columns[first], column, strict=False), 1):
            if expected and found and expected != found:
                raise CreoleMTError(f"Line {line} has id {expected} in {first} but id {found} in {path}.")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
