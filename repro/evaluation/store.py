"""A study's finished attempts, each saved the moment that it ends.

So a kill loses only attempts in flight, and runs that meet the same harness get the same outcomes.
"""

import sqlite3
import zlib
from pathlib import Path

from ..storage import FORMAT, require_format
from .result import Outcome


class OutcomeStore:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        require_format(self._db.execute("PRAGMA user_version").fetchone()[0] or FORMAT, path)
        self._db.executescript(
            f"""PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS outcomes (key TEXT PRIMARY KEY, outcome TEXT, trace BLOB);
            PRAGMA user_version = {FORMAT};"""
        )

    def get(self, *keys: str) -> tuple[Outcome, str] | None:
        """What is stored under the first of `keys` that has anything."""
        for key in keys:
            if row := self._db.execute("SELECT outcome, trace FROM outcomes WHERE key = ?", [key]).fetchone():
                return Outcome.model_validate_json(row[0]), zlib.decompress(row[1]).decode()
        return None

    def put(self, key: str, outcome: Outcome, trace: str) -> None:
        row = [key, outcome.model_dump_json(), zlib.compress(trace.encode(errors="backslashreplace"), 1)]
        self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()
