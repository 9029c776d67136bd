import os
import shutil

import pytest

import repro
from repro import WorldFault
from repro.benchmarks.terminal import DOMAIN
from repro.testing import ChatServer


@pytest.mark.parametrize(("harness", "score"), [("oracle", 1), ("nop", 0)])
def test_the_oracle_passes_tasks_with_dockerfiles_and_nop_does_not(engine, docker_tasks, harness, score):
    with ChatServer(lambda body: "unused") as server:
        result = repro.evaluate(harness, DOMAIN.open(docker_tasks, protocol="paper"), server.spec())
    assert result.scores == dict.fromkeys(["serve", "tally", "unprivileged"], score), result.feedback
    assert result.failed == 0


def test_a_container_that_is_taken_away_is_the_worlds_fault(engine, docker_tasks):
    task = DOMAIN.open(docker_tasks / "tally")
    with task.environment("tally") as environment:
        task.engine.call("kill", environment._name)
        with pytest.raises(WorldFault):
            environment.run("true", 30)


def test_a_refused_pull_is_the_worlds_fault(write_task, tmp_path, monkeypatch):
    stand_in = tmp_path / "podman"
    stand_in.write_text('#!/bin/sh\n[ "$1" = ps ] || { echo "$*: 429 Too Many Requests" >&2; exit 125; }\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("REPRO_ENGINE", "podman")
    task = DOMAIN.open(write_task(toml='[environment]\ndocker_image = "someone/job:1"'))
    with (
        pytest.raises(WorldFault, match=r"pull docker\.io/someone/job:1: 429"),
        task.attempt(task.search[0], ""),
    ):
        pass


def test_a_start_that_fails_is_tried_again_and_never_scored(engine, docker_tasks, tmp_path, monkeypatch):
    flaky = tmp_path / engine
    flaky.write_text(
        f'#!/bin/sh\n[ "$1" = run ] && mkdir {tmp_path}/failed 2>/dev/null && exit 125\n'
        f'exec {shutil.which(engine)} "$@"\n'
    )
    flaky.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with ChatServer(lambda body: "unused") as server:
        small = server.spec(context_window=8192)  # too small for the task's replies, but never called
        result = repro.evaluate("oracle", DOMAIN.open(docker_tasks / "unprivileged"), small)
    assert (tmp_path / "failed").exists() and (result.score, result.failed) == (1, 0)
