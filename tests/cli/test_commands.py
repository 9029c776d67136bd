"""Each command, as a real process, on one finished study."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import repro
from repro.records import StudyFolder
from repro.testing import ChatServer, prompt_of
from tests.world import cli, harness, results, save, script, study, truth, write_task


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with ChatServer(lambda body: truth(body) if body["model"] == "oracle" else script(body)) as server:
        keys = study(home, server, optimizers=["opro", "meta-harness"], baselines=["zero-shot"], online=True)
        ran = cli(
            "run",
            save(keys, home / "study.toml"),
            "--out",
            home / "out",
            env={"REPRO_CACHE": str(home / "cache")},
        )
        assert ran.returncode == 0, ran.stderr
        yield SimpleNamespace(home=home, out=home / "out", ran=ran, server=server, rows=results(home / "out"))


@pytest.fixture
def copy(done, tmp_path):
    return shutil.copytree(done.out, tmp_path / "copy")


def test_run_prints_the_table_and_writes_the_files(done):
    assert all(name in done.ran.stdout for name in ("opro", "meta-harness", "zero-shot", "openai/writer"))
    assert "chose" in done.ran.stderr
    for name in (
        "report.html",
        "tables/comparison.md",
        "tables/comparison.csv",
        "tables/comparison.tex",
        "tables/learning-curve.md",
    ):
        assert (done.out / name).stat().st_size
    assert len(list(done.out.glob("opro-seed0/candidates/000-*/traces/search-*.txt"))) == 8


def test_report_calls_no_model(done, copy):
    calls = len(done.server.requests)
    assert cli("report", copy).stdout == done.ran.stdout
    assert len(done.server.requests) == calls


def test_show_diff_and_export(done, tmp_path):
    chosen = done.rows[0]["selected"]
    assert "Frontier" in cli("show", done.out).stdout
    shown = cli("show", done.out, "opro-seed0/0").stdout
    missed = shown.partition("prints a trace)\n")[2].split(":")[0].strip()
    assert "=== call 1: reply" in cli("show", done.out, "opro-seed0/0", "--example", missed).stdout
    scores = [
        json.loads(file.read_text())["examples"]
        for file in sorted(done.out.glob("opro-seed0/candidates/00[01]*/scores.json"))
    ]
    fixed = sum(scores[0][id][0]["score"] < scores[1][id][0]["score"] for id in scores[0])
    changes = cli("diff", done.out, "seed", "opro-seed0/1").stdout
    assert "-        return self.ctx.llm('hint none" in changes
    assert f"Fixed by opro-seed0/1: {fixed}\n" in changes
    assert (
        cli("export", done.out, "opro-seed0").stdout == StudyFolder(done.out).harness_file(chosen).read_text()
    )
    assert cli("export", done.out, chosen[:6], "--out", tmp_path / "best.py").returncode == 0
    assert cli("export", done.out, "zero-shot", "--out", tmp_path / "best.py").returncode == 1
    with repro.load_harness(tmp_path / "best.py", done.server.spec(name="openai/oracle")) as loaded:
        assert loaded.predict("it is painted green") == "green"
    assert "the nearest is 'opro-seed0'" in cli("show", done.out, "opro-sed0").stderr


def test_transfer_gives_the_harness_by_model_table(done, copy, tmp_path):
    env = {"OPENAI_BASE_URL": done.server.url}
    before = len(done.server.requests)
    moved = cli(
        "transfer",
        copy,
        "--model",
        "openai/oracle",
        "--task",
        write_task(tmp_path / "paints", test=9),
        env=env,
    )
    assert moved.returncode == 0, moved.stderr
    assert "oracle" in moved.stdout
    assert "paints" in moved.stdout
    folder = StudyFolder(copy)
    for row in done.rows:
        assert set(folder.scorecard(row["selected"], "openai/oracle", "colours").scores.values()) == {1}
        assert len(folder.scorecard(row["selected"], "openai/frozen", "paints").scores) == 9
    assert not any(
        body["model"] == "writer" or "val-item" in prompt_of(body).splitlines()[-1]
        for body in done.server.requests[before:]
    )
    assert results(copy) == done.rows
    assert cli("verify", copy, env=env).returncode == 0
    assert "not held out" in cli("transfer", copy, "--task", done.home / "colours").stderr


def test_verify_finds_a_changed_score(done, copy):
    card = next(copy.glob("test/*/*/*/scores.json"))
    record = json.loads(card.read_text())
    first = next(iter(record["scores"]))
    record["scores"][first] = 1 - record["scores"][first]
    card.write_text(json.dumps(record))
    checked = cli("verify", copy)
    assert (checked.returncode, checked.stdout.count("DIFFERS on 1 examples")) == (1, 1)


def test_eval_prints_one_object_that_counts_cached_calls_too(done, tmp_path):
    (tmp_path / "mine.py").write_text(harness("assert '2' not in text\nreturn self.ctx.llm(text)"))
    arguments = [
        "eval",
        tmp_path / "mine.py",
        "--task",
        done.home / "colours",
        "--model",
        "openai/oracle",
        "--split",
        "test",
    ]
    env = {"OPENAI_BASE_URL": done.server.url}
    cold, warm = (json.loads(cli(*arguments, "--json", env=env).stdout) for _ in range(2))
    assert (cold["score"], cold["examples"], cold["failed"], cold["model_calls"]) == (
        pytest.approx(5 / 6),
        6,
        1,
        5,
    )
    assert (cold["billed_calls"], cold["usd"]) == (5, None)
    assert warm == cold | {"billed_calls": 0, "billed_usd": 0}
    assert "1 x AssertionError" in cli(*arguments, env=env).stdout


@pytest.mark.parametrize("name", ["opnai/gpt-4o", "gpt-4o"])
def test_a_wrong_model_name_is_one_line_in_every_command(done, copy, name):
    for words in (
        ["eval", "bm25", "--task", "helpdesk"],
        ["transfer", copy],
        ["run", done.home / "study.toml", "--dry-run"],
    ):
        said = cli(*words, "--model", name).stderr
        assert (said.count("\n"), "openai" in said) == (1, True), said
    with pytest.raises(repro.ReproError, match="openai"):
        repro.load_harness("bm25", name)


def test_list_names_everything():
    listed = cli("list").stdout
    assert all(
        name in listed
        for name in ("classification-local", "lawbench", "textgrad", "few-shot-8", "kira", "mutate")
    )


def test_help_imports_nothing_heavy():
    code = "import sys, repro.cli\ntry: repro.cli.main(['--help'])\nexcept SystemExit: print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "transfer" in loaded  # from the help text
    assert not loaded & {"numpy", "pydantic", "rich", "openai", "asyncio"}


def test_what_new_writes_passes_check_and_runs(done, tmp_path):
    for kind, name, file in [
        ("optimizer", "mine", "mine.py"),
        ("task", "words", "words/task.py"),
        ("study", "trial", "trial.toml"),
    ]:
        assert cli("new", kind, name, cwd=tmp_path).returncode == 0
        checked = cli("check", file, cwd=tmp_path)
        assert (checked.returncode, checked.stdout[:2]) == (0, "ok"), checked.stdout + checked.stderr
    assert "exists already" in cli("new", "optimizer", "mine", cwd=tmp_path).stderr
    with ChatServer(
        lambda body: "Sorted:\n" + " ".join(sorted(prompt_of(body).splitlines()[-1].split()))
    ) as server:
        keys = {
            "tasks": [f"{tmp_path}/words/task.py"],
            "optimizers": [f"{tmp_path}/mine.py:optimize"],
            "budget": {"evaluations": 12},
        }
        report = repro.run_study(keys, tmp_path / "out", model=server.spec())
    assert report.runs["test_score"].tolist() == [1]
    assert len(report.tables["comparison"]) == 2


def test_check_reports_a_broken_harness(tmp_path):
    (tmp_path / "broken.py").write_text(harness("return nothing"))
    checked = cli("check", tmp_path / "broken.py")
    assert checked.returncode == 1
    assert "FAIL  harness on helpdesk: NameError" in checked.stdout
