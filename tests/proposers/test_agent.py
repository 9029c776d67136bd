import itertools
import tempfile

import pytest

from repro import sandbox
from repro.errors import BudgetExhausted, ReproError
from repro.loop import wait
from repro.models import open_model
from repro.proposers import tools
from repro.proposers.base import AgentSettings
from repro.proposers.chat import ChatProposer
from repro.testing import ChatServer, Fault, Say, prompt_of
from tests.proposers.calls import BROKEN, FILES, GOOD, SEED, TRACE, make_call


@pytest.fixture(autouse=True)
def confined():
    if sandbox.backend() == "none":
        pytest.skip("no sandbox works here")


def use(tool, **arguments):
    return Say(tool_calls=[(tool, arguments)])


def shell(command):
    return use("shell", command=command)


def write(content=GOOD, path="out/candidate_1.py"):
    return use("write_file", path=path, content=content)


def steps(*script):
    """Says each step in turn, and then that it is done. A step may be a function of the latest message."""

    def reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        step = script[turn] if turn < len(script) else "Done."
        return step(body["messages"][-1]["content"]) if callable(step) else step

    return reply


def ask(server, call=None, provider="openai", spec=None, **settings):
    spec = server.spec(provider, **spec or {})
    model = open_model(spec)
    try:
        (answer,) = ChatProposer(model, spec, AgentSettings(**settings)).answer([call or make_call()])
    finally:
        wait(model.close())
    return answer


