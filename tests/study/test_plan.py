"""Bad input gets one line with the cause and the nearest valid choice, before anything is spent."""

import pytest

from repro import ReproError
from repro.study.estimate import estimate
from repro.study.plan import make_plan
from tests.world import cli, run, save, study

MISTAKES = [
    ({"optimisers": ["opro"]}, "unknown key 'optimisers'; the nearest is 'optimizers'"),
    ({"budget": {"evals": 3}}, "in `budget`: unknown key 'evals'; the nearest is 'evaluations'"),
    ({"models": {"openai/frozen": {"max_token": 3}}}, "the nearest is 'max_tokens'"),
    ({"models": {"openai/frozem": {}}}, "the study uses 'openai/frozen'"),
    ({"tasks": ["symptom2desease"]}, "the nearest is 'symptom2disease'"),
    ({"tasks": ["seed.csv"]}, "unknown file 'seed.csv'"),
    ({"tasks": ["helpdesk", "math-mini"]}, "cannot serve both"),
    ({"tasks": ["helpdesk", "helpdesk"]}, "two tasks are named"),
    ({"tasks": []}, "`tasks`"),
    ({"optimizers": ["text-grad"]}, "the nearest is 'textgrad'"),
    ({"optimizers": ["opro", "opro"]}, "two optimizers are named"),
    ({"optimizers": ["seed.py:Harnes"]}, "the nearest is 'Harness'"),
    (
        {"optimizers": [{"optimizer": "gepa", "settings": {"minibach": 2}}]},
        "unknown setting 'minibach'; the nearest",
    ),
    ({"optimizers": ["meta-harness-scores"], "proposer": "mutate"}, "mutate reads none"),
    ({"model": "opnai/gpt"}, "openai"),
    ({"model": "anthropic/claude-opus-4-6"}, "ANTHROPIC_API_KEY"),
    ({"proposer": "mutat"}, "the nearest is 'mutate'"),
    ({"proposer": "mutate"}, "needs a seed that declares choices"),
    ({"proposer": "external", "budget": {"usd": 5}}, "we do not meter external"),
    (
        {"model": {"name": "openai/mine", "base_url": "http://127.0.0.1:9/v1"}, "budget": {"usd": 5}},
        "price of openai/mine is unknown",
    ),
    ({"start": ["zeroshot"]}, "the nearest is 'zero-shot'"),
    ({"start": ["sed.py"]}, "the nearest is 'seed.py'"),
    ({"baselines": ["colours/val.csv"]}, "val fails the interface check: SyntaxError"),
    ({"seeds": 0}, "give a count from 1"),
    ({"budget": {"evaluations": 0.5}}, "at least 1"),
    ({"transfer": {"tasks": ["math-mini"]}}, "cannot serve both"),
    ({"transfer": {"models": ["anthropic/claude-opus-4-6"]}}, "ANTHROPIC_API_KEY"),
]


@pytest.mark.parametrize(("change", "message"), MISTAKES)
def test_a_mistake_is_named_before_any_call(tmp_path, server, change, message):
    with pytest.raises(ReproError) as error:
        run(save(study(tmp_path, server) | change, tmp_path / "study.toml"), tmp_path / "out")
    assert message in str(error.value)
    assert "\n" not in str(error.value)
    assert not server.requests


def test_the_command_prints_that_line_alone(tmp_path):
    done = cli("run", "clasification-local", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        done.stderr == "error: unknown study 'clasification-local'; the nearest is 'classification-local'\n"
    )
    assert not list(tmp_path.iterdir())


def test_a_study_file_from_windows_with_relative_paths(tmp_path, server):
    keys = study(tmp_path, server) | {"tasks": "colours", "start": "seed.py"}
    file = save(keys, tmp_path / "study.toml")
    clean = make_plan(file).settings()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert make_plan(file).settings() == clean


def test_only_a_study_with_fallback_tasks_runs_without_its_data(tmp_path, server):
    (tmp_path / "gone.py").write_text(
        "import repro\ndef task():\n    return repro.fetch('x.csv', 'URL/x.csv', '0')\n".replace(
            "URL", "http://127.0.0.1:9"
        )
    )
    keys = study(tmp_path, server, tasks=[str(tmp_path / "gone.py")])
    with pytest.raises(ReproError, match=r"127\.0\.0\.1:9/x\.csv.*REPRO_DATA"):
        make_plan(keys)
    plan = make_plan(keys | {"fallback_tasks": ["helpdesk"]})
    assert plan.tasks[0].name == "helpdesk"
    assert "BUNDLED TASK" in plan.warning
    assert plan.folder.path.name == "study-bundled"


def test_a_dry_run_makes_no_call_counts_proposals_and_warns(tmp_path, server):
    keys = study(tmp_path, server, optimizers=["best-of-n", "meta-harness"], seeds=2)
    done = cli("run", save(keys, tmp_path / "study.toml"), "--dry-run", cwd=tmp_path)
    assert done.stdout.count("only 3 proposals") == 2
    assert next(line for line in done.stdout.splitlines() if line.startswith("best-of-n")).split()[1:4] == [
        "2",
        "3",
        "27",
    ]
    assert not server.requests
    assert not (tmp_path / "runs").exists()
    assert "Warning" not in estimate(make_plan(keys | {"budget": {"evaluations": 12}}))
    assert "cap on tokens or usd may end" in estimate(
        make_plan(keys | {"budget": {"evaluations": 12, "usd": 0.1}})
    )


def test_a_study_that_asks_spends_nothing_without_a_yes(tmp_path, server):
    arguments = ["run", save(study(tmp_path, server, confirm=True), tmp_path / "study.toml")]
    for answer in ("", "n\n"):
        declined = cli(*arguments, cwd=tmp_path, input=answer)
        assert declined.returncode == 1
        assert "whole study" in declined.stderr
        assert "nothing was spent" in declined.stderr
    assert not server.requests
    assert cli(*arguments, "--yes", cwd=tmp_path).returncode == 0
    assert (tmp_path / "runs" / "study" / "runs.csv").exists()
