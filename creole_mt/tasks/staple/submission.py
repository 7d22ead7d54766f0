"""Finding the predictions in a file, a results folder or a CodaLab zip. Nothing is unpacked to disk."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from creole_mt.data.staple_files import Prompt, parse
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.compressed import check_zip
from creole_mt.utils.text import read_raw_lines, stream_lines

log = logging.getLogger(__name__)

MAX_MEMBER_BYTES = 200_000_000
_TRACK = re.compile(r"(?<![a-z])en_[a-z]{2,3}(?![a-z])")


def read_predictions(path: Path, gold: Path, track: str | None, encoding: str) -> list[Prompt]:
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        path /= _choose(names, path, gold, track)
    if path.suffix.lower() != ".zip":
        return parse(read_raw_lines(path, encoding), str(path), "predictions")
    try:
        with zipfile.ZipFile(path) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            for name in names:
                if name.startswith("/") or ".." in re.split(r"[/\\]", name):
                    raise CreoleMTError(f"{path} is refused: its member {name} points outside the archive.")
            name = _choose(names, path, gold, track)
            if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
                raise CreoleMTError(f"{path}: {name} is over the limit of {MAX_MEMBER_BYTES:,} bytes.")
            check_zip(archive, path)
            with archive.open(name) as member:
                content = io.BytesIO(member.read(MAX_MEMBER_BYTES))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise CreoleMTError(f"{path} cannot be read as a zip: {error}.") from None
    name = f"{path}: {name}"
    return parse(
        [line for block in stream_lines(content, name, encoding) for line in block], name, "predictions"
    )


def _choose(names: Sequence[str], container: Path, gold: Path, track: str | None) -> str:
    """The file whose name has the track, as CodaLab picks it; of several, the one of the gold's split."""
    names = sorted(name for name in names if not re.search(r"(^|/)(\.[^/]|__MACOSX/)", name))
    base_names = {name: PurePosixPath(name).name.lower() for name in names}
    wanted = track.lower() if track else next(iter(_TRACK.findall(gold.name.lower())), None)
    matching = [name for name in names if wanted is None or wanted in base_names[name]]
    if not matching and not track and len(names) == 1 and not _TRACK.search(base_names[names[0]]):
        matching = names
    if len(matching) > 1:
        split = gold.name.lower().partition(".")[0]
        matching = [name for name in matching if base_names[name].partition(".")[0] == split] or matching
    if len(matching) > 1:
        or_track = "" if wanted else f", or give {argument('track')}"
        raise CreoleMTError(
            f"{container} has {len(matching)} files that could be meant: "
            f"{', '.join(matching[:8])}. Name the file itself{or_track}."
        )
    if not matching:
        raise CreoleMTError(
            f"{container} has no files{f' with {wanted} in their name' if wanted else ''}: "
            f"it holds {', '.join(names[:8]) or 'nothing'}. "
            f"Name the file itself, or give {argument('track')}."
        )
    log.info("Scoring %s in %s.", matching[0], container)
    return matching[0]
