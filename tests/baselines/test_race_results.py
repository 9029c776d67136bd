import csv
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results/race"


def test_the_published_tables_are_what_the_records_give(tmp_path):
    shutil.copy(RESULTS / "runs.csv", tmp_path)
    command = [sys.executable, ROOT / "tests/speed/race.py", "--report-only", "--out", tmp_path]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert f"\n\n{table}\n" in (RESULTS / "README.md").read_text()
    for name in ("curves.csv", "differences.csv"):
        assert (tmp_path / name).read_text() == (RESULTS / name).read_text()


def test_no_run_is_missing_or_over_its_budget():
    runs = list(csv.DictReader((RESULTS / "runs.csv").read_text().splitlines()))
    planned = itertools.product(
        ["symptom2disease", "banking77", "scicite"],
        ["meta-harness-race", "meta-harness", "gepa", "best-of-n"],
        [4, 10, 20, 40],
        range(30),
    )
    assert [(r["task"], r["optimizer"], int(r["passes"]), int(r["seed"])) for r in runs] == list(planned)
    assert all(int(run["examples"]) <= 100 * int(run["passes"]) for run in runs)
