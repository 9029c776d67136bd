"""The driver's side of a run: it makes the model calls, grades, and writes every record."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..evaluation.context import in_thread
from ..evaluation.result import Outcome
from ..evaluation.store import Outcomes, Traced
from ..models.types import Model, Reply, Request, Usage
from ..search.budget import Bill
from ..task import Attempt, Grade, Task
from . import mirror
from .link import Failure, Message
from .modules import own_source


class Common:
    """What all the runs share. `models` is keyed by role, and `at_once` caps the cluster's attempts."""

    def __init__(
        self,
        tasks: Sequence[Task],
        models: Mapping[str, Model],
        store: Outcomes,
        tick: Callable[[], None],
        at_once: int | None,
    ) -> None:
        self.tasks = {task.name: task for task in tasks}
        self.examples = {(task.name, example.id): example for task in tasks for example in task.search}
        self.models, self.store, self.tick = models, store, tick
        self.slots = asyncio.Semaphore(at_once) if at_once else nullcontext()


class Desk:
    """Serves one run on one worker, on the loop. A `Message` names one of the methods after `close`."""

    def __init__(self, common: Common, folder: Path, bill: Bill, give: Callable[[list[Any]], object]) -> None:
        self._common, self._folder, self._bill, self._give = common, folder, bill, give
        self.broken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._working: dict[asyncio.Task[None], str] = {}
        self._answers: list[tuple[int, Any]] = []
        self._unreceived: dict[int, tuple[str, Usage]] = {}
        self._held: dict[int, AsyncExitStack] = {}
        self._attempts: dict[int, Attempt] = {}
        self._earlier = mirror.Mirror(folder).changes()

    def accept(self, messages: Sequence[Message]) -> None:
        for message in messages:
            work = asyncio.create_task(self._serve(message))
            self._working[work] = message.method
            work.add_done_callback(self._working.pop)

    async def _serve(self, message: Message) -> None:
        try:
            answer = await getattr(self, message.method)(*message.args)
        except Exception as error:
            answer = Failure.of(error)
            if message.number is None and not self.broken.done():  # a full disk, and nobody to tell
                self.broken.set_exception(error)
        if message.number is not None:
            if not self._answers:
                asyncio.get_running_loop().call_soon(self._send)
            self._answers.append((message.number, answer))

    def _send(self) -> None:
        answers, self._answers = self._answers, []
        try:
            self._give(answers)
        except Exception as error:
            if not self.broken.done():
                self.broken.set_exception(error)

    async def close(self, finish_calls: bool) -> None:
        """Calls that are left to finish land in the cache, so the next worker does not pay for them again."""
        self._give = lambda answers: None
        await asyncio.sleep(0)  # payments and outcomes that have come are written first
        for work, method in self._working.items():
            if method == "claim" or (method == "complete" and not finish_calls):
                work.cancel()
        try:
            if self._working:
                lasting = ("claim", "complete", "set_up", "release")
                await asyncio.gather(
                    *(work for work, method in self._working.items() if method in lasting),
                    return_exceptions=True,
                )
        finally:
            await asyncio.gather(*map(self.release, self._attempts.copy()), return_exceptions=True)
            await asyncio.gather(*map(self.release, self._held.copy()), return_exceptions=True)
            for role, usage in self._unreceived.values():
                self._bill.payment(role)(usage)

    async def earlier_files(self) -> list[mirror.Piece]:
        return next(self._earlier, [])

    async def write(self, pieces: list[mirror.Piece]) -> None:
        mirror.apply(self._folder, pieces)

    async def module(self, name: str) -> tuple[str, bytes] | None:
        return await in_thread(own_source, name)

    async def complete(self, receipt: int, role: str, request: Request) -> Reply:
        reply = await self._common.models[role].complete(request)
        if reply.billed.calls:
            self._unreceived[receipt] = role, reply.billed
        return reply

    async def received(self, receipt: int) -> None:
        del self._unreceived[receipt]

    async def pay(self, role: str, usage: Usage) -> None:
        self._bill.payment(role)(usage)

    async def tick(self) -> None:
        self._common.tick()

    async def claim(self, handle: int, key: str, seed: int) -> Traced | None:
        held = self._held[handle] = AsyncExitStack()
        claiming = asyncio.current_task()
        assert claiming
        held.callback(claiming.cancel)  # it may be released before it is granted
        await held.enter_async_context(self._common.slots)
        return await held.enter_async_context(self._common.store.claim(key, seed))

    async def put(self, key: str, seed: int, outcome: Outcome, trace: str) -> None:
        self._common.store.put(key, seed, outcome, trace)

    async def release(self, handle: int) -> None:
        self._attempts.pop(handle, None)
        if held := self._held.pop(handle, None):
            await held.aclose()

    async def grade(self, task: str, example: str, answer: str) -> Grade:
        return await in_thread(self._common.tasks[task].grade, self._common.examples[task, example], answer)

    async def service(self, task: str, name: str, args: Any, kwargs: Any) -> Any:
        return await in_thread(partial(self._common.tasks[task].services()[name], *args, **kwargs))

    async def stand_in(self, task: str, name: str, args: Any, kwargs: Any) -> Any:
        return await in_thread(partial(self._common.tasks[task].rehearsal()[1][name], *args, **kwargs))

    async def set_up(
        self, handle: int, task: str, example: str, source: str
    ) -> tuple[list[str], float | None]:
        manager = self._common.tasks[task].attempt(self._common.examples[task, example], source)
        attempt = self._attempts[handle] = await in_thread(manager.__enter__)
        self._held[handle] = AsyncExitStack()
        self._held[handle].push_async_callback(in_thread, manager.__exit__, None, None, None)
        return list(attempt.services), attempt.seconds

    async def attempt_service(self, handle: int, name: str, args: Any, kwargs: Any) -> Any:
        return await in_thread(partial(self._attempts[handle].services[name], *args, **kwargs))

    async def grade_attempt(self, handle: int, answer: str) -> Grade:
        return await in_thread(self._attempts[handle].grade, answer)
