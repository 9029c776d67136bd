"""The commands, from Python."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import ReproError, unknown
from .evaluation.evaluator import ConfinedEvaluator
from .evaluation.result import Result
from .evaluation.whole import Whole, evaluate_split, score_stream
from .loop import wait
from .models import open_model
from .models.spec import ModelSpec
from .models.types import Usage
from .study.bench import require_sound
from .study.config import LimitChoices, Subsample, TaskChoice, parse
from .study.loading import anchored, load_harness_source, load_task, priced
from .study.progress import Progress
from .task import Task

if TYPE_CHECKING:
    from .report import Report


def run_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    executor: str = "local",
    **keys: Any,
) -> "Report":
    """`repro run`: runs or resumes a built-in study, a study file or a dict of its keys.

    `keys` replace the study's. An optimizer may be a function. It never asks before it spends. The report
    has `runs` and `tables` as DataFrames; a run that crashed shows there with its `status`.
    `executor="ray"` spreads the runs over an existing Ray cluster.
    """
    from .report import write_report
    from .study.plan import make_plan
    from .study.runner import run_plan

    plan = make_plan(study, out, **keys)
    run_plan(plan, executor)
    return write_report(plan.folder.path)


def transfer(
    folder: str | Path,
    models: Sequence[str | ModelSpec] = (),
    tasks: Sequence[str | Mapping[str, Any]] = (),
    subsample: int | None = None,
) -> "Report":
    """`repro transfer`: a finished study's harnesses on held-out models or tasks."""
    from .report import write_report
    from .study.transfer import transfer_study

    transfer_study(Path(folder), models, tasks, examples=subsample)
    return write_report(Path(folder))


def evaluate(
    harness: str | Path,
    task: str | Path | Task,
    model: str | ModelSpec,
    *,
    split: str = "search",
    concurrency: int | None = None,
    limits: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Result:
    """`repro eval`: scores a built-in harness, a file or a source. `limits` has fields of `Limits`."""
    with tempfile.TemporaryDirectory() as folder:
        evaluation = Evaluation(harness, open_task(task), model, split, concurrency, limits or {}, seed)
        result = evaluation.run(Path(folder))[0].result
        return replace(result, traces=dict(result.traces))


def open_task(
    task: str | Path | Task, domain: str = "classification", sizes: Subsample | None = None, **options: Any
) -> Task:
    if isinstance(task, Task):
        return task
    choice = anchored(TaskChoice(task=str(task), **options), Path.cwd())
    return load_task(choice, domain, sizes or Subsample())[0]


def as_spec(model: str | ModelSpec) -> ModelSpec:
    return priced(model if isinstance(model, ModelSpec) else ModelSpec(name=model))


@dataclass
class Evaluation:
    """One harness on one split, outside any study."""

    harness: str | Path
    task: Task
    model: str | ModelSpec
    split: str
    concurrency: int | None
    limits: Mapping[str, Any]
    seed: int
    billed: Usage = Usage()  # noqa: RUF009 (it is frozen)

    def run(
        self, traces: Path, *, online: bool = False, progress: Progress | None = None
    ) -> tuple[Whole, list[float] | None]:
        """Also returns the learning curve if `online`, whose calls are then part of the usage."""
        task, harness = self.task, self.harness
        if self.split not in ("search", "test"):
            raise unknown("split", self.split, ["search", "test"])
        if online and not task.domain.learns:
            raise ReproError(f"{task.name} has no training stream to score")
        is_source = isinstance(harness, str) and "\n" in harness
        source = str(harness) if is_source else load_harness_source(harness, task.domain, Path.cwd())[1]
        limits = parse(LimitChoices, self.limits, "limits").model_dump(exclude_none=True)
        spec = as_spec(self.model)
        if harness in task.domain.checks:  # these call no model, so any window will do
            spec = spec.model_copy(update={"max_tokens": 1})
        with ExitStack() as stack:
            model = open_model(spec)
            stack.callback(lambda: wait(model.close()))
            evaluator = ConfinedEvaluator(
                [task], model, spec, limits=limits, concurrency=self.concurrency,
                tick=progress.tick if progress else lambda: None,
            )  # fmt: skip
            stack.callback(lambda: wait(evaluator.close()))
            name = "the harness" if is_source else str(harness)
            require_sound(evaluator, {name: source}, [name])
            if progress:
                progress.expect(self.split, task.attempts(self.split))
                progress.spent.append(lambda: self.billed)
                stack.enter_context(progress)
            whole = wait(evaluate_split(evaluator, source, task, self.split, traces, self._pay, self.seed))
            if not online:
                return whole, None
            curve, usage = wait(score_stream(evaluator, source, task, self._pay, self.seed))
            return replace(whole, result=replace(whole.result, usage=whole.result.usage + usage)), curve

    def _pay(self, usage: Usage) -> None:
        self.billed += usage
