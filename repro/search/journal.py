"""Resume is replay: the optimizer runs again from its start, and is handed what it was handed before."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import AwaitingAnswer, ReproError
from ..storage import FORMAT, Appender, digest, read_lines, require_format


class Diverged(ReproError):
    """The optimizer did not repeat the requests in its journal."""


class EngineStop(BaseException):
    """Carries an outage, a bad key or a full disk through the optimizer, which must not work around it."""

    def __init__(self, cause: BaseException) -> None:
        self.cause = cause


class Journal:
    def __init__(self, path: Path, stopping: threading.Event) -> None:
        self._path, self._stopping = path, stopping
        self._halt: BaseException | None = None  # raised again at each step, in case it was swallowed
        self._file = Appender(path)
        self._unplayed = read_lines(path)
        self._position = 0
        self.replaying = True
        header = self._next()
        if header is None:
            self._file.add({"format": FORMAT})
        else:
            require_format(header.get("format"), path)

    def step(self, op: str, request: object, perform: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `perform` gave for this step: from the journal if it is there, or else now."""
        stamp = {"op": op, "request": digest(request)[:16]}
        with self.guard():
            entry = self._next()
            if entry is None:
                entry = stamp | perform()
                self._file.add(entry)
            elif entry | stamp != entry:
                raise self._diverged(f"step {self._position - 1} differs ({entry['op']} then, {op} now)")
        return entry

    def require_played(self) -> None:
        with self.guard():
            if self._next() is not None:
                raise self._diverged("it ended before its journal did")

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Around the engine's own work: a failure in it stops the run, and is not the optimizer's crash."""
        if self._stopping.is_set():
            self._halt = EngineStop(KeyboardInterrupt())
        if self._halt:
            raise self._halt
        try:
            yield
        except AwaitingAnswer as request:
            self._halt = request
            raise
        except Exception as error:
            self._halt = EngineStop(error)
            raise self._halt from error

    def close(self) -> None:
        self._file.close()

    def _next(self) -> dict[str, Any] | None:
        line = next(self._unplayed, None) if self.replaying else None
        if line is None:
            self.replaying = False
            return None
        self._position += 1
        try:
            entry: dict[str, Any] = json.loads(line)
        except ValueError:
            raise ReproError(
                f"line {self._position} of {self._path} is damaged; delete from there on"
            ) from None
        return entry

    def _diverged(self, how: str) -> Diverged:
        return Diverged(
            f"{self._path.parent.name} cannot be replayed: {how}. The optimizer has changed, or has "
            f"randomness other than `search.rng`. Delete {self._path.parent} to start it afresh; paid calls "
            "are cached"
        )
