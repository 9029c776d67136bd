import subprocess
from pathlib import Path

import pytest

from repro import sandbox
from repro.errors import ReproError, WorldFault
from repro.models import open_model
from repro.models.types import Usage
from repro.proposers.base import AgentSettings, Workplace
from repro.proposers.choose import open_proposer
from tests.proposers.calls import BROKEN, GOOD, TRACE, make_call

KEYS = {"claude-code": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}
KEY = "made-up-key-of-{}"


def writing(source):
    return f"printf '{source}' >out/candidate_1.py"


@pytest.fixture(params=KEYS)
def name(request, monkeypatch):
    if sandbox.backend() == "none":
        pytest.skip("no sandbox works here")
    for name, variable in KEYS.items():
        monkeypatch.setenv(variable, KEY.format(name))
    return request.param


@pytest.fixture
def program(name, tmp_path, monkeypatch):
    """Installs a stand-in with this plan, ahead of any real program, and opens the proposer."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/usr/bin:/bin")

    def program(*plan, **settings):
        file = tmp_path / "bin" / name.removesuffix("-code")
        code = Path(__file__).with_name("stand_in.py").read_text()
        file.write_text(f"#!/usr/bin/env python3\n{code}\nmain({plan!r})\n")
        file.chmod(0o755)
        return open_proposer(name, Workplace(AgentSettings(**settings), tmp_path / "requests"), open_model)

    return program


def test_an_agent_reads_the_view_and_its_cost_is_charged_once_billed(program, name):
    proposer = program({"command": f"pwd; cat history/{TRACE}; {writing(GOOD)}"})
    bill = []
    cold, warm = make_call(bill=bill), make_call(bill=bill)
    (answer,) = proposer.answer([cold])
    assert (answer.sources, answer.rejected, answer.files_read) == ([GOOD], [], [TRACE])
    assert "[result]\n.\nscore: 0\nhint: 7\n" in answer.text
    assert proposer.answer([warm]) == [answer]
    usage = Usage(1, 1000, 50, usd=0.25 if name == "claude-code" else None)
    assert (bill, cold.account.spent, warm.account.spent) == ([usage], usage, usage)


def test_completions_come_back_in_order(program):
    proposer = program({"reply": "{prompt}"})
    answers = proposer.answer([make_call("ask", prompt=f"question {n}") for n in range(3)])
    assert [answer.text for answer in answers] == [f"THE TASK\n\nquestion {n}" for n in range(3)]
    (answer,) = program({"reply": f"Here:\n```python\n{GOOD}```"}).answer([make_call("propose")])
    assert answer.sources == [GOOD]


def test_the_model_is_passed_on_and_priced(program):
    call = make_call("ask")
    (answer,) = program({"reply": "{argv}"}, model="gpt-5.4", effort="high").answer([call])
    assert "--model gpt-5.4" in answer.text
    assert "high" in answer.text
    assert 0 < call.account.spent.usd < 1


def test_it_has_its_own_key_and_no_other_and_its_shell_has_none(program, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "labels.txt").write_text("MARKER")
    with subprocess.Popen(["sleep", "60"], env={"MADE_UP": "MARKER"}) as outsider:
        command = (
            f"cat {tmp_path}/labels.txt ~/labels.txt /proc/{outsider.pid}/environ; env | grep -c made-up"
        )
        proposer = program({"command": f"{command}; {writing(GOOD)}", "reply": "{env}"})
        (answer,) = proposer.answer([make_call()])
        outsider.kill()
    assert "[result]\n0\n" in answer.text
    assert answer.text.count("[key]") == 1
    assert "made-up-key" not in answer.text
    assert "MARKER" not in answer.text


def test_a_harness_that_holds_the_key_is_dropped(program, name):
    (answer,) = program({"command": writing(f"# {KEY.format(name)}")}).answer([make_call()])
    assert (answer.sources, answer.rejected) == ([], ["the harness holds the proposer's key"])


def test_a_failing_harness_gets_one_chance_of_repair(program):
    call = make_call()
    (answer,) = program({"command": writing(BROKEN)}, {"command": writing(GOOD), "reply": "{prompt}"}).answer(
        [call]
    )
    assert (answer.sources, call.account.spent.calls) == ([GOOD], 2)
    assert answer.text.count("SyntaxError") == 2


def test_a_passing_outage_is_waited_out(program):
    proposer = program({"error": "Overloaded", "status": 529}, {"end": "crash"}, {"reply": "an answer"})
    assert proposer.answer([make_call("ask")])[0].text == "an answer"


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        ({"error": "Connection error"}, WorldFault, "Connection error"),
        ({"error": "slow down", "status": 429}, WorldFault, "slow down"),
        ({"error": "too early", "status": 425}, WorldFault, "too early"),
        ({"error": "Invalid API key", "status": 401}, ReproError, "check the key in"),
        ({"error": "Credit balance is too low", "status": 400}, ReproError, "credit is spent"),
        ({"error": "no such thing", "status": 404}, ReproError, "check `model`"),
        ({"end": "usage"}, ReproError, "unknown option"),
    ],
)
def test_a_failure_stops_the_run_and_is_not_cached(program, monkeypatch, cache, step, error, words):
    monkeypatch.setenv("REPRO_RETRY_SECONDS", "0")
    with pytest.raises(error, match=words):
        program(step).answer([make_call()])
    assert not list(cache.rglob("*.json"))


def test_an_oversized_prompt_is_rejected_and_the_search_goes_on(program):
    (answer,) = program({"error": "Prompt is too long", "status": 400}).answer([make_call("propose")])
    assert answer.sources == []
    assert "too long" in answer.rejected[0]


def test_at_the_time_limit_written_work_is_kept_at_an_unknown_cost(program, monkeypatch):
    monkeypatch.setenv("REPRO_RETRY_SECONDS", "0")
    call = make_call()
    (answer,) = program({"command": writing(GOOD), "end": "hang"}, seconds=4).answer([call])
    assert (answer.sources, call.account.spent.usd, call.account.spent.unmetered) == ([GOOD], None, 1)
    with pytest.raises(WorldFault, match="no answer in"):
        program({"end": "hang"}, seconds=0.3).answer([make_call()])


@pytest.mark.parametrize("name", ["claude-code"], indirect=True)
def test_a_reply_that_met_a_limit_is_not_adopted(program):
    (answer,) = program({"reply": f"```python\n{GOOD}```", "end": "turns"}).answer([make_call("propose")])
    assert (answer.sources, len(answer.rejected)) == ([], 1)


def test_a_missing_program_or_key_is_named_before_anything_runs(program, name, monkeypatch, tmp_path):
    monkeypatch.delenv(KEYS[name])
    with pytest.raises(ReproError, match=KEYS[name]):
        program({})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ReproError, match="npm install"):
        open_proposer(name, Workplace(AgentSettings(), tmp_path), open_model)
