"""Atomic writes of files and folders, and JSON records that carry a format version."""

import errno
import filecmp
import glob
import hashlib
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

_WAITS = 40
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STREAM_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")  # /dev/stdout is a stream even if it leads to a file
_LOCK = "lock"  # in a staging folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Atomic write: yield a temporary path for a file or new folder, and rename it to `path` on success.

    A symbolic link stays, and its target is replaced. What is replaced keeps its mode and owner. A pipe or a
    device cannot be replaced, so it is yielded itself.
    """
    if _is_stream(path):
        yield path
        return
    refuse_read_only(path)
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name is cut, since a file's own may be as long as the file system allows.
    hidden = f".{target.name[:50]}"
    for stale in target.parent.glob(f"{glob.escape(hidden)}.*.partial"):
        _remove_if_abandoned(stale)
    staging = target.with_name(f"{hidden}.{os.urandom(6).hex()}.partial")
    with _naming(path, staging), _owning(staging):
        if target.is_file():
            staging.chmod(0o700)  # the file may be private
        partial = staging / hidden
        yield partial
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():
            _copy_permissions(target.stat(), partial)
        if partial.is_dir() and target.is_dir():
            target.rmdir()  # Windows will not rename onto a folder, even an empty one
        _rename(partial, target)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_dir() and (not path.is_file() or str(path.parent) in _STREAM_FOLDERS)


def _lock(staging: Path) -> Any:
    from filelock import FileLock

    return FileLock(staging / _LOCK, timeout=0, thread_local=False)


@contextmanager
def _owning(staging: Path) -> Iterator[None]:
    """A new folder, with a lock that shows that its writer is alive."""
    lock = _lock(staging)
    staging.mkdir()
    try:
        with suppress(OSError, NotImplementedError):  # some network file systems have no locks
            lock.acquire()
        yield
    finally:
        lock.release()
        shutil.rmtree(staging, ignore_errors=True)


def _remove_if_abandoned(staging: Path) -> None:
    """A killed writer's lock is free. A folder with nothing else in it may be about to be locked."""
    with suppress(OSError, NotImplementedError):
        if any(entry.name != _LOCK for entry in staging.iterdir()):
            lock = _lock(staging)
            lock.acquire()
            lock.release()
            shutil.rmtree(staging)


@contextmanager
def _naming(path: Path, staging: Path) -> Iterator[None]:
    """A failure to write names the output. Some libraries raise their own error over the system's."""
    try:
        yield
    except CreoleMTError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        if staging.name in str(cause.filename) or (cause.errno in _NO_ROOM and not cause.filename):
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise


def _copy_permissions(old: os.stat_result, new: Path) -> None:
    """As far as the user and the file system allow."""
    if sys.platform != "win32":
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *owner)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(old.st_mode))


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while the file is being read, as a model is when `decode` loads it."""
    for _ in range(_WAITS if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.25)
    partial.replace(path)


def require_new_folder(out: Path, option: str = "out") -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CreoleMTError(f"{out} exists already. Choose another {argument(option)}, or delete it.")


def refuse_read_only(path: Path) -> None:
    """A rename would replace it all the same."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise CreoleMTError(f"{path} is read-only. Make it writable, or choose another name.")


def refuse_overwriting(output: Path | None, label: str, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that is an input or is read-only. `label` names it."""
    if output and output.is_file():
        if any(path and output.samefile(path) for path in inputs):
            raise CreoleMTError(f"{label} {output} would overwrite its own input.")
        refuse_read_only(output)


def write_folder(folder: Path, fill: Callable[[Path], None]) -> bool:
    """Make a folder of what `fill` writes into an empty one. False if it holds just that already."""
    folder = folder.resolve()
    if folder.is_file():
        raise CreoleMTError(f"{folder} is a file; {argument('out')} needs a new folder.")
    if folder.is_dir() and any(folder.iterdir()):
        with tempfile.TemporaryDirectory() as fresh:
            fill(Path(fresh))
            names = [path.name for path in Path(fresh).iterdir()]
            same, _, _ = filecmp.cmpfiles(fresh, folder, names, shallow=False)
        if len(same) < len(names):
            raise CreoleMTError(
                f"{folder} already holds other data. Choose another {argument('out')}, or delete it."
            )
        return False
    with replacing(folder) as partial:
        partial.mkdir()
        fill(partial)
    return True


@contextmanager
def text_output(output: Path | None) -> Iterator[TextIO]:
    """A failure leaves an existing file as it was. Pipes and devices are written as they are."""
    if output is None:
        yield sys.stdout
        return
    if output.suffix.lower() == ".gz":
        raise CreoleMTError(f"Output is not compressed, so {output} should not end in .gz.")
    if output.is_dir():
        raise CreoleMTError(f"{output} is a folder, where a file's name is needed.")
    # Appending leaves alone what the shell's >> has kept. The escapes are for file names that are not UTF-8.
    with (
        replacing(output) as partial,
        partial.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with text_output(path) as file:
        file.write(text)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def remove_partials(folder: Path) -> None:
    """Clear what killed writers left. The caller must be the folder's only writer."""
    for partial in [*folder.rglob(".*.partial"), *folder.rglob(".tmp??????")]:  # ours, and safetensors'
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def utf8_alias(path: Path) -> Iterator[Path]:
    """The path, or a link to it if it is not UTF-8: libraries in Rust and C++ take no other kind."""
    if not re.search("[\ud800-\udfff]", str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link")).symlink_to(path.resolve())
        yield link


def hash_files(paths: Iterable[Path], preamble: str = "") -> str:
    digest = hashlib.sha256(preamble.encode())
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def write_record(path: Path, kind: str, version: int, fields: Mapping[str, Any]) -> None:
    write_json(path, {"format": f"creole-mt {kind}", "format_version": version, **fields})


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(record, indent=1, ensure_ascii=False) + "\n")


def read_record(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The fields of a record of this kind, if this release can read its version."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise CreoleMTError(f"{path} is damaged: {error}.") from None
    if not isinstance(record, dict) or record.pop("format", None) != f"creole-mt {kind}":
        raise CreoleMTError(f"{path} does not describe a creole-mt {kind}.")
    found = record.pop("format_version", None)
    if not isinstance(found, int):
        raise CreoleMTError(f"{path} is damaged: it has no format version.")
    if found > version:
        raise CreoleMTError(
            f"{path} has {kind} format {found}, and this release reads up to {version}. Upgrade creole-mt."
        )
    return record


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Report a record's missing, unknown or mistyped field as damage to its file."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise CreoleMTError(f"{path} is damaged: {type(error).__name__}: {error}.") from None
