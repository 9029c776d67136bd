"""One optimizer, one seed, one budget: from the seed harnesses to the frozen choice."""

import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import AwaitingAnswer, BudgetExhausted
from ..evaluation.result import Evaluator
from ..proposers.base import Proposer
from ..records import RunRecord
from ..task import Task
from .budget import Bill, Budget, Ledger
from .history import History
from .journal import Diverged, EngineStop, Journal
from .proposing import Brief, Proposing
from .scoring import Scoring
from .search import Search


@dataclass(frozen=True, kw_only=True)
class Arena:
    """What all of a study's runs have in common."""

    tasks: Sequence[Task]
    evaluator: Evaluator
    proposer: Proposer
    brief: Brief
    seeds: Sequence[str]
    budget: Budget
    conditions: str = ""
    stopping: threading.Event = field(default_factory=threading.Event)  # ends each run at its next step
    watch: Callable[[Bill], None] = lambda bill: None  # shown each run's bill as it starts
    open_bill: Callable[[Path], Bill] = Bill
    saved: Callable[[], None] = lambda: None  # called whenever a run's folder is whole and up to date


def run_search(
    arena: Arena, optimize: Callable[[Search], None], name: str, seed: int, folder: Path
) -> RunRecord:
    """Runs or resumes a search in `folder`. A crash in the optimizer is recorded; the engine's is raised."""
    history = History(folder, arena.tasks)
    pass_size = sum(task.attempts("search") for task in arena.tasks)
    with (
        closing(arena.open_bill(folder)) as bill,
        closing(Journal(folder / "journal.jsonl", arena.stopping)) as journal,
    ):
        ledger = Ledger(arena.budget, pass_size, bill)
        record = RunRecord(
            optimizer=name, seed=seed, conditions=arena.conditions, examples_budget=ledger.examples_budget
        )

        def save(final: bool = False) -> None:
            if final or not journal.replaying:
                record.examples_charged, record.charged = ledger.examples, ledger.charged
                record.candidates = [candidate.record for candidate in history.candidates.values()]
                record.proposals = history.proposals
                record.save(folder / "run.json")
                arena.saved()

        scoring = Scoring(arena.evaluator, history, ledger, journal, seed, save)
        proposing = Proposing(
            arena.proposer, arena.brief, arena.evaluator.check, history, ledger, journal, arena.seeds,
            f"{name}-seed{seed}", save,
        )  # fmt: skip
        arena.watch(bill)
        try:
            for source in arena.seeds:
                scoring.evaluate_seed(source)
            record.ended = _optimize(optimize, Search(scoring, proposing, arena.seeds, seed), journal)
        except AwaitingAnswer as request:
            record.status, record.ended = "waiting", str(request)
        except EngineStop as stop:
            if not isinstance(stop.cause, Diverged):
                raise stop.cause from stop.cause.__cause__
            record.status, record.ended = "crashed", str(stop.cause)
        except (Exception, SystemExit):
            record.status, record.ended = "crashed", traceback.format_exc()
        else:
            record.status = "finished"
            record.frontier = [candidate.id for candidate in history.frontier()]
            record.selected = record.frontier[0]
        save(final=True)
    return record


def _optimize(optimize: Callable[[Search], None], search: Search, journal: Journal) -> str:
    try:
        optimize(search)
        ended = "the optimizer returned"
    except BudgetExhausted as refusal:
        ended = str(refusal)
    journal.require_played()
    return ended
