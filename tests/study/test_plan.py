"""Bad input gets one line with the cause and the nearest valid choice, before anything is spent."""

import subprocess
from pathlib import Path

import pytest

from repro import ReproError
from repro.study.checks import check_file
from repro.study.estimate import estimate
from repro.study.plan import make_plan
from tests.world import cli, harness, run, save, study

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
    ({"model": {"name": "openai/frozen", "context_window": 4096}}, "no room"),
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


def calls_in(keys, row):
    return int(next(r for r in estimate(make_plan(keys)).splitlines() if r.startswith(row)).split()[-3])


def test_a_dry_run_counts_a_subsample_and_the_training_stream(tmp_path, server):
    transfer = {"models": ["openai/whole", "openai/part"], "subsample": {"openai/part": 2}}
    keys = study(tmp_path, server, transfer=transfer, online=True)
    keys["models"] |= {name: {"base_url": server.url} for name in transfer["models"]}
    rows = ["transfer to openai/whole", "transfer to openai/part", "training streams"]
    assert [calls_in(keys, row) for row in rows] == [12, 4, 12]  # the seed and one choice


def test_checking_a_study_applies_its_limits(tmp_path, server):
    file = save(study(tmp_path, server, limits={"answer_from_reply": True}), tmp_path / "study.toml")
    assert not any(fault for _, fault in check_file(str(file), None, "classification"))
    (tmp_path / "seed.py").write_text(harness("return 'red'"))
    assert "repl" in dict(check_file(str(file), None, "classification"))["harness seed"]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("openai/frozen", "openai/maker/frozen", True),
        ("openai/frozen", "openai/other", False),
        ("local/some/small", "local/some/large", True),
        ("local/some/small", "openai/other", False),
    ],
)
def test_a_swapped_model_keeps_only_settings_that_suit_it(tmp_path, server, monkeypatch, old, new, kept):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    keys = study(tmp_path, server, model=old)
    keys["models"][old] = {"max_tokens": 7, "id": "its/own"}
    model = make_plan(keys, model=new).model
    assert (model.max_tokens, model.id) == (7 if kept else None, None)


def test_a_folder_does_not_hide_a_built_in_corpus(tmp_path):
    (tmp_path / "mini").mkdir()
    keys = {"tasks": [{"task": "math-mini", "corpus": "mini"}], "optimizers": ["opro"], "model": "local/a/b"}
    assert make_plan(save(keys, tmp_path / "study.toml")).study.tasks[0].options == {"corpus": "mini"}


def test_a_price_is_frozen_by_the_first_run(tmp_path, server):
    keys = study(tmp_path, server)
    run(keys, tmp_path / "out")
    del keys["models"]["openai/frozen"]["price"]
    assert make_plan(keys, tmp_path / "new").model.price is None
    assert make_plan(keys, tmp_path / "out").model.price.output == 2


def test_an_edit_to_an_installed_optimizer_is_not_mixed_with_its_runs(tmp_path, server):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[repro.optimizers]\nmine = mine:optimize\n")
    (tmp_path / "mine.py").write_text("def optimize(search):\n    pass\n")

    def again(optimizer, seeds):
        file = save(study(tmp_path, server, optimizers=[optimizer], seeds=seeds), tmp_path / "study.toml")
        return cli("run", file, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})

    assert again("mine", 1).returncode == 0
    (tmp_path / "mine.py").write_text("def optimize(search):\n    search.ask('Why?')\n")
    assert "has runs of another mine: `code`" in again("mine", 2).stderr
    assert "mine" in again("best-of-n", 1).stdout


@pytest.mark.parametrize(
    ("given", "flags"), [("YES=1", ["--yes"]), ("YES=0", []), ("DRY_RUN=y", ["--dry-run"])]
)
def test_make_spends_only_on_what_its_command_line_says(given, flags, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    for name, value in {"PROFILE": "paper", "MODEL": "openai/costly", "YES": "1"}.items():
        monkeypatch.setenv(name, value)
    command = ["make", "--dry-run", "--silent", "reproduce-math", given]
    shown = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert shown.splitlines()[-1].split()[2:] == ["math-local", *flags]
