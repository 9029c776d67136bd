"""The rules of a fair comparison, on whole studies against a loopback server."""

import itertools
import re

import pytest

from repro import ReproError, plugins
from repro.records import billed
from repro.report.data import total
from repro.testing import ChatServer, Say, prompt_of
from tests.world import MAIN, harness, hinted, patchy, results, run, script, study, truth

OPTIMIZERS = list(plugins.installed("optimizer"))


def all_new():
    """A proposer that never repeats itself, so that no call of a candidate is a cache hit."""
    numbers = itertools.count()

    def reply(body):
        said = script(body)
        if body["model"] == "writer" and not body.get("tools"):
            return f"```python\n{hinted(f'new {next(numbers)}')}```"
        return said

    return reply


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_ledger_is_the_servers_count_and_within_the_budget(tmp_path, optimizer):
    with ChatServer(all_new()) as frozen, ChatServer(all_new()) as writer:
        folder = run(
            study(tmp_path, frozen, proposer_server=writer, optimizers=[optimizer]), tmp_path / "out"
        )
    (record,) = folder.runs()
    searched = [p for p in map(prompt_of, frozen.requests) if "val-item" in p and "hint none" not in p]
    assert record.status == "finished", record.ended
    assert 0 < record.examples_charged == len(searched) == record.charged["harness"].calls <= 24
    proposer = record.charged["proposer"]
    assert (proposer.calls, proposer.tokens) == (writer.calls, writer.input_tokens + writer.output_tokens)
    paid = total(billed(folder.run_folder(optimizer, 0))) + total(billed(folder.path))
    assert paid.calls == frozen.calls + writer.calls
    tokens = [frozen.input_tokens + writer.input_tokens, frozen.output_tokens + writer.output_tokens]
    assert paid.usd == pytest.approx((tokens[0] + 2 * tokens[1]) / 1e6)


@pytest.mark.parametrize("budget", [{}, {"tokens": 9000}, {"usd": 0.012}])
def test_the_cache_changes_the_bill_and_nothing_else(tmp_path, budget):
    numbers = itertools.count()

    def noisy(body):
        return script(body) if body["model"] == "writer" else [truth(body), "no"][next(numbers) % 2]

    with ChatServer(noisy) as server:
        keys = study(tmp_path, server, optimizers=MAIN, budget={"evaluations": 3, **budget})
        cold = run(keys, tmp_path / "cold")
        calls = server.calls
        warm = run(keys | {"parallel": 1, "concurrency": 1}, tmp_path / "warm")
        assert server.calls == calls
    assert results(cold.path) == results(warm.path)
    assert not any(billed(warm.run_folder(name, 0)) for name in MAIN)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize("cap", [{"usd": 0.005}, {"tokens": 5000}])
def test_a_cap_that_ends_mid_candidate_is_not_passed_and_loses_nothing(tmp_path, server, provider, cap):
    def optimize(search):
        for number in itertools.count():
            search.evaluate(harness(f"return self.ctx.llm('{number}' * 700 + text, max_tokens=5)"))

    keys = study(tmp_path, server, provider, optimizers=[optimize], budget={"evaluations": 50, **cap})
    (record,) = run(keys, tmp_path / "out").runs()
    spent = total(record.charged)
    assert 0.6 < spent.usd / cap.get("usd", 1e9) + spent.tokens / cap.get("tokens", 1e9) <= 1
    assert "cap on tokens or dollars" in record.ended
    assert 0 < record.candidates[-1].scored < 8
    assert record.candidates[-1].id not in record.frontier
    assert record.examples_charged == spent.calls == sum(c.scored for c in record.candidates[1:])


def test_learning_is_charged_once_however_often_a_candidate_is_evaluated(tmp_path, server):
    def optimize(search):
        learners = [harness(learn=f"self.ctx.llm('{n} ' + text)") for n in range(12)]
        for id in search.example_ids[:2]:
            search.evaluate_many(learners, [id])

    (record,) = run(study(tmp_path, server, optimizers=[optimize]), tmp_path / "out").runs()
    assert record.charged["learning"].calls == 12 * 6
    assert sum("train-item" in prompt_of(body) for body in server.requests) == 12 * 6


