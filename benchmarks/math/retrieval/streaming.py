"""Streams a source to disk through `datasets`, with checkpoints, so that a long download can be resumed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from repro import DataUnavailable, ReproError, cache_dir, digest

from ..progress import counted
from .index import Document, save_json
from .sources import Source

CHECKPOINT_ROWS = 20_000


class Download:
    """One source's rows that pass its filters. `copy` is a local file to read in place of the Hub's."""

    def __init__(self, source: Source, folder: Path, copy: Path | None = None) -> None:
        self.source, self.copy = source, copy
        origin = [str(copy.resolve()), copy.stat().st_mtime_ns] if copy else [source.hub, source.revision]
        self.key = digest(origin)[:12]
        self._rows = folder / f"{source.name}-{self.key}.jsonl"
        self._checkpoint = self._rows.with_suffix(".json")
        self.state: dict[str, Any] = {"read": 0, "filtered": 0, "bytes": 0, "position": None, "kept": None}
        if self._checkpoint.exists():
            self.state = json.loads(self._checkpoint.read_bytes())

    @property
    def finished(self) -> bool:
        return self.state["kept"] is not None

    def check(self) -> None:
        """Reads one row, so that a gated source or a renamed column shows before hours go into another."""
        first = next(self._guarded(self._open()), None)
        if missing := [name for name in self.source.columns if name not in (first or {})]:
            raise ReproError(
                f"{self.source.name} has no column {missing[0]!r} among {', '.join(first or ['none'])}; "
                f"leave it out with --skip {self.source.name}, or give a copy with --copy"
            )

    def run(self) -> None:
        """Appends each row that outranks its problem's earlier ones. Goes on from the last checkpoint."""
        stream, state = self._open(), self.state
        if state["position"]:
            stream.load_state_dict(state["position"])
        self._rows.parent.mkdir(parents=True, exist_ok=True)
        with self._rows.open("ab") as file:
            file.truncate(state["bytes"])
            ranks = {entry["key"]: entry["rank"] for entry in self._entries()}
            for row in counted(self._guarded(stream), f"Reading {self.source.name}", start=state["read"]):
                state["read"] += 1
                if (document := self.source.document(row)) is None:
                    state["filtered"] += 1
                else:
                    key, rank = digest(document.problem)[:20], self.source.rank(row)
                    if key not in ranks or rank > ranks[key]:
                        ranks[key] = rank
                        line = json.dumps({"key": key, "rank": rank, "document": vars(document)})
                        state["bytes"] += file.write(line.encode() + b"\n")
                if state["read"] % CHECKPOINT_ROWS == 0:
                    file.flush()
                    save_json(self._checkpoint, state | {"position": stream.state_dict()})
        state["kept"] = len(ranks)
        save_json(self._checkpoint, state)

    def documents(self) -> Iterator[Document]:
        """The best row of each problem."""
        last = {entry["key"]: number for number, entry in enumerate(self._entries())}
        for number, entry in enumerate(self._entries()):
            if last[entry["key"]] == number:
                yield Document(**entry["document"])

    def _entries(self) -> Iterator[dict[str, Any]]:
        with self._rows.open("rb") as lines:
            yield from map(json.loads, lines)

    def _open(self) -> Any:
        import datasets

        source, options = self.source, {"streaming": True, "cache_dir": str(cache_dir() / "datasets")}
        try:
            if self.copy:
                kind = self.copy.suffix[1:].replace("jsonl", "json")
                return datasets.load_dataset(kind, data_files=str(self.copy), split="train", **options)
            splits = datasets.load_dataset(source.hub, revision=source.revision, **options)
        except Exception as error:  # the library and its transport share no base class
            raise self._unavailable(error) from None
        for name in source.splits:
            if name in splits:
                return splits[name]
        raise ReproError(
            f"{source.hub} has no split {source.splits[0]!r} among {', '.join(splits)}; "
            f"leave it out with --skip {source.name}, or give a copy with --copy"
        )

    def _guarded(self, stream: Any) -> Iterator[dict[str, Any]]:
        try:
            yield from stream
        except Exception as error:
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> DataUnavailable:
        return DataUnavailable(
            f"cannot read {self.copy or self.source.hub} ({' '.join(str(error).split())[:200]}); repeat the "
            f"command to resume, set HF_TOKEN if it is gated, or leave it out with --skip {self.source.name}"
        )
