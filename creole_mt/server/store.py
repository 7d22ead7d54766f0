"""The store: a folder with an SQLite database of what users saved, and the models that they trained."""

import json
import re
import shutil
import sqlite3
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, Literal, NamedTuple

import regex
from filelock import FileLock, Timeout

from creole_mt import CreoleMTError
from creole_mt.server.guard import MAX_CHARACTERS
from creole_mt.server.languages import Direction

FORMAT_VERSION = 1
Kind = Literal["corrections", "glossary"]

_APPLICATION_ID = int.from_bytes(b"CrMT", "big")
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, src TEXT, tgt TEXT, q TEXT, s TEXT,
        UNIQUE (kind, src, tgt, q)
    );
    CREATE TABLE versions (id TEXT PRIMARY KEY, pair TEXT, parent TEXT, created REAL, report TEXT);
    CREATE TABLE choices (pair TEXT, instead_of TEXT, version TEXT, PRIMARY KEY (pair, instead_of));
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# A term serves both directions. A correction's source is as someone typed it, so it is never an output.
_ENTRIES = """
    SELECT id, q, s FROM entries WHERE kind = :kind AND src = :src AND tgt = :tgt UNION ALL
    SELECT id, s, q FROM entries WHERE kind = :kind AND src = :tgt AND tgt = :src AND src != tgt
        AND kind = 'glossary'
"""
_NOT_IN_XML = re.compile("[\0-\x08\x0e-\x1b\ufffe\uffff]")
_VISIBLE_LETTER = regex.compile(r"[\p{L}--\p{Default_Ignorable_Code_Point}]", regex.V1)
_TAG = re.compile("</?[a-zA-Z][^<>]*>")


class Entry(NamedTuple):
    id: int
    q: str  # the source, and then its translation, under the names that LibreTranslate gives them
    s: str


class Version(NamedTuple):
    """A model that was trained here."""

    id: str
    pair: str
    parent: str | None  # a version's id or a given model's name; None if it was trained from scratch
    created: float
    report: dict[str, Any]


def _clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _NOT_IN_XML.sub("", text)).split())


