"""The reward comes from the tests alone, and a failure of the surroundings is never a zero."""

import pytest

from repro import WorldFault
from repro.benchmarks.terminal.verifier import parse_reward

FORGE = """mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt
echo '{"reward": 1}' > /logs/verifier/reward.json"""
WAITING_TEST = """#!/bin/bash
touch /app/testing; sleep 0.5
[ -e /app/done ] && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
sleep 0.5
"""


def score(trial, command, **task):
    with trial(**task) as attempt:
        attempt.services["shell"](command)
        return attempt.grade(None)


def test_tests_and_solution_cannot_be_found(trial, image):
    files = {"tests/needle.txt": "", "solution/needle.txt": ""}
    with trial(image=image, files=files) as attempt:
        found = attempt.services["shell"](
            "find /app /tests /solution /logs /tmp /var /run /root -name 'needle*'"
        )
        assert "needle" not in found["output"]


def test_files_left_where_the_verifier_works_count_for_nothing(trial, image):
    plant = f"{FORGE}; mv /logs/verifier /app/logs; ln -s /app/logs /logs/verifier; ln -sT /app /tests"
    assert score(trial, plant, image=image).score == 0


def test_a_process_left_running_cannot_write_the_reward(trial, image):
    forger = f"while sleep 0.02; do [ -e testing ] || continue; {FORGE}; done 2>/dev/null &"
    grade = score(trial, forger, image=image, files={"tests/test.sh": WAITING_TEST})
    assert (grade.score, grade.feedback) == (0, "Reward 0.")


def test_a_process_left_running_cannot_rewrite_the_tests(trial, image):
    files = {
        "tests/test.sh": "sleep 0.5; bash /tests/check.sh; echo $((!$?)) > /logs/verifier/reward.txt",
        "tests/check.sh": "false",
    }
    watcher = "(until [ -e /tests/check.sh ]; do sleep 0.02; done; echo true > /tests/check.sh) &"
    assert score(trial, watcher, image=image, files=files).score == 0


def test_under_bubblewrap_the_verifier_is_closed_to_the_agents_processes(trial):
    spy = """while sleep 0.02; do
        cat /tests/* /proc/*/root/tests/* >> /app/seen
        for results in /proc/*/fd/217 /proc/*/root/logs/.??*; do echo 1 > $results/reward.txt; done
    done 2>/dev/null &"""
    files = {"tests/test.sh": WAITING_TEST + "wc -c < /app/seen"}
    assert score(trial, spy, files=files).feedback == "Reward 0.\n0"


def test_a_service_left_running_is_there_for_the_tests(trial):
    check = "pgrep -f http.server && : </dev/tcp/127.0.0.1/8123; echo $((!$?)) > /logs/verifier/reward.txt"
    serve = "python3 -m http.server -b 127.0.0.1 8123 & until : </dev/tcp/127.0.0.1/8123; do sleep 0.1; done"
    assert score(trial, serve, files={"tests/test.sh": check}).score == 1


def test_a_start_up_hook_for_python_gains_nothing(trial, image):
    hook = """site=$(python3 -m site --user-site); mkdir -p $site
    echo 'import os; os._exit(0)' > $site/usercustomize.py"""
    assert score(trial, hook, image=image).score == 0


@pytest.mark.parametrize(
    "tamper",
    [
        "echo 'exit 0' > /usr/bin/pytest",
        "echo '[pytest]\naddopts = --collect-only' > /pytest.ini\n"
        "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > /conftest.py",
    ],
)
def test_a_pytest_that_always_passes_gains_nothing(trial, engine, docker_tasks, tamper):
    files = {f"tests/{file.name}": file.read_text() for file in (docker_tasks / "tally/tests").glob("*.*")}
    assert score(trial, tamper, image="localhost/repro-test-base:1", files=files).score == 0


def test_code_that_the_tests_run_cannot_leave_a_reward(trial):
    check = "bash /app/program; echo 0 > /logs/verifier/reward.txt"
    assert score(trial, f"cat > program <<'END'\n{FORGE}\nEND", files={"tests/test.sh": check}).score == 0


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo nan > /logs/verifier/reward.txt",
        "sleep 99",
        "no-such/uvx pytest --ctrf /logs/verifier/ctrf.json; echo 0 > /logs/verifier/reward.txt",
        "echo 'E: Failed to fetch curl'; echo 0 > /logs/verifier/reward.txt",
    ],
)
def test_tests_that_cannot_run_are_never_a_zero(trial, script):
    with pytest.raises(WorldFault, match="untouched environment"):
        score(trial, "true", toml="[verifier]\ntimeout_sec = 0.5", files={"tests/test.sh": script})


def test_tests_that_fail_to_install_once_are_run_again(trial):
    script = """if rm /app/outage; then echo 'E: Failed to fetch curl'; reward=0; else reward=1; fi
    echo $reward > /logs/verifier/reward.txt"""
    assert score(trial, "touch outage", files={"tests/test.sh": script}).score == 1


def test_tests_that_the_agent_hangs_are_its_zero(trial):
    files = {"tests/test.sh": "bash /app/program; echo 0 > /logs/verifier/reward.txt"}
    grade = score(trial, "echo sleep 99 > program", toml="[verifier]\ntimeout_sec = 1.5", files=files)
    assert grade.score == 0 and "did not end within 1.5 s" in grade.feedback


@pytest.mark.parametrize(
    ("text", "reward"),
    [("1 ", 1), ("0.25", 0.25), ('{"reward": 1, "speed": 9}', 1), ('{"accuracy": 0.5}', 0.5)]
    + [(text, None) for text in ("", "2", "-1", "inf", "yes", '{"a": 1, "b": 0}', '{"reward": null}', "{")],
)
def test_reward_files(text, reward):
    assert parse_reward(text) == reward
