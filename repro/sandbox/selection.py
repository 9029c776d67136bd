"""Chooses the back end by trying it, and starts harness workers under it."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache

from ..errors import ReproError, WorldFault, unknown
from . import landlock, seccomp
from .launch import Process, start_python, stop
from .policy import require_private_folders_hidden

BACKENDS = ("landlock", "bubblewrap", "seatbelt")

_SELF_TEST = """\
import _socket, sys

def blocked(what, attempt):
    try:
        attempt()
    except OSError:
        return
    sys.exit(f"it let a process {{what}}")

blocked("read a private file", lambda: open({decoy!r}))
blocked("write to a private file", lambda: open({decoy!r}, "a"))
blocked("reach the network", lambda: _socket.socket().connect({listener!r}))
"""


def opted_out() -> bool:
    """Whether the user has agreed, with `REPRO_SANDBOX=off`, to run model-written code unconfined."""
    return os.environ.get("REPRO_SANDBOX") == "off"


def backend() -> str:
    """The first of `BACKENDS` that passes the self-test, or "none". `REPRO_SANDBOX` forces one."""
    if opted_out():
        return "none"
    if forced := os.environ.get("REPRO_SANDBOX"):
        if forced not in BACKENDS:
            raise unknown("REPRO_SANDBOX value", forced, [*BACKENDS, "off"])
        if problem := self_test(forced):
            raise ReproError(f"REPRO_SANDBOX={forced} does not work here ({problem}); unset it")
        return forced
    # An older Landlock cannot keep signals in, so there it comes second.
    order = BACKENDS if landlock.abi() >= landlock.SCOPED_ABI else ("bubblewrap", "landlock", "seatbelt")
    return next((name for name in order if not self_test(name)), "none")


@cache
def self_test(name: str) -> str:
    """Why this back end cannot be used, or "" if it keeps a process from a decoy file and a listener."""
    if not (sys.platform == "darwin" if name == "seatbelt" else seccomp.supported()):
        return "it is not made for this system"
    with (
        tempfile.NamedTemporaryFile() as decoy,
        tempfile.TemporaryFile() as errors,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        code = _SELF_TEST.format(decoy=decoy.name, listener=listener.getsockname())
        try:
            process = start_python(name, code, 1024, (), errors.fileno())
        except OSError as error:
            return str(error)
        try:
            if process.wait(timeout=60) == 0:
                return ""
        except subprocess.TimeoutExpired:
            raise WorldFault(f"the {name} sandbox did not start within a minute") from None
        finally:
            stop(process)
        errors.seek(0)
        return errors.read().decode(errors="replace").strip().rpartition("\n")[2] or "it did not start"


def python(code: str, *, memory_mb: int, pass_fds: Sequence[int], stderr: int) -> Process:
    """Runs `code` in a fresh confined interpreter, with the numbers in `pass_fds` as its arguments.

    It reads only the standard library and the harness libraries, writes nowhere, and opens no sockets. It
    may fork; each fork must first call the global `seal()`. End it with `stop`.

    With the back end "none" it keeps its limits and clean environment but is not confined: the caller
    decides what may run then.
    """
    name = backend()
    if name != "none":
        require_private_folders_hidden()
    try:
        return start_python(name, code, memory_mb, pass_fds, stderr)
    except OSError as error:
        raise WorldFault(f"the sandbox did not start: {error}") from error
