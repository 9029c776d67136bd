"""The first code in a new interpreter: it gives up its rights, then runs Python code or a program.

The parent sends this file compiled, because the package cannot be read from inside. It is never imported,
and itself imports little, since every evaluation waits for it.
"""

from __future__ import annotations

import ctypes
import os
import resource
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
_LINUX = sys.platform == "linux"
_libc = ctypes.CDLL(None, use_errno=True)


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))


class _Loader(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        # Under Landlock /proc exists but cannot be read. KMeans and others need this library to do without.
        if self.name == "threadpoolctl":
            module._HAS_PROCFS = False


class _Libraries:
    """Finds the harness libraries, whose site-packages folder is off the path: all else is `ImportError`."""

    def __init__(self, origins: dict[str, str]) -> None:
        self._origins = origins

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        from importlib.util import spec_from_file_location

        origin = self._origins.get(name)
        return spec_from_file_location(name, loader=_Loader(name, origin)) if origin else None


def main(plan: dict[str, Any]) -> None:
    os.environ.clear()
    os.environ.update(plan["env"])
    if _LINUX and os.access("/proc/self/oom_score_adj", os.W_OK):
        with open("/proc/self/oom_score_adj", "wb") as file:  # noqa: PTH123 (pathlib is slow to import)
            file.write(b"1000")
    if "argv" in plan:
        _supervise(plan)
    _die_with(plan["parent"])
    _confine(plan)
    worker = os.getpid()

    def seal() -> None:
        """Called first by each fork: it starts no processes, signals no other, and dies with the worker."""
        _die_with(worker)
        if plan["sealed"]:
            _filter(plan["sealed"].replace(plan["own_pid"], os.getpid().to_bytes(4, sys.byteorder)))

    sys.meta_path.append(_Libraries(plan["libraries"]))
    namespace = vars(sys.modules["__main__"])
    namespace["seal"] = seal
    exec(plan["code"], namespace)


def _supervise(plan: dict[str, Any]) -> NoReturn:
    """Runs the program in a fork, and kills the whole group if the parent dies before it can do so."""
    import _thread
    import time

    child = os.fork()
    if not child:
        _execute(plan)

    def watch() -> None:
        while plan["parent"] in (None, os.getppid()):
            time.sleep(0.1)
        os.killpg(0, _SIGKILL)

    _thread.start_new_thread(watch, ())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(status if status >= 0 else 128 - status)


def _execute(plan: dict[str, Any]) -> NoReturn:
    _confine(plan)
    for ignored_by_python in (_SIGPIPE, _SIGXFSZ):
        _libc.signal(ignored_by_python, None)
    os.write(plan["started"], b"1")
    os.close(plan["started"])
    try:
        os.execvp(plan["argv"][0], plan["argv"])
    except OSError as error:
        print(f"{plan['argv'][0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def _confine(plan: dict[str, Any]) -> None:
    for name, wanted in plan["limits"].items():
        kind = getattr(resource, name)
        ceiling = resource.getrlimit(kind)[1]
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))
    if not plan["filter"]:
        return
    _check(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    if plan["ruleset"] is not None:
        _check(_libc.syscall(*map(ctypes.c_long, (_LANDLOCK_RESTRICT_SELF, plan["ruleset"], 0))))
        os.close(plan["ruleset"])
    _filter(plan["filter"])


def _die_with(parent: int | None) -> None:
    if _LINUX:
        _prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    if parent not in (None, os.getppid()):
        os._exit(1)


def _filter(code: bytes) -> None:
    program = _Filter(len(code) // 8, code)
    _prctl(_PR_SET_SECCOMP, 2, ctypes.addressof(program))


def _prctl(option: int, first: int, second: int = 0) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
