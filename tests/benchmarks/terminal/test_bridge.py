"""Real Harbor trials. They need the `harbor` extra, and Docker with Compose: see .ci/containers.sh."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import repro
from repro.benchmarks.terminal import DOMAIN
from repro.testing import ChatServer
from tests.speed.terminal_trial import for_harbor

pytestmark = pytest.mark.skipif(
    not find_spec("harbor") or os.environ.get("REPRO_ENGINE") != "docker",
    reason="needs the harbor extra (Python 3.12 or newer) and REPRO_ENGINE=docker",
)


def harbor_trials(task, server, *arguments):
    """Runs the documented command, and returns each trial's result."""
    jobs = task.with_name("jobs")
    argv = [sys.executable, "-m", "repro.benchmarks.terminal.bridge", "--path", task, "--jobs-dir", jobs]
    argv += [
        "--model",
        "openai/scripted",
        "--extra-docker-compose",
        task.with_name("offline.yaml"),
        *arguments,
    ]
    env = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "made-up"}
    done = subprocess.run(argv, env=env, input="", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return [(file.parent, json.loads(file.read_text())) for file in jobs.glob("*/*/result.json")]


def typist(*lines):
    """A model that types one line a turn for `terminus`, and then says that it has finished."""

    def reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        commands = [{"keystrokes": line + "\n", "duration": 1} for line in lines[turn : turn + 1]]
        return json.dumps({"analysis": "", "plan": "", "commands": commands, "task_complete": not commands})

    return reply


@pytest.mark.parametrize(("total", "reward"), [(37, 1), (38, 0)])
def test_harbor_gives_the_same_reward(engine, docker_tasks, tmp_path, total, reward):
    task = for_harbor(docker_tasks / "tally", tmp_path)
    with ChatServer(typist(f"total={total}; cat numbers.txt", "echo $total > sum.txt")) as server:
        ours = repro.evaluate("terminus", DOMAIN.open(docker_tasks / "tally"), server.spec())
        trials = harbor_trials(task, server, "--ak", "harness=terminus", "--n-attempts", "2")
    assert len(trials) == 2 and server.calls == 3 * ours.usage.calls  # no repeat came from the cache
    for folder, result in trials:
        assert result["exception_info"] is None
        assert result["verifier_result"]["rewards"]["reward"] == ours.score == reward
        assert result["agent_result"]["n_output_tokens"] == ours.usage.output_tokens
        assert "12\n30\n-5" in (folder / "agent/trace.txt").read_text()


def test_harbors_time_limit_stops_the_harness(engine, docker_tasks, tmp_path):
    task = for_harbor(docker_tasks / "tally", tmp_path)
    (tmp_path / "endless.py").write_text(
        "class Harness:\n"
        "    def __init__(self, ctx): self.ctx = ctx\n"
        "    def run(self, instruction):\n"
        "        while self.ctx.shell('echo 37 | tee sum.txt').output: pass\n"  # the rehearsal prints nothing
    )
    with ChatServer(lambda body: "unused") as server:
        options = ["--ak", f"harness={tmp_path / 'endless.py'}", "--agent-timeout-multiplier", "0.2"]
        ((folder, result),) = harbor_trials(task, server, *options)
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"]["reward"] == 1
    assert "time limit has passed" in (folder / "agent/trace.txt").read_text()
