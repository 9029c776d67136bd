"""Keeps a run's folder on a worker and on the driver alike."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..storage import write_text

JOURNAL, RECORD = "journal.jsonl", "run.json"
BATCH_BYTES = 8 << 20


class Piece(NamedTuple):
    name: str
    data: bytes
    offset: int = 0  # only the journal comes in parts


class Mirror:
    """What has changed in a folder since it was last asked."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: dict[str, tuple[int, int, int]] = {}
        self._journal_size = 0

    def skip(self) -> None:
        """Takes the folder as it stands to be known to the other side."""
        self._changed_files()
        self._new_steps()

    def changes(self) -> Iterator[list[Piece]]:
        """A step's files come before the step, and the step before the record: a kill can fall anywhere."""
        batch: list[Piece] = []
        size = 0
        for piece in self._pieces():
            batch.append(piece)
            if (size := size + len(piece.data)) >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _pieces(self) -> Iterator[Piece]:
        for path in self._changed_files():
            yield Piece(path.relative_to(self._folder).as_posix(), path.read_bytes())
        if (steps := self._new_steps()).data:
            yield steps
        if (self._folder / RECORD).exists():
            yield Piece(RECORD, (self._folder / RECORD).read_bytes())

    def _changed_files(self) -> list[Path]:
        return [path for place in self._folder.glob("*/*/") for path in self._changed_in(place)]

    def _changed_in(self, place: Path | str, top: bool = True) -> list[Path]:
        with os.scandir(place) as listing:
            entries = [entry for entry in listing if not entry.name.endswith(".partial")]
        changed = [Path(entry) for entry in entries if entry.is_file() and self._is_new(entry)]
        # A candidate's scores.json is rewritten after any new trace, so idle ones need no deeper look.
        if changed or not top:
            changed += [path for e in entries if e.is_dir() for path in self._changed_in(e.path, top=False)]
        return changed

    def _is_new(self, entry: os.DirEntry[str]) -> bool:
        status = entry.stat()
        before = self._seen.get(entry.path)
        self._seen[entry.path] = now = (status.st_ino, status.st_mtime_ns, status.st_size)
        return now != before

    def _new_steps(self) -> Piece:
        offset, data = self._journal_size, b""
        if (self._folder / JOURNAL).exists():
            with (self._folder / JOURNAL).open("rb") as file:
                file.seek(offset)
                data = file.read()
        data = data[: data.rfind(b"\n") + 1]
        self._journal_size += len(data)
        return Piece(JOURNAL, data, offset)


def apply(folder: Path, pieces: Iterable[Piece]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data, offset in pieces:
        if name == JOURNAL:
            with (folder / name).open("ab") as file:
                file.truncate(offset)
                file.write(data)
        else:
            write_text(folder / name, data.decode(errors="replace"))  # a kill can cut a trace mid-character
