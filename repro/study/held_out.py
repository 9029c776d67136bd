"""The test split. Nothing here runs until the choices that it scores are frozen."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..evaluation.evaluator import ConfinedEvaluator
from ..evaluation.whole import evaluate_split, score_stream
from ..loop import together, wait
from ..records import Scorecard, StudyFolder
from ..task import Task
from .bench import Bench

AT_ONCE = 3
SEED = 0  # of sampled calls, so that a harness has one test score however many runs chose it


@dataclass(frozen=True)
class Sitting:
    """One harness on one task with one model."""

    harness: str  # its hash
    task: Task
    evaluator: ConfinedEvaluator
    online: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.harness, self.evaluator.model.name, self.task.name


def chosen(folder: StudyFolder) -> list[str]:
    """The hashes of the hand-built harnesses and of each finished run's choice."""
    selected = (run.selected for run in folder.runs() if run.selected)
    return list(dict.fromkeys([*folder.study().baselines.values(), *selected]))


def sittings(evaluator: ConfinedEvaluator, harnesses: Iterable[str], online: bool = False) -> list[Sitting]:
    tasks = [setting.task for setting in evaluator.settings.values()]
    return [Sitting(h, task, evaluator, online and task.domain.learns) for h in harnesses for task in tasks]


def hold_tests(bench: Bench, wanted: Sequence[Sitting], phase: str) -> None:
    """Writes a `Scorecard` for each sitting that has none."""
    missing = [sitting for sitting in wanted if not _has_card(bench.folder, sitting)]
    bench.progress.expect(phase, sum(sitting.task.attempts("test") for sitting in missing))
    turns = asyncio.Semaphore(AT_ONCE)

    async def hold(sitting: Sitting) -> None:
        async with turns:
            await _hold(bench, sitting)

    wait(together(map(hold, missing)))


def _has_card(folder: StudyFolder, sitting: Sitting) -> bool:
    card = folder.scorecard(*sitting.key)
    return card is not None and (card.stream is not None or not sitting.online)


async def _hold(bench: Bench, sitting: Sitting) -> None:
    evaluator, task, pay = sitting.evaluator, sitting.task, bench.bill.payment("test")
    source = bench.folder.harness_file(sitting.harness).read_bytes().decode()
    place = bench.folder.test_folder(*sitting.key)
    whole = await evaluate_split(evaluator, source, task, "test", place / "traces", pay, SEED)
    Scorecard(
        harness=sitting.harness,
        model=evaluator.model.name,
        task=task.name,
        task_version=task.version(),
        scores=dict(whole.result.scores),
        samples=whole.samples,
        failed=whole.result.failed,
        usage=whole.attempts,
        learning=whole.learning,
        grading=whole.grading,
        stream=(await score_stream(evaluator, source, task, pay, SEED))[0] if sitting.online else None,
    ).save(place / "scores.json")
