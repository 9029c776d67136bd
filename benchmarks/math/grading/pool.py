"""Worker processes for symbolic work, which can run away inside C code where no exception reaches it.

A worker sets a CPU timer on itself, so the kernel ends it at the limit and a busy machine costs it nothing.
It also ends when its pipe closes, as it does when this process dies.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from repro import WorldFault

CPU_SECONDS = 5.0
WORKERS = min(8, os.cpu_count() or 1)

_idle: list["subprocess.Popen[str]"] = []
_places = threading.BoundedSemaphore(WORKERS)


def ask(question: str, *texts: str) -> str | bool | None:
    """A worker's reply, or None if it used up its CPU time."""
    request = json.dumps([CPU_SECONDS, question, *texts])
    with _places:
        # Every idle worker may have been killed from outside; the last try always has a new one.
        for _ in range(WORKERS + 1):
            worker = _take()
            try:
                line = _exchange(worker, request)
            except BaseException:
                worker.kill()
                _end(worker)
                raise
            if line:
                _idle.append(worker)
                reply: str | bool = json.loads(line)
                return reply
            if _end(worker) == -signal.SIGPROF:
                return None
    raise WorldFault(f"the math grader's process keeps ending with status {worker.returncode}")


def _take() -> "subprocess.Popen[str]":
    with suppress(IndexError):
        return _idle.pop()
    command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
    try:  # in a session of its own, so that Ctrl-C interrupts the caller alone
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
    except OSError as error:
        raise WorldFault(f"the math grader's process does not start: {error}") from error


def _exchange(worker: "subprocess.Popen[str]", request: str) -> str:
    assert worker.stdin and worker.stdout
    try:
        print(request, file=worker.stdin, flush=True)
    except BrokenPipeError:
        return ""
    return str(worker.stdout.readline())


def _end(worker: "subprocess.Popen[str]") -> int:
    with suppress(BrokenPipeError), worker:  # closes the pipes
        pass
    return worker.wait()


@atexit.register
def _end_idle() -> None:
    while _idle:
        worker = _idle.pop()
        worker.kill()
        _end(worker)


def _forget_workers() -> None:
    """A forked child that shared its parent's pipes would read the parent's verdicts."""
    global _places
    _places = threading.BoundedSemaphore(WORKERS)
    _idle.clear()


os.register_at_fork(after_in_child=_forget_workers)
