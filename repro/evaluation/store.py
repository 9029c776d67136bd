"""A study's finished attempts, each saved the moment that it ends.

So a kill loses only attempts in flight, and runs that meet the same harness get the same outcomes.
"""

import asyncio
import sqlite3
import zlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from ..storage import FORMAT, require_format
from .result import Outcome

Traced = tuple[Outcome, str]


class Outcomes(Protocol):
    def claim(self, key: str, seed: int) -> AbstractAsyncContextManager[Traced | None]:
        """Gives what is stored for an attempt. Other claims on `key` wait until the block ends."""

    def put(self, key: str, seed: int, outcome: Outcome, trace: str) -> None:
        """An outcome serves every seed, unless it came from a sampled call."""


class OutcomeStore:
    def __init__(self, path: Path) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        require_format(self._db.execute("PRAGMA user_version").fetchone()[0] or FORMAT, path)
        self._db.executescript(
            f"""PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS outcomes (key TEXT PRIMARY KEY, outcome TEXT, trace BLOB);
            PRAGMA user_version = {FORMAT};"""
        )

    @asynccontextmanager
    async def claim(self, key: str, seed: int) -> AsyncIterator[Traced | None]:
        async with self._locks.setdefault(key, asyncio.Lock()):
            yield self._get(key) or self._get(_for_seed(key, seed))

    def put(self, key: str, seed: int, outcome: Outcome, trace: str) -> None:
        packed = zlib.compress(trace.encode(errors="backslashreplace"), 1)
        row = [_for_seed(key, seed) if outcome.sampled else key, outcome.model_dump_json(), packed]
        self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()

    def _get(self, key: str) -> Traced | None:
        row = self._db.execute("SELECT outcome, trace FROM outcomes WHERE key = ?", [key]).fetchone()
        return (Outcome.model_validate_json(row[0]), zlib.decompress(row[1]).decode()) if row else None


def _for_seed(key: str, seed: int) -> str:
    return f"{key}@{seed}"
