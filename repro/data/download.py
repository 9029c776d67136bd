"""Public data files, pinned by checksum."""

import hashlib
import os
import sys
import uuid
from pathlib import Path

from ..errors import DataUnavailable, ReproError
from ..storage import cache_dir

PATIENCE = 10  # seconds, to connect and then between blocks


def fetch(path: str, url: str, sha256: str) -> Path:
    """The file with this checksum: `$REPRO_DATA/path`, else the cached copy, else a download of `url`.

    Raises `DataUnavailable` if it cannot be had. A wrong file under `REPRO_DATA` is a plain `ReproError`,
    so that no study falls back to other data over it.
    """
    if folder := os.environ.get("REPRO_DATA"):
        given = Path(folder).expanduser() / path
        if given.is_file():
            if _checksum(given) != sha256:
                raise ReproError(f"{given} is not the pinned file (wrong SHA-256); replace it with {url}")
            return given

    cached = cache_dir() / "data" / path
    if cached.is_file() and _checksum(cached) == sha256:
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    partial = cached.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        _download(url, partial, path)
        if _checksum(partial) != sha256:
            raise _unavailable(url, path, "what arrived has the wrong SHA-256")
        partial.replace(cached)
    finally:
        partial.unlink(missing_ok=True)
    return cached


def _download(url: str, target: Path, path: str) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import DownloadColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    try:
        with urlopen(url, timeout=PATIENCE) as response, target.open("wb") as file:
            print(f"Downloading {path}", file=sys.stderr)
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
                job = bar.add_task(escape(Path(path).name), total=response.length)
                while block := response.read(1 << 16):
                    bar.advance(job, file.write(block))
    except (OSError, HTTPException) as error:
        raise _unavailable(url, path, str(getattr(error, "reason", error))) from None


def _unavailable(url: str, path: str, reason: str) -> DataUnavailable:
    return DataUnavailable(
        f"cannot download {url} ({' '.join(reason.split())}); "
        f"save it as {path} in a folder, and set REPRO_DATA to that folder"
    )


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
