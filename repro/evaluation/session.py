"""One harness in one confined process, and its forks."""

import asyncio
import itertools
import signal
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from .. import sandbox
from ..errors import ReproError, WorldFault
from ..task import Domain, Limits
from .choices import Choices
from .pipe import START_SECONDS, Clock, Closed, Handler, HarnessFault, Pipe
from .source import imported_modules, keeps_to_itself
from .worker import OUTPUT_LIMIT

NO_SANDBOX = (
    "this machine has no sandbox (Landlock, bubblewrap or Seatbelt), so only shipped harnesses and their "
    "`mutate` variants can run; install bubblewrap, or set REPRO_SANDBOX=off to run other code unconfined"
)
FORKING = 2  # at once; examples that wait for their turn may get a fork that has come free instead


class SessionLost(Exception):
    """The process that holds the learned state has gone, and its forks with it."""


def unconfined_by_default() -> bool:
    return sandbox.backend() == "none" and not sandbox.opted_out()


@cache
def _worker() -> str:
    return Path(__file__).with_name("worker.py").read_text(encoding="utf-8")


class Session:
    """Use it on the loop: `load`, `learn`, `prepare`, any number of `fork`s, and `close`."""

    def __init__(self, source: str, domain: Domain, limits: Limits) -> None:
        if unconfined_by_default():
            shipped = (
                Choices(file.read_text(encoding="utf-8")).family() for file in domain.harnesses.values()
            )
            if Choices(source).family() not in shipped:
                raise ReproError(NO_SANDBOX)
        self.source, self.domain, self.limits = source, domain, limits
        self.lost = self._closed = False
        self.clock = Clock(limits.learn_seconds)
        self._own_pids = sandbox.backend() != "bubblewrap"
        self._serials = itertools.count()
        self._turn = asyncio.Lock()
        self._forking = asyncio.Semaphore(FORKING)
        self._spare: list[Fork] = []
        self.control = Pipe()
        self._mail, far_mail = socket.socketpair()
        self._mail.setblocking(False)
        try:
            with far_mail, self.control.far_end as far_control:
                self._process = sandbox.python(
                    _worker(),
                    memory_mb=limits.memory_mb,
                    pass_fds=[far_control.fileno(), far_mail.fileno()],
                    stderr=self.control.output_fd,
                )
        except BaseException:
            self.control.close()
            self._mail.close()
            raise

    async def load(self, facts: dict[str, Any], calls: Sequence[str], handler: Handler) -> None:
        """Builds the harness. `facts` and `calls` become the attributes of its `ctx`."""
        try:
            await self.control.greeting(self._own_pids)
        except Closed:
            raise WorldFault(f"the sandbox did not start: {self.control.output()[-300:].strip()}") from None
        needs = ["learn"] * self.domain.learns + [self.domain.method]
        imports = imported_modules(self.source)
        await self._command(
            handler, op="load", source=self.source, imports=imports, needs=needs, facts=facts, calls=calls
        )

    async def learn(self, stream: Sequence[tuple[str, str]], handler: Handler) -> None:
        await self._command(handler, op="learn", stream=stream)

    async def prepare(self, handler: Handler) -> None:
        await self._command(handler, op="prepare", watch=keeps_to_itself(self.source))

    async def _command(self, handler: Handler, **command: Any) -> None:
        async with self._turn:
            try:
                await self.control.exchange(command, handler, self.clock)
            except Closed:
                with suppress(TimeoutError):
                    async with asyncio.timeout(2):
                        while self._process.poll() is None:
                            await asyncio.sleep(0.005)
                raise _death(self.control, self._process.returncode) from None

    @asynccontextmanager
    async def fork(self, *, reuse: bool = False) -> AsyncIterator["Fork"]:
        """A copy of the harness as it is now, for one example. It is killed when the block ends.

        With `reuse`, one that the example left no mark on is kept for the next, until `drop_spares`. The
        session must then learn nothing more.
        """
        if self._spare and not self.lost:
            fork = self._spare.pop()
        else:
            async with self._forking:
                fork = self._spare.pop() if self._spare and not self.lost else await self._new_fork()
        fork.unmarked = False
        try:
            yield fork
        finally:
            if reuse and fork.unmarked and not self.lost:
                self._spare.append(fork)
            else:
                await self._discard(fork)

    async def drop_spares(self) -> None:
        while self._spare:
            await self._discard(self._spare.pop())

    async def _new_fork(self) -> "Fork":
        fork = Fork(self, next(self._serials))
        try:
            async with self._talking():
                while not self._post(fork.pipe):
                    await asyncio.sleep(0.001)
                fork.pipe.far_end.close()
                await self.control.send({"op": "fork", "serial": fork.serial})
                fork.running = True
            try:
                await fork.pipe.greeting(self._own_pids)
            except Closed:
                self.lost = True
                raise SessionLost from None
        except BaseException:
            await self._discard(fork)
            raise
        return fork

    async def _discard(self, fork: "Fork") -> None:
        try:
            with suppress(SessionLost):
                await self.end(fork, report=False)
        finally:
            fork.pipe.close()

    async def end(self, fork: "Fork", report: bool) -> int | None:
        if not fork.running:
            return None
        fork.running = False
        async with self._talking():
            await self.control.send({"op": "end", "serial": fork.serial, "report": report})
            if report:
                async with asyncio.timeout(START_SECONDS):
                    return (await self.control.read()).get("status")
        return None

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[None]:
        async with self._turn:
            if self.lost:
                raise SessionLost
            try:
                yield
            except (Closed, ConnectionError, TimeoutError, HarnessFault):
                self.lost = True
                raise SessionLost from None
            except BaseException:
                self.lost = True  # a message may be half sent
                raise

    def _post(self, pipe: Pipe) -> bool:
        try:
            socket.send_fds(self._mail, [b"."], [pipe.far_end.fileno(), pipe.output_fd])
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        if not self._closed:
            self.lost = self._closed = True
            sandbox.stop(self._process)
            self.control.close()
            self._mail.close()
            while self._spare:
                self._spare.pop().pipe.close()


class Fork:
    def __init__(self, session: Session, serial: int) -> None:
        self._session, self.serial = session, serial
        self.pipe = Pipe()
        self.running = False
        self.unmarked = False  # its last example succeeded, printed nothing and changed nothing

    async def answer(
        self, text: str, seed: int, handler: Handler, clock: Clock, calls: Sequence[str] = ()
    ) -> str:
        """`calls` are further functions for `ctx`."""
        command = {"text": text, "seed": seed, "calls": calls, "answers": self._session.domain.answers}
        try:
            done = await self.pipe.exchange(command, handler, clock)
        except Closed:
            raise _death(self.pipe, await self._session.end(self, report=True)) from None
        if self.pipe.flooded():
            raise _death(self.pipe, None)
        match done:
            case [str(answer), bool(unchanged)]:
                self.unmarked = unchanged and not self.pipe.output()
                return answer
        raise HarnessFault("its answer is not a string")


def _death(pipe: Pipe, status: int | None) -> HarnessFault:
    if pipe.flooded():
        return HarnessFault(f"it printed more than {OUTPUT_LIMIT >> 20} MB")
    if isinstance(status, int) and -status in signal.valid_signals():
        return HarnessFault(f"its process was killed by a signal: {signal.strsignal(-status)}")
    return HarnessFault(f"its process exited with code {status}")
