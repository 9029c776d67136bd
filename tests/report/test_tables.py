import math
import re
from dataclasses import replace

import pandas as pd
import pytest

from repro import ReproError, plugins
from repro.models.types import Usage
from repro.records import ProposalRecord
from repro.report import read_report, write_report
from repro.report.paper import figures
from tests.report.studies import MODEL, Study, task, usage, whole_study


def rows(path, table, key="name"):
    return read_report(path).tables[table].set_index(key)


def prose(path, *names):
    return " ".join(read_report(path).text(names or None).split())


def test_a_run_is_scored_by_the_unweighted_mean_of_its_choice(tmp_path):
    small, large = task("small", test=10), task("large", test=100, samples=2)
    study = Study(tmp_path, ["opro"], tasks=[small, large])
    run = study.run("opro", 0, [0.3, 0.8, 0.5])
    study.test(run.selected, 9, task=small, each=100, learning=usage(10, 995))
    study.test(run.selected, 30, task=large, each=300)
    write_report(tmp_path, plots=False)
    (row,) = pd.read_csv(tmp_path / "runs.csv").to_dict("records")
    expected = {"optimizer": "opro", "seed": 0, "status": "finished", "selected": run.candidates[1].id}
    expected |= {"examples_budget": 400, "examples_charged": 80, "search_score": 0.8, "test_score": 0.6}
    expected |= {"gap": 0.2, "context_tokens": 200, "total_tokens": 705, "charged_proposer_tokens": 6010}
    assert {key: row[key] for key in expected} == expected
    shown = rows(tmp_path, "comparison").loc["opro"]
    assert (shown["test_score"], shown["test:small"], shown["test:large"]) == (0.6, 0.9, 0.3)
    assert not (tmp_path / "report.html").exists()


def test_only_billed_columns_follow_the_bill(tmp_path):
    study = Study(tmp_path, ["opro"])
    study.test(study.run("opro", 0).selected, 20)
    warm = read_report(tmp_path).runs
    study.bill(study.folder.run_folder("opro", 0), harness=usage(7), seeds=usage(3))
    study.bill(tmp_path, test=usage(50))
    cold = read_report(tmp_path).runs
    assert list(cold) == list(warm)
    assert all(key.startswith("billed_") for key in cold if not cold[key].equals(warm[key]))
    assert (warm["billed_calls"][0], cold["billed_calls"][0]) == (0, 10)
    spend = rows(tmp_path, "spend", ["name", "role"])[["charged_calls", "billed_calls"]]
    assert spend.to_dict("split")["data"] == [[20, 7], [1, 0], [0, 3], [0, 50], [21, 60]]


def test_unknown_cost_is_never_zero(tmp_path):
    study = Study(tmp_path, ["opro"], proposer="external", proposer_metered=False)
    run = study.run("opro", 0, charged={"harness": usage(20), "proposer": Usage(1, usd=None, unmetered=1)})
    study.test(run.selected, 20, usage=replace(usage(50), usd=None))
    report = write_report(tmp_path, plots=False)
    row = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    assert row[["charged_tokens", "charged_usd", "charged_proposer_usd"]].isna().all()
    assert row["charged_harness_tokens"] == 2100
    assert math.isnan(report.tables["comparison"]["usd_per_1000"][0])
    assert report.text().count("unknown") == 3


def test_controls_are_marked_and_a_crashing_harness_is_not_one(tmp_path):
    study = Study(tmp_path, ["best-of-n"], baselines=["zero-shot", "lookup", "broken"])
    study.test(study.run("best-of-n", 0).selected, 20, usage=replace(usage(50), null_replies=2))
    zero_shot, lookup, broken = study.record.baselines.values()
    study.test(zero_shot, 0)
    study.test(lookup, 50, each=0)
    study.test(broken, 0, each=0, failed=50)
    table = rows(tmp_path, "comparison")
    assert table["role"].tolist() == ["control", "hand-built, seed", "control, no model", "hand-built"]
    assert (table["test_score_high"] - table["test_score_low"]).min() > 0.08
    assert re.search("Failed +Null", read_report(tmp_path).text())


def test_runs_without_a_test_score_are_flagged_and_left_out(tmp_path):
    study = Study(tmp_path, ["opro"], seeds=6)
    study.test(study.run("opro", 0).selected, 20)
    study.run("opro", 1, [0.3, 0.9])
    for seed, status in enumerate(["crashed", "waiting", "running"], 2):
        study.run("opro", seed, [0.3, 1.0], status=status)
    states = ["finished", "untested", "crashed", "waiting", "running", "missing"]
    runs = read_report(tmp_path).runs
    assert runs["status"].tolist() == states
    assert runs["test_score"].notna().tolist() == [True] + [False] * 5
    row = rows(tmp_path, "comparison").loc["opro"]
    assert (row["runs"], row["test_score"], row["search_score"]) == (1, 0.4, 0.5)
    assert row["flags"] == ", ".join(f"{state} 1/6" for state in states[1:])
    assert "are left out. Untested: opro seed 1. Crashed: opro seed 2." in prose(tmp_path)


