"""Studies on a real two-node cluster. The tests share it, and the last one destroys a node."""

import json
import sys
import threading

import pytest

from repro.records import StudyFolder, billed
from repro.report import write_report
from repro.testing import Say
from tests import world

KEY = "made-up-key-0123456789"

MINE = """
import helper

def optimize(search):
    import late

    best = search.evaluate(search.seeds[0])
    search.evaluate(helper.NOSY, search.example_ids[:1])
    late.note_node()
    while True:
        source = search.propose("".join(best.traces.values()), parent=best.source)
        best = max(best, search.evaluate(source), key=lambda result: result.score)
"""
LATE = """
import os

def note_node():
    print("sees the study:", os.path.exists({folder!r}), flush=True)
"""
NOSY = world.harness(
    "try:\n    return open('/etc/hostname').read() and 'free'\nexcept OSError:\n    return 'confined'"
)

TASK = """
import contextlib, pathlib, threading
import repro
from repro.benchmarks.classification import DOMAIN

class Lookup(repro.Task):
    lock = threading.Lock()

    def services(self):
        return {"book.read": lambda name: pathlib.Path(__file__).with_name(name).read_text()}

    def rehearsal(self):
        return ["a"], {"room.look": lambda: "empty"}

    @contextlib.contextmanager
    def attempt(self, example, source):
        assert self.lock.acquire(blocking=False), "two attempts at once"
        try:
            grade = lambda answer: repro.Grade(float(answer.startswith("open " + example.id)))
            yield repro.Attempt(grade, {"room.look": lambda: example.id})
        finally:
            self.lock.release()

def task():
    examples = [repro.Example(f"e{n}", f"text {n}", "x") for n in range(6)]
    return Lookup(
        name="lookup", domain=DOMAIN, instruction="Look.",
        search=examples[:4], test=examples[4:], concurrency=1
    )
"""


def finish(process):
    output, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    return output + errors


def refusal(process):
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 1, errors
    (line,) = errors.splitlines()
    return line


def records(folder):
    """Every file of every run, bar its bill."""
    files = (file for file in folder.glob("*-seed*/**/*") if file.is_file() and file.name != "bill.jsonl")
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def calls_billed(folder):
    return sum(usage.calls for place in (folder, *folder.glob("*-seed*")) for usage in billed(place).values())


class Trap:
    """The scripted models. With a call in flight, they spring each of `steps` once enough calls have come."""

    def __init__(self):
        self.steps = []  # each is a number of calls, and a function that says whether it could act
        self._count, self._lock = 0, threading.Lock()

    def __call__(self, body):
        with self._lock:
            self._count += bool(self.steps)
            if self.steps and self._count >= self.steps[0][0] and self.steps[0][1]():
                del self.steps[0]
        if body.get("tools") and body["messages"][-1]["role"] == "user":
            # In sorted order: that of `grep -r` is the file system's, and the nodes have another.
            return Say("", [("shell", {"command": "cat history/scores.tsv history/candidates/*/traces/*"})])
        return world.script(body)


def kill(processes):
    for process in processes:
        process.kill()
    return bool(processes)


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    from repro import ReproError, run_study

    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "repro.cluster.connect", raising=False)
    keys = {"tasks": ["helpdesk"], "optimizers": ["best-of-n"], "model": "local/org/any"}
    for changes, message in [
        ({"executor": "ray"}, r'pip install ".\[ray\]"'),
        ({"executor": "rya"}, "the nearest is 'ray'"),
        ({"executor": "ray", "proposer": "external"}, "external proposer .* use the local executor"),
    ]:
        with pytest.raises(ReproError, match=message):
            run_study(keys, tmp_path / "out", **changes)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1:6399"])
def test_it_never_starts_a_cluster(lab, tmp_path, address):
    keys = {"tasks": ["helpdesk"], "optimizers": ["best-of-n"], "model": "local/org/any"}
    line = refusal(lab.run(world.save(keys, tmp_path / "study.toml"), tmp_path / "out", RAY_ADDRESS=address))
    assert "ray start --head --disable-usage-stats" in line
    assert not (tmp_path / "out").exists()


