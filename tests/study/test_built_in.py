"""Every built-in study, estimated and then run in miniature against a loopback server."""

# ruff: noqa: E501
import pytest

from repro.report import write_report
from repro.study.config import built_in_studies, read_toml
from repro.study.estimate import estimate
from repro.study.plan import make_plan
from repro.study.runner import run_plan
from repro.testing import ChatServer, Say
from tests.world import COLOURS, checksum

# Stand-ins for what only the internet has: five data sets, the paper's corpus and TerminalBench-2.
OFFLINE = {"scicite", "finer", "goemotions", "banking77"}
BUNDLED = {
    "math": {"task": "math-mini", "samples": 1},
    "terminal": {"task": "terminal-mini", "samples": 1, "search_samples": 1},
}
CANDIDATES = {
    "predict": "def learn(self, text, label): pass\n    def predict(self, text): return self.ctx.llm(f'{N} {text}')",
    "solve": "def solve(self, problem): return self.ctx.llm(f'{N} {problem}')",
    "run": "def run(self, instruction): self.ctx.shell(f'echo {N}')",
}  # fmt: skip


def script(method):
    def reply(body):
        if body["model"] != "writer":
            return COLOURS[checksum(body) % 3]
        source = f"N = {checksum(body)}\nclass Harness:\n    def __init__(self, ctx): self.ctx = ctx\n"
        source += f"    {CANDIDATES[method]}\n"
        if not body.get("tools"):
            return f"```python\n{source}```"
        if len(body["messages"]) > 2:
            return "Done."
        return Say("", [("write_file", {"path": "out/candidate_1.py", "content": source})])

    return reply


def miniature(file):
    keys, domain = read_toml(file), file.parents[1].name
    transfer = keys.get("transfer", {})
    held_out = [f"openai/held-out-{n}" for n in range(len(transfer.get("models", [])))]
    if domain in BUNDLED:
        keys["tasks"] = [BUNDLED[domain]]
    baselines = [name for name in keys["baselines"] if not name.startswith("dense")]
    return keys | {
        "model": "openai/frozen",
        "proposer": "mutate" if keys["proposer"] == "mutate" else "openai/writer",
        "models": {"openai/frozen": {"max_tokens": 16}},
        "baselines": baselines,
        "seeds": 1,
        "budget": {"evaluations": 1},
        "subsample": {"train": 10, "search": 1, "test": 1},
        "limits": keys.get("limits", {}) | ({"calls": 2} if domain == "terminal" else {}),
        "transfer": {"models": held_out, "tasks": [t for t in transfer.get("tasks", []) if t in OFFLINE]},
    }


@pytest.mark.parametrize("name", built_in_studies())
def test_a_built_in_study(name, tmp_path, monkeypatch, request):
    file = built_in_studies()[name]
    if file.parents[1].name not in BUNDLED:
        request.getfixturevalue("real_data")
    plan = make_plan(keys := miniature(file), tmp_path)
    with ChatServer(script(plan.tasks[0].domain.method)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert "whole study" in estimate(plan)
        assert not server.requests
        run_plan(plan)
    report = write_report(tmp_path, plots=False)
    assert list(report.runs["status"]) == ["finished"] * len(keys["optimizers"])
    assert report.runs["examples_charged"].max() == plan.pass_size
    comparison = report.tables["comparison"]
    assert comparison["test_score"].notna().all()
    assert any(column.startswith("paper_") for column in comparison) == (
        keys.get("paper", False) and file.parents[1].name not in BUNDLED
    )
    assert ("transfer-models" in report.tables) == bool(keys["transfer"]["models"])
    assert ("transfer-tasks" in report.tables) == bool(keys["transfer"]["tasks"])
