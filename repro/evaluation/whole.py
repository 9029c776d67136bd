"""Evaluations outside any budget: a whole split, and the learning curve along the training stream."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from ..loop import together
from ..meter import Payment, Purse, uncapped
from ..models.types import Usage
from ..storage import source_hash, write_text
from ..task import Task
from .evaluator import ConfinedEvaluator
from .pipe import HarnessFault
from .result import Item, Job, Outcome, Result, TraceFiles, add_up, items_of, learning_file
from .session import Session, SessionLost


@dataclass(frozen=True)
class Whole:
    result: Result
    samples: int
    learning: Usage
    attempts: Usage
    grading: Usage
    errors: list[str]


async def evaluate_split(
    evaluator: ConfinedEvaluator,
    source: str,
    task: Task,
    split: str,
    traces: Path,
    pay: Payment,
    seed: int = 0,
) -> Whole:
    samples = task.samples_of(split)
    items = list(items_of([task], split).values())
    jobs = [Job(item, split, sample) for item in items for sample in range(samples)]
    learned, trace = await evaluator.learn(source, task, seed, uncapped(pay))
    write_text(traces / learning_file(task.name), trace)
    outcomes = [o for o in await evaluator.attempt(source, jobs, seed, Purse(len(jobs), pay), traces) if o]
    rows: list[tuple[Item, Sequence[Outcome]]] = [
        (item, outcomes[index * samples : (index + 1) * samples]) for index, item in enumerate(items)
    ]
    files = TraceFiles(traces, {item.key: item.trace_file(samples - 1) for item in items})
    return Whole(
        add_up(source, source_hash(source), rows, {task.name: learned}, files, split),
        samples,
        learned.usage,
        sum((outcome.usage for outcome in outcomes), Usage()),
        sum((outcome.grading for outcome in outcomes), Usage()),
        [outcome.error for outcome in outcomes if outcome.error],
    )


async def score_stream(
    evaluator: ConfinedEvaluator, source: str, task: Task, pay: Payment, seed: int = 0
) -> tuple[list[float], Usage]:
    """Predict, then reveal: each training example is attempted by a harness that has learned those before it.

    If learning fails, the rest of the stream scores zero.
    """
    setting = evaluator.settings[task.name]

    async def run() -> tuple[list[float], Usage]:
        scores = [0.0] * len(task.train)
        learning, *accounts = Purse(len(task.train) + 1, pay).accounts
        context = setting.learning_context(seed, learning)
        forked = [asyncio.Event() for _ in task.train]
        turns: asyncio.Queue[int | None] = asyncio.Queue(1)

        async def predict() -> None:
            while (index := await turns.get()) is not None:
                example = task.train[index]
                try:
                    async with session.fork() as fork:
                        forked[index].set()
                        draws = f"{seed}/stream/{example.id}", ""
                        outcome, _ = await setting.attempt(fork, source, example, accounts[index], draws, 0)
                    scores[index] = outcome.score
                except SessionLost:
                    forked[index].set()

        async def reveal() -> None:
            with suppress(HarnessFault):
                await setting.load(session, context)
                for index, example in enumerate(task.train):
                    await turns.put(index)
                    await forked[index].wait()
                    await setting.teach(session, context, [example])
            for _ in range(evaluator.concurrency):
                await turns.put(None)

        with closing(Session(source, task.domain, setting.limits)) as session:
            await together([reveal(), *(predict() for _ in range(evaluator.concurrency))])
        return scores, sum((account.spent for account in accounts), learning.spent)

    return await evaluator.persist(run)
