"""The response cache: one SQLite file that any number of processes share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from filelock import FileLock

from ..errors import ReproError
from ..storage import cache_dir

VERSION = 1


class Entry(NamedTuple):
    value: str
    provisional: bool  # it gives way to the first entry that is not


class Cache:
    """Text by key. The first writer wins, and what `put` has returned survives a kill."""

    def __init__(self) -> None:
        self.path = cache_dir() / "responses.sqlite"
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait its turn to change the journal mode.
            with FileLock(self.path.with_suffix(".lock")):
                self._db = sqlite3.connect(
                    self.path, timeout=60, isolation_level=None, check_same_thread=False
                )
                self._prepare()

    def _prepare(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version not in (0, VERSION):
            self._db.close()
            raise ReproError(
                f"{self.path} has format {version}, and this release reads format {VERSION}; "
                "upgrade it, or point REPRO_CACHE elsewhere"
            )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")
        if version == 0:
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, value TEXT, provisional INTEGER)"
            )
            self._db.execute(f"PRAGMA user_version = {VERSION}")

    def get(self, key: str) -> Entry | None:
        with self._explained():
            rows = self._db.execute("SELECT value, provisional FROM replies WHERE key = ?", (key,)).fetchall()
        return Entry(rows[0][0], bool(rows[0][1])) if rows else None

    def put(self, key: str, entry: Entry) -> Entry:
        """Returns the entry that stands under `key`, which is another's if they came first."""
        with self._explained():
            written = self._db.execute(
                "INSERT INTO replies VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE "
                "SET value = excluded.value, provisional = 0 WHERE provisional AND NOT excluded.provisional",
                (key, *entry),
            ).rowcount
        return entry if written else self.get(key) or entry

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            cure = "free some space, or point REPRO_CACHE at a local folder that you can write"
            raise ReproError(f"cannot use the response cache {self.path}: {error}; {cure}") from None
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise ReproError(f"the response cache {self.path} is damaged: {error}; move it away") from None
