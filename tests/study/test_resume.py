"""Nothing paid for is lost, and the world's faults are never scored."""

import itertools
import os
import random
import resource
import signal
import subprocess
import threading
from collections import Counter

import psutil
import pytest

from repro import ReproError, plugins
from repro.records import StudyFolder
from repro.study.resume import sole_writer
from repro.testing import ChatServer, Fault, prompt_of
from tests.world import MAIN, REPRO, cli, harness, results, run, save, script, study, write_task


def tables(folder):
    return {file.name: file.read_text() for file in (folder / "tables").glob("*.md") if file.stem != "spend"}


@pytest.mark.parametrize(("provider", "stop"), [("openai", signal.SIGKILL), ("anthropic", signal.SIGINT)])
def test_a_study_killed_at_random_points_ends_as_an_unbroken_one(tmp_path, monkeypatch, provider, stop):
    rng, victim, countdown, lock = random.Random(stop), [], [0], threading.Lock()

    def reply(body):
        with lock:
            countdown[0] -= 1
            if countdown[0] == 0:
                victim[0].send_signal(stop)
        return script(body)

    with ChatServer(reply) as server:
        optimizers = list(plugins.installed("optimizer"))
        keys = study(tmp_path, server, provider, optimizers=optimizers, concurrency=3, parallel=2)
        expected = results(run(keys, tmp_path / "unbroken").path)
        needed = len(server.requests)
        monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "second cache"))
        command = [*REPRO, "run", save(keys, tmp_path / "study.toml"), "--out", tmp_path / "broken"]
        for kills in itertools.count():
            countdown[0] = rng.randint(needed // 8, needed // 4)
            victim[:] = [
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            ]
            errors = victim[0].communicate()[1]
            if victim[0].returncode == 0:
                break
            assert victim[0].returncode == (130 if stop == signal.SIGINT else -stop), errors
            assert stop == signal.SIGKILL or ("To resume: repro run" in errors and "Traceback" not in errors)
            assert kills < 20
    assert kills >= 3
    assert results(tmp_path / "broken") == expected
    assert tables(tmp_path / "broken") == tables(tmp_path / "unbroken")
    in_flight = 3 + 2 * 3  # examples, and two runs' batches of critiques
    assert len(server.requests) - 2 * needed <= kills * in_flight


def test_no_process_outlives_a_killed_study(tmp_path, server):
    keys = study(tmp_path, server)
    (tmp_path / "seed.py").write_text(
        (tmp_path / "seed.py")
        .read_text()
        .replace("return", "self.ctx.llm(text)\n        while 'val' in text: pass\n        return")
    )
    process = psutil.Popen([*REPRO, "run", save(keys, tmp_path / "study.toml"), "--out", tmp_path / "out"])
    while server.calls < 8:
        assert process.poll() is None
        threading.Event().wait(0.05)
    children = process.children(recursive=True)
    process.kill()
    process.wait()
    assert len(children) >= 9
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_passing_faults_change_no_score_and_are_not_cached(tmp_path, monkeypatch, provider):
    kinds = itertools.cycle([429, 500, 529, "null", "cut", "html", "error", "early", "drop"])
    tries, broken = Counter(), []

    def reply(body):
        tries[prompt_of(body)] += bool(broken)
        return (
            Fault(next(kinds), headers={"Retry-After": "0"}) if tries[prompt_of(body)] == 1 else script(body)
        )

    with ChatServer(reply) as server:
        keys = study(
            tmp_path, server, provider, optimizers=["textgrad", "meta-harness"], budget={"evaluations": 2}
        )
        expected = results(run(keys, tmp_path / "clean").path)
        monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "second cache"))
        broken.append(True)
        assert results(run(keys, tmp_path / "faulty").path) == expected
        assert tries.total() > 80
        requests = len(server.requests)
        assert results(run(keys, tmp_path / "warm").path) == expected
        assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("fault", "cause"), [(Fault(503, "down for repairs"), "down for repairs"), (Fault(401, "bad key"), "key")]
)
def test_a_lasting_fault_stops_the_study_with_the_resume_command_and_no_score(tmp_path, fault, cause):
    def careless(body):
        return fault if down and server.calls > 12 else script(body)

    (tmp_path / "mine.py").write_text(
        "def optimize(search):\n"
        "    while True:\n"
        "        try: search.evaluate(search.propose(str(search.remaining)))\n"
        "        except Exception: pass\n"
    )
    down = True
    with ChatServer(careless) as server:
        keys = study(tmp_path, server, optimizers=[str(tmp_path / "mine.py")], concurrency=1)
        file = save(keys, tmp_path / "study.toml")
        stopped = cli("run", file, "--out", tmp_path / "out", env={"REPRO_RETRY_SECONDS": "0.3"})
        assert (stopped.returncode, stopped.stdout) == (1, "")
        assert cause in stopped.stderr
        assert f"To resume: repro run {file} --out {tmp_path / 'out'}" in stopped.stderr
        assert not (tmp_path / "out" / "test").exists()
        down = False
        assert results(run(keys, tmp_path / "out").path) == results(run(keys, tmp_path / "fresh").path)