def _fold(text: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFKD", text.casefold())).replace("’", "'")


def _fault(kind: Kind, q: str, s: str) -> str | None:
    """Why the text pipeline could not use this entry."""
    if not (_VISIBLE_LETTER.search(q) and _VISIBLE_LETTER.search(s)):
        return "Both sides need a word."
    if max(len(q), len(s)) > MAX_CHARACTERS:
        return "One side is too long."
    if kind == "glossary" and {"<", "\\"} & set(q + s):
        return "A term cannot hold < or a backslash."
    return "Both sides must have the same tags, such as <b>." if _TAG.findall(q) != _TAG.findall(s) else None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.expanduser().resolve()
        self.models, self.scratch, path = folder / "models", folder / "scratch", folder / "store.sqlite"
        self.changes = Counter[Kind]()  # since the start, so that copies of the entries know their age
        if not path.exists() and any(one.name != "lock" for one in folder.glob("*")):
            raise CreoleMTError(f"{folder} holds other files, and is not a store. Choose a new folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._owner, self._lock = FileLock(folder / "lock", thread_local=False), RLock()
        try:
            self._owner.acquire(timeout=0)
        except Timeout:
            raise CreoleMTError(f"Another server is using {folder}.") from None
        self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._open()
        except (sqlite3.DatabaseError, CreoleMTError) as error:
            self.close()
            raise CreoleMTError(f"{path} cannot be opened: {error}.") from None
        shutil.rmtree(self.scratch, ignore_errors=True)
        for one in (self.models, self.scratch):
            one.mkdir(exist_ok=True)
        # A folder with no row is of a training that never ended.
        kept = {self.models / id for (id,) in self._rows("SELECT id FROM versions")}
        for one in {*self.models.glob("[0-9a-f]" * 32)} - kept:
            shutil.rmtree(one, ignore_errors=True)

    def _open(self) -> None:
        if not self._rows("SELECT name FROM sqlite_master"):
            self._database.executescript(_SCHEMA)
        if self._rows("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise CreoleMTError("it is not a creole-mt store")
        if (found := self._rows("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise CreoleMTError(
                f"it has store format {found}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade creole-mt"
            )
        self._rows("PRAGMA synchronous = FULL")  # A commit is on the disk before it is acknowledged.
        self._database.create_function("fold", 1, _fold, deterministic=True)

    def close(self) -> None:
        with self._lock:
            self._database.close()
        self._owner.release()

    def _rows(self, query: str, values: Any = ()) -> list[Any]:
        with self._lock, self._database:
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _changing(self, kind: Kind) -> Iterator[sqlite3.Connection]:
        with self._lock:
            with self._database:
                yield self._database
            self.changes[kind] += 1

    def entries(self, kind: Kind, direction: Direction, search: str = "") -> list[Entry]:
        """The newest first. A search ignores case and accents."""
        match = "WHERE instr(fold(q || char(10) || s), :search)" if search else ""
        values = {"kind": kind, **direction._asdict(), "search": _fold(_clean(search))}
        rows = self._rows(f"SELECT * FROM ({_ENTRIES}) {match} ORDER BY id DESC", values)
        return list(map(Entry._make, rows))

    def has_correction(self, direction: Direction, q: str) -> bool:
        query = "SELECT 1 FROM entries WHERE kind = 'corrections' AND src = ? AND tgt = ? AND q = ?"
        return bool(self._rows(query, (*direction, _clean(q))))

    def save(self, kind: Kind, direction: Direction, q: str, s: str, replacing: int | None = None) -> None:
        q, s = _clean(q), _clean(s)
        if fault := _fault(kind, q, s):
            raise CreoleMTError(fault)
        with self._changing(kind) as database:
            database.execute("DELETE FROM entries WHERE kind = ? AND id = ?", (kind, replacing))
            self._insert(kind, direction, q, s)

    def _insert(self, kind: Kind, direction: Direction, q: str, s: str) -> None:
        if kind == "glossary":  # the same term, as it was saved from the other side
            query = "DELETE FROM entries WHERE kind = ? AND src = ? AND tgt = ? AND q = ? AND s = ?"
            self._database.execute(query, (kind, *direction.reverse, s, q))
        self._database.execute("REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", (kind, *direction, q, s))

    def save_all(self, kind: Kind, direction: Direction, rows: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """Import in one transaction, and count what became of each row."""
        kept, dropped = dict[str, str](), Counter[str]()
        for q, s in (map(_clean, row) for row in rows):
            if fault := _fault(kind, q, s) or (q in kept and "An earlier row translates the same text."):
                dropped[fault] += 1
            else:
                kept[q] = s
        with self._changing(kind):
            old = {one.q: one.s for one in reversed(self.entries(kind, direction))}
            for q, s in reversed(kept.items()):
                self._insert(kind, direction, q, s)
        replaced = sum(old.get(q, s) != s for q, s in kept.items())
        return {"imported": len(kept), "replaced": replaced, "dropped": dropped}

    def delete(self, kind: Kind, id: int) -> None:
        with self._changing(kind) as database:
            database.execute("DELETE FROM entries WHERE kind = ? AND id = ?", (kind, id))

    def versions(self, pair: str) -> list[Version]:
        rows = self._rows("SELECT * FROM versions WHERE pair = ? ORDER BY created DESC", (pair,))
        return [Version._make([*row[:-1], json.loads(row[-1])]) for row in rows]

    def add_version(self, id: str, pair: str, parent: str | None, report: dict[str, Any]) -> None:
        row = id, pair, parent, time.time(), json.dumps(report)
        self._rows("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", row)

    def delete_version(self, version: Version) -> None:
        with self._lock, self._database:
            self._database.execute("DELETE FROM choices WHERE version = ?", (version.id,))
            self._database.execute("DELETE FROM versions WHERE id = ?", (version.id,))
        shutil.rmtree(self.models / version.id, ignore_errors=True)

    def choices(self) -> list[tuple[str, str, str]]:
        """Each is a pair, the given model that it had, if any, and the version that was chosen instead."""
        return self._rows("SELECT * FROM choices WHERE version IS NOT NULL")

    def choose(self, pair: str, instead_of: str, version: str | None) -> None:
        self._rows("REPLACE INTO choices VALUES (?, ?, ?)", (pair, instead_of, version))
