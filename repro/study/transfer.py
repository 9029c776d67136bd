"""A finished study's harnesses, frozen, on models and tasks that the search never met."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import models
from ..errors import ReproError
from ..evaluation.evaluator import ConfinedEvaluator
from ..models.spec import ModelSpec
from ..records import StudyFolder, StudyRecord
from ..storage import digest
from ..task import Task
from .bench import Bench, open_bench
from .config import Setup, Subsample, TaskChoice, Transfer, parse
from .held_out import chosen, hold_tests, sittings
from .loading import (
    anchored,
    deciding,
    drawn,
    load_tasks,
    priced,
    recorded_setup,
    reload_tasks,
    require_compatible,
)
from .resume import sole_writer


def transfer_study(
    path: Path,
    model_names: Sequence[str | ModelSpec] = (),
    task_choices: Sequence[str | Mapping[str, Any]] = (),
    tables: Mapping[str, Any] | None = None,
    examples: int | None = None,
) -> None:
    """With no models and no tasks, it uses the study's `[transfer]`. `tables` adds to its `[models]`.

    `examples` is how many test examples of each task the models named here get.
    """
    folder = StudyFolder(path)
    record = folder.study()
    setup = recorded_setup(record, tables)
    wanted: Transfer = parse(Transfer, {"models": model_names, "tasks": task_choices}, "transfer")
    wanted = wanted.model_copy(update={"tasks": [anchored(choice, Path.cwd()) for choice in wanted.tasks]})
    if examples:
        if not wanted.models:
            raise ReproError("--subsample is for held-out models; name one with --model")
        wanted = wanted.model_copy(update={"subsample": {model.name: examples for model in wanted.models}})
    if not (wanted.models or wanted.tasks):
        wanted = setup.transfer
    if not (wanted.models or wanted.tasks):
        raise ReproError("name a held-out model with --model, or a held-out task with --task")
    runs = folder.runs()
    if any(run.status in ("running", "waiting") for run in runs) or not any(run.selected for run in runs):
        raise ReproError(f"the study in {path} has not finished; run it again first")
    tasks = reload_tasks(record, setup) if wanted.models else []
    with sole_writer(folder), open_bench(folder, setup) as bench:
        due = [
            s for other in transfer_evaluators(bench, tasks, wanted) for s in sittings(other, chosen(folder))
        ]
        with bench.progress:
            hold_tests(bench, due, "transfer")


def held_out_spec(setup: Setup, choice: ModelSpec, tasks: Sequence[Task]) -> ModelSpec:
    """Where it has no setting of its own, a held-out model is called as the search model was.

    A short `max_tokens` carries over only between local models: it would cut off a reasoning model. So does
    `context_window`, which for a local model is a cut that the study chose, and for others a fact.
    """
    spec, search = setup.spec(choice), setup.spec(setup.model)
    longer = (search.max_tokens or 0) > min(task.max_tokens for task in tasks)
    local = spec.provider == search.provider == "local"
    inherited = ["temperature", *["max_tokens"] * (longer or local), *["context_window"] * local]
    return priced(
        spec.model_copy(update={k: getattr(search, k) for k in inherited if getattr(spec, k) is None})
    )


def transfer_evaluators(bench: Bench, tasks: Sequence[Task], wanted: Transfer) -> list[ConfinedEvaluator]:
    """Enters the held-out models and tasks in the study's record, and opens them."""
    folder, setup, record = bench.folder, bench.setup, bench.folder.study()
    held_out = load_tasks(wanted.tasks, record.tasks[0].domain, setup.subsample)
    known = {task.name: task for task in record.transfer_tasks}
    for _, task in held_out:
        if task.name in (searched.name for searched in record.tasks):
            raise ReproError(f"{task.name} is one of the study's own tasks, so it is not held out")
        if known.setdefault(task.name, task).version != task.version:
            raise ReproError(f"{folder.path} has results on other data named {task.name!r}; rename the file")
    require_compatible([*record.tasks, *known.values()])
    specs = [held_out_spec(setup, choice, tasks) for choice in wanted.models if choice.name != record.model]
    tasks_of = {}
    for spec in specs:
        models.check(spec)
        sizes = Subsample(test=wanted.subsample.get(spec.name))
        pairs = [drawn(task, sizes, r.full_sizes) for task, r in zip(tasks, record.tasks, strict=True)]
        tasks_of[spec.name], parts = [task for task, _ in pairs], [part for _, part in pairs]
        identity = digest([deciding(spec) | {"price": None}, [part.version for part in parts]])[:12]
        if _has_results(folder, spec.name, record) and record.transfer_identities.get(spec.name) != identity:
            raise ReproError(
                f"{folder.path} has results for {spec.name} with other settings or another subsample; "
                "give it another name"
            )
        record.transfer_identities[spec.name] = identity
        record.transfer_subsamples.pop(spec.name, None)
        if [part.sizes for part in parts] != [whole.sizes for whole in record.tasks]:
            record.transfer_subsamples[spec.name] = parts

    evaluators = [bench.evaluator(spec, tasks_of[spec.name]) for spec in specs]
    if held_out:
        own = priced(setup.spec(setup.model), record.settings["model"])
        evaluators.append(bench.evaluator(own, [task for task, _ in held_out]))
    record.transfer_tasks = list(known.values())
    # A model that never answered, as after a wrong name, leaves no empty column behind.
    answered = [m for m in record.transfer_models if _has_results(folder, m, record)]
    record.transfer_models = list(dict.fromkeys([*answered, *(spec.name for spec in specs)]))
    record.source["transfer"] = _joined(record.source.get("transfer", {}), specs, wanted.tasks, record)
    record.save(folder.record_file)
    return evaluators


def _joined(
    earlier: Mapping[str, Any], specs: Sequence[ModelSpec], tasks: Sequence[TaskChoice], record: StudyRecord
) -> dict[str, Any]:
    named = {model["name"]: model for model in earlier.get("models", [])}
    named |= {spec.name: spec.model_dump(mode="json", exclude_defaults=True) for spec in specs}
    choices = {task["task"]: task for task in earlier.get("tasks", [])}
    choices |= {task.task: task.model_dump(mode="json", exclude_unset=True) for task in tasks}
    subsamples = {name: record.transfer_subsamples.get(name) for name in record.transfer_models}
    return {
        "models": [named[name] for name in record.transfer_models],
        "tasks": list(choices.values()),
        "subsample": {
            name: max(t.sizes["test"] for t in parts) for name, parts in subsamples.items() if parts
        },
    }


def _has_results(folder: StudyFolder, model: str, record: StudyRecord) -> bool:
    return any(folder.scorecard(h, model, task.name) for h in chosen(folder) for task in record.tasks)
