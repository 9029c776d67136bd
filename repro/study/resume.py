"""A study's folder has one writer and one set of conditions."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from filelock import FileLock, Timeout

from .. import sandbox
from ..errors import Conflict
from ..proposers.choose import UNMETERED
from ..records import StudyFolder, StudyRecord
from ..storage import digest, source_hash
from .config import Setup
from .plan import Plan

PACKAGES = ("meta-harness-repro", "ctranslate2", "tokenizers", "openai", "anthropic", "numpy", "scikit-learn")


@contextmanager
def sole_writer(folder: StudyFolder) -> Iterator[None]:
    sandbox.require_hidden(folder.path)
    if folder.path.is_file():
        raise Conflict(f"{folder.path} is a file; --out takes a folder")
    if not folder.record_file.exists() and any(
        (folder.path / name).exists() for name in ("runs.csv", "tables")
    ):
        raise Conflict(f"{folder.path} holds tables that are not a study's; choose another --out")
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise Conflict(
            f"another process is writing to {folder.path}; wait, or choose another --out"
        ) from None
    try:
        yield
    finally:
        lock.release()


def study_record(plan: Plan) -> StudyRecord:
    """The record of the plan, with all that its folder already holds. Changed settings are refused."""
    study, settings = plan.study, plan.settings()
    record = StudyRecord(
        title=study.title,
        notes=study.notes,
        warning=plan.warning,
        paper=study.paper,
        settings=settings,
        conditions=digest(settings)[:12],
        model=plan.model.name,
        proposer=study.proposer.name,
        proposer_metered=plan.proposer not in UNMETERED,
        budget=study.budget.model_dump(exclude={"operations"}),
        tasks=plan.task_records,
        optimizers={name: entrant.record for name, entrant in plan.optimizers.items()},
        seeds=study.seeds,
        baselines={name: source_hash(source) for name, source in plan.baselines.items()},
        source=study.model_dump(mode="json", include=set(Setup.model_fields), exclude_unset=True),
        sandbox=sandbox.backend(),
        versions={"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
    )
    return _merged(plan.folder, record) if plan.folder.record_file.exists() else record


def _merged(folder: StudyFolder, new: StudyRecord) -> StudyRecord:
    old, runs = folder.study(), folder.runs()
    if not any(run.candidates for run in runs):
        return new  # nothing was scored, as after a wrong model name, so there is nothing to be at odds with
    changes = list(_differences(old.settings, new.settings))
    if changes:
        raise Conflict(
            f"{folder.path} was run with other settings: {'; '.join(changes)}. "
            "Undo that, or choose another --out"
        )
    for name in {run.optimizer for run in runs if run.status != "crashed"} & new.optimizers.keys():
        for change in _differences(old.optimizers[name], new.optimizers[name]):
            raise Conflict(
                f"{folder.path} has runs of another {name}: {change}. Give the new one another `name`, "
                "leave it out of `optimizers` to keep those runs as they are, or "
                f"delete {folder.run_folder(name, 0).name.removesuffix('0')}* there"
            )
    started = {run.optimizer for run in runs}
    return new.model_copy(
        update={
            "optimizers": {name: r for name, r in old.optimizers.items() if name in started} | new.optimizers,
            "seeds": sorted({*new.seeds, *(run.seed for run in runs)}),
            "baselines": old.baselines | new.baselines,
            "transfer_models": old.transfer_models,
            "transfer_tasks": old.transfer_tasks,
            "transfer_subsamples": old.transfer_subsamples,
            "transfer_identities": old.transfer_identities,
            "source": new.source | {"transfer": old.source.get("transfer", {})},
        }
    )


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old != new:
        yield f"`{path}` was {'unset' if old is None else old} and is now {'unset' if new is None else new}"
