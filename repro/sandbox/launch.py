"""Starts and stops one confined interpreter under a named back end."""

import marshal
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType
from typing import IO, Any

from . import landlock, seccomp, wrappers
from .policy import INTERPRETER, Policy, for_python, libraries

ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "JOBLIB_MULTIPROCESSING": "0",  # or importing scikit-learn warns that it cannot make a semaphore
}

_BOOT = """\
def boot():
    import marshal
    with open({fd}, "rb") as file:
        inside, plan = marshal.loads(file.read())
    exec(inside, names := dict(__name__="sandbox"))
    names["main"](plan)
globals().pop("boot")()
"""

Process = subprocess.Popen[bytes]
_Stream = int | IO[bytes]


def start_python(backend: str, code: str, memory_mb: int, pass_fds: Sequence[int], stderr: int) -> Process:
    plan = {
        "code": _compiled(code, "<worker>"),
        "env": ENVIRONMENT,
        "limits": limits(memory_mb, "RLIMIT_AS", file_mb=memory_mb),
        "libraries": {name: str(origin) for name, origin in libraries().items()},
        "sealed": seccomp.sealed() if _filtered(backend) else b"",
        "own_pid": seccomp.OWN_PID.to_bytes(4, sys.byteorder),
    }
    return start(backend, for_python(), plan, Path("/"), pass_fds, stderr=stderr)


def limits(memory_mb: int, measure: str, file_mb: int) -> dict[str, int]:
    memory = {measure: memory_mb << 20} if sys.platform == "linux" else {}  # macOS refuses such a limit
    return {**memory, "RLIMIT_FSIZE": file_mb << 20, "RLIMIT_CORE": 0}


def start(
    backend: str,
    policy: Policy,
    plan: dict[str, Any],
    cwd: Path,
    pass_fds: Sequence[int],
    *,
    stdin: _Stream = subprocess.DEVNULL,
    stdout: _Stream = subprocess.DEVNULL,
    stderr: _Stream,
) -> Process:
    """Has a new interpreter carry out `plan` (see `inside.py`). Raises `OSError` if it cannot start."""
    with ExitStack() as stack:
        payload = stack.enter_context(tempfile.TemporaryFile())
        inherited = [*pass_fds, payload.fileno()]
        wrapper, ruleset = [], None
        if backend == "landlock":
            ruleset = landlock.ruleset(policy)
            stack.callback(os.close, ruleset)
            inherited.append(ruleset)
        elif backend == "bubblewrap":
            wrapper = wrappers.bubblewrap(policy, cwd)
        elif backend == "seatbelt":
            wrapper = wrappers.seatbelt(policy)
        plan = plan | {
            "ruleset": ruleset,
            "filter": seccomp.confined(policy, backend == "landlock") if _filtered(backend) else b"",
            "parent": None if backend == "bubblewrap" else os.getpid(),
        }
        payload.write(marshal.dumps((_inside(), plan)))
        payload.seek(0)
        boot = _BOOT.format(fd=payload.fileno())
        command = [*wrapper, str(INTERPRETER), "-SPB", "-c", boot, *map(str, pass_fds)]
        started: Future[Process] = Future()
        _starter(os.getpid()).put(
            (
                started,
                lambda: subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=ENVIRONMENT,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=inherited,
                    start_new_session=True,
                ),
            )
        )
        return started.result()


def stop(process: Process) -> None:
    """Kills a confined process with all that it started, and reaps it."""
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _filtered(backend: str) -> bool:
    return backend in ("landlock", "bubblewrap")


@cache
def _inside() -> CodeType:
    return _compiled(Path(__file__).with_name("inside.py").read_text(encoding="utf-8"), "<sandbox>")


@lru_cache(maxsize=8)
def _compiled(source: str, name: str) -> CodeType:
    return compile(source, name, "exec", dont_inherit=True, optimize=0)


_Job = tuple[Future[Process], Callable[[], Process]]


@cache
def _starter(pid: int) -> queue.SimpleQueue[_Job]:
    """A thread that lasts as long as process `pid`: Linux kills a child when the thread that made it ends."""
    jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            future, job = jobs.get()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=serve, name="sandbox-starter", daemon=True).start()
    return jobs
