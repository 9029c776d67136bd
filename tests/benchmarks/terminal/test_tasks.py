import subprocess
import sys
import tomllib
from collections import Counter

import pytest

from repro import BadRequest, DataUnavailable, ReproError
from repro.benchmarks.terminal import DOMAIN, download
from repro.benchmarks.terminal.tasks import terminal_bench_2, terminal_mini


def ids(examples):
    return [example.id for example in examples]


def test_tasks_are_held_out_by_default_and_stratified():
    task = terminal_mini()
    assert not set(ids(task.search)) & set(ids(task.test))
    assert len(task.search) + len(task.test) == len(task.folders)
    assert Counter(example.group for example in task.search) == Counter(e.group for e in task.test)
    assert not any("protocol" in note for note in task.notes)


def test_the_papers_protocol_is_marked_and_is_another_version():
    task = terminal_mini(protocol="paper")
    assert ids(task.search) == ids(task.test) == sorted(task.folders)
    assert any("paper's protocol" in note for note in task.notes)
    assert task.version() != terminal_mini().version()


def test_the_version_follows_the_tests_but_not_bytecode(write_task):
    before = DOMAIN.open(write_task()).version()
    assert DOMAIN.open(write_task(files={"tests/__pycache__/x.pyc": "x"})).version() == before
    assert DOMAIN.open(write_task(files={"tests/data.txt": "x"})).version() != before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocl": "paper"}, "nearest is 'protocol'"),
        ({"protocol": "same"}, "'held-out' or 'paper'"),
        ({"samples": 0}, "samples"),
        ({"only": "count-line"}, "nearest is 'count-lines'"),
        ({"search_share": 0.001}, "no task"),
    ],
)
def test_bad_options_get_one_line(options, message):
    with pytest.raises(ReproError, match=message):
        terminal_mini(**options)


def test_only_the_shipped_oracle_can_run_the_solution(write_task):
    task, oracle = DOMAIN.open(write_task()), DOMAIN.harnesses["oracle"].read_text()
    with task.attempt(task.search[0], oracle + "#") as attempt:
        assert "solution" not in attempt.services
    with task.attempt(task.search[0], oracle) as attempt:
        attempt.services["solution"]()
        assert attempt.grade(None).score == 1


def test_the_rehearsal_is_free_and_checks_arguments():
    _, services = terminal_mini().rehearsal()
    assert services["shell"]("sleep 999") == {"output": "", "exit_code": 0, "timed_out": False}
    assert services["terminal.send"]("ls\n", wait=999) == services["terminal.screen"]() == ""
    for name, arguments in [
        ("shell", [["ls"]]),
        ("shell", ["a\0b"]),
        ("shell", ["ls", float("nan")]),
        ("shell", ["x" * 1_000_001]),
        ("terminal.send", ["ls", -1]),
        ("terminal.send", ["ls", 1, "("]),
    ]:
        with pytest.raises(BadRequest):
            services[name](*arguments)


@pytest.mark.parametrize(("image", "advice"), [(None, "install bubblewrap"), ("any", "install podman")])
def test_with_no_back_end_loading_says_what_to_install(write_task, tmp_path, image, advice):
    code = "import sys; from repro.benchmarks.terminal import DOMAIN; DOMAIN.open(sys.argv[1])"
    argv = [sys.executable, "-c", code, write_task(image=image)]
    assert advice in subprocess.run(argv, env={"PATH": str(tmp_path)}, capture_output=True, text=True).stderr


def test_the_pinned_commit_is_fetched_once(write_task, monkeypatch):
    def commit():
        git = ["git", "-C", origin, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Tasks"], ["rev-parse", "HEAD"]):
            printed = subprocess.run([*git, *arguments], check=True, capture_output=True, text=True).stdout
        return printed.strip()

    origin = write_task("one").parent
    write_task("two")
    monkeypatch.setattr(download, "COMMIT", commit())
    write_task("later")
    commit()
    monkeypatch.setattr(download, "TASKS", 2)
    monkeypatch.setattr(download, "REPOSITORY", str(origin / "nowhere"))
    with pytest.raises(DataUnavailable, match="REPRO_DATA/terminal/terminal-bench-2"):
        terminal_bench_2()
    for repository in (origin, origin / "nowhere"):
        monkeypatch.setattr(download, "REPOSITORY", str(repository))
        task = terminal_bench_2()
        assert (sorted(task.folders), task.search_samples, task.samples) == (["one", "two"], 2, 5)


def test_repro_data_comes_first_and_must_be_whole(write_task, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "REPOSITORY", str(tmp_path / "nowhere"))
    monkeypatch.setenv("REPRO_DATA", str(write_task("terminal/terminal-bench-2/one").parents[2]))
    with pytest.raises(ReproError, match="holds 1 tasks, and terminal-bench-2 has 89"):
        terminal_bench_2()


def test_only_the_paper_study_spends_and_it_asks_first():
    local, paper = (
        tomllib.loads(DOMAIN.studies[f"terminal-{name}"].read_text()) for name in ("local", "paper")
    )
    assert local["model"].startswith("local/") and local["proposer"] == "mutate" and "smoke" in local["title"]
    assert paper["confirm"] is True
