"""The frozen harnesses on held-out models and tasks, and along the training stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..records import TaskRecord
from . import stats
from .comparison import CONTEXT, FLAGS, NAME
from .data import Entry, StudyData, Tested, mean_scores
from .notes import coverage, task_notes
from .table import Column, Row, Table, mean, with_interval

HELD_OUT = "held_out"


@dataclass(frozen=True)
class _Place:
    """One column of a transfer table."""

    key: str
    title: str
    models: Sequence[str]
    tasks: Sequence[TaskRecord]

    @property
    def gain(self) -> str:
        return "held_out_gain" if self.key == HELD_OUT else self.key.replace("test:", "gain:", 1)

    def tested(self, data: StudyData, entry: Entry) -> list[Tested]:
        """For each model, the results of the harnesses that all of them have run; empty if there are none."""
        harnesses = entry.harnesses
        for model in self.models:
            found = data.tested(harnesses, model, self.tasks)
            harnesses = found.harnesses if found else []
        return [found for model in self.models if (found := data.tested(harnesses, model, self.tasks))]


def transfer_models(data: StudyData) -> Table | None:
    study, models = data.study, data.held_out_models
    if not models:
        return None
    titles = {model: model.rstrip("/").rpartition("/")[2] for model in [study.model, *models]}
    if len(set(titles.values())) < len(titles):
        titles = {model: model for model in titles}
    marks = {model: " (subsample)" * (model in study.transfer_subsamples) for model in models}
    places = [
        _Place(f"test:{study.model}", f"{titles[study.model]} (search model)", [study.model], study.tasks),
        *(_Place(f"test:{model}", titles[model] + marks[model], [model], study.tasks) for model in models),
        _Place(HELD_OUT, "Held-out mean" + max(marks.values()), models, study.tasks),
    ]
    note = "The held-out mean leaves out the search model. It is about these models, not models in general."
    subsampled = [
        f"{model} is tested on a subsample ({', '.join(map(_test_size, tasks))})."
        for model in models
        if (tasks := study.transfer_subsamples.get(model))
    ]
    common = ["The held-out mean is over the examples that every held-out model got."] * bool(subsampled)
    return _table(data, "transfer-models", "test % on held-out models", places, [note, *subsampled, *common])


def _test_size(task: TaskRecord) -> str:
    return f"{task.sizes['test']} examples of {task.name}"


def transfer_tasks(data: StudyData) -> Table | None:
    model, searched = data.study.model, {task.name for task in data.study.tasks}
    tasks = [task for task in data.study.transfer_tasks if task.name not in searched]
    if not tasks:
        return None
    places = [
        *(_Place(f"test:{task.name}", task.name, [model], [task]) for task in tasks),
        _Place(HELD_OUT, "Held-out mean", [model], tasks),
    ]
    notes = ["No search saw these tasks. Their mean is unweighted.", *task_notes(tasks, ("train", "test"))]
    table = _table(data, "transfer-tasks", "test % on held-out tasks", places, notes)
    table.columns.insert(1 + len(places), CONTEXT)
    for row, entry in zip(table.rows, data.entries, strict=True):
        if tested := data.tested(entry.harnesses, model, tasks):
            row[CONTEXT.key] = tested.context_tokens
    return table


def _table(data: StudyData, name: str, title: str, places: Sequence[_Place], notes: list[str]) -> Table:
    reference = data.hand_built[0] if data.hand_built else None
    rows = [_row(data, entry, places, reference) for entry in data.entries]
    columns = [NAME, *(Column(place.key, place.title, "percent") for place in places)]
    if reference:
        against = [Column(place.gain, f"Gain: {place.title}", "points") for place in places]
        columns += [replace(against[0], apart=True), *against[1:]]
        notes = [
            f"A gain is the difference from {reference.name} in points, paired by example. Gains are not "
            "corrected for their number: one in twenty can leave out 0 by chance.",
            *notes,
        ]
    columns += [Column("failed", "Failed attempts", "count", optional=True), FLAGS]
    return Table(name, title, columns, rows, [coverage(data), *notes])


def _row(data: StudyData, entry: Entry, places: Sequence[_Place], reference: Entry | None) -> Row:
    row: Row = {"name": entry.name}
    expected = len(data.study.seeds) if entry.kind == "optimizer" else 1
    fewest = expected
    for place in places:
        results = place.tested(data, entry)
        fewest = min(fewest, len(results[0].cards) if results else 0)
        if results:
            row |= with_interval(place.key, stats.interval(mean_scores(results)))
            if reference and entry is not reference and (base := place.tested(data, reference)):
                row |= with_interval(place.gain, stats.difference(mean_scores(results), mean_scores(base)))
    by_model = places[-1].tested(data, entry)
    held_out = [card for tested in by_model for card in tested.all]
    flags = ["incomplete"] * (fewest < expected)
    if held_out and stats.no_signal(
        mean(score for card in held_out for score in card.scores.values()) or 0,
        sum(task.shape[1] for task in mean_scores(by_model)),
    ):
        flags.append("no signal")
    return row | {"failed": sum(card.failed for card in held_out), "flags": ", ".join(flags)}


def streams(data: StudyData) -> list[tuple[Entry, str, stats.Array]]:
    """Predict-then-reveal scores, shaped (runs, training examples), for each row and task that has them."""
    found = []
    for task in data.study.tasks:
        for entry in data.entries:
            tested = data.tested(entry.harnesses, tasks=[task])
            if scores := [card.stream for card in (tested.all if tested else []) if card.stream]:
                length = max(map(len, scores))
                found.append((entry, task.name, np.array([run for run in scores if len(run) == length])))
    return found


def learning_curve(data: StudyData) -> Table | None:
    rows = []
    for entry, task, scores in streams(data):
        row: Row = {"name": entry.name, "task": task} | with_interval("stream", stats.interval([scores]))
        for number, quarter in enumerate(np.array_split(scores, 4, axis=1), 1):
            if quarter.size:
                row |= with_interval(f"quarter_{number}", stats.interval([quarter]))
        rows.append(row)
    columns = [
        NAME,
        Column("task", "Task"),
        Column("stream", "Whole stream %", "percent"),
        *(Column(f"quarter_{number}", f"Quarter {number}", "percent") for number in range(1, 5)),
    ]
    notes = [
        "Each training example is predicted before its label is revealed. These are not test scores: a "
        "proposer may have read the training examples.",
        "Brackets are 95% intervals over examples and, with several runs, seeds, for this one order.",
    ]
    return (
        Table("learning-curve", "scores along the stream", columns, rows, notes, labels=2) if rows else None
    )
