"""Tests a study's harnesses again in a scratch folder, and compares every example's score with its record."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ..errors import ReproError, unknown
from ..records import Scorecard, StudyFolder, StudyRecord
from ..storage import source_hash
from .bench import open_bench
from .config import Transfer
from .held_out import hold_tests, sittings
from .loading import priced, recorded_setup, reload_tasks
from .transfer import transfer_evaluators


def verify_study(
    path: Path, models: Sequence[str] = (), names: Sequence[str] = (), optimizers: Sequence[str] = ()
) -> tuple[list[str], bool]:
    """One line for each recorded test, and whether all came out the same. The study's folder is only read.

    `models`, the task `names` and `optimizers` narrow it to a part of the results.
    """
    published = StudyFolder(path)
    record = published.study()
    setup = recorded_setup(record)
    recorded = _recorded(published, models, names, optimizers)
    if not recorded:
        raise ReproError(f"{path} has no test results to verify")
    harnesses = sorted(file.stem for file in (path / "harnesses").glob("*.py"))
    for harness in harnesses:
        if source_hash(published.harness_file(harness).read_bytes().decode()) != harness:
            raise ReproError(f"{published.harness_file(harness)} has been changed since it was tested")
    searched = {task.name for task in record.tasks}
    on_searched = {model for _, model, task in recorded if task in searched}
    tasks = reload_tasks(record, setup) if on_searched else []
    transfer = _narrowed(setup.transfer, record, on_searched, {task for *_, task in recorded} - searched)
    with tempfile.TemporaryDirectory() as scratch:
        again = StudyFolder(Path(scratch))
        record.save(again.record_file)
        shutil.copytree(path / "harnesses", again.path / "harnesses")
        with open_bench(again, setup) as bench:
            evaluators = transfer_evaluators(bench, tasks, transfer)
            if record.model in on_searched:
                own = priced(setup.spec(setup.model), record.settings["model"])
                evaluators.insert(0, bench.evaluator(own, tasks))
            due = [s for e in evaluators for s in sittings(e, harnesses) if s.key in recorded]
            with bench.progress:
                hold_tests(bench, due, "verify")
        cards = [(published.scorecard(*sitting.key), again.scorecard(*sitting.key)) for sitting in due]
    lines, agreed = [], 0
    for then, now in cards:
        assert then and now
        differing = sum(then.scores.get(id) != now.scores.get(id) for id in {*then.scores, *now.scores})
        agreed += not differing
        verdict = f"DIFFERS on {differing} examples" if differing else "same"
        lines.append(
            f"{then.harness}  {then.task}  {then.model}  recorded {fmean(then.scores.values()):.1%}  "
            f"now {fmean(now.scores.values()):.1%}  {verdict}"
        )
    for harness, model, task in sorted(key for key in recorded if key[0] not in harnesses):
        lines.append(f"{harness}  {task}  {model}  NOT TESTED: its source is not in the folder")
    total = len(recorded)
    return [*lines, f"{agreed} of {total} test results were reproduced exactly."], agreed == total


def _narrowed(transfer: Transfer, record: StudyRecord, models: set[str], tasks: set[str]) -> Transfer:
    """What is not asked for needs no key and no download. A path's task has no name until it is loaded."""
    unwanted = {task.name for task in record.transfer_tasks} - tasks
    return Transfer(
        models=[model for model in transfer.models if model.name in models],
        tasks=[choice for choice in transfer.tasks if tasks and choice.task not in unwanted],
        subsample={name: size for name, size in transfer.subsample.items() if name in models},
    )


def _recorded(
    folder: StudyFolder, models: Sequence[str], tasks: Sequence[str], optimizers: Sequence[str]
) -> set[tuple[str, str, str]]:
    cards = [Scorecard.load(file) for file in folder.scorecard_files()]
    for kind, wanted in (("model", models), ("task", tasks)):
        known = {getattr(card, kind) for card in cards}
        for name in set(wanted) - known:
            raise unknown(kind, name, known)
        cards = [card for card in cards if getattr(card, kind) in (wanted or known)]
    if optimizers:
        entered = folder.study().optimizers
        for name in set(optimizers) - entered.keys():
            raise unknown("optimizer", name, entered)
        choices = {run.selected for run in folder.runs() if run.optimizer in optimizers}
        cards = [card for card in cards if card.harness in choices]
    return {(card.harness, card.model, card.task) for card in cards}
