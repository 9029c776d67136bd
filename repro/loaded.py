"""An exported harness in a user's own program, confined and limited as in a study."""

import copy
import math
import threading
import weakref
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from . import plugins
from .api import as_spec, open_task
from .errors import ReproError
from .evaluation.attempt import Setting, example_seed
from .evaluation.evaluator import require_room, setting_for
from .evaluation.pipe import Clock, HarnessFault
from .evaluation.session import Session, SessionLost
from .evaluation.source import syntax_fault
from .evaluation.trace import Trace
from .loop import wait
from .meter import uncapped
from .models import open_model
from .models.spec import ModelSpec
from .models.types import Usage
from .storage import digest
from .study.loading import load_harness_source
from .task import Services, Task

T = TypeVar("T")


def load_harness(
    harness: str | Path,
    model: str | ModelSpec,
    *,
    task: str | Path | Task | None = None,
    instruction: str | None = None,
    labels: Sequence[str] | None = None,
    domain: str = "classification",
    services: Services | None = None,
) -> "LoadedHarness":
    """Loads a harness's file, or a built-in by name, around `model`.

    With `task`, it has that task's instruction, labels, corpus and reply length, and has learned its
    training examples.
    `services` become further functions on `ctx`, such as `{"shell": my_shell}` for a terminal harness.
    """
    blank = Task(name="own", domain=plugins.load("domain", domain), instruction="", search=(), test=())
    home = copy.copy(open_task(task or blank, domain))
    home.instruction = home.instruction if instruction is None else instruction
    home.labels = home.labels if labels is None else labels
    source = load_harness_source(harness, home.domain, Path.cwd())[1]
    if fault := syntax_fault(source):
        raise ReproError(f"{harness}: {fault}")
    spec = as_spec(model)
    return LoadedHarness(source, setting_for(home, open_model(spec), spec, {}), services or {})


class LoadedHarness:
    """A harness's crash is raised as `ReproError`. `usage` totals its calls. Threads may share it."""

    def __init__(self, source: str, setting: Setting, services: Services) -> None:
        require_room(setting)
        self._setting = setting
        self._account = uncapped()
        self._context = setting.learning_context(0, self._account)
        self._context.services = {**self._context.services, **services}
        self._context.calls = self._context.tokens = math.inf
        self._turn = threading.Lock()
        self._session = wait(_start(source, setting))
        self._finalizer = weakref.finalize(self, self._session.close)
        self._wait(setting.load(self._session, self._context))
        self._prepared = False
        for example in setting.task.train if setting.task.domain.learns else ():
            self.learn(example.input, example.target)

    @property
    def usage(self) -> Usage:
        return self._account.spent

    def learn(self, text: str, label: str) -> None:
        with self._turn:
            self._prepared = False
            self._wait(self._session.learn([(text, label)], self._context))

    def predict(self, text: str) -> str:
        with self._turn:
            if not self._prepared:
                self._wait(self._session.prepare(self._context))
                self._prepared = True
        return self._wait(self._answer(text))

    solve = run = predict

    async def _answer(self, text: str) -> str:
        limits = self._setting.limits
        context = replace(
            self._context, trace=Trace(), sampled_draw=digest(text), sampled=0, calls=limits.calls,
            tokens=limits.tokens, account=uncapped(), _service_calls=0,
        )  # fmt: skip
        try:
            async with self._session.fork() as fork:
                return await fork.answer(text, example_seed(text, 0), context, Clock(limits.seconds))
        finally:
            self._account.charge(context.account.spent)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        self._session.clock, self._context.trace = Clock(self._setting.limits.learn_seconds), Trace()
        try:
            return wait(work)
        except HarnessFault as fault:
            raise ReproError(f"the harness failed: {fault}") from None
        except SessionLost:
            raise ReproError("the harness's process has ended; load it again") from None

    def close(self) -> None:
        if self._finalizer.alive:
            self._finalizer()
            wait(self._setting.frozen.model.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


async def _start(source: str, setting: Setting) -> Session:
    return Session(source, setting.task.domain, setting.limits)
