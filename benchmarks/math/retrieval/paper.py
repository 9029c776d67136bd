"""Builds the paper's corpus from its sources."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from repro import ReproError, unknown

from .index import RECORD, Index, build, save_json
from .sources import SOURCES
from .streaming import Download


def build_paper(
    folder: Path, skip: Collection[str], copies: Mapping[str, Path]
) -> tuple[Index, list[Download]]:
    """The corpus in `folder`, and each source's counts. What an earlier call finished is not done again."""
    for name in [*skip, *copies]:
        if name not in SOURCES:
            raise unknown("source", name, SOURCES)
    if set(skip) == SOURCES.keys():
        raise ReproError("every source is skipped; keep at least one")
    work = folder / "downloads"
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / ".lock").acquire(blocking=False)
    except Timeout:
        raise ReproError(f"another process is building {folder}; wait for it to end") from None
    with lock:
        downloads = [Download(SOURCES[name], work, copies.get(name)) for name in SOURCES if name not in skip]
        recipe, keys = folder / "recipe.json", {each.source.name: each.key for each in downloads}
        if (folder / RECORD).exists() and (not recipe.exists() or json.loads(recipe.read_bytes()) != keys):
            raise ReproError(
                f"{folder} holds a corpus of other sources; choose another --out, "
                f"or delete its {RECORD} to rebuild it from what has been downloaded"
            )
        pending = [download for download in downloads if not download.finished]
        for download in pending:
            download.check()
        for download in pending:
            download.run()
        save_json(recipe, keys)
        return build(folder, lambda: (each for part in downloads for each in part.documents())), downloads
