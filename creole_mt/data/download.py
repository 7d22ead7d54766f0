"""Fetching a catalogued file from the mirror, the cache or its publisher, and checking it."""

import gzip
import hashlib
import logging
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.storage import replacing

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_OFFLINE = ContextVar("offline", default=False)


class NotDownloaded(CreoleMTError):
    """A file is not here, and the network is out of reach or not to be used."""


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def git_blob_sha1(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def labels_sha256(path: Path) -> str:
    """Of the first two columns of a tab-separated file, in any order of rows."""
    rows = (b" ".join(line.split()[:2]) for line in path.read_bytes().splitlines() if line.strip())
    return hashlib.sha256(b"\n".join(sorted(rows))).hexdigest()


def zip_record_counts(path: Path) -> dict[str, int]:
    """Lines in each JSON Lines member. Reading a member also checks its CRC."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".jsonl") and "/" not in name]
        return {name: len(archive.read(name).splitlines()) for name in names}


def flores_line_counts(path: Path) -> dict[str, set[int]]:
    """The distinct lengths of the files in each folder of the FLORES archive."""
    import tarfile

    counts: dict[str, set[int]] = {}
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            name = Path(member.name)
            if name.suffix == f".{name.parent.name}" and (file := archive.extractfile(member)):
                counts.setdefault(name.parent.name, set()).add(len(file.read().splitlines()))
        while stream.read(1 << 20):  # gzip checks its CRC at the very end
            pass
    return counts


@dataclass(frozen=True)
class RemoteFile:
    name: str  # its path in the mirror and the cache
    url: str
    expected: object
    checksum: Callable[[Path], object] = sha256

    def is_intact(self, path: Path) -> bool:
        try:
            return self.checksum(path) == self.expected
        except gzip.BadGzipFile:
            return False
        except OSError:
            raise
        except Exception:  # each archive and compression module has its own errors for a broken file
            return False


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("CREOLE_MT_CACHE") or pooch.os_cache("creole-mt")).expanduser()


@contextmanager
def offline() -> Iterator[None]:
    """Within this, `fetch` refuses a file that is in neither the mirror nor the cache."""
    token = _OFFLINE.set(True)
    try:
        yield
    finally:
        _OFFLINE.reset(token)


def fetch(file: RemoteFile) -> Path:
    """A checked local copy of the file."""
    if mirror := os.environ.get("CREOLE_MT_MIRROR"):
        folder = Path(mirror).expanduser()
        if not folder.is_dir():
            raise CreoleMTError(f"CREOLE_MT_MIRROR is {mirror}, which is not a folder.")
        path = folder / file.name
        if path.exists():
            if not file.is_intact(path):
                raise CreoleMTError(f"{path} fails its checksum. Copy it again from {file.url}")
            return path
    path = cache_folder() / file.name
    if not (path.exists() and file.is_intact(path)):
        if _OFFLINE.get():
            raise NotDownloaded(f"{file.name} is in neither the mirror nor the cache.")
        _download(file, path)
    return path


def _download(file: RemoteFile, path: Path) -> None:
    import pooch
    import requests

    log.info("Downloading %s", file.url)
    with replacing(path) as partial:
        try:
            pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)(file.url, str(partial), None)
        except requests.RequestException as error:
            reason = error.response.status_code if error.response is not None else type(error).__name__
            raise NotDownloaded(
                f"Could not download {file.url} ({reason}).\nWith no network, set CREOLE_MT_MIRROR to a "
                f"folder that holds {file.name}, or pass your own text with "
                f"{argument('table')} or {argument('src_file')}."
            ) from None
        if not file.is_intact(partial):
            raise CreoleMTError(f"The download of {file.url} fails its checksum and was deleted. Try again.")
