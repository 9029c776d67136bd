"""Tests a study's harnesses again in a scratch folder, and compares every example's score with its record."""

import shutil
import tempfile
from pathlib import Path
from statistics import fmean

from ..errors import ReproError
from ..records import StudyFolder
from ..storage import source_hash
from .bench import open_bench
from .held_out import hold_tests, sittings
from .loading import priced
from .transfer import recorded_setup, reload_tasks, transfer_evaluators


def verify_study(path: Path) -> tuple[list[str], bool]:
    """One line for each recorded test, and whether all came out the same. The study's folder is only read."""
    published = StudyFolder(path)
    record = published.study()
    setup = recorded_setup(record)
    harnesses = sorted(file.stem for file in (path / "harnesses").glob("*.py"))
    for harness in harnesses:
        if source_hash(published.harness_file(harness).read_bytes().decode()) != harness:
            raise ReproError(f"{published.harness_file(harness)} has been changed since it was tested")
    tasks = reload_tasks(record, setup)
    with tempfile.TemporaryDirectory() as scratch:
        again = StudyFolder(Path(scratch))
        record.save(again.record_file)
        shutil.copytree(path / "harnesses", again.path / "harnesses")
        with open_bench(again, setup) as bench:
            own = bench.evaluator(priced(setup.spec(setup.model), record.settings["model"]), tasks)
            evaluators = [own, *transfer_evaluators(bench, tasks, setup.transfer)]
            due = [s for e in evaluators for s in sittings(e, harnesses) if published.scorecard(*s.key)]
            with bench.progress:
                hold_tests(bench, due, "verify")
        cards = [(published.scorecard(*sitting.key), again.scorecard(*sitting.key)) for sitting in due]
    recorded = len(list(path.glob("test/*/*/*/scores.json")))
    if not recorded:
        raise ReproError(f"{path} has no test results to verify")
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
    return [*lines, f"{agreed} of {recorded} test results were reproduced exactly."], agreed == recorded
