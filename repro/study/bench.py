"""The models, stores and processes that one command holds open on a study's folder."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from ..errors import ReproError
from ..evaluation.evaluator import ConfinedEvaluator
from ..evaluation.store import OutcomeStore
from ..loop import together, wait
from ..models import open_model
from ..models.spec import ModelSpec
from ..models.types import Model
from ..records import StudyFolder
from ..search.budget import Bill
from ..task import Task
from .config import Setup
from .progress import Progress


class Bench:
    def __init__(self, folder: StudyFolder, setup: Setup, stack: ExitStack) -> None:
        self.folder, self.setup, self._stack = folder, setup, stack
        self.progress = Progress()
        self.bill = stack.enter_context(closing(Bill(folder.path)))
        self.progress.spent.append(lambda: self.bill.total)
        self.store = stack.enter_context(closing(OutcomeStore(folder.path / "outcomes.sqlite")))

    def model(self, spec: ModelSpec) -> Model:
        model = open_model(spec)
        self._stack.callback(lambda: wait(model.close()))
        return model

    def evaluator(self, spec: ModelSpec, tasks: Sequence[Task]) -> ConfinedEvaluator:
        evaluator = ConfinedEvaluator(
            tasks,
            self.model(spec),
            spec,
            limits=self.setup.limits.model_dump(exclude_none=True),
            concurrency=self.setup.concurrency,
            store=self.store,
            tick=self.progress.tick,
        )
        self._stack.callback(lambda: wait(evaluator.close()))
        return evaluator


@contextmanager
def open_bench(folder: StudyFolder, setup: Setup) -> Iterator[Bench]:
    with ExitStack() as stack:
        yield Bench(folder, setup, stack)


def require_sound(
    evaluator: ConfinedEvaluator, harnesses: Mapping[str, str], seeds: Collection[str] = ()
) -> None:
    """Raises `ReproError` for the first of these, by name, that fails the interface check."""
    faults = wait(together(evaluator.fault(source, name in seeds) for name, source in harnesses.items()))
    for name, fault in zip(harnesses, faults, strict=True):
        if fault:
            raise ReproError(f"{name} fails the interface check: {' '.join(fault.split())}")