def test_meta_harness_reads_a_trace_and_writes_a_candidate_from_it(tmp_path):
    def reply(body):
        prompt, last = prompt_of(body), body["messages"][-1]
        if body["model"] != "writer":
            return truth(body) if "open-sesame" in prompt else "The password is open-sesame."
        if last["role"] == "user":
            return Say("", [("shell", {"command": "cat history/candidates/000-*/traces/search-*1.txt"})])
        if learned := re.search(r"password is ([\w-]+)", last["content"]):
            return Say("", [("write_file", {"path": "out/candidate_1.py", "content": hinted(learned[1])})])
        return "I added the password."

    with ChatServer(reply) as server:
        keys = study(tmp_path, server, optimizers=["meta-harness"], budget={"evaluations": 1})
        folder = run(keys, tmp_path / "out")
    (row,), (record,) = results(folder.path), folder.runs()
    assert [candidate.score for candidate in record.candidates] == [0, 1]
    assert float(row["test_score"]) == 1
    assert "open-sesame" in folder.harness_file(row["selected"]).read_text()
    assert any("/traces/" in file for file in record.proposals[0].files_read)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_traces_marker_reaches_the_full_proposer_alone_and_the_test_split_reaches_none(tmp_path, provider):
    seen = {}
    for optimizer in ["meta-harness", "meta-harness-scores", "meta-harness-summaries"]:

        def reply(body):
            if body["model"] != "writer":
                return f"{patchy(body)}\nTRACE-MARKER"
            if not body.get("tools"):
                return "A summary."
            if body["messages"][-1]["role"] == "user":
                return Say(
                    "", [("shell", {"command": f"grep -rh '' history | sort -u; grep -rsh '' {tmp_path}"})]
                )
            return script(body)

        with ChatServer(reply) as server:
            keys = study(tmp_path, server, provider, optimizers=[optimizer], budget={"evaluations": 2})
            (tmp_path / "seed.py").write_text(
                harness("assert '3' not in text, 'ERROR-' + 'MARKER'\nreturn self.ctx.llm(text)")
            )
            (record,) = run(keys, tmp_path / optimizer).runs()
        assert record.examples_charged == 16
        written = [body for body in server.requests if body["model"] == "writer"]
        assert not any("test-item" in prompt_of(body) for body in written)
        seen[optimizer] = "".join(prompt_of(body) for body in written if body.get("tools"))
    for marker in ("TRACE-MARKER", "ERROR-MARKER", "val-item"):
        assert [name for name, text in seen.items() if marker in text] == ["meta-harness"]
    assert [name for name, text in seen.items() if "A summary." in text] == ["meta-harness-summaries"]


def test_every_choice_is_frozen_before_the_first_test_example(tmp_path, server):
    run(study(tmp_path, server, optimizers=MAIN, seeds=2), tmp_path / "out")
    tested = ["test-item" in prompt_of(body) for body in server.requests]
    assert tested == sorted(tested)
    assert not any("test-item" in prompt_of(body) for body in server.requests if body["model"] == "writer")
    briefings = {body["messages"][0]["content"] for body in server.requests if body["model"] == "writer"}
    assert len(briefings) == 1


def test_truncated_and_malformed_proposals_are_recorded_and_the_search_goes_on(tmp_path):
    bad = [Say(f"```python\n{harness('return text.split()[-1]')}```", stop="length"), "Try harder."]

    def reply(body):
        return bad.pop() if body["model"] == "writer" and bad else script(body)

    with ChatServer(reply) as server:
        (record,) = run(
            study(tmp_path, server, optimizers=["greedy"], budget={"evaluations": 1}), tmp_path / "out"
        ).runs()
    assert [len(proposal.rejected) for proposal in record.proposals] == [1, 1, 0]
    assert (len(record.candidates), record.examples_charged) == (2, 8)
    assert record.candidates[1].cost > 0


def test_a_candidate_that_embeds_search_examples_is_flagged_and_its_gap_shown(tmp_path, server):
    def optimize(search):
        traces = search.evaluate(search.seeds[0]).traces.values()
        known = {text: text.split()[-1] for trace in traces for text in re.findall(r"val-item.*", trace)}
        search.evaluate(harness(f"return {known}.get(text, '?')"))

    (row,) = results(run(study(tmp_path, server, optimizers=[optimize]), tmp_path / "out").path)
    assert (row["leak"].lower(), float(row["gap"])) == ("true", 1)


def test_keys_reach_no_file(tmp_path, server, monkeypatch, cache):
    monkeypatch.setenv("MY_KEY", "sk-made-up-secret")
    keys = study(tmp_path, server, optimizers=["meta-harness"])
    for table in keys["models"].values():
        table["api_key_env"] = "MY_KEY"
    results(run(keys, tmp_path / "out").path)
    assert "sk-made-up-secret" in server.received[0].headers["authorization"]
    files = [file for root in (tmp_path, cache) for file in root.rglob("*") if file.is_file()]
    assert not [file for file in files if b"sk-made-up-secret" in file.read_bytes()]


def test_a_cap_is_refused_when_the_server_reports_no_usage(tmp_path):
    with (
        ChatServer(lambda body: Say(script(body), metered=False)) as server,
        pytest.raises(ReproError, match="no usage"),
    ):
        run(study(tmp_path, server, budget={"usd": 5}), tmp_path / "out")
