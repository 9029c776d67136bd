"""Everything that a study names, loaded and checked before anything is spent."""

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from .. import plugins
from ..errors import DataUnavailable, ReproError, unknown
from ..evaluation.choices import Choices
from ..evaluation.session import NO_SANDBOX, unconfined_by_default
from ..models.names import check_name
from ..models.spec import ModelSpec
from ..proposers.choose import PROGRAMS, UNMETERED
from ..records import StudyFolder, TaskRecord, slug
from ..search.proposing import Brief
from ..search.search import Search
from ..storage import digest, source_hash
from ..task import Limits, Task
from .brief import write_brief
from .config import OptimizerChoice, Study, find_study, parse, read_toml
from .loading import (
    anchored,
    anchored_name,
    deciding,
    load_harness_source,
    load_tasks,
    priced,
    require_compatible,
)

CALLING = ("temperature", "max_tokens", "reasoning_effort", "context_window")


@dataclass(frozen=True)
class Entrant:
    """An optimizer with its settings."""

    optimize: Callable[[Search], None]
    record: dict[str, Any]
    needs_feedback: bool


@dataclass(frozen=True, kw_only=True)
class Plan:
    study: Study
    folder: StudyFolder
    warning: str
    tasks: list[Task]
    task_records: list[TaskRecord]
    model: ModelSpec
    proposer: str | ModelSpec
    optimizers: dict[str, Entrant]
    seeds: dict[str, str]  # name -> source
    baselines: dict[str, str]  # likewise, with the seeds among them
    brief: Brief

    @property
    def runs(self) -> list[tuple[str, int]]:
        """One seed for every optimizer before the next, so that a study cut short is still a comparison."""
        return [(name, seed) for seed in self.study.seeds for name in self.optimizers]

    @property
    def pass_size(self) -> int:
        return sum(task.attempts("search") for task in self.tasks)

    @property
    def test_size(self) -> int:
        return sum(task.attempts("test") for task in self.tasks)

    def without_waiting(self) -> "Plan":
        agent = self.study.agent.model_copy(update={"wait": False})
        return replace(self, study=self.study.model_copy(update={"agent": agent}))

    def settings(self) -> dict[str, Any]:
        """All that decides a run's result, bar its optimizer and seed."""
        study = self.study
        return {
            "tasks": {task.name: f"data version {task.version}" for task in self.task_records},
            "subsample": study.subsample.model_dump(),
            "model": deciding(self.model),
            "proposer": {"name": self.proposer}
            if isinstance(self.proposer, str)
            else deciding(self.proposer),
            "budget": study.budget.model_dump(),
            "limits": asdict(_limits(study, self.tasks[0])),
            "start": [source_hash(source) for source in self.seeds.values()],
            "agent": study.agent.model_dump(exclude={"wait", "instructions"}),
            "proposer's instructions": digest(asdict(self.brief))[:12],
        }


def make_plan(study: str | Path | Mapping[str, Any], out: str | Path | None = None, **overrides: Any) -> Plan:
    """`study` is a built-in name, a file, or the keys of one. `overrides` replace keys, unless None."""
    file = None if isinstance(study, Mapping) else find_study(study)
    data = dict(study) if isinstance(study, Mapping) else read_toml(file or Path())
    base, stem = (file.absolute().parent, file.stem) if file else (Path.cwd(), "study")
    overrides = {key: value for key, value in overrides.items() if value is not None}
    config: Study = parse(Study, _overridden(data, overrides), file.name if file else "the study")
    config = config.model_copy(
        update={
            "title": config.title or stem,
            "tasks": [anchored(choice, base) for choice in config.tasks],
            "transfer": config.transfer.model_copy(
                update={"tasks": [anchored(choice, base) for choice in config.transfer.tasks]}
            ),
            "seeds": list(dict.fromkeys(config.seeds)),
        }
    )
    _check_names(config)
    optimizers = _entrants(config, base)
    config, loaded, warning = _tasks(config, base)
    tasks = [task for task, _ in loaded]
    require_compatible(
        [r for _, r in loaded + load_tasks(config.transfer.tasks, config.domain, config.subsample)]
    )

    swapped = [str(overrides[key]).rpartition("/")[2] for key in ("model", "proposer") if key in overrides]
    name = slug("-".join([stem, *swapped, *["bundled"] * bool(warning)]))
    folder = StudyFolder(Path(out) if out else Path("runs") / name)
    frozen = folder.study().settings if folder.record_file.exists() else {}
    proposer = config.proposer.name
    seeds, baselines = _harnesses(config, tasks[0], base)
    plan = Plan(
        study=config,
        folder=folder,
        warning=warning,
        tasks=tasks,
        task_records=[record for _, record in loaded],
        model=priced(config.spec(config.model), frozen.get("model")),
        proposer=proposer
        if proposer in PROGRAMS
        else priced(config.spec(config.proposer), frozen.get("proposer")),
        optimizers=optimizers,
        seeds=seeds,
        baselines=baselines,
        brief=write_brief(config, tasks, _limits(config, tasks[0]), base),
    )
    _check_budget(plan)
    return plan