def results(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_it_reads_a_trace_and_writes_a_candidate_from_it(provider):
    script = steps(
        shell("grep -r hint history; cp history/candidates/000/harness.py out/candidate_1.py"),
        lambda found: use("edit_file", path="out/candidate_1.py", old="1", new=found.split()[-1]),
        use("check", path="out/candidate_1.py"),
        write(path="out/candidate_2.py"),
    )
    call = make_call(count=2)
    with ChatServer(script) as server:
        answer = ask(server, call, provider)
    assert answer.sources == ["class Harness:\n    K = 7\n", GOOD]
    assert (answer.rejected, answer.files_read) == ([], ["candidates/000/harness.py", TRACE])
    assert results(server)[2] == "out/candidate_1.py passes the interface check."
    assert "grep -r hint" in answer.text
    spent = call.account.spent
    assert (spent.calls, spent.input_tokens, spent.output_tokens) == (
        5,
        server.input_tokens,
        server.output_tokens,
    )
    assert ("cache_control" in str(server.received[0].body)) == (provider == "anthropic")


def test_no_time_or_temporary_path_reaches_a_prompt(monkeypatch, tmp_path):
    script = steps(
        shell("echo 'import json; json.loads(\"x\")' >scratch/a.py; pwd; echo ~; which python"),
        shell("ls -laR; python scratch/a.py; realpath history ..; python -c 'import numpy; numpy.ones(-1)'"),
        write(),
    )
    seen = []
    for name in ("one", "another"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv("REPRO_CACHE", str(tmp_path / name))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
        with ChatServer(script) as server:
            seen.append((ask(server), server.requests))
    assert seen[0] == seen[1]
    assert results(server)[0] == ".\n./scratch\n/sandbox/python/bin/python"
    assert 'File "<stdlib>/json/__init__.py"' in results(server)[1]
    assert all(
        "Jan  1  2000" in line for line in results(server)[1].splitlines() if line[:3] in ("drw", "-rw")
    )


def test_a_replay_makes_no_call_even_if_commands_are_random():
    script = steps(shell("date +%N; echo \"K = '$RANDOM$RANDOM'\" >out/candidate_1.py"), shell("cat out/*"))
    cold, warm = make_call(), make_call()
    with ChatServer(script) as server:
        first = ask(server, cold)
        assert ask(server, warm) == first
        assert (server.calls, warm.account.spent) == (3, cold.account.spent)
        assert ask(server, make_call(draw="another")).sources != first.sources


def test_what_one_view_showed_is_never_replayed_into_another():
    with ChatServer(steps(shell("grep -rh hint history"), write())) as server:
        assert "hint: 7" in ask(server).text
        assert "hint: 7" not in ask(server, make_call(files={"README.md": "Scores only.\n"})).text


def test_the_tools_reach_nothing_outside_and_cannot_change_the_history(tmp_path):
    secret = tmp_path / "labels.py"
    secret.write_text("MARKER(")
    script = steps(
        shell(
            f"cat {secret}; ln -s {secret} out/candidate_1.py; ln -s {tmp_path} scratch/up; mkfifo out/p.py"
        ),
        use("check", path="out/candidate_1.py"),
        use("edit_file", path="scratch/up/labels.py", old="(", new=""),
        write(path="scratch/up/new.py"),
        write(path=str(secret)),
        write(path="history/README.md"),
        shell("echo changed >history/README.md; cat history/README.md"),
    )
    with ChatServer(script) as server:
        answer = ask(server)
    assert all(result.startswith("Error:") for result in results(server)[1:6])
    assert results(server)[6].endswith(FILES["README.md"].strip())
    assert "MARKER" not in prompt_of(server.requests[-1]) + answer.text
    assert (answer.sources, answer.rejected) == ([], ["out/candidate_1.py is not a file in the workspace"])
    assert (list(tmp_path.iterdir()), secret.read_text()) == ([secret], "MARKER(")


def test_a_mistaken_tool_call_is_explained(monkeypatch):
    monkeypatch.setattr(tools, "COMMAND_SECONDS", 0.3)
    mistakes = {
        "no tool 'browse'": ("browse", {}),
        "strings: command": ("shell", "{not json"),
        "strings: path, content": ("write_file", {"path": "out/a.py", "content": 3}),
        "null": ("shell", {"command": "a\0"}),
        "occurs 0 times": ("edit_file", {"path": "out/candidate_1.py", "old": "absent", "new": ""}),
        "not a file": ("check", {"path": "out"}),
        "Error: ": ("write_file", {"path": "out/candidate_1.py/a", "content": ""}),
        "same as a candidate": ("check", {"path": "history/candidates/000/harness.py"}),
        "stopped after": ("shell", {"command": "sleep 60"}),
    }
    with ChatServer(steps(write(), Say(tool_calls=list(mistakes.values())))) as server:
        assert ask(server).sources == [GOOD]
    for expected, result in zip(mistakes, results(server)[1:], strict=True):
        assert expected in result


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_tool_calls_of_a_truncated_reply_are_not_run(provider):
    with ChatServer(steps(Say(tool_calls=write().tool_calls, stop="length"))) as server:
        answer = ask(server, provider=provider)
    assert (answer.sources, len(answer.rejected)) == ([], 1)
    assert "cut off" in prompt_of(server.requests[1])
    assert not any(message.get("tool_calls") for message in server.requests[1]["messages"])


@pytest.mark.parametrize(("first", "told"), [(BROKEN, "SyntaxError"), (SEED, "same as a candidate")])
def test_it_is_told_of_a_useless_candidate_before_it_ends(first, told):
    with ChatServer(steps(write(first), "Done.", write())) as server:
        assert ask(server).sources == [GOOD]
    assert told in server.requests[2]["messages"][-1]["content"]


def test_it_is_warned_and_then_stopped_at_its_limits():
    with ChatServer(lambda body: write()) as server:
        answer = ask(server, make_call(count=2), turns=6)
        assert (server.calls, answer.sources) == (6, [GOOD])
        assert answer.rejected == ["no harness was handed in: the agent reached its limit on turns"]
        assert ["Turns left" in result for result in results(server)] == [False, True, True, True, True]
        call = make_call(draw="another")
        assert "limit on tokens" in ask(server, call, tokens=3000).text
        assert 2000 < call.account.spent.tokens <= 3000


def test_a_spent_budget_keeps_what_was_written():
    spec = {"max_tokens": 100}
    with ChatServer(lambda body: write()) as server:
        with pytest.raises(BudgetExhausted):
            ask(server, make_call(cap=10), spec=spec)
        call = make_call(cap=10_000)
        assert ask(server, call, spec=spec).sources == [GOOD]
    assert 1 < server.calls < 40
    assert call.account.spent.tokens <= 10_000


@pytest.mark.parametrize("claimed_window", [8000, 200_000])
def test_a_huge_history_never_ends_the_work(claimed_window):
    """Where the window is known the context is compacted in time, and otherwise after a refusal."""
    turns = itertools.count()

    def reply(body):
        if "Call no tool now" in body["messages"][-1]["content"]:
            return "MY NOTES"
        turn = next(turns)
        return shell("cat history/big.txt") if turn < 12 else write() if turn == 12 else "Done."

    with ChatServer(reply, context_window=8000) as server:
        call = make_call(files={"big.txt": "a long trace\n" * 200_000})
        answer = ask(server, call, spec={"context_window": claimed_window})
    assert answer.sources == [GOOD]
    assert (server.calls == len(server.requests)) == (claimed_window == 8000)
    last = prompt_of(server.requests[-1])
    assert all(kept in last for kept in ("THE TASK", "IMPROVE IT", "cat history/big.txt"))
    assert "MY NOTES" in last or claimed_window > 8000


def test_a_model_that_never_accepts_the_request_stops_the_run():
    with ChatServer(lambda body: Fault(413)) as server, pytest.raises(ReproError, match="cannot serve as"):
        ask(server)
