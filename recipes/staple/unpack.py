"""Copies one track's files out of STAPLE's archive, or a folder, under plain names.

python unpack.py ARCHIVE TRACK OUT
"""

import re
import shutil
import sys
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from creole_mt import CreoleMTError
from creole_mt.utils.storage import write_folder

MAX_FILE_BYTES = 1_000_000_000
KINDS = {"gold": "gold", "prompts": "prompts", "pred": "aws"}


def members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.is_dir():
        for path in sorted(archive.rglob("*.txt")):
            with path.open("rb") as file:
                yield path.name, file
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts:
                raise CreoleMTError(f"{archive} is refused: its member {name} points outside the archive.")
            if member.size > MAX_FILE_BYTES:
                raise CreoleMTError(f"{archive}: {name} is over the limit of {MAX_FILE_BYTES:,} bytes.")
            if member.isfile() and (content := tar.extractfile(member)):
                yield name.name, content


def main(archive: Path, track: str, out: Path) -> None:
    wanted = re.compile(
        rf"(train|dev|test)\.{track}\.(?:[\d-]+\.|aws_baseline\.(?=pred))(gold|prompts|pred)\.txt"
    )

    def fill(partial: Path) -> None:
        for name, content in members(archive):
            if match := wanted.fullmatch(name):
                with (partial / f"{match[1]}.{track}.{KINDS[match[2]]}.txt").open("wb") as copy:
                    shutil.copyfileobj(content, copy)
        for split in ("train", "dev"):
            if not (partial / f"{split}.{track}.gold.txt").exists():
                raise CreoleMTError(
                    f"{archive} has no {split}.{track}.DATE.gold.txt. For dev alone, see crossvalidate.sh."
                )
        if not any(partial.glob("test.*")):
            raise CreoleMTError(f"{archive} has no test prompts for {track}.")

    write_folder(out, fill)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    except CreoleMTError as error:
        sys.exit(f"Error: {error}")
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        sys.exit(f"Error: {sys.argv[1]} cannot be read as a tar archive: {str(error).splitlines()[0]}")
