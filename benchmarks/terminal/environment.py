"""The place where one trial happens. A back end only has to start it and to run a program inside it."""

import os
import secrets
import select
import socket
import subprocess
import tarfile
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from repro import WorldFault

from .folder import TaskFolder, contents
from .output import Clipped, last_line

HOSTNAME = "sandbox"
TIMESTAMP = 1_704_067_200
"""The time on every copied file. Listings end up in prompts, and prompts are cache keys."""

GRACE_SECONDS = 10
COPY_SECONDS = 600
REMOVAL_SECONDS = 60

KEEPER = "echo ready; while read -r _; do :; done"
"""Process 1 of an environment. It ends, with all else, when its input closes: even if we are killed."""

# The command arrives on standard input, so that `pkill -f` does not find it in its own arguments. The marker
# tells us that it has ended while its background jobs still hold the pipe, and `cat` keeps that pipe open.
_WRAPPER = """exec 2>/dev/null; read -r marker
{ timeout -s KILL "$1" bash -c "$2" 2>&1; printf '%s%03d' "$marker" "$?"; } | cat"""
READ_AND_RUN = """IFS= read -rd '' BASH_EXECUTION_STRING; eval "$BASH_EXECUTION_STRING" """
KILLED = 137


@dataclass(frozen=True)
class Outcome:
    output: str
    exit_code: int
    timed_out: bool = False


class Environment(ABC):
    """A context manager. Nothing that runs in it outlives it, or this process."""

    private = "/var"
    """Where the verifier keeps its results."""

    def __init__(self, task: TaskFolder) -> None:
        self.task = task
        self._cleanup = ExitStack()
        self._lock = threading.Lock()
        self._closed = False
        self._programs: list[subprocess.Popen[bytes]] = []

    @abstractmethod
    def _start(self) -> None:
        """Raises `WorldFault` if it cannot."""

    @abstractmethod
    def _entry(self, user: str | None, env: Mapping[str, str], tty: bool) -> list[str]:
        """The host command that runs its remaining arguments inside, in the working directory."""

    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    def seal(self) -> None:
        """Hides later commands from the agent's processes, as far as the back end can."""

    def _host_variables(self) -> Mapping[str, str]:
        return os.environ

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException as error:
            self.__exit__()
            if isinstance(error, OSError):
                raise WorldFault(f"the environment of {self.task.name} did not start: {error}") from error
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        self._cleanup.close()
        for process in self._programs:
            _reap(process)

    def spawn(
        self,
        argv: Sequence[str],
        stdin: int,
        stdout: int,
        *,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.Popen[bytes]:
        """Starts a program inside. If `stdin` is a terminal, it becomes the program's terminal."""
        with self._lock:
            if self._closed:
                raise WorldFault(f"the environment of {self.task.name} is closed")
            entry = self._entry(user, env or {}, os.isatty(stdin))
            process = self._launch([*entry, *argv], stdin, stdout)
            self._programs = [*(other for other in self._programs if other.poll() is None), process]
            return process

    def _launch(self, argv: Sequence[str], stdin: int, stdout: int) -> subprocess.Popen[bytes]:
        # A session of its own keeps Ctrl-C for us, and the user's terminal from the agent.
        try:
            return subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stdout,
                cwd=tempfile.gettempdir(),  # podman leaves a file here when memory runs out
                env=self._host_variables(),
                start_new_session=True,
            )
        except OSError as error:
            raise WorldFault(f"cannot run {argv[0]}: {error}") from error

    def _keep(self, argv: Sequence[str], seconds: float) -> tuple[subprocess.Popen[bytes], str]:
        """Starts a host command that ends in `KEEPER`. Returns it, and what it printed until ready."""
        # Unlike a pipe, a socket cannot be held open from inside through /proc.
        ours, theirs = socket.socketpair()
        with theirs, _pipe() as (reader, writer):
            process = self._launch(argv, theirs.fileno(), writer.fileno())
            self._cleanup.callback(_await_end, process)
            self._cleanup.callback(ours.close)
            writer.close()
            printed, ready = _read_until(reader, b"ready\n", 0, seconds)
        if ready is None:
            raise WorldFault(
                f"the environment of {self.task.name} did not start: {last_line(printed.text())}"
            )
        return process, printed.text()

    def run(
        self,
        command: str,
        seconds: float,
        *,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        files: Mapping[str, Path] | None = None,
    ) -> Outcome:
        """Runs `command` in a fresh bash, and returns when that ends. Its background jobs go on.

        At the time limit its process group is killed. `files` maps names to host folders, which the command
        gets as a tar archive on its input. Raises `WorldFault` only if the environment itself is gone.
        """
        marker = secrets.token_hex(16)
        argv = ["bash", "-c", _WRAPPER, "bash", f"{seconds:.3f}", READ_AND_RUN]
        started = time.monotonic()
        with tempfile.TemporaryFile() as given, _pipe() as (reader, writer):
            given.write(f"{marker}\n{command}\0".encode(errors="replace"))
            if files:
                _archive(files, given)
            given.seek(0)
            os.fchmod(given.fileno(), 0o444)  # so that /dev/stdin opens for any user
            process = self.spawn(argv, given.fileno(), writer.fileno(), user=user, env=env)
            writer.close()
            printed, status = _read_until(reader, marker.encode(), 3, seconds + GRACE_SECONDS)
        late = time.monotonic() - started >= seconds
        if status is None:
            _reap(process)
            if self._closed or not self.alive():
                raise WorldFault(f"the environment of {self.task.name} stopped: {last_line(printed.text())}")
        code = int(status) if status and status.isdigit() else KILLED
        return Outcome(printed.text(), code, timed_out=late and code == KILLED)

    def copy_in(
        self, files: Mapping[str, Path], *, before: str = "", after: str = "", seconds: float = COPY_SECONDS
    ) -> Outcome:
        """Copies host folders to absolute paths as root, between two commands."""
        command = f"set -e\n{before}\ntar -xof - -C /\n{after}"
        return self.run(command, seconds, user="0", files=files)