@pytest.mark.parametrize(
    ("run", "card", "message"),
    [
        ({"conditions": "other"}, {}, "other conditions"),
        ({"examples_budget": 999}, {}, "a budget of 999 examples"),
        ({}, {"task_version": "v2"}, "another version of tickets"),
        ({}, {"right": [1, 0]}, "another version of tickets"),
    ],
)
def test_mixtures_are_refused(tmp_path, run, card, message):
    study = Study(tmp_path, ["opro"], seeds=2)
    study.test(study.run("opro", 0).selected, 20)
    study.test(study.run("opro", 1, **run).selected, **{"right": 20} | card)
    with pytest.raises(ReproError, match=message):
        write_report(tmp_path)
    assert not (tmp_path / "runs.csv").exists()


def test_verdicts(tmp_path):
    study = Study(tmp_path, ["a", "b", "c"], baselines=["zero-shot", "weak", "strong"])
    study.test(study.run("a", 0, [0.5, 0.4]).selected, 10)
    study.test(study.run("b", 0).selected, 16)
    study.test(study.run("c", 0).selected, 40)
    study.test(study.record.baselines["weak"], 11)
    study.test(study.record.baselines["strong"], 39)
    table = rows(tmp_path, "paired", ["a", "b"])
    assert table["verdict"].to_dict() == {
        ("b", "a"): "tie (once corrected)",
        ("c", "a"): "A is better",
        ("c", "b"): "A is better",
        ("a", "zero-shot"): "tie (same harness)",
        ("b", "zero-shot"): "tie (once corrected)",
        ("c", "zero-shot"): "A is better",
        ("a", "strong"): "B is better",
        ("b", "strong"): "B is better",
        ("c", "strong"): "tie",
    }
    assert table["difference"]["c", "a"] == 0.6
    assert "over 12 comparisons" in prose(tmp_path, "paired")
    assert "about these harnesses, not about the optimizers" in prose(tmp_path, "paired")


def test_low_scores_are_no_signal(tmp_path):
    study = Study(tmp_path, ["a", "b"])
    study.test(study.run("a", 0, [0.0, 0.05]).selected, 0)
    study.test(study.run("b", 0, [0.0, 0.1]).selected, 2)
    assert rows(tmp_path, "comparison")["flags"].tolist() == ["no signal"] * 2
    assert rows(tmp_path, "paired", "a")["verdict"].tolist() == ["no signal"]


def test_search_scores_count_only_new_candidates_scored_in_full(tmp_path):
    study = Study(tmp_path, ["best-of-n", "gepa", "opro"], baselines=["zero-shot"])
    study.run("best-of-n", 0, [0.3, 0.1, 0.2, 0.5, 0.3])
    study.run("opro", 0, [0.3, 0.1])
    run = study.run("gepa", 0, [0.3, 0.25, 0.6, 0.4])
    run.candidates[1].completed, run.candidates[1].score = None, 1.0
    study.save(run)
    table = rows(tmp_path, "search")[["evaluated", "median", "best", "above", "evaluations_to_reach"]]
    assert table.to_numpy().tolist() == [
        [4, 0.25, 0.5, 1, 3],
        [2, 0.5, 0.6, 2, 2],
        [1, 0.1, 0.1, 0, math.inf],
    ]
    assert "not results" in prose(tmp_path, "search")


def test_the_ablation_is_against_the_full_proposer(tmp_path):
    study = Study(tmp_path, ["meta-harness", "opro", "meta-harness-scores"])
    for name, right in zip(study.record.optimizers, (40, 30, 20), strict=True):
        study.test(study.run(name, 0).selected, right)
    table = rows(tmp_path, "ablation")
    assert table.index.tolist() == ["meta-harness-scores", "meta-harness"]
    assert table.iloc[0][["difference", "verdict"]].tolist() == [-0.4, "worse"]


def test_leaks_and_files_read(tmp_path):
    study = Study(tmp_path, ["meta-harness"], paper=True)
    files = ["candidates/0/harness.py", "candidates/0/traces/a/harness.py", "candidates/0/traces/b.txt"]
    reads = [[*files, "scores.tsv"], ["README.md", "README.md"], []]
    proposals = [ProposalRecord(name=str(n), kind="agent", files_read=read) for n, read in enumerate(reads)]
    run = study.run("meta-harness", 0, [0.3, 0.9], leaks=["s-1", "s-2"], proposals=proposals)
    study.test(run.selected, 20)
    table = rows(tmp_path, "files-read", "statistic")
    assert table["read:meta-harness"].tolist() == [1, 0, 4, 20, 40, 20, 20]
    assert table["paper_meta-harness"].tolist() == [82, 69, 99, 41, 40, 6, 13]
    audit = rows(tmp_path, "leakage", "optimizer").iloc[0]
    assert audit[["flagged", "leaked_examples", "gap"]].tolist() == [1, 2, 0.5]
    assert rows(tmp_path, "comparison")["flags"].tolist() == ["leak"]
    assert read_report(tmp_path).runs["leak"].tolist() == [True]


