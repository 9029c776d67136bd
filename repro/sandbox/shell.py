"""Runs a program confined: an agent's shell command, or a whole coding agent."""

import os
import selectors
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import ReproError, WorldFault
from . import launch
from .policy import INTERPRETER, for_programs, library_paths, require_private_folders_hidden
from .selection import backend, opted_out

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Completed:
    returncode: int
    """As a shell gives it: 128 plus the signal for a killed program, 127 for a missing one."""
    stdout: str
    stderr: str
    timed_out: bool = False
    truncated: bool = False
    """Whether the middle of either stream was left out. A line in its place says how much."""


class _Ends:
    """The start and the end of a stream, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = max(len(self._kept) - self._limit, 0)
        del self._kept[self._limit // 2 : self._limit // 2 + excess]
        self.dropped += excess

    def text(self) -> str:
        gap = f"\n[... {self.dropped} bytes left out ...]\n".encode() if self.dropped else b""
        middle = self._limit // 2
        return (self._kept[:middle] + gap + self._kept[middle:]).decode(errors="replace")


def require_backend() -> str:
    """The back end for `run`. Raises `ReproError` if there is none and the user has not opted out."""
    name = backend()
    if name != "none":
        require_private_folders_hidden()
    elif not opted_out():
        raise ReproError(
            "no sandbox works here, and an agent's commands need one: install bubblewrap or use Linux "
            "5.13 or newer with Landlock, or set REPRO_SANDBOX=off to run them unconfined"
        )
    return name


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    timeout: float,
    env: Mapping[str, str] | None = None,
    network: bool = False,
    stdin: str = "",
    max_output: int = 100_000,
    memory_mb: int = 4096,
    file_mb: int = 256,
) -> Completed:
    """Runs `argv` with the system's tools and a `python` that has the harness libraries.

    Beside those it reaches only `readable` and `writable`, one of which must hold `cwd`. `HOME` and `TMPDIR`
    are an empty folder that lasts for this call, unless `env` sets them; a `PATH` in `env` comes after
    `python`. Each stream is cut to `max_output` bytes. When the program ends or `timeout` seconds have
    passed, all that it started is killed. Calls that change a file's mode, owner or times do nothing.
    """
    name = require_backend()
    with tempfile.TemporaryDirectory(prefix="repro-") as folder, tempfile.TemporaryFile() as given:
        tools, home = Path(folder).resolve() / "python", Path(folder).resolve() / "home"
        _make_environment(tools)
        home.mkdir()
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        variables = {**launch.ENVIRONMENT, "LC_ALL": "C.UTF-8", "TZ": "UTC", "PYTHONDONTWRITEBYTECODE": "1"}
        variables |= {"HOME": str(home), "TMPDIR": str(home), **(env or {})}
        variables["PATH"] = f"{tools / 'bin'}:{variables.get('PATH', SYSTEM_PATH)}"
        policy = for_programs([*readable, tools], [*writable, home], network)
        with tempfile.TemporaryFile() as started:
            plan = {
                "argv": list(argv),
                "env": variables,
                # Not the address space: JavaScript engines reserve far more of it than they use.
                "limits": launch.limits(memory_mb, "RLIMIT_DATA", file_mb),
                "started": started.fileno(),
            }
            pipe = subprocess.PIPE
            try:
                process = launch.start(
                    name, policy, plan, cwd, [started.fileno()], stdin=given, stdout=pipe, stderr=pipe
                )
            except OSError as error:
                raise WorldFault(f"the sandbox did not start: {error}") from error
            result = _collect(process, timeout, max_output)
            if not os.fstat(started.fileno()).st_size and not result.timed_out:
                raise WorldFault(f"the sandbox did not start: {result.stderr.strip()[-300:]}")
    # The folder's name is random, and output may end up in a prompt.
    stdout, stderr = (text.replace(str(home.parent), "/sandbox") for text in (result.stdout, result.stderr))
    return Completed(result.returncode, stdout, stderr, result.timed_out, result.truncated)


def _make_environment(folder: Path) -> None:
    """A virtual environment that holds the harness libraries and nothing else."""
    packages = folder / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    packages.mkdir(parents=True)
    for path in library_paths():
        (packages / path.name).symlink_to(path.resolve())
    # As for a harness: see `_Loader` in inside.py.
    (packages / "no-proc.pth").write_text("import threadpoolctl; threadpoolctl._HAS_PROCFS = False\n")
    (folder / "bin").mkdir()
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(INTERPRETER)
    (folder / "pyvenv.cfg").write_text(f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n")


def _collect(process: launch.Process, timeout: float, max_output: int) -> Completed:
    assert process.stdout and process.stderr
    out, err = _Ends(max_output), _Ends(max_output)
    deadline = time.monotonic() + timeout
    with process, selectors.DefaultSelector() as selector:

        def read(wait: float) -> bool:
            ready = selector.select(wait)
            for key, _ in ready:
                if data := os.read(key.fd, 1 << 16):
                    key.data.add(data)
                else:
                    selector.unregister(key.fd)
            return bool(ready)

        try:
            selector.register(process.stdout, selectors.EVENT_READ, out)
            selector.register(process.stderr, selectors.EVENT_READ, err)
            # A background job may hold the pipes open, so their end is not the program's.
            while (running := process.poll() is None) and time.monotonic() < deadline:
                read(0.02 if selector.get_map() else 0.001)
        finally:
            launch.stop(process)
        deadline = time.monotonic() + 2
        while selector.get_map() and time.monotonic() < deadline:
            read(0.02)
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Completed(status, out.text(), err.text(), running, bool(out.dropped or err.dropped))
