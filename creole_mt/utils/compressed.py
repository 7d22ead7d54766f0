"""Opening compressed files, and refusing decompression bombs."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path

from creole_mt.errors import CreoleMTError

# Text shrinks to a third, and the XML of a spreadsheet or a translation memory to a twentieth.
MAX_EXPANSION = 100
_FREE_BYTES = 16_000_000  # may come of any amount


def open_bytes(path: Path) -> io.BufferedIOBase:
    """A file, unpacked as it is read if its name ends in `.gz`."""
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    _check_gzip(path)
    return gzip.open(path)


def _check_gzip(path: Path) -> None:
    """Unpacking is quick beside what readers do with the text, so faults are found first."""
    with path.open("rb") as packed, gzip.open(packed) as stream:
        try:
            before = 0
            while size := len(stream.read(_FREE_BYTES)):
                if size == _FREE_BYTES and size > MAX_EXPANSION * (packed.tell() - before):
                    raise _too_large(path)
                before = packed.tell()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise CreoleMTError(f"{path} is not a whole gzip file: {error}.") from None


def check_zip(archive: zipfile.ZipFile, path: Path) -> None:
    """A member never gives more than the size that it declares."""
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(_FREE_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise _too_large(path)


def _too_large(path: Path) -> CreoleMTError:
    return CreoleMTError(f"{path} unpacks to over {MAX_EXPANSION} times its size, which is the limit.")
