"""Outcomes of single attempts, and the `Result` that they add up to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Protocol

from pydantic import BaseModel

from ..meter import Account, Purse
from ..models.types import Usage
from ..records import slug
from ..task import Example, Task


@dataclass(frozen=True)
class Item:
    """An example in a set of tasks."""

    key: str  # the example's id, after "<task>/" if there are several tasks
    task: Task
    example: Example

    def trace_file(self, sample: int = 0) -> str:
        return trace_file(self.key, sample)


def trace_file(key: str, sample: int = 0) -> str:
    name = "/".join(map(slug, key.rsplit("/", 1)))
    return f"{name}.txt" if sample == 0 else f"{name}.sample{sample + 1}.txt"


def learning_file(task: str) -> str:
    return f"_learning.{slug(task)}.txt"


def items_of(tasks: Sequence[Task], split: str) -> dict[str, Item]:
    items = (
        Item(f"{task.name}/{example.id}" if len(tasks) > 1 else example.id, task, example)
        for task in tasks
        for example in task.split(split)
    )
    return {item.key: item for item in items}


class Outcome(BaseModel):
    """One attempt at one example, or one pass over a training stream."""

    score: float = 0
    answer: str = ""
    error: str | None = None  # the harness's fault, if it failed
    feedback: str = ""
    usage: Usage = Usage()
    grading: Usage = Usage()
    peak: Usage = Usage()  # see `Account.peak`
    sampled: bool = False  # whether it made a call whose reply depends on the run's seed


@dataclass(frozen=True)
class Job:
    item: Item
    split: str
    sample: int = 0


class Evaluator(Protocol):
    """What a run needs in order to score a harness. `ConfinedEvaluator` is the real one."""

    def check(self, source: str) -> str | None:
        """The interface check, free and blocking: the source's fault, or None."""

    async def learn(self, source: str, task: Task, seed: int, account: Account) -> tuple[Outcome, str]:
        """Streams the training examples, charges `account`, and returns the outcome and its trace."""

    async def attempt(
        self, source: str, jobs: Sequence[Job], seed: int, purse: Purse, traces: Path
    ) -> list[Outcome | None]:
        """After `learn`, runs each job on its account in `purse` and writes its trace file under `traces`.

        A job that the purse refused has None.
        """


@dataclass(frozen=True, kw_only=True)
class Result:
    """A harness's results on some examples. The mappings are keyed by example id, in the split's order."""

    source: str = field(repr=False)
    id: str  # the hash of the source
    name: str = ""  # in a search, the candidate's folder, as an agent sees it
    score: float  # 0 to 1: the mean over each task's examples, then over the tasks
    cost: float | None  # tokens for each example, learning included, averaged likewise; None if unknown
    scores: Mapping[str, float] = field(repr=False)  # the mean of an example's samples
    traces: Mapping[str, str] = field(repr=False)  # of the latest sample: every prompt and reply, the verdict
    answers: Mapping[str, str] = field(repr=False)  # of the latest sample
    feedback: Mapping[str, str] = field(repr=False)  # likewise: the harness's error, or the grader's words
    failed: int  # attempts that crashed or passed a limit
    usage: Usage = field(repr=False)  # all of the harness's calls, learning included
    error: str | None = None  # why it failed the interface check; it was then not run, and scores 0


class TraceFiles(Mapping[str, str]):
    """Traces that stay on disk until they are read."""

    def __init__(self, folder: Path, files: Mapping[str, str]) -> None:
        self._folder, self._files = folder, files

    def __getitem__(self, key: str) -> str:
        return (self._folder / self._files[key]).read_bytes().decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def add_up(
    source: str,
    id: str,
    outcomes: Sequence[tuple[Item, Sequence[Outcome]]],
    learning: Mapping[str, Outcome],
    traces: Mapping[str, str],
    split: str,
) -> Result:
    """Learning is spread over a task's whole split, so that a part of it estimates the cost of the whole."""
    scores = {item.key: fmean(outcome.score for outcome in samples) for item, samples in outcomes}
    by_task: dict[str, list[tuple[Item, Sequence[Outcome]]]] = {}
    for item, samples in outcomes:
        by_task.setdefault(item.task.name, []).append((item, samples))
    task_scores, task_costs, usage = [], [], Usage()
    for name, rows in by_task.items():
        learned = learning[name].usage
        usage = sum((outcome.usage for _, samples in rows for outcome in samples), usage + learned)
        task_scores.append(fmean(scores[item.key] for item, _ in rows))
        each = fmean(fmean(outcome.usage.tokens for outcome in samples) for _, samples in rows)
        task_costs.append(each + learned.tokens / len(rows[0][0].task.split(split)))
    return Result(
        source=source,
        id=id,
        score=round(fmean(task_scores or [0]), 12),  # so that equal scores tie, whatever their order
        cost=None if usage.unmetered else round(fmean(task_costs or [0]), 6),
        scores=scores,
        traces=traces,
        answers={item.key: samples[-1].answer for item, samples in outcomes},
        feedback={item.key: samples[-1].error or samples[-1].feedback for item, samples in outcomes},
        failed=sum(outcome.error is not None for _, samples in outcomes for outcome in samples),
        usage=usage,
    )
