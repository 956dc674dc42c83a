"""The SQLite file that holds unsent messages and the last sequence number."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_agent.core.errors import InputError

VERSION = 1

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE position (id INTEGER PRIMARY KEY CHECK (id = 1), epoch TEXT NOT NULL, seq INTEGER NOT NULL);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_MAX_DROPS_PER_WRITE = 1000  # so that lowering the cap does not hold up a step
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last: a table is gone


class Position(NamedTuple):
    epoch: str
    seq: int


def is_damage(error: Exception) -> bool:
    """Whether the file is at fault, as against the disk."""
    return _code(error) in _DAMAGE


def set_aside(path: Path) -> Path:
    """Make way for a new store. Only the latest damaged one is kept."""
    aside = path.with_suffix(".damaged")
    for suffix in ("-wal", ""):
        Path(f"{aside}{suffix}").unlink(missing_ok=True)
        if (file := Path(f"{path}{suffix}")).exists():
            file.replace(f"{aside}{suffix}")
    return aside


class Store:
    """Locked to one process for as long as it is open. Methods raise `sqlite3.Error`."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self._number("PRAGMA user_version")
            if version > VERSION:
                raise InputError(f"{path} is from a newer edge-agent: upgrade, or move the file away")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT")
            if not version:
                self._db.executescript(_SCHEMA)
            saved = self._db.execute("SELECT epoch, seq FROM position").fetchone()
            self.position_at_open = Position(*saved) if saved else None
            self.last_id_at_open = self._number("SELECT coalesce(max(id), 0) FROM outbox")
        except Exception as error:
            self.close()
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise InputError(f"{path} is in use by another agent: stop it, or change state_dir") from error
            raise

    def append(self, rows: Sequence[tuple[int, str, bytes]], position: Position) -> int:
        """Sync rows of id, topic and payload to disk. Return how many old ones the cap pushed out."""
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)", rows)
            self._db.execute("INSERT OR REPLACE INTO position VALUES (1, ?, ?)", position)
            dropped = 0
            while dropped < _MAX_DROPS_PER_WRITE and self._used_bytes() > self._max_bytes:
                oldest = "DELETE FROM outbox WHERE id = (SELECT min(id) FROM outbox) AND id < ?"
                if not self._db.execute(oldest, (rows[-1][0],)).rowcount:
                    break
                dropped += 1
        return dropped

    def after(self, last_id: int, count: int) -> list[tuple[int, str, bytes]]:
        query = "SELECT id, topic, payload FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        return self._db.execute(query, (last_id, count)).fetchall()

    def delete_through(self, last_id: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM outbox WHERE id <= ?", (last_id,))

    def close(self) -> None:
        self._db.close()

    def _used_bytes(self) -> int:
        pages = self._number("PRAGMA page_count") - self._number("PRAGMA freelist_count")
        return pages * self._number("PRAGMA page_size")

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