@contextmanager
def _pipe() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """On leaving, what is still written is thrown away, so that background jobs neither block nor die."""
    read_end, write_end = os.pipe()
    os.fchmod(write_end, 0o622)  # so that /dev/stdout opens for any user
    reader = os.fdopen(read_end, "rb", buffering=0)

    def drain() -> None:
        with reader:
            while reader.read(1 << 16):
                pass

    try:
        with os.fdopen(write_end, "wb") as writer:
            yield reader, writer
    finally:
        threading.Thread(target=drain, daemon=True).start()


def _read_until(reader: IO[bytes], marker: bytes, extra: int, seconds: float) -> tuple[Clipped, bytes | None]:
    """What comes before `marker`, and the `extra` bytes after it: None if the pipe or the time ends first."""
    deadline = time.monotonic() + seconds
    printed, held = Clipped(), b""
    waiting = select.poll()
    waiting.register(reader, select.POLLIN)
    while (left := deadline - time.monotonic()) > 0 and waiting.poll(left * 1000):
        if not (data := reader.read(1 << 16)):
            break
        held += data
        before, found, after = held.partition(marker)
        if found and len(after) >= extra:
            printed.add(before)
            return printed, after[:extra]
        printed.add(held[: -len(marker) - extra])
        held = held[-len(marker) - extra :]
    printed.add(held)
    return printed, None


def _archive(files: Mapping[str, Path], into: IO[bytes]) -> None:
    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(mtime=TIMESTAMP, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(fileobj=into, mode="w") as archive:
        for name, folder in files.items():
            for path in [folder, *contents(folder)]:
                inside = Path(name.lstrip("/"), path.relative_to(folder))
                archive.add(
                    folder.resolve() if path == folder else path, inside, recursive=False, filter=plain
                )


def _reap(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _await_end(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(REMOVAL_SECONDS)
    _reap(process)
