"""Held-out models are tested on the search model's terms."""

import pytest

import repro
from repro.report import write_report
from repro.study.verify import verify_study
from repro.testing import ChatServer
from tests.models import tiny
from tests.world import harness, run, script, study, truth, write_task


def test_a_costly_model_gets_a_subsample_and_the_mean_keeps_to_common_examples(tmp_path, monkeypatch):
    def reply(body):
        return {"right": truth, "wrong": lambda _: "no"}.get(body["model"], script)(body)

    with ChatServer(reply) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        transfer = {"models": ["openai/right", "openai/wrong"], "subsample": {"openai/wrong": 3}}
        folder = run(study(tmp_path, server, transfer=transfer), tmp_path / "out")
        chosen = folder.runs()[0].selected
        sizes = [len(folder.scorecard(chosen, model, "colours").scores) for model in transfer["models"]]
        assert sizes == [6, 3]
        report = write_report(folder.path, plots=False)
        assert set(report.tables["transfer-models"]["held_out"]) == {0.5}
        table = (folder.path / "tables/transfer-models.md").read_text()
        assert "3 examples of colours" in table
        assert "| right | wrong (subsample) | Held-out mean (subsample) |" in table
        lines, same = verify_study(folder.path, ["openai/wrong"])
        assert same
        assert all("openai/wrong" in line for line in lines[:-1])
        with pytest.raises(repro.ReproError, match="another subsample"):
            repro.transfer(folder.path, ["openai/wrong"])


def test_a_local_model_keeps_the_studys_window_unless_it_has_its_own(tmp_path):
    own, same, wider = (f"local/{tiny.save(tmp_path / name)}" for name in ("own", "same", "wider"))
    (tmp_path / "fills.py").write_text(harness("return self.ctx.llm('x' * (self.ctx.context_window // 2))"))
    keys = {
        "tasks": [str(write_task(tmp_path / "colours"))],
        "optimizers": [lambda search: None],
        "model": own,
        "proposer": "external",
        "start": [str(tmp_path / "fills.py")],
        "baselines": [],
        "transfer": {"models": [same, wider]},
        "models": {own: {"context_window": 100, "max_tokens": 2}, wider: {"context_window": 200}},
    }
    folder = run(keys, tmp_path / "out")
    cards = [folder.scorecard(folder.runs()[0].selected, model, "colours") for model in (own, same, wider)]
    assert [(card.usage.input_tokens - cards[0].usage.input_tokens) / 6 for card in cards] == [0, 0, 50]


def test_verifying_a_part_needs_no_other_key_or_data(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("SEARCH_KEY", "made-up")
    paints = write_task(tmp_path / "paints")
    keys = study(tmp_path, server, transfer={"models": ["openai/other"], "tasks": [str(paints)]})
    keys["models"]["openai/frozen"]["api_key_env"] = "SEARCH_KEY"
    folder = run(keys, tmp_path / "out")
    (tmp_path / "colours").rename(tmp_path / "away")
    assert verify_study(folder.path, names=["paints"])[1]
    (tmp_path / "away").rename(tmp_path / "colours")
    paints.rename(tmp_path / "away")
    monkeypatch.delenv("SEARCH_KEY")
    assert verify_study(folder.path, ["openai/other"])[1]
