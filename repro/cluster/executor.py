"""A map of runs over Ray actors. A run whose worker is lost replays its journal on another."""

import asyncio
import inspect
import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..errors import Outage, ReproError
from ..evaluation.evaluator import ConfinedEvaluator
from ..loop import wait
from ..proposers.chat import ChatProposer
from ..records import RunRecord
from ..search.budget import Bill
from ..search.run import Arena
from ..study.bench import Bench
from ..study.plan import Plan
from .connect import ray
from .desk import Common, Desk
from .link import Failure
from .mirror import JOURNAL, RECORD
from .modules import own_modules
from .remote import RemoteModel, remote_task
from .worker import Kit, Worker, machine

ATTEMPTS_AT_ONCE = 32  # for one run, which has one core: a crowded machine would use up harnesses' time
LOSSES = 3  # of a run's worker in a row, with no step made in between

log = logging.getLogger("repro")

_Actor = ray.remote(num_cpus=1, max_concurrency=4, scheduling_strategy="SPREAD")(Worker)


class RayExecutor:
    """Building it spends nothing, and raises `ReproError` if the study cannot run on every node."""

    def __init__(self, plan: Plan, arena: Arena, evaluator: ConfinedEvaluator, bench: Bench) -> None:
        self._folder, self._watch = plan.folder, arena.watch
        study, models = plan.study, {"harness": evaluator.model}
        proposer: Any = plan.proposer
        if isinstance(arena.proposer, ChatProposer):
            models["proposer"] = arena.proposer.model
            proposer = RemoteModel("proposer", arena.proposer.model, proposer)
        capped = study.concurrency or any(task.concurrency for task in plan.tasks)
        at_once = evaluator.concurrency if capped else None
        self._common = Common(plan.tasks, models, bench.store, bench.progress.tick, at_once)
        homes = {inspect.getmodule(getattr(e.optimize, "func", None)) for e in plan.optimizers.values()}
        modules = sorted(m.__name__ for m in homes - set(own_modules()) if m and m.__name__ != "__main__")
        kit = Kit(
            tasks=[remote_task(task) for task in plan.tasks],
            model=RemoteModel("harness", evaluator.model, plan.model),
            proposer=proposer,
            optimizers={n: _pickled(e.optimize, f"the optimizer {n}") for n, e in plan.optimizers.items()},
            agent=study.agent,
            brief=arena.brief,
            seeds=arena.seeds,
            budget=arena.budget,
            conditions=arena.conditions,
            limits=study.limits.model_dump(exclude_none=True),
            concurrency=study.concurrency or min(evaluator.concurrency, ATTEMPTS_AT_ONCE),
            modules=modules,
            machine=machine(modules),
        )
        self._kit = ray.put(_pickled(kit, "the data of " + ", ".join(task.name for task in plan.tasks)))
        _require_fit_nodes(self._kit)

    def __call__(self, name: str, seed: int) -> RunRecord:
        folder = self._folder.run_folder(name, seed)
        with closing(Bill(folder)) as bill:
            self._watch(bill)
            losses = 0
            while True:
                before = _journal_size(folder)
                try:
                    record = wait(self._attend(name, seed, folder, bill))
                    break
                except ray.exceptions.RayError as error:
                    losses = 1 if _journal_size(folder) > before else losses + 1
                    if losses == LOSSES:
                        reason = " ".join(str(error).split())[-300:]
                        raise Outage(
                            f"{name}, seed {seed} lost {LOSSES} workers in a row: {reason}"
                        ) from None
                    log.warning(f"{name}, seed {seed} lost its worker, and resumes on another")
        record.save(folder / RECORD)
        return record

    async def _attend(self, name: str, seed: int, folder: Path, bill: Bill) -> RunRecord:
        actor: Any = _Actor.remote()
        desk = Desk(self._common, folder, bill, actor.give.remote)

        async def listen() -> None:
            while True:
                desk.accept(await actor.take.remote())

        running = asyncio.ensure_future(actor.run.remote(self._kit, name, seed, folder))
        watched = [running, asyncio.ensure_future(listen()), desk.broken]
        lost = False
        try:
            ended, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
            for future in ended:
                future.result()
            result: RunRecord | Failure = running.result()
        except ray.exceptions.RayError:
            lost = True
            raise
        finally:
            for future in watched:
                if not future.cancel():
                    future.exception()  # or asyncio would print it
            try:
                with suppress(ray.exceptions.RayError, TimeoutError):
                    await asyncio.wait_for(actor.clear.remote(), 2)
            finally:
                ray.kill(actor)
                await desk.close(finish_calls=lost)
        if isinstance(result, Failure):
            raise result.kind(result.text)
        return result


def _journal_size(folder: Path) -> int:
    return (folder / JOURNAL).stat().st_size if (folder / JOURNAL).exists() else 0


def _pickled(value: object, what: str) -> bytes:
    from ray import cloudpickle

    known = cloudpickle.list_registry_pickle_by_value()
    modules = {module for module in own_modules() if module.__name__ not in known}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ReproError(
            f"{what} cannot be sent to a Ray worker ({error}); make such objects inside a function, or use "
            "the local executor"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _require_fit_nodes(kit: Any) -> None:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def fault(kit: bytes) -> str | None:  # nested, so that it travels to a node that lacks this package
        import pickle

        try:
            pickle.loads(kit).require_fit()
        except ImportError as error:
            return f"{error}; install the same packages on every node"
        except Exception as error:
            return str(error)
        return None

    check = ray.remote(num_cpus=0, max_retries=0)(fault)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not nodes:
        log.warning("No node of the Ray cluster has a CPU to offer; waiting for one to join.")
    faults = [
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(kit)
        for node in nodes
    ]
    for node, pending in zip(nodes, faults, strict=True):
        with suppress(ray.exceptions.RayError):  # a node that has just gone; each run checks its own again
            if found := ray.get(pending):
                raise ReproError(f"the Ray node {node['NodeManagerAddress']} cannot run this study: {found}")