def test_a_full_disk_and_a_torn_record_lose_no_finished_work(tmp_path, server, monkeypatch):
    keys = study(tmp_path, server, optimizers=["gepa"], budget={"evaluations": 6}, concurrency=1)
    expected = results(run(keys, tmp_path / "roomy").path)
    needed, out = server.calls, tmp_path / "cramped"
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "second cache"))

    def cramp():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))

    stopped = cli("run", save(keys, tmp_path / "study.toml"), "--out", out, preexec_fn=cramp)
    assert stopped.returncode == 1
    assert "To resume" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert needed + 8 < server.calls < 2 * needed
    for name in ("journal.jsonl", "bill.jsonl"):
        os.truncate(out / "gepa-seed0" / name, (out / "gepa-seed0" / name).stat().st_size - 9)
    assert results(run(keys, out).path) == expected
    assert server.calls <= 2 * needed + 1


def test_a_second_writer_is_refused(tmp_path, server):
    with sole_writer(StudyFolder(tmp_path / "out")):
        second = cli("run", save(study(tmp_path, server), tmp_path / "study.toml"), "--out", tmp_path / "out")
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "another process is writing" in second.stderr
    assert not server.requests


def test_changed_settings_are_refused_by_name_and_seeds_and_optimizers_can_be_added(tmp_path, server):
    keys, out = study(tmp_path, server, optimizers=["opro"]), tmp_path / "out"
    first = results(run(keys, out).path)
    hotter = {name: table | {"temperature": 0.5} for name, table in keys["models"].items()}
    for change, named in [
        ({"budget": {"evaluations": 4}}, "`budget.evaluations` was 3.0 and is now 4.0"),
        ({"models": hotter}, "`model.temperature` was unset and is now 0.5"),
        ({"limits": {"calls": 2}}, "`limits.calls`"),
        ({"start": ["zero-shot"]}, "`start`"),
        (
            {"tasks": [str(write_task(tmp_path / "other" / "colours", val=9))]},
            "`tasks.colours` was data version",
        ),
        ({"optimizers": [{"optimizer": "gepa", "name": "opro"}]}, "`optimizer` was opro and is now gepa"),
    ]:
        with pytest.raises(ReproError, match=named):
            run(keys | change, out)
    journal = (out / "opro-seed0" / "journal.jsonl").stat()
    more = results(run(keys | {"optimizers": MAIN[:2], "seeds": 2, "concurrency": 2}, out).path)
    assert len(more) == 4
    assert first[0] in more
    assert (out / "opro-seed0" / "journal.jsonl").stat().st_mtime_ns == journal.st_mtime_ns


def test_a_crash_in_one_optimizer_leaves_the_others_whole_and_can_be_mended(tmp_path, server):
    mine = tmp_path / "mine.py"
    mine.write_text("def optimize(search):\n    search.evaluate(search.propose('Go.'))\n    search.oops()\n")
    file = save(study(tmp_path, server, optimizers=["mine.py:optimize", "opro"]), tmp_path / "study.toml")
    crashed = cli("run", file, "--out", tmp_path / "out")
    assert crashed.returncode == 1
    assert "line 3, in optimize" in crashed.stderr
    assert [(row["status"], bool(row["test_score"])) for row in results(tmp_path / "out")] == [
        ("crashed", False),
        ("finished", True),
    ]
    mine.write_text(mine.read_text().replace("search.oops()", "pass"))
    assert [record.status for record in run(file, tmp_path / "out").runs()] == ["finished", "finished"]
    mine.write_text(mine.read_text().replace("Go.", "Go on."))
    with pytest.raises(ReproError, match=r"runs of another mine\.py:optimize: `code`"):
        run(file, tmp_path / "out")


def test_the_external_proposer_lets_the_study_exit_and_resume(tmp_path, server):
    keys = study(
        tmp_path, server, optimizers=["opro", "meta-harness"], proposer="external", budget={"evaluations": 1}
    )
    arguments = ["run", save(keys, tmp_path / "study.toml"), "--out", tmp_path / "out", "--no-wait"]
    waiting = cli(*arguments)
    requests = list((tmp_path / "out" / "requests").iterdir())
    assert (waiting.returncode, len(requests)) == (3, 2)
    assert not (tmp_path / "out" / "test").exists()
    for request in requests:
        assert str(request) in waiting.stdout
        (request / "out" / "candidate_1.py").write_text(harness("return text.split()[-1]"))
        (request / "DONE").touch()
    assert cli(*arguments).returncode == 0
    assert {(float(r["test_score"]), r["charged_proposer_tokens"]) for r in results(tmp_path / "out")} == {
        (1, "")
    }