def _overridden(data: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A `[models]` table for a model that has been swapped out is dropped, or it would look misspelt."""
    swapped_out = [data.get(key) for key in ("model", "proposer") if key in overrides]
    result = data | overrides
    if isinstance(tables := data.get("models"), dict):
        kept = [result.get("model"), result.get("proposer"), *_listed(data.get("transfer"))]
        result["models"] = {k: v for k, v in tables.items() if k in kept or k not in swapped_out}
        for key in ("model", "proposer"):
            old, new = data.get(key), overrides.get(key)
            table = tables.get(old) if isinstance(old, str) else None
            if isinstance(table, dict) and isinstance(new, str) and _alike(str(old), new):
                result["models"].setdefault(new, {k: v for k, v in table.items() if k in CALLING})
    return result


def _alike(old: str, new: str) -> bool:
    """Whether settings for one model suit the other: both are local, or it is another server's id for it."""
    both_local = old.startswith("local/") and new.startswith("local/")
    return both_local or old.rpartition("/")[2] == new.rpartition("/")[2]


def _listed(transfer: Any) -> list[Any]:
    models = transfer.get("models", []) if isinstance(transfer, dict) else []
    return models if isinstance(models, list) else [models]


def _check_names(study: Study) -> None:
    proposer = study.proposer.name
    if "/" not in proposer and proposer not in PROGRAMS:
        raise ReproError(f"{unknown('proposer', proposer, PROGRAMS)}, or name a model such as openai/<id>")
    for choice in [study.model, *study.transfer.models, *[study.proposer] * (proposer not in PROGRAMS)]:
        check_name(study.spec(choice))
    if proposer != "mutate" and unconfined_by_default():
        raise ReproError(NO_SANDBOX)


def _entrants(study: Study, base: Path) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {}
    for choice in study.optimizers:
        name, entrant = _entrant(choice, base)
        if name.casefold() in map(str.casefold, entrants):
            raise ReproError(f"two optimizers are named {name!r}; give one a `name`")
        if study.proposer.name == "mutate" and entrant.needs_feedback:
            raise ReproError(
                f"{name} tests what feedback is worth, and mutate reads none; name another proposer"
            )
        entrants[name] = entrant
    return entrants


def _entrant(choice: OptimizerChoice, base: Path) -> tuple[str, Entrant]:
    if isinstance(choice.optimizer, str):
        label = choice.optimizer
        optimize = plugins.load("optimizer", anchored_name("optimizer", label, base))
    else:
        optimize, label = choice.optimizer, getattr(choice.optimizer, "__name__", "optimizer")
    if not callable(optimize):
        raise ReproError(f"{label} is not a function")
    plugins.require_options(optimize, choice.settings, label, given=1)
    record = {"optimizer": label, "settings": choice.settings}
    if isinstance(choice.optimizer, str):
        record["code"] = source_hash(inspect.getsource(inspect.getmodule(optimize) or optimize))
    settings = ", ".join(f"{key}={value}" for key, value in choice.settings.items())
    name = choice.name or (f"{label} ({settings})" if settings else label)
    return name, Entrant(partial(optimize, **choice.settings), record, hasattr(optimize, "needs_feedback"))


def _tasks(study: Study, base: Path) -> tuple[Study, list[tuple[Task, TaskRecord]], str]:
    try:
        return study, load_tasks(study.tasks, study.domain, study.subsample), ""
    except DataUnavailable as error:
        if not study.fallback_tasks:
            raise
        wanted = ", ".join(choice.task for choice in study.tasks)
        study = study.model_copy(
            update={"tasks": [anchored(choice, base) for choice in study.fallback_tasks]}
        )
        loaded = load_tasks(study.tasks, study.domain, study.subsample)
        used = ", ".join(task.name for task, _ in loaded)
        logging.getLogger("repro").warning(f"{error}\nRunning on the bundled task {used} instead.")
        return study, loaded, f"BUNDLED TASK: run on {used} (model-written), as {wanted} could not be had"


def _harnesses(study: Study, task: Task, base: Path) -> tuple[dict[str, str], dict[str, str]]:
    domain, mutating = task.domain, study.proposer.name == "mutate"
    start = study.start or (domain.mutate_seeds if mutating else domain.seeds)
    for name in set(start) & set(domain.checks):
        raise ReproError(f"{name} is a check of the tasks, and cannot be a seed")
    seeds: dict[str, str] = {}
    baselines: dict[str, str] = {}
    for index, choice in enumerate(
        [*start, *(domain.baselines if study.baselines is None else study.baselines)]
    ):
        name, source = load_harness_source(choice, domain, base)
        if (seeds | baselines).get(name, source) != source:
            raise ReproError(f"two harnesses are named {name!r}; rename {choice}")
        (seeds if index < len(start) else baselines)[name] = source
    if mutating and not any(Choices(source).options for source in seeds.values()):
        raise ReproError(
            "the mutate proposer needs a seed that declares choices, such as `K: Literal[1, 3, 5] = 1`; "
            f"set `start = {list(domain.mutate_seeds)}` or name another proposer"
        )
    return seeds, baselines | seeds


def _limits(study: Study, task: Task) -> Limits:
    return replace(task.domain.limits, **study.limits.model_dump(exclude_none=True))


def _check_budget(plan: Plan) -> None:
    budget = plan.study.budget
    if budget.evaluations < 1:
        raise ReproError("`budget.evaluations` must be at least 1, or no candidate could ever be selected")
    if key := "usd" if budget.usd else "tokens" if budget.tokens else None:
        refusal = f"`budget.{key}` cannot be enforced, as"
        if plan.proposer in UNMETERED:
            raise ReproError(f"{refusal} we do not meter {plan.proposer}; remove it")
        for task in plan.tasks:
            if task.judged:
                raise ReproError(f"{refusal} {task.name} has a judge, whose calls no cap stops; remove one")
    for spec in (plan.model, plan.proposer):
        if budget.usd and isinstance(spec, ModelSpec) and spec.price is None:
            raise ReproError(
                f"`budget.usd` cannot be enforced, as the price of {spec.name} is unknown; under "
                f'[models."{spec.name}"] set `price = {{ input = ..., output = ... }}`, in dollars per '
                "million tokens"
            )
