"""Runs harnesses on examples, side by side, for all the runs of a study."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..errors import BudgetExhausted, Outage, ReproError, WorldFault
from ..loop import together, wait
from ..meter import Account, Payment, Purse, uncapped
from ..models.retry import persist
from ..models.spec import ModelSpec
from ..models.types import Model, Request, Usage
from ..storage import digest, source_hash
from ..task import Task
from .attempt import Setting
from .check import interface_fault
from .context import Frozen
from .pool import Pool
from .reliance import reliance_fault
from .result import Job, Outcome
from .session import SessionLost
from .store import Outcomes, Traced

T = TypeVar("T")

Check = Callable[[str, Setting], Awaitable[str | None]]


class ConfinedEvaluator:
    """See `Evaluator` for the contract. `limits` overrides fields of each domain's `Limits`."""

    def __init__(
        self,
        tasks: Sequence[Task],
        model: Model,
        spec: ModelSpec,
        *,
        limits: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
        store: Outcomes | None = None,
        tick: Callable[[], None] = lambda: None,  # called as each attempt ends
    ) -> None:
        self.model, self._store, self._tick, self._deadline = model, store, tick, spec.retry_seconds
        self.settings = {task.name: setting_for(task, model, spec, limits or {}) for task in tasks}
        for setting in self.settings.values():
            require_room(setting)
        self._stamps = {
            name: digest(
                [model.identity, asdict(s.frozen.defaults), asdict(s.limits), name, s.task.version()]
            )
            for name, s in self.settings.items()
        }
        # A few more attempts than requests, so that the model is busy while processes start and end.
        usual = min(
            [model.concurrency + model.concurrency // 4, *(t.concurrency for t in tasks if t.concurrency)]
        )
        self.concurrency = concurrency or usual
        self._slots = asyncio.Semaphore(self.concurrency)
        self._searched = {task.name: {example.id for example in task.search} for task in tasks}
        self._faults: dict[str, str | None] = {}
        self._learned: dict[str, Outcome] = {}
        self._pool = Pool()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def check(self, source: str) -> str | None:
        return wait(self.fault(source, candidate=True))

    async def fault(self, source: str, candidate: bool) -> str | None:
        """A harness that is no candidate, such as a control with no model, need not use the reply."""
        fault = await self._checked(interface_fault, source)
        if not fault and candidate and any(s.limits.answer_from_reply for s in self.settings.values()):
            return await self._checked(reliance_fault, source)
        return fault

    async def _checked(self, check: Check, source: str) -> str | None:
        key = f"{check.__name__}/{source_hash(source)}"
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._faults:
                checks = (partial(check, source, setting) for setting in self.settings.values())
                faults = await together(map(self.persist, checks))
                self._faults[key] = next(filter(None, faults), None)
        return self._faults[key]

    async def learn(self, source: str, task: Task, seed: int, account: Account) -> Traced:
        stem = f"{self._stamps[task.name]}/{source_hash(source)}"
        with account:
            outcome, trace = await self._once(
                stem, seed, account, lambda: self._pool.learn(source, self.settings[task.name], seed, account)
            )
        self._learned[f"{stem}/{seed}"] = outcome
        return outcome, trace

    async def attempt(
        self, source: str, jobs: Sequence[Job], seed: int, purse: Purse, traces: Path
    ) -> list[Outcome | None]:
        stems = {name: f"{stamp}/{source_hash(source)}" for name, stamp in self._stamps.items()}
        for task in {job.item.task.name: job.item.task for job in jobs}.values():
            if f"{stems[task.name]}/{seed}" not in self._learned:  # it was paid for before a resume
                await self.learn(source, task, seed, uncapped(purse.pay))
        for folder in {(traces / job.item.trace_file()).parent for job in jobs}:
            folder.mkdir(parents=True, exist_ok=True)
        outcomes: list[Outcome | None] = [None] * len(jobs)
        queue = iter(range(len(jobs)))

        async def work() -> None:
            while True:
                async with self._slots:  # taken before the job, so that jobs start in the purse's order
                    if (index := next(queue, None)) is None:
                        return
                    job, account = jobs[index], purse.accounts[index]
                    with account, suppress(BudgetExhausted):
                        stem = stems[job.item.task.name]
                        outcomes[index], trace = await self._job(source, stem, job, seed, account, purse.pay)
                        (traces / job.item.trace_file(job.sample)).write_bytes(
                            trace.encode(errors="backslashreplace")
                        )
                        self._tick()

        await together(work() for _ in range(min(self.concurrency, len(jobs))))
        await self._pool.rest()
        return outcomes

    async def _job(
        self, source: str, stem: str, job: Job, seed: int, account: Account, pay: Payment
    ) -> Traced:
        task, example = job.item.task, job.item.example
        setting, learned = self.settings[task.name], self._learned[f"{stem}/{seed}"]
        if learned.error:
            return setting.failure(example, learned.error)
        place = f"{job.split}/{example.id}/{job.sample}"
        repeat = job.sample > 0 or (job.split == "test" and example.id in self._searched[task.name])
        draws = f"{seed}/{place}", f"{job.split}/{job.sample}" if repeat else ""

        async def run(shared: bool) -> Traced:
            account.spent = Usage()  # an attempt that the world broke off is not the harness's cost
            async with (
                self._pool.lend(source, setting, seed, pay, shared) as session,
                session.fork(reuse=True) as fork,
            ):
                outcome, trace = await setting.attempt(fork, source, example, account, draws, job.sample)
            return outcome.model_copy(update={"sampled": True}) if learned.sampled else outcome, trace

        async def run_or_run_alone() -> Traced:
            # If the shared process died, any example may have killed it. Alone, only this one can.
            for shared in (True, False):
                with suppress(SessionLost):
                    return await run(shared)
            outcome, trace = setting.failure(example, "it ended the process that holds its learned state")
            return outcome.model_copy(update={"usage": account.spent, "peak": account.peak}), trace

        return await self._once(f"{stem}/{place}", seed, account, run_or_run_alone)

    async def _once(
        self, key: str, seed: int, account: Account, work: Callable[[], Awaitable[Traced]]
    ) -> Traced:
        """Does `work` unless the study already has its outcome, which is then charged just the same."""
        if self._store is None:
            return await self.persist(work)
        async with self._store.claim(key, seed) as stored:
            if stored and await account.admits(stored[0].peak):
                account.spent = stored[0].usage
                return stored
            outcome, trace = await self.persist(work)
            self._store.put(key, seed, outcome, trace)
            return outcome, trace

    async def persist(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await persist(work, self._deadline)
        except WorldFault as fault:
            raise Outage(str(fault)) from fault

    async def close(self) -> None:
        self._pool.close()


def setting_for(task: Task, model: Model, spec: ModelSpec, limits: Mapping[str, Any]) -> Setting:
    defaults = Request(
        messages=(),
        max_tokens=spec.max_tokens or task.max_tokens,
        temperature=float(task.temperature if spec.temperature is None else spec.temperature),
        reasoning_effort=spec.reasoning_effort,
    )
    return Setting(task, Frozen(model, defaults), replace(task.domain.limits, **limits))


def require_room(setting: Setting) -> None:
    """Every prompt would be refused, and a fault of the settings would pass for a score of zero."""
    model, reply = setting.frozen.model, setting.frozen.defaults.max_tokens
    if reply >= model.context_window:
        raise ReproError(
            f"{setting.task.name} allows replies of {reply:,} tokens, which leaves no room for a prompt "
            f"in the window of {model.name} ({model.context_window:,}); set the model's max_tokens or "
            "context_window, under [models] or with --model-option"
        )
