"""What a run on a worker has in place of the things that stay with the driver."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from ..evaluation.result import Outcome
from ..evaluation.store import Traced
from ..meter import Payment
from ..models.client import ceiling
from ..models.spec import ModelSpec
from ..models.types import Model, Reply, Request, Usage
from ..search.budget import Bill
from ..task import Attempt, Example, Grade, Services, Task
from .link import Link


class RemoteModel:
    """The driver's model, with its key, its cache and its endpoint's limit. `ceiling` needs none of them."""

    link: Link

    def __init__(self, role: str, model: Model, spec: ModelSpec) -> None:
        self.name, self.identity = model.name, model.identity
        self.context_window, self.concurrency = model.context_window, model.concurrency
        self.spec, self._role = spec, role

    async def complete(self, request: Request) -> Reply:
        receipt = self.link.number()
        reply: Reply = await self.link.call("complete", receipt, self._role, request)
        if reply.billed.calls:
            # The caller pays before the loop turns again, so both messages leave in one batch.
            self.link.post("received", receipt)
        return reply

    def ceiling(self, request: Request) -> Usage:
        return ceiling(request, self.spec.price)

    async def close(self) -> None:
        pass


class RemoteBill(Bill):
    def __init__(self, link: Link) -> None:
        self.total, self._link = Usage(), link

    def payment(self, role: str) -> Payment:
        def pay(usage: Usage) -> None:
            try:
                asyncio.get_running_loop()
            except RuntimeError:  # a coding agent's program reports from the run's own thread
                self._link.ask("pay", role, usage)
            else:
                self._link.post("pay", role, usage)

        return pay

    def close(self) -> None:
        pass


@dataclass(kw_only=True)
class RemoteTask(Task):
    """A task's training and search examples. Its test split, its grader and its services do not travel."""

    fingerprint: str
    service_names: Sequence[str]
    rehearsal_inputs: Sequence[str]
    stand_in_names: Sequence[str]
    link: Link = None  # type: ignore[assignment]  # set on the worker

    def version(self) -> str:
        return self.fingerprint

    def grade(self, example: Example, answer: str) -> Grade:
        grade: Grade = self.link.ask("grade", self.name, example.id, answer)
        return grade

    def services(self) -> Services:
        return self._services("service", self.name, self.service_names)

    def rehearsal(self) -> tuple[Sequence[str], Services]:
        return self.rehearsal_inputs, self._services("stand_in", self.name, self.stand_in_names)

    def _services(self, method: str, owner: str | int, names: Sequence[str]) -> Services:
        def serve(name: str, /, *args: Any, **kwargs: Any) -> Any:
            return self.link.ask(method, owner, name, args, kwargs)

        return {name: partial(serve, name) for name in names}


class SurroundedTask(RemoteTask):
    """For a task that sets up surroundings for each attempt."""

    @contextmanager
    def attempt(self, example: Example, source: str) -> Iterator[Attempt]:
        handle = self.link.number()
        names, seconds = self.link.ask("set_up", handle, self.name, example.id, source)
        try:
            grade = partial(self.link.ask, "grade_attempt", handle)
            yield Attempt(grade, self._services("attempt_service", handle, names), seconds)
        finally:
            self.link.ask("release", handle)


def remote_task(task: Task) -> RemoteTask:
    inputs, stand_ins = task.rehearsal()
    data = {field.name: getattr(task, field.name) for field in fields(Task)}
    data.update(test=(), domain=replace(task.domain, open=None))
    return (SurroundedTask if task.has_surroundings else RemoteTask)(
        **data,
        fingerprint=task.version(),
        service_names=list(task.services()),
        rehearsal_inputs=list(inputs),
        stand_in_names=list(stand_ins),
    )


class RemoteOutcomes:
    """The driver's outcomes, so that each attempt is made once in the whole cluster."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def claim(self, key: str, seed: int) -> AbstractAsyncContextManager[Traced | None]:
        return self._link.holding("claim", key, seed)

    def put(self, key: str, seed: int, outcome: Outcome, trace: str) -> None:
        self._link.post("put", key, seed, outcome, trace)
