"""A run's calls on the driver. The driver fetches them in batches, so it opens no port of its own."""

import asyncio
import itertools
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from ..errors import BadRequest, Outage, ReproError, WorldFault
from ..loop import wait

# The kinds that the engine tells apart, the narrowest first.
_KINDS = (BadRequest, WorldFault, Outage, ReproError, TypeError, ValueError, TimeoutError, OSError)


class Message(NamedTuple):
    number: int | None  # None if no answer is wanted
    method: str  # of `Desk`
    args: tuple[Any, ...]


class Failure(NamedTuple):
    """An exception in transit. Its own class may not exist on the other side."""

    kind: type[Exception]
    text: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        for kind in _KINDS:
            if isinstance(error, kind):
                return cls(kind, str(error))
        return cls(RuntimeError, "".join(traceback.format_exception(error)))


class Link:
    """The worker's end. Use it on the loop, bar `ask`. The driver starts on messages in their order."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._outbox: list[Message] = []
        self._filled = asyncio.Event()
        self._awaited: dict[int, asyncio.Future[Any]] = {}

    def number(self) -> int:
        return next(self._numbers)

    def post(self, method: str, *args: Any, number: int | None = None) -> None:
        self._outbox.append(Message(number, method, args))
        self._filled.set()

    async def call(self, method: str, *args: Any) -> Any:
        number = self.number()
        self._awaited[number] = asyncio.get_running_loop().create_future()
        self.post(method, *args, number=number)
        try:
            answer = await self._awaited[number]
        finally:
            del self._awaited[number]
        if isinstance(answer, Failure):
            raise answer.kind(answer.text)
        return answer

    def ask(self, method: str, *args: Any) -> Any:
        """`call`, from any other thread."""
        return wait(self.call(method, *args))

    @asynccontextmanager
    async def holding(self, method: str, *args: Any) -> AsyncIterator[Any]:
        """Holds something on the driver until the block ends or this worker is lost."""
        handle = self.number()
        try:
            yield await self.call(method, handle, *args)
        finally:
            self.post("release", handle)

    async def take(self) -> list[Message]:
        await self._filled.wait()
        self._filled.clear()
        batch, self._outbox = self._outbox, []
        return batch

    async def give(self, answers: list[tuple[int, Any]]) -> None:
        for number, answer in answers:
            if (future := self._awaited.get(number)) and not future.done():
                future.set_result(answer)
