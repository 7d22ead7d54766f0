"""Atomic writes of files and folders, and JSON records that carry a format version."""

import filecmp
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

_WAITS = 40


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Atomic write: yield a temporary path for a file or new folder, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        for file in partial.iterdir() if partial.is_dir() else [partial]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if partial.is_dir() and path.is_dir():
            path.rmdir()  # Windows will not rename onto a folder, even an empty one
        _rename(partial, path)
    finally:
        _remove(partial)


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while the file is being read, as a model is when `decode` loads it."""
    for _ in range(_WAITS if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.25)
    partial.replace(path)


def require_new_folder(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CreoleMTError(f"{out} exists already. Choose another {argument('out')}, or delete it.")


def refuse_overwriting(output: Path | None, label: str, inputs: Iterable[Path | None]) -> None:
    """`label` names the output in the message."""
    if output and output.is_file() and any(path and output.samefile(path) for path in inputs):
        raise CreoleMTError(f"{label} {output} would overwrite its own input.")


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
    with ExitStack() as stack:
        if not output.is_symlink() and (output.is_file() or not output.exists()):
            output = stack.enter_context(replacing(output))
        yield stack.enter_context(output.open("w", encoding="utf-8", newline="\n"))


def remove_partials(folder: Path) -> None:
    """Clear what killed writers left. The caller must be the folder's only writer."""
    for partial in [*folder.rglob(".*.partial"), *folder.rglob(".tmp??????")]:  # ours, and safetensors'
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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
    with replacing(path) as partial:
        partial.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", "utf-8", newline="\n")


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
