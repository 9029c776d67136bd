"""Runs or resumes a study: all the searches, then the tests of what they chose, then any transfer."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from .. import models
from ..errors import ReproError, unknown
from ..loop import interrupt
from ..models.spec import ModelSpec
from ..proposers.base import Workplace
from ..proposers.choose import open_proposer
from ..records import RunRecord, StudyFolder
from ..search.run import Arena, run_search
from ..storage import source_hash, write_text
from .bench import Bench, open_bench, require_sound
from .held_out import chosen, hold_tests, sittings
from .plan import Plan
from .resume import sole_writer, study_record
from .transfer import transfer_evaluators

EXECUTORS = ("local", "ray")
PARALLEL = 8
PARALLEL_RAY = 256  # handed to Ray, which starts as many as it has cores for
PARALLEL_EXTERNAL = 64  # these mostly wait for an answer

Perform = Callable[[str, int], RunRecord]  # runs an optimizer, by name, with a seed

log = logging.getLogger("repro")


def check_keys(plan: Plan) -> None:
    for spec in (plan.model, plan.proposer, *map(plan.study.spec, plan.study.transfer.models)):
        if isinstance(spec, ModelSpec):
            models.check(spec)


def _connection(plan: Plan, executor: str) -> AbstractContextManager[None]:
    if executor not in EXECUTORS:
        raise unknown("executor", executor, EXECUTORS)
    if executor == "local":
        return nullcontext()
    if plan.proposer == "external":
        raise ReproError("the external proposer is answered on this machine's disk; use the local executor")
    from ..cluster.connect import connected

    return connected()


def run_plan(plan: Plan, executor: str = "local") -> list[RunRecord]:
    """Returns the plan's runs. Some may have crashed, or be waiting for the external proposer."""
    folder, study = plan.folder, plan.study
    check_keys(plan)
    with _connection(plan, executor), sole_writer(folder):
        record = study_record(plan)
        with open_bench(folder, study) as bench:
            evaluator = bench.evaluator(plan.model, plan.tasks)
            workplace = Workplace(study.agent, folder.path / "requests")
            arena = Arena(
                tasks=plan.tasks,
                evaluator=evaluator,
                proposer=open_proposer(plan.proposer, workplace, bench.model),
                brief=plan.brief,
                seeds=list(dict.fromkeys(plan.seeds.values())),
                budget=study.budget,
                conditions=record.conditions,
                watch=lambda bill: bench.progress.spent.append(lambda: bill.total),
            )
            perform: Perform = partial(_run_here, plan, arena)
            parallel = PARALLEL_EXTERNAL if plan.proposer == "external" else PARALLEL
            if executor == "ray":
                from ..cluster.executor import RayExecutor

                perform, parallel = RayExecutor(plan, arena, evaluator, bench), PARALLEL_RAY
            new = {
                n: s for n, s in plan.baselines.items() if not folder.harness_file(source_hash(s)).exists()
            }
            require_sound(evaluator, new, plan.seeds)
            for source in new.values():
                write_text(folder.harness_file(source_hash(source)), source)
            record.save(folder.record_file)
            # This opens the held-out models now, so that a wrong one is found before anything is spent.
            held_out = transfer_evaluators(bench, plan.tasks, study.transfer)
            with bench.progress:
                _search(plan, arena, bench, perform, study.parallel or parallel)
                runs = [run for name, seed in plan.runs if (run := folder.run(name, seed))]
                # An outside agent is not confined, so no test result is written while one is still needed.
                if not any(run.status == "waiting" for run in runs):
                    frontier = _keep_frontiers(folder)
                    main = chosen(folder)
                    others = [id for id in frontier if study.test_frontier and id not in main]
                    due = sittings(evaluator, main, study.online) + sittings(evaluator, others)
                    due += [sitting for other in held_out for sitting in sittings(other, main)]
                    hold_tests(bench, due, "test")
    return runs


def _run_here(plan: Plan, arena: Arena, name: str, seed: int) -> RunRecord:
    return run_search(arena, plan.optimizers[name].optimize, name, seed, plan.folder.run_folder(name, seed))


def _search(plan: Plan, arena: Arena, bench: Bench, perform: Perform, parallel: int) -> None:
    folder, study = plan.folder, plan.study
    earlier = {key: folder.run(*key) for key in plan.runs}
    due = {key: run for key, run in earlier.items() if not run or run.status != "finished"}
    budget = round(study.budget.evaluations * plan.pass_size)
    searching = sum(budget - run.examples_charged if run else budget for run in due.values())
    seeding = sum(run is None for run in due.values()) * len(arena.seeds) * plan.pass_size
    testing = (len(due) + len(plan.baselines)) * plan.test_size * (1 + len(study.transfer.models))
    bench.progress.expect("search", searching + seeding + testing)

    def run(name: str, seed: int) -> None:
        record = perform(name, seed)
        if record.status == "finished":
            best = next(candidate for candidate in record.candidates if candidate.id == record.selected)
            log.info(
                f"{name}, seed {seed}: chose {best.name} (search score {best.score:.1%}); {record.ended}"
            )
        elif record.status == "crashed":
            log.error(f"{name}, seed {seed} crashed:\n{record.ended.rstrip()}")

    _side_by_side([partial(run, *key) for key in due], parallel, arena.stopping)


def _side_by_side(jobs: Sequence[Callable[[], None]], parallel: int, stopping: threading.Event) -> None:
    """The first failure, or Ctrl-C, stops the rest and is raised."""
    waiting = iter(jobs)
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            while not stopping.is_set() and (job := next(waiting, None)):
                job()
            ended.put(None)
        except BaseException as error:
            ended.put(error)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(parallel, len(jobs)))]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            if error := ended.get():
                raise error
    except BaseException:
        stopping.set()
        deadline = time.monotonic() + 5  # a run that waits on a person or a program is left behind
        while (alive := [thread for thread in threads if thread.is_alive()]) and time.monotonic() < deadline:
            for thread in alive:
                interrupt(thread)
            alive[0].join(0.05)
        raise


def _keep_frontiers(folder: StudyFolder) -> list[str]:
    """Copies each run's frontier, which starts with its choice, into `harnesses/`."""
    kept = {}
    for run in folder.runs():
        for candidate in run.candidates:
            if candidate.id in run.frontier:
                kept[candidate.id] = (
                    folder.run_folder(run.optimizer, run.seed) / "candidates" / candidate.name
                )
    for id, place in kept.items():
        if not folder.harness_file(id).exists():
            write_text(folder.harness_file(id), (place / "harness.py").read_bytes().decode())
    return list(kept)
