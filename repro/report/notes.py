"""What every table says about itself: the conditions, what was left out, and what its intervals cover."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..records import TaskRecord
from .data import StudyData
from .table import Table, count

MUTATE = "The proposer is mutate, which reads no feedback: this table does not test the paper's claim."
UNCONFINED = {
    "external": "The proposer was told to keep to its request's folder, and was not confined to it.",
    **dict.fromkeys(
        ("claude-code", "codex"), "The proposer's files were confined to its view, but it had the network."
    ),
}
INCOMPLETE = "INCOMPLETE: some runs have no test score, and are left out."
NOT_RESULTS = "Search scores are not results: the best of many candidates is partly the luckiest."


@dataclass(frozen=True)
class Context:
    title: str
    warning: str
    model: str
    proposer: str
    conditions: str
    caveats: Sequence[str]  # the notes that no reader may miss
    notes: Sequence[str]

    def heading(self, table: Table) -> str:
        return f"{self.title}: {table.title}" + (f" ({self.warning})" if self.warning else "")

    def notes_of(self, table: Table) -> list[str]:
        return list(dict.fromkeys([*table.notes, *self.notes]))


def context_of(data: StudyData) -> Context:
    study = data.study
    caps = [f"{study.budget.get('evaluations') or 0:g} evaluations"]
    if tokens := study.budget.get("tokens"):
        caps.append(f"{tokens:,.0f} tokens")
    if usd := study.budget.get("usd"):
        caps.append(f"${usd:,g}")
    conditions = f"Model {study.model}; proposer {study.proposer}; {count(len(study.seeds), 'seed')}"
    conditions += f"; budget for each run: {', '.join(caps)}."
    caveats = [MUTATE] * (study.proposer == "mutate") + _unfinished(data)
    unconfined = [UNCONFINED[study.proposer]] if study.proposer in UNCONFINED else []
    notes = [*caveats, *unconfined, *task_notes(study.tasks), *study.notes]
    return Context(study.title, study.warning, study.model, study.proposer, conditions, caveats, notes)


def task_notes(tasks: Sequence[TaskRecord], splits: Sequence[str] = ("train", "search", "test")) -> list[str]:
    notes = []
    for task in tasks:
        sizes = {split: size for split in splits if (size := task.sizes.get(split))}
        cut = {split: full for split in sizes if (full := task.full_sizes.get(split, 0)) > sizes[split]}
        parts = [
            f"{n:,}{f' of {cut[split]:,}' if split in cut else ''} {split}" for split, n in sizes.items()
        ]
        samples = f"; {task.samples} samples of each test example" if task.samples > 1 else ""
        notes.append(f"{task.name}{' is subsampled' if cut else ''}: {', '.join(parts)} examples{samples}.")
    return [*notes, *(note for task in tasks for note in task.notes)]


def coverage(data: StudyData) -> str:
    """What an interval of test scores covers."""
    runs = [len(found.harnesses) for e in data.optimizers if (found := data.tested(e.harnesses))]
    if not runs:
        return "Brackets are 95% intervals over test examples."
    single = "a verdict is about these harnesses, not about the optimizers that found them."
    if max(runs) == 1:
        return f"Brackets are 95% intervals over test examples only. With one seed, {single}"
    note = "Brackets are 95% intervals over seeds and test examples (examples only for a fixed harness)."
    return note + (f" For an optimizer with one run, {single}" if min(runs) == 1 else "")


def _unfinished(data: StudyData) -> list[str]:
    seeds: dict[str, dict[str, list[str]]] = {}
    for optimizer, seed in data.planned:
        if (state := status(data, optimizer, seed)) != "finished":
            seeds.setdefault(state, {}).setdefault(optimizer, []).append(str(seed))
    groups = (
        f"{state.capitalize()}: "
        + "; ".join(f"{name} seed {', '.join(found)}" for name, found in runs.items())
        for state, runs in seeds.items()
    )
    return [f"{INCOMPLETE} {'. '.join(groups)}."] if seeds else []


def status(data: StudyData, optimizer: str, seed: int) -> str:
    """The run's own status, or "missing" if it has not started, or "untested" if its choice awaits tests."""
    run = data.planned[optimizer, seed]
    if not run:
        return "missing"
    if run.status == "finished" and not (run.selected and data.tested([run.selected])):
        return "untested"
    return run.status