def test_the_held_out_mean_leaves_out_the_search_model_and_gains_no_sample_size(tmp_path):
    models = [MODEL, "openai/a", "openai/b"]
    study = Study(tmp_path, ["opro", "gepa"], baselines=["plain"], transfer_models=models)
    opro, gepa = (study.run(name, 0).selected for name in study.record.optimizers)
    for model, right in zip(models, (50, 20, 20), strict=True):
        study.test(opro, right, model)
        study.test(study.record.baselines["plain"], 10, model)
    study.test(gepa, 45, "openai/a")
    table = rows(tmp_path, "transfer-models")
    row = table.loc["opro"]
    assert row[["held_out", "held_out_gain", f"gain:{MODEL}"]].tolist() == [0.4, 0.2, 0.8]
    assert row["held_out_low"] == row["test:openai/a_low"]
    assert 0 < row["held_out_gain_low"] < 0.2
    assert math.isnan(table["held_out"]["gepa"])
    assert table["flags"].tolist() == ["", "incomplete", ""]


def test_held_out_tasks_and_the_learning_curve(tmp_path):
    others = [task("a", test=10), task("b", test=100)]
    study = Study(tmp_path, ["opro"], transfer_tasks=others)
    chosen = study.run("opro", 0).selected
    study.test(chosen, 20, stream=[0, 0, 0, 1, 1, 1, 1, 1])
    for other in others:
        study.test(chosen, 10, task=other)
    assert rows(tmp_path, "transfer-tasks")["held_out"].tolist() == [0.55]
    curve = rows(tmp_path, "learning-curve")[["stream", "quarter_1", "quarter_2", "quarter_4"]]
    assert curve.to_numpy().tolist() == [[0.625, 0, 0.5, 1]]


def test_every_table_states_its_conditions(tmp_path):
    cut = task("tickets", full_sizes={"train": 30, "search": 20, "test": 212}, notes=["Of the task."])
    fields = {"tasks": [cut], "proposer": "mutate", "warning": "STAND-IN DATA", "notes": ["Of the study."]}
    whole_study(tmp_path, ["meta-harness-scores", "meta-harness"], seeds=2, candidates=2, **fields)
    report = write_report(tmp_path, plots=False)
    assert len(report.tables) == 11
    always = [MODEL, "mutate", "STAND-IN DATA", "does not test the paper's claim"]
    for name, frame in report.tables.items():
        files = {kind: (tmp_path / "tables" / f"{name}.{kind}").read_text() for kind in ("md", "tex", "csv")}
        assert all(words in files["csv"] for words in always)
        for text in (files["md"], files["tex"], " ".join(report.text([name]).split())):
            assert all(
                words in text for words in [*always, "50 of 212 test", "Of the task.", "Of the study."]
            )
        assert max(map(len, report.text([name]).splitlines())) <= 100
        assert list(pd.read_csv(tmp_path / "tables" / f"{name}.csv"))[:-3] == list(frame)
        assert not any("paper" in key for key in frame)
    with pytest.raises(ReproError, match="nearest is 'paired'"):
        report.text(["pared"])


@pytest.mark.parametrize(
    ("tasks", "model", "baseline", "expected"),
    [
        (["uspto", "symptom2disease", "lawbench"], MODEL, "ace", [0.486, 0.409]),
        (["symptom2disease"], MODEL, "few-shot-8", [0.868, 0.679]),
        (["olympiad"], "openai/openai/gpt-oss-20b", "bm25", [0.506, 0.489]),
        (["terminal-bench-2"], "anthropic/claude-haiku-4-5", "kira", [0.376, 0.337]),
        (["symptom2disease", "tickets"], MODEL, "ace", None),
    ],
)
def test_the_papers_figures_stand_beside_ours_for_its_tasks_alone(tmp_path, tasks, model, baseline, expected):
    Study(tmp_path, ["meta-harness"], 1, [baseline], tasks=[*map(task, tasks)], model=model, paper=True)
    table = rows(tmp_path, "comparison")
    assert (table["paper_test_score"].tolist() if "paper_test_score" in table else None) == expected
    assert table["test_score"].isna().all()


def test_the_papers_figures_are_under_names_that_we_ship():
    domains = [plugins.load("domain", name) for name in plugins.installed("domain")]
    methods = {*plugins.installed("optimizer"), *(name for domain in domains for name in domain.harnesses)}
    assert {name for table in figures().values() for name in table.rows} <= methods
    tasks = {*figures()["classification"].columns, *figures()["unseen"].columns} - {"mean", "context"}
    assert tasks <= set(plugins.installed("task"))
