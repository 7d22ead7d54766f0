"""Reading a user's Bible, in whichever format, into eBible's layout."""

import re
from collections.abc import Sequence
from pathlib import Path

from creole_mt.data.bible import RANGE, UNDRAFTED, is_drafted
from creole_mt.data.corpus import PreparedPair
from creole_mt.errors import CreoleMTError
from creole_mt.utils.file_kinds import suffix_of
from creole_mt.utils.text import clean, each_raw_line, read_lines

# In Paratext's order, from 1.
VERSIFICATIONS = ("original", "septuagint", "vulgate", "english", "russian-protestant", "russian-orthodox")


def read_own_bible(
    path: Path,
    references: Sequence[str],
    prepared: PreparedPair,
    side: str,
    encoding: str,
    versification: str | None,
) -> list[str]:
    """A line for each reference. What cannot be used is counted in `prepared`."""
    kind = _kind(path, encoding)
    if kind == "ebible":
        if (lines := _read_ebible(path, len(references), encoding)) == list(references):
            raise CreoleMTError(f"{path} is the list of verse references, not a Bible.")
        return lines
    try:
        from machine.scripture import Versification

        from creole_mt.data.pbc import read_pbc
        from creole_mt.data.usfm import read_usfm
        from creole_mt.data.versification import map_verses
    except ImportError:
        raise CreoleMTError(
            "USFM and PBC files need more libraries: pip install sil-machine sacremoses"
        ) from None
    if kind == "usfm":
        verses, numbering = read_usfm(path, encoding, wants_versification=not versification)
    else:
        verses, numbering = read_pbc(path, getattr(prepared.pair, side), encoding), None
    if not any(verse.text or verse.fault for verse in verses):
        raise CreoleMTError(f"{path} has no verses.")
    if versification or not numbering:
        numbering = Versification.get_builtin(VERSIFICATIONS.index(versification or "english") + 1)
    return map_verses(verses, numbering, references, prepared, side)


def _kind(path: Path, encoding: str) -> str:
    if path.is_dir() or suffix_of(path) in (".sfm", ".usfm"):
        return "usfm"
    if path.suffix.lower() == ".zip":
        raise CreoleMTError(f"Unzip {path}, and give the folder that has the books.")
    lines = (line for line in map(clean, each_raw_line(path, encoding)) if line and not line.startswith("#"))
    first = next(lines, "")
    return "usfm" if first.startswith("\\") else "pbc" if re.match(r"\d{7,8}\b", first) else "ebible"


def _read_ebible(path: Path, verse_count: int, encoding: str) -> list[str]:
    lines = read_lines(path, encoding)
    if len(lines) != verse_count:
        raise CreoleMTError(
            f"{path} is not USFM or PBC, and has {len(lines):,} lines. A Bible in eBible's layout has "
            f"{verse_count:,}: one for each verse of vref.txt, blank where the verse is missing."
        )
    return [
        RANGE if line.lower() == RANGE else line if is_drafted(line) or not line else UNDRAFTED
        for line in lines
    ]