def test_killed_workers_and_a_killed_driver_change_no_record(cluster, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "helper.py").write_text(f"NOSY = {NOSY!r}")
    (tmp_path / "late.py").write_text(LATE.format(folder=str(tmp_path)))
    monkeypatch.setenv("STUDY_KEY", KEY)
    monkeypatch.setattr(sys, "path", [*sys.path])
    trap, here, there = Trap(), tmp_path / "here", tmp_path / "there"
    with cluster.server(trap, delay=0.01) as server:
        optimizers = ["gepa", "meta-harness", "mine.py"]
        keys = world.study(tmp_path, server, optimizers=optimizers, budget={"evaluations": 4})
        for table in keys["models"].values():
            table |= {"concurrency": 3, "api_key_env": "STUDY_KEY"}
        study = world.save(keys, tmp_path / "study.toml")
        world.run(study, here)
        needed, server.calls, server.most_at_once = server.calls, 0, 0

        def under_way():
            return any(run.status == "running" and run.examples_charged for run in StudyFolder(there).runs())

        trap.steps = [
            (needed // 3, lambda: kill(cluster.workers())),
            (needed * 2 // 3, lambda: under_way() and kill(driver.children())),
        ]
        driver = cluster.run(study, there, STUDY_KEY=KEY)
        said = "".join(driver.communicate(timeout=200))
        assert "lost its worker" in said and driver.returncode == -9, said
        assert len(write_report(there, plots=False).runs)
        assert server.most_at_once <= 3
        said += finish(cluster.run(study, there, STUDY_KEY=KEY))

    assert world.results(there) == world.results(here)
    assert records(there) == records(here)
    assert needed <= server.calls <= needed + 3  # those in flight when the driver died
    assert {request.headers["authorization"] for request in server.received} == {f"Bearer {KEY}"}
    logs = b"".join(cluster.written_by_ray())
    kept = b"".join(file.read_bytes() for file in there.rglob("*") if file.is_file())
    assert KEY.encode() not in logs + kept + said.encode()
    assert b"sees the study: False" in logs and b"sees the study: True" not in logs
    scores = [json.loads(text) for name, text in records(there).items() if name.endswith("scores.json")]
    answers = {sample["answer"] for s in scores for samples in s["examples"].values() for sample in samples}
    assert "confined" in answers and "free" not in answers


def test_a_task_keeps_its_files_its_surroundings_and_its_limit(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "lookup.py").write_text(TASK)
    (tmp_path / "page.txt").write_text("open ")
    predict = "return self.ctx.book.read('page.txt') + self.ctx.room.look() * K"
    top = "from typing import Literal\nK: Literal[0, 1, 2] = 0"
    with cluster.server(world.script) as server:
        keys = world.study(
            tmp_path, server, tasks=["lookup.py"], proposer="mutate", seeds=2, budget={"evaluations": 2}
        )
        (tmp_path / "seed.py").write_text(world.harness(predict, top=top))
        study = world.save(keys, tmp_path / "study.toml")
        world.run(study, tmp_path / "here")
        finish(cluster.run(study, tmp_path / "there"))
    assert records(tmp_path / "there") == records(tmp_path / "here")
    assert [float(row["search_score"]) for row in world.results(tmp_path / "there")] == [1, 1]


@pytest.mark.parametrize(
    ("source", "env", "words"),
    [
        ("import threading\nLOCK = threading.Lock()\n", {}, ["the optimizer mine.py cannot be sent"]),
        ("LOCK = None\n", {"REPRO_SANDBOX": "off"}, ["the Ray node 10.9.0.", "the sandbox is", "none here"]),
    ],
)
def test_what_cannot_run_there_is_refused_before_any_call(cluster, tmp_path, source, env, words):
    (tmp_path / "mine.py").write_text(f"{source}def optimize(search):\n    print(LOCK)\n")
    with cluster.server(world.script) as server:
        study = world.save(world.study(tmp_path, server, optimizers=["mine.py"]), tmp_path / "study.toml")
        line = refusal(cluster.run(study, tmp_path / "out", **env))
    assert all(word in line for word in words), line
    assert not server.requests


def test_a_lost_node_costs_no_call_and_the_dollar_cap_holds(cluster, tmp_path):
    trap, here, there = Trap(), tmp_path / "here", tmp_path / "there"
    with cluster.server(trap, delay=0.02) as server:
        budget = {"evaluations": 40, "usd": 0.025}
        keys = world.study(tmp_path, server, optimizers=["opro", "textgrad", "gepa"], budget=budget)
        study = world.save(keys, tmp_path / "study.toml")
        world.run(study, here)
        needed, server.calls = server.calls, 0
        trap.steps = [(needed // 3, lambda: cluster.workers(cluster.second) and kill([cluster.second]))]
        said = finish(cluster.run(study, there))
    assert "lost its worker" in said
    assert world.results(there) == world.results(here)
    assert server.calls == calls_billed(there) == needed
    for run in StudyFolder(there).runs():
        assert "cap on tokens or dollars" in run.ended
        assert 0 < sum(usage.usd for usage in run.charged.values()) <= budget["usd"]
