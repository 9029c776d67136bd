"""The program in the confined process. It is sent as text, and can import nothing of this package.

It builds the harness and lets it learn. Then examples run in forks, so that every one starts from the same
state and a crash costs that example alone. A fork that still has exactly that state may be given another
example. Messages are lines of JSON, and none can set a score or a charge.
"""

from __future__ import annotations

import _pickle
import _thread
import gc
import json
import linecache
import os
import random
import resource
import signal
import socket
import sys
import warnings
from contextlib import suppress
from types import FunctionType, GetSetDescriptorType, MappingProxyType, ModuleType, SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, NoReturn

    def seal() -> None: ...  # put here by the sandbox


OUTPUT_LIMIT = 1 << 20
SNAPSHOT_LIMIT = 1 << 19  # above this, a new fork costs less than a comparison
FILE = "harness.py"
fork = os.fork


class Record(dict):  # type: ignore[type-arg]
    """A JSON object whose keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name!r}; there are {', '.join(self)}") from None


class Pipe:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._lines = open(fd, "rb", closefd=False)  # noqa: SIM115
        self._lock = _thread.allocate_lock()

    def read(self) -> Any:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        return json.loads(line, object_hook=Record)

    def send(self, **message: Any) -> None:
        data = json.dumps(message, default=_plain).encode() + b"\n"
        while data:
            data = data[os.write(self.fd, data) :]

    def call(self, name: str, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        with self._lock:
            self.send(call=name, args=args, kwargs=kwargs)
            reply = self.read()
        if "refused" in reply:
            raise ValueError(reply.refused)
        return reply.value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if hasattr(value, "__next__"):
        return list(value)
    raise TypeError(f"ctx takes text, numbers, lists and dicts, not {type(value).__name__}")


class Snapshot(_pickle.Pickler):
    """All that a harness holds, as bytes: its attributes, globals, classes, closures and defaults."""

    @classmethod
    def of(cls, harness: object) -> bytes | None:
        """None if it is large, or holds something whose state cannot be seen."""
        parts: list[bytes] = []

        def write(part: bytes) -> None:
            parts.append(part)
            if sum(map(len, parts)) > SNAPSHOT_LIMIT:
                raise OverflowError

        module = vars(sys.modules["harness"]) | {"__builtins__": None, "__annotations__": None}
        try:
            cls(SimpleNamespace(write=write), 5).dump((harness, module))
        except Exception:
            return None
        return b"".join(parts)

    def reducer_override(self, value: Any) -> Any:
        """Looks inside what pickle would refuse, or would store by its name alone."""
        inside: object
        if isinstance(value, FunctionType):
            cells = () if value.__globals__ is globals() else value.__closure__ or ()
            inside = value.__defaults__, value.__kwdefaults__, vars(value), [c.cell_contents for c in cells]
        elif isinstance(value, type):
            if value.__module__ != "harness":
                return NotImplemented
            inside = dict(vars(value))
        elif isinstance(value, ModuleType | GetSetDescriptorType):
            inside = None
        elif isinstance(value, staticmethod | classmethod):
            inside = value.__func__
        elif isinstance(value, property):
            inside = value.fget, value.fset, value.fdel
        elif isinstance(value, MappingProxyType):
            inside = dict(value)
        elif hasattr(type(value), "cache_info"):
            raise TypeError
        else:
            return NotImplemented
        return int, (id(value),), inside


class Worker:
    def __init__(self, control: int, mail: int) -> None:
        self.pipe = Pipe(control)
        self.mail = socket.socket(fileno=mail)
        self.forks: dict[int, int] = {}
        self.dying: list[int] = []
        self.ctx = SimpleNamespace()
        self.harness: Any = None
        self.method = ""
        self.snapshot: bytes | None = None

    def serve(self) -> NoReturn:
        self.pipe.send(pid=os.getpid())
        while True:
            message = self.pipe.read()
            op = message.pop("op")
            if op in ("fork", "end"):
                getattr(self, op)(**message)
            else:
                self.report(getattr(self, op), message)

    def report(self, action: Callable[..., Any], arguments: dict[str, Any]) -> None:
        try:
            outcome = {"done": action(**arguments)}
        except BaseException as error:
            outcome = {"error": _describe(error), "kind": type(error).__name__}
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # the harness may have closed or replaced it
                stream.flush()
        self.pipe.send(**outcome)

    def load(
        self, source: str, imports: list[str], needs: list[str], facts: Record, calls: list[str]
    ) -> None:
        for name in imports + ["numpy.random"] * any(
            name.startswith(("numpy", "sklearn")) for name in imports
        ):
            with suppress(Exception):  # the harness meets the error itself, if it gets that far
                __import__(name)
        _seed(0)
        linecache.cache[FILE] = (len(source), None, source.splitlines(keepends=True), FILE)
        module = sys.modules["harness"] = ModuleType("harness")
        exec(compile(source, FILE, "exec", dont_inherit=True), vars(module))
        if not hasattr(module, "Harness"):
            others = [n for n, v in vars(module).items() if isinstance(v, type) and v.__module__ == "harness"]
            raise NameError(
                "the file defines no class `Harness`" + "".join(f"; it has `{n}`" for n in others[-1:])
            )
        vars(self.ctx).update(facts)
        self.attach(calls)
        self.harness = module.Harness(self.ctx)
        self.method = needs[-1]
        for name in needs:
            if not callable(getattr(self.harness, name, None)):
                has = ", ".join(f"`{n}`" for n in vars(type(self.harness)) if not n.startswith("_"))
                raise NameError(f"`Harness` has no method `{name}`; it has {has or 'none'}")

    def attach(self, calls: list[str]) -> None:
        """Puts the parent's functions on `ctx`."""

        def remote(name: str) -> Callable[..., Any]:
            return lambda *args, **kwargs: self.pipe.call(name, args, kwargs)

        for name in calls:
            *path, last = name.split(".")
            holder = self.ctx
            for part in path:
                holder = vars(holder).setdefault(part, SimpleNamespace())
            setattr(holder, last, remote(name))

    def learn(self, stream: list[list[str]]) -> None:
        for text, label in stream:
            self.harness.learn(text, label)

    def prepare(self, watch: bool) -> None:
        if callable(getattr(self.harness, "prepare", None)):
            self.harness.prepare()
        # Twice, because pickle leaves a note on each class that it meets.
        self.snapshot = Snapshot.of(self.harness) and Snapshot.of(self.harness) if watch else None
        gc.freeze()  # or the collector would copy every page in every fork

    def answer(self, text: str, seed: int, calls: list[str], answers: bool) -> tuple[str, bool]:
        """Also says whether the harness is exactly as it was when it had been prepared."""
        _seed(seed)
        self.attach(calls)
        answer = getattr(self.harness, self.method)(text)
        if answers and not isinstance(answer, str):
            raise WrongType(f"`{self.method}` must return a string, and returned {type(answer).__name__}")
        unchanged = self.snapshot is not None and Snapshot.of(self.harness) == self.snapshot
        return answer if isinstance(answer, str) else "", unchanged

    def fork(self, serial: int) -> None:
        channel, output = socket.recv_fds(self.mail, 1, 2)[1]
        pid = fork()
        if pid == 0:
            try:
                seal()
                os.close(self.pipe.fd)
                self.mail.close()
                os.dup2(output, 1)
                os.dup2(output, 2)
                self.pipe = Pipe(channel)
                self.pipe.send(pid=os.getpid())
                while True:
                    self.report(self.answer, self.pipe.read())
            finally:
                os._exit(0)
        self.forks[serial] = pid
        os.close(channel)
        os.close(output)

    def end(self, serial: int, report: bool) -> None:
        pid = self.forks.pop(serial)
        os.kill(pid, signal.SIGKILL)
        if report:
            self.pipe.send(status=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        else:
            self.dying = [pid for pid in [*self.dying, pid] if not os.waitpid(pid, os.WNOHANG)[0]]


class WrongType(TypeError):
    pass


def _seed(seed: int) -> None:
    random.seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)


def _describe(error: BaseException) -> str:
    """The error, then the harness's own lines that led to it: no path of this machine."""
    lines, frame = [], error.__traceback__
    while frame:
        code, number = frame.tb_frame.f_code, frame.tb_lineno
        if code.co_filename == FILE:
            lines.append(f"  line {number}, in {code.co_name}: {linecache.getline(FILE, number).strip()}")
        frame = frame.tb_next
    return "\n".join([f"{type(error).__name__}: {str(error)[:2000]}".removesuffix(": "), *lines[-8:]])


def _no_processes() -> NoReturn:
    raise PermissionError("a harness cannot start processes")


if __name__ == "__main__":
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (OUTPUT_LIMIT, OUTPUT_LIMIT))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    os.fork = _no_processes
    Worker(*map(int, sys.argv[1:])).serve()
