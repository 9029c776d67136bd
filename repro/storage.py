"""Hashes, the cache folder, and writes that survive a kill or a full disk."""

import hashlib
import json
import os
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import ReproError

FORMAT = 1
"""The version of everything stored in a study's folder."""


def digest(value: object) -> str:
    """SHA-256 of a JSON value, the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def source_hash(source: str) -> str:
    """A harness's identity: the first 12 digits of the SHA-256 of its file."""
    return hashlib.sha256(source.encode(errors="backslashreplace")).hexdigest()[:12]


def cache_dir() -> Path:
    """Where responses, models, indexes and downloads are kept. `REPRO_CACHE` moves it."""
    from platformdirs import user_cache_path

    return (
        Path(os.environ.get("REPRO_CACHE") or user_cache_path("meta-harness-repro")).expanduser().absolute()
    )


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Path, content: bytes) -> None:
    """Replaces a file in one step: a reader sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_record(path: Path, record: dict[str, Any]) -> None:
    """JSON with a line for each field. `indent` would be ten times slower, and a run saves at every step."""
    fields = ({name: value} for name, value in {"format": FORMAT, **record}.items())
    lines = (json.dumps(field, ensure_ascii=False)[1:-1] for field in fields)
    write_text(path, "{\n " + ",\n ".join(lines) + "\n}\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise ReproError(f"{path} is damaged: {error}") from None
    require_format(record.pop("format", None), path)
    return record


def require_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise ReproError(f"{path} has format {version}, and this release reads format {FORMAT}; upgrade it")


def read_lines(path: Path) -> Iterator[bytes]:
    """The whole lines of an append-only file. A last line that was cut short is left out."""
    if path.exists():
        with path.open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))


class Appender:
    """Adds JSON lines to a file, after dropping a last line that a kill or a full disk cut short."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._size = sum(len(line) for line in read_lines(path))
        self._lock = threading.Lock()
        self._file = path.open("ab", buffering=0)
        self._file.truncate(self._size)

    def add(self, entry: object) -> None:
        line = rest = json.dumps(entry).encode() + b"\n"
        with self._lock:
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError:
                self._file.truncate(self._size)
                raise
            self._size += len(line)

    def close(self) -> None:
        self._file.close()
