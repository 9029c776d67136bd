"""Turns the names and paths in a study into tasks, harnesses and models."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import plugins, sandbox
from ..data.sampling import subsample
from ..errors import ReproError, unknown
from ..evaluation.source import MAX_CHARACTERS
from ..models import prices
from ..models.names import check_name
from ..models.spec import OPERATIONAL, ModelSpec
from ..records import StudyRecord, TaskRecord
from ..task import Domain, Task
from .config import Setup, Subsample, TaskChoice, parse

SPLITS = ("train", "search", "test")
PATH_OPTIONS = ("corpus", "embedder", "file", "folder")


def anchored(choice: TaskChoice, base: Path) -> TaskChoice:
    """The same choice with its paths made absolute."""
    changes = {
        key: str((base / value).absolute())
        for key, value in choice.options.items()
        if key.endswith(PATH_OPTIONS) and isinstance(value, str) and _is_path(value, base)
    }
    return choice.model_copy(update={**changes, "task": anchored_name("task", choice.task, base)})


def _is_path(value: str, base: Path) -> bool:
    domains = (plugins.load("domain", name) for name in plugins.installed("domain"))
    return (base / value).exists() and not any(value in domain.keywords for domain in domains)


def anchored_name(kind: str, name: str, base: Path) -> str:
    path = base / Path(name).expanduser()
    is_path = path.exists() or ".py:" in name or (":" not in name and ("/" in name or bool(path.suffix)))
    return str(path.absolute()) if is_path and name not in plugins.installed(kind) else name


def load_task(choice: TaskChoice, domain: str, sizes: Subsample) -> tuple[Task, TaskRecord]:
    """`choice` has been `anchored`. `domain` says how a path is read, unless the choice has its own."""
    whole = _open(choice, domain)
    if not isinstance(whole, Task):
        raise ReproError(f"{choice.task} must return a repro.Task, not {type(whole).__name__}")
    for split in SPLITS:
        examples = whole.split(split)
        for id, count in Counter(example.id for example in examples).most_common(1):
            if count > 1:
                raise ReproError(
                    f"task {whole.name}: the {split} split has {count} examples with the id {id!r}"
                )
        if split != "train" and not examples:
            raise ReproError(f"task {whole.name} has no {split} examples")
    return drawn(whole, sizes, _sizes(whole))


def drawn(whole: Task, sizes: Subsample, full_sizes: dict[str, int]) -> tuple[Task, TaskRecord]:
    """A copy of the task with at most `sizes` examples, and its record."""
    task = copy.copy(whole)
    for split in SPLITS:
        if (size := getattr(sizes, split)) and size < len(whole.split(split)):
            setattr(task, split, subsample(whole.split(split), size))
    return task, TaskRecord(
        name=task.name,
        domain=task.domain.name,
        version=task.version(),
        sizes=_sizes(task),
        full_sizes=full_sizes,
        samples=task.samples,
        labels=None if task.labels is None else len(task.labels),
        notes=list(task.notes),
    )


def _sizes(task: Task) -> dict[str, int]:
    return {split: len(task.split(split)) for split in SPLITS}


def _open(choice: TaskChoice, default_domain: str) -> object:
    name, options = choice.task, choice.options
    domain: Domain = plugins.load("domain", choice.domain or default_domain)
    if name.startswith("hf:") or (Path(name).is_absolute() and not plugins.is_reference(name)):
        if not name.startswith("hf:"):
            if not Path(name).exists():
                raise plugins.missing_file(Path(name))
            sandbox.require_hidden(name)
        if domain.open is None:
            raise ReproError(f"the {domain.name} domain cannot read a task from a path")
        plugins.require_options(domain.open, options, Path(name).name, given=1)
        return domain.open(name, **options)
    factory = plugins.load("task", name)
    plugins.require_options(factory, options, name, given=0)
    return factory(**options)


def load_tasks(choices: Sequence[TaskChoice], domain: str, sizes: Subsample) -> list[tuple[Task, TaskRecord]]:
    loaded = [load_task(choice, domain, sizes) for choice in choices]
    require_compatible([record for _, record in loaded])
    return loaded


def recorded_setup(record: StudyRecord, tables: Mapping[str, Any] | None = None) -> Setup:
    source = record.source | {"models": {**record.source.get("models", {}), **(tables or {})}}
    setup: Setup = parse(Setup, source, "the study's record")
    return setup


def reload_tasks(record: StudyRecord, setup: Setup) -> list[Task]:
    loaded = load_tasks(setup.tasks, setup.domain, setup.subsample)
    for then, (_, now) in zip(record.tasks, loaded, strict=True):
        if now.version != then.version:
            raise ReproError(
                f"the data of {then.name} has changed since the study ran ({then.version}, now {now.version})"
            )
    return [task for task, _ in loaded]


def require_compatible(tasks: Sequence[TaskRecord]) -> None:
    if len(domains := sorted({task.domain for task in tasks})) > 1:
        raise ReproError(f"one harness cannot serve both {domains[0]} and {domains[1]} tasks")
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            raise ReproError(f"two tasks are named {name!r}; rename one of their files")


def load_harness_source(name: str | Path, domain: Domain, base: Path) -> tuple[str, str]:
    """The name and the source of a built-in harness or a file."""
    path = base / Path(name).expanduser()
    if isinstance(name, str) and name in domain.harnesses:
        return name, domain.harnesses[name].read_text(encoding="utf-8")
    if not path.is_file():
        if path.suffix or len(Path(name).parts) > 1:
            raise plugins.missing_file(path.absolute(), ".py")
        raise unknown(f"{domain.name} harness", str(name), domain.harnesses)
    if path.stat().st_size > 4 * MAX_CHARACTERS:
        raise ReproError(f"{path} is too large for a harness: the limit is {MAX_CHARACTERS:,} characters")
    try:
        return path.stem, path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ReproError(f"{path} is not UTF-8; save it as UTF-8") from None


def priced(spec: ModelSpec, frozen: dict[str, Any] | None = None) -> ModelSpec:
    """With its price: the user's, or else the one in a study's `frozen` settings, or else today's."""
    if spec.price is None and frozen and frozen.get("name") == spec.name:
        return spec.model_copy(update={"price": ModelSpec.model_validate(frozen).price})
    check_name(spec)
    return spec.model_copy(update={"price": prices.resolve(spec)})


def deciding(spec: ModelSpec) -> dict[str, Any]:
    """The settings of a model that can change a result or a charge."""
    return spec.model_dump(mode="json", exclude=set(OPERATIONAL), exclude_defaults=True)
