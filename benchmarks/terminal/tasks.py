"""Terminal tasks: the bundled suite, TerminalBench-2, and any folder in Harbor's format."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from repro import Attempt, BadRequest, Example, ReproError, Services, Task, digest, split_examples, unknown

from . import DOMAIN, download, verifier
from .bubblewrap import PATH, Bubblewrap, require_bubblewrap
from .container import Container, Engine
from .environment import Environment
from .folder import TaskFolder, fingerprint, read_tasks
from .services import agent_services, stand_ins
from .terminal import PtyWire, Terminal

INSTRUCTION = (
    "Complete a task in a Linux terminal, with no help from a person. "
    "When the harness returns, hidden tests check the state of the machine."
)
SPLIT_SEED = 0
BENCH_SAMPLING: dict[str, Any] = {"temperature": 1, "max_tokens": 32_000}
MINI_TOOLS = ("python3", "git", "make", "cc")

Count = Annotated[int, Field(gt=0)]


class Options(BaseModel):
    """The options of every terminal task."""

    protocol: Literal["held-out", "paper"] = "held-out"
    search_share: float = Field(0.5, gt=0, lt=1)
    only: list[str] | str | None = None  # names of tasks: a list, or one string with commas
    samples: Count = 1
    search_samples: Count = 1
    concurrency: Count | None = None
    temperature: float = Field(0, ge=0)
    max_tokens: Count = 8192


@dataclass(kw_only=True)
class ShellTask(Task):
    """What every task of this domain shares, wherever its environment comes from."""

    def rehearsal(self) -> tuple[Sequence[str], Services]:
        services = stand_ins()
        solution = partial(services["shell"], "solve.sh")
        return ["Write the word ready to /app/status.txt."], {**services, "solution": solution}


@dataclass(kw_only=True)
class TerminalTask(ShellTask):
    folders: Mapping[str, TaskFolder]
    engine: Engine | None

    def environment(self, name: str) -> Environment:
        folder = self.folders[name]
        return (
            Container(folder, self.engine) if self.engine and folder.needs_container else Bubblewrap(folder)
        )

    @contextmanager
    def attempt(self, example: Example, source: str) -> Iterator[Attempt]:
        fresh = partial(self.environment, example.id)
        with fresh() as environment:
            agent = environment.task.agent
            run = partial(environment.run, user=agent.user)
            services = dict(agent_services(run, Terminal(partial(PtyWire, environment))))
            if _is_oracle(source):
                services["solution"] = partial(_solve, environment)
            yield Attempt(lambda _: verifier.grade(environment, fresh), services, agent.timeout_sec)


def _is_oracle(source: str) -> bool:
    oracle = DOMAIN.harnesses.get("oracle")
    return oracle is not None and source == oracle.read_text(encoding="utf-8")


def _solve(environment: Environment) -> dict[str, Any]:
    task = environment.task
    if not (task.path / "solution/solve.sh").is_file():
        raise BadRequest(f"task {task.name} has no solution/solve.sh")
    outcome = environment.copy_in({"/solution": task.path / "solution"}, after="chmod +x /solution/solve.sh")
    if not outcome.exit_code:
        outcome = environment.run(
            "/solution/solve.sh", task.agent.timeout_sec, user=task.agent.user, env=task.solution.env
        )
    return asdict(outcome)


def terminal_mini(**options: Any) -> Task:
    """Small tasks that need no network and no image."""
    note = "terminal-mini is model-written, and its scores are not TerminalBench scores."
    task = _load("terminal-mini", read_tasks(DOMAIN.folder / "mini"), options, [note])
    if missing := [tool for tool in MINI_TOOLS if not shutil.which(tool, path=PATH)]:
        raise ReproError(
            f"terminal-mini needs {', '.join(missing)}: run `sudo apt install python3 git make gcc`"
        )
    return task


def terminal_bench_2(**options: Any) -> Task:
    """The 89 tasks of TerminalBench 2.0, with the paper's 2 trials in search and 5 in the test."""
    location = download.checkout()
    folders = read_tasks(location)
    if len(folders) != download.TASKS:
        raise ReproError(f"{location} holds {len(folders)} tasks, and terminal-bench-2 has {download.TASKS}")
    note = (
        "terminal-bench-2: unlike on its leaderboard, waiting for the model is not on a task's clock, "
        "and a trial that runs out of time scores 0 untested."
    )
    defaults = {"samples": 5, "search_samples": 2, **BENCH_SAMPLING}
    return _load("terminal-bench-2", folders, defaults | options, [note])


def open_folder(location: str | Path, **options: Any) -> Task:
    """One task's folder, or a folder of them."""
    path = Path(location).expanduser()
    return _load(path.resolve().name, read_tasks(path), options, [])


def _load(name: str, everything: list[TaskFolder], given: dict[str, Any], notes: list[str]) -> TerminalTask:
    options = _options(given)
    folders = _chosen(everything, options.only)
    if len(folders) < len(everything):
        notes = [*notes, f"{name}: only {len(folders)} of its {len(everything)} tasks were used."]
    examples = [
        Example(folder.name, folder.instruction, group=str(folder.metadata.get("difficulty", "")))
        for folder in folders
    ]
    search: Sequence[Example] = examples
    test: Sequence[Example] = examples
    if options.protocol == "paper" or len(examples) == 1:
        notes = [
            *notes,
            f"{name}: the paper's protocol. Search and test use the same tasks, so none is held out.",
        ]
    else:
        search, test = split_examples(examples, [options.search_share, 1 - options.search_share], SPLIT_SEED)
        if not search or not test:
            raise ReproError(f"search_share = {options.search_share} leaves a split of {name} with no task")
    for folder in folders:
        if not folder.needs_container:
            require_bubblewrap(folder)
    return TerminalTask(
        name=name,
        domain=DOMAIN,
        instruction=INSTRUCTION,
        search=search,
        test=test,
        samples=options.samples,
        search_samples=options.search_samples,
        temperature=options.temperature,
        max_tokens=options.max_tokens,
        concurrency=options.concurrency or _room(folders),
        notes=notes,
        revision=digest([verifier.VERSION, {folder.name: fingerprint(folder.path) for folder in folders}]),
        folders={folder.name: folder for folder in folders},
        engine=Engine.find() if any(folder.needs_container for folder in folders) else None,
    )


def _options(given: dict[str, Any]) -> Options:
    for name in given.keys() - Options.model_fields.keys():
        raise unknown("option", name, Options.model_fields)
    try:
        return Options(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise ReproError(f"option {first['loc'][0]} = {first['input']!r}: {first['msg']}") from None


def _chosen(folders: list[TaskFolder], only: list[str] | str | None) -> list[TaskFolder]:
    if not only:
        return folders
    names = {name.strip() for name in (only.split(",") if isinstance(only, str) else only)}
    known = [folder.name for folder in folders]
    for name in sorted(names.difference(known)):
        raise unknown("terminal task", name, known)
    return [folder for folder in folders if folder.name in names]


def _room(folders: Sequence[TaskFolder]) -> int:
    """How many trials fit at once. Tasks have time limits, so a crowded machine would lower the scores."""
    cores = os.cpu_count() or 1
    if not any(folder.needs_container for folder in folders):
        return 2 * cores
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    by_cores = cores * len(folders) / sum(folder.environment.cpus for folder in folders)
    by_memory = memory_mb * len(folders) / sum(folder.environment.memory_mb for folder in folders)
    return max(1, int(min(by_cores, by_memory)))
