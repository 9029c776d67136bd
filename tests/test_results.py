"""The committed tables are what the committed records give."""

import shutil
from pathlib import Path

import pytest

from repro.report import write_report

RESULTS = Path(__file__).parents[1] / "results"
STUDIES = sorted(file.parent for file in RESULTS.glob("*/study.json"))


def tables(folder):
    """The rounded forms: the last digits of a CSV's floats vary with the processor."""
    files = [*folder.glob("tables/*.md"), *folder.glob("tables/*.tex")]
    return {file.name: file.read_text(encoding="utf-8") for file in files}


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_the_tables_match_the_records(study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "copy", ignore=shutil.ignore_patterns("tables"))
    write_report(copy, plots=False)
    assert "comparison.md" in tables(copy)
    assert tables(copy) == tables(study)


def test_results_are_small_and_hold_no_trace():
    assert STUDIES
    files = [file for file in RESULTS.rglob("*") if file.is_file() and file.name != "report.html"]
    assert sum(file.stat().st_size for file in files) < 10_000_000
    assert not [file for file in files if file.suffix == ".txt" or file.name == "journal.jsonl"]
