"""The bundled suite, through the real engine and environment."""

import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import repro
from repro.benchmarks.terminal import DOMAIN
from repro.benchmarks.terminal.tasks import terminal_mini
from repro.testing import ChatServer

MINI = DOMAIN.folder / "mini"
NAMES = sorted(folder.name for folder in MINI.iterdir())
NEAR_MISSES = tomllib.loads(Path(__file__).with_name("near_misses.toml").read_text())


def evaluate(harness, task):
    with ChatServer(lambda body: pytest.fail("a check of the tasks called the model")) as server:
        result = repro.evaluate(harness, task, server.spec(), concurrency=2)
    assert result.failed == 0, result.feedback
    return result


def test_tasks_are_marked_and_spread_over_difficulties():
    metadata = [tomllib.loads((MINI / name / "task.toml").read_text())["metadata"] for name in NAMES]
    assert Counter(task["difficulty"] for task in metadata) == {"easy": 10, "medium": 10, "hard": 6}
    assert {task["category"] for task in metadata} == {"files", "text", "data", "debugging", "git", "build"}
    assert all("model-written" in task["tags"] for task in metadata)


def test_tasks_hold_nothing_that_a_wheel_or_git_would_lose():
    for path in MINI.rglob("*"):
        assert not path.is_symlink() and not path.name.startswith("."), path
        assert path.is_file() or any(path.iterdir()), path


@pytest.mark.parametrize(("harness", "score"), [("oracle", 1), ("nop", 0)])
def test_the_oracle_passes_every_task_and_doing_nothing_passes_none(harness, score):
    result = evaluate(harness, terminal_mini(protocol="paper"))
    assert result.scores == dict.fromkeys(NAMES, score), result.feedback


def test_every_task_rejects_its_near_misses(tmp_path):
    assert sorted(name for name, misses in NEAR_MISSES.items() if misses) == NAMES
    for name, misses in NEAR_MISSES.items():
        for label, miss in misses.items():
            solution = shutil.copytree(MINI / name, tmp_path / f"{name}.{label}") / "solution/solve.sh"
            right = solution.read_text()
            wrong = f"#!/bin/bash\nset -e\n{miss}" if isinstance(miss, str) else right.replace(*miss)
            assert wrong != right, (name, label)
            solution.write_text(f"{wrong}\necho ran to its end\n")
    result = evaluate("oracle", DOMAIN.open(tmp_path, protocol="paper"))
    assert len(result.scores) == sum(map(len, NEAR_MISSES.values()))
    for miss, score in result.scores.items():
        assert "ran to its end" in result.traces[miss], result.traces[miss]
        assert score == 0, miss
        assert result.feedback[miss].startswith("Reward 0."), "the tests themselves must give the verdict"
