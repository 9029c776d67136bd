"""A copy of a study that can be shared: all that its tables and `repro verify` need, and no data-set text."""

import copy
import shutil
from contextlib import closing
from pathlib import Path

from ..errors import ReproError
from ..records import RunRecord, StudyFolder, billed
from ..search.leakage import Audit
from ..storage import Appender
from ..task import Task
from .loading import recorded_setup, reload_tasks

WITHHELD = "withheld, as it may quote the data"


def publish_study(path: Path, destination: Path) -> list[Path]:
    """Returns the harness files that were left out because they quote an example."""
    study, public = StudyFolder(path), StudyFolder(destination)
    record = study.study()
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise ReproError(f"{destination} is not an empty folder; name a new one")
    audit = Audit([_all_examples(task) for task in reload_tasks(record, recorded_setup(record))])
    sources = [*path.glob("harnesses/*.py"), *path.glob("*/candidates/*/harness.py")]
    quoting = sorted(file for file in sources if audit.leaks(file.read_bytes().decode()))
    for file in {study.record_file, *study.scorecard_files(), *sources}.difference(quoting):
        target = destination / file.relative_to(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    _copy_bill(path, destination)
    for run in study.runs():
        place = public.run_folder(run.optimizer, run.seed)
        _without_text(run).save(place / "run.json")
        _copy_bill(study.run_folder(run.optimizer, run.seed), place)
    return quoting


def _all_examples(task: Task) -> Task:
    """The audit looks for search examples, and forgives training ones."""
    whole = copy.copy(task)
    whole.train, whole.search = (), [*task.train, *task.search, *task.test]
    return whole


def _without_text(run: RunRecord) -> RunRecord:
    for candidate in run.candidates:
        candidate.error = candidate.error and WITHHELD
    for proposal in run.proposals:
        proposal.rejected = [reason.partition(":")[0] for reason in proposal.rejected]
    if run.status != "finished":
        run.ended = ""
    return run


def _copy_bill(folder: Path, destination: Path) -> None:
    """One line for each role, in place of one for each call."""
    with closing(Appender(destination / "bill.jsonl")) as bill:
        for role, usage in billed(folder).items():
            bill.add({"role": role, **vars(usage)})
