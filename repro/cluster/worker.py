"""One run on one worker."""

import pickle
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import sandbox
from ..errors import ReproError
from ..evaluation.context import can_embed
from ..evaluation.evaluator import ConfinedEvaluator
from ..loop import wait
from ..proposers.base import AgentSettings, Proposer, Workplace
from ..proposers.choose import open_proposer
from ..records import RunRecord
from ..sandbox.policy import LIBRARIES
from ..search.budget import Budget
from ..search.proposing import Brief
from ..search.run import Arena, run_search
from ..storage import digest, source_hash
from . import mirror
from .link import Failure, Link, Message
from .modules import DriverImporter
from .remote import RemoteBill, RemoteModel, RemoteOutcomes, RemoteTask


def machine(modules: Sequence[str]) -> dict[str, str]:
    """What could change a result if a worker differed in it. `modules` are the installed optimizers'."""
    engine = Path(__file__).parents[1]
    plugins = (engine / "benchmarks", engine / "baselines")  # inside it in a wheel, beside it in a checkout
    files = sorted(file for file in engine.rglob("*.py") if not any(map(file.is_relative_to, plugins)))
    origins = {name: spec and spec.origin for name in modules for spec in [find_spec(name)]}
    return {
        "meta-harness-repro": digest([file.read_text(encoding="utf-8") for file in files])[:12],
        **{
            name: source_hash(Path(file).read_text("utf-8")) if file else "" for name, file in origins.items()
        },
        **{name: version(name) for name in LIBRARIES},
        "the `dense` extra": "installed" if can_embed() else "missing",
        "the sandbox": sandbox.backend(),
    }


@dataclass(frozen=True, kw_only=True)
class Kit:
    """All that travels to a worker. It holds no key and no test example."""

    tasks: list[RemoteTask]
    model: RemoteModel
    proposer: str | RemoteModel
    optimizers: dict[str, bytes]  # pickled one by one, so that a failure has a name
    agent: AgentSettings
    brief: Brief
    seeds: Sequence[str]
    budget: Budget
    conditions: str
    limits: dict[str, Any]
    concurrency: int
    modules: list[str]
    machine: dict[str, str]

    def require_fit(self) -> None:
        """Raises `ReproError` unless this machine can do the study's runs as the driver would."""
        for name, pickled in self.optimizers.items():
            try:
                pickle.loads(pickled)
            except Exception as error:
                raise ReproError(f"the optimizer {name} cannot be loaded: {error}; install that") from None
        for what, here in machine(self.modules).items():
            if here != self.machine[what]:
                raise ReproError(f"{what} is {here} there and {self.machine[what]} here; make them the same")
        sandbox.require_hidden(tempfile.gettempdir())
        self.open_proposer()

    def open_proposer(self) -> Proposer:
        workplace, proposer = Workplace(self.agent, Path()), self.proposer
        if isinstance(proposer, str):
            return open_proposer(proposer, workplace, lambda spec: self.model)
        return open_proposer(proposer.spec, workplace, lambda spec: proposer)


class Worker:
    """A Ray actor, whose methods run side by side. Its copy of the run's folder is scratch."""

    def __init__(self) -> None:
        self._link = Link()
        self._scratch = tempfile.TemporaryDirectory(prefix="repro-run-", ignore_cleanup_errors=True)

    def take(self) -> list[Message]:
        return wait(self._link.take())

    def give(self, answers: list[tuple[int, Any]]) -> None:
        wait(self._link.give(answers))

    def clear(self) -> None:
        self._scratch.cleanup()

    def run(self, kit: bytes, name: str, seed: int, home: Path) -> RunRecord | Failure:
        """`home` is the run's folder on the driver."""
        folder = Path(self._scratch.name, home.name)
        try:
            record = self._run(pickle.loads(kit), name, seed, folder)
        except Exception as error:
            kind, text = Failure.of(error)
            return Failure(kind, text.replace(str(folder), str(home)))
        finally:
            self._link.ask("write", [])  # once this is answered, the driver has all that was posted
        record.ended = record.ended.replace(str(folder), str(home))
        return record

    def _run(self, kit: Kit, name: str, seed: int, folder: Path) -> RunRecord:
        link = self._link
        try:
            kit.require_fit()  # the node may have joined since the study began
        except ReproError as error:
            raise ReproError(f"a node of the Ray cluster cannot run this study: {error}") from None
        for part in (*kit.tasks, kit.model, kit.proposer):
            if isinstance(part, RemoteTask | RemoteModel):
                part.link = link
        while pieces := link.ask("earlier_files"):
            mirror.apply(folder, pieces)
        records = mirror.Mirror(folder)
        records.skip()

        def send_home() -> None:
            for pieces in records.changes():
                link.ask("write", pieces)

        with ExitStack() as stack:
            evaluator = ConfinedEvaluator(
                kit.tasks,
                kit.model,
                kit.model.spec,
                limits=kit.limits,
                concurrency=kit.concurrency,
                store=RemoteOutcomes(link),
                tick=partial(link.post, "tick"),
            )
            stack.callback(lambda: wait(evaluator.close()))
            arena = Arena(
                tasks=kit.tasks,
                evaluator=evaluator,
                proposer=kit.open_proposer(),
                brief=kit.brief,
                seeds=kit.seeds,
                budget=kit.budget,
                conditions=kit.conditions,
                open_bill=lambda _: RemoteBill(link),
                saved=send_home,
            )
            sys.meta_path.append(DriverImporter(link))
            return run_search(arena, pickle.loads(kit.optimizers[name]), name, seed, folder)
