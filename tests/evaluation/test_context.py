"""What a harness can ask for, what that costs, and what the trace shows."""

import itertools
from dataclasses import replace

import pytest

import repro
from repro import sandbox
from repro.api import Evaluation, open_task
from repro.testing import ChatServer, Say, prompt_of
from tests.world import harness, truth


def test_cost_counts_every_call_and_learning_too(evaluate, server):
    source = harness(
        "self.ctx.llm('x' * 30000 + text)\nreturn self.ctx.llm(text)", learn="self.predict(text)"
    )
    result = evaluate(source)
    assert result.usage.calls == server.calls == 2 * (6 + 8)
    assert (result.usage.input_tokens, result.usage.output_tokens) == (
        server.input_tokens,
        server.output_tokens,
    )
    assert result.cost == pytest.approx(result.usage.tokens / 8)
    assert evaluate(source).usage == result.usage
    assert server.calls == 28


def test_unknown_cost_is_not_zero(task):
    with ChatServer(lambda body: Say(truth(body), metered=False)) as server:
        result = repro.evaluate(harness(), task, server.spec(price={"input": 1, "output": 2}))
    assert (result.score, result.cost, result.usage.usd) == (1, None, None)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "samples",
    ["[self.ctx.llm(text, temperature=1) for _ in range(5)]", "self.ctx.llm_many([text] * 5, temperature=1)"],
)
def test_five_samples_make_five_requests_and_a_rerun_makes_none(task, provider, samples):
    source, numbers = harness(f"return ' '.join({samples})"), itertools.count()
    with ChatServer(lambda body: str(next(numbers))) as server:
        first = repro.evaluate(source, task, server.spec(provider))
        assert (
            len({word for answer in first.answers.values() for word in answer.split()}) == server.calls == 40
        )
        assert repro.evaluate(source, task, server.spec(provider)).answers == first.answers
        assert server.calls == 40
        repro.evaluate(source, task, server.spec(provider), seed=1)
        assert server.calls == 80


def test_repeats_of_the_test_split_are_separate_requests(task, server):
    repeated = open_task(task)
    repeated.samples = 5
    assert repro.evaluate(harness(), repeated, server.spec(), split="test").usage.calls == server.calls == 30


def test_the_trace_has_every_prompt_and_reply_in_full(evaluate):
    source = harness(
        "chat = [{'role': 'user', 'content': 'long ' * 5000 + text}]\n"
        "chat += [{'role': 'assistant', 'content': self.ctx.llm(chat, system='Be brief.')}]\n"
        "print('thinking', object())\n"
        "return self.ctx.llm([*chat, {'role': 'user', 'content': 'Sure?'}], system='Be brief.')"
    )
    trace = next(iter(evaluate(source).traces.values()))
    assert trace.count("long " * 5000) == trace.count("Be brief.") == 1
    assert "call 2: prompt, after call 1 and its reply ===\n[user]\nSure?" in trace
    assert "thinking <object object at 0x...>" in trace
    assert trace.endswith("score: 1\n")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_tool_loop(task, provider):
    def reply(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else Say("", [("paint", {"colour": truth(body)})])

    source = harness(
        "chat, tools = [{'role': 'user', 'content': text}], [{'name': 'paint'}]\n"
        "reply = self.ctx.llm_tools(chat, tools)\n"
        "(call,) = reply.tool_calls\n"
        "result = {'role': 'tool', 'tool_call_id': call.id, 'content': call.arguments['colour']}\n"
        "chat += [reply.message, result]\n"
        "return self.ctx.llm_tools(chat, tools).text"
    )
    with ChatServer(reply) as server:
        assert repro.evaluate(source, task, server.spec(provider)).score == 1


@pytest.mark.parametrize(
    "call",
    [
        "llm(5)",
        "llm([])",
        "llm([{'role': 'king', 'content': 'x'}])",
        "llm(text, heat=1)",
        "llm(text, 1, 2)",
        "llm(text, temperature=float('nan'))",
        "llm_many(text)",
        "llm_tools(text, [3])",
        "llm([{'role': 'user'}])",
    ],
)
def test_a_bad_call_is_a_value_error_in_the_harness(evaluate, server, call):
    result = evaluate(harness(f"try: self.ctx.{call}\nexcept ValueError as error: return str(error)"))
    assert all(answer.startswith("ctx.llm") for answer in result.answers.values())
    assert not server.requests


def test_randomness_and_hashing_are_the_same_in_every_process(evaluate):
    source = harness(
        "return str((random.random(), numpy.random.rand(), hash(text)))", top="import random, numpy"
    )
    answers = evaluate(source).answers
    assert evaluate(source, concurrency=1).answers == answers
    assert len({answer.split(",")[0] for answer in answers.values()}) == 8


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("class Harness(:\n", "SyntaxError on line 1"),
        ("class Harnes: pass\n", "no class `Harness`; it has `Harnes`"),
        (harness().replace("def predict", "def predcit"), "no method `predict`; it has `learn`, `predcit`"),
        (harness(top="import pandas"), "No module named 'pandas'"),
        (harness(top="import repro"), "No module named 'repro'"),
        (harness(learn="1 / 0"), "ZeroDivisionError"),
        (harness("return misspelt(self.ctx.llm(text))"), "NameError"),
        (harness("self.ctx.llm(text)"), "must return a string"),
    ],
)
def test_the_interface_check_comes_before_any_call(evaluate, server, source, fault):
    with pytest.raises(repro.ReproError, match=fault) as error:
        evaluate(source)
    assert "\n" not in str(error.value)
    assert not server.requests


def test_the_check_does_not_blame_a_harness_for_the_stand_ins_reply(task):
    with ChatServer(lambda body: f'{{"label": "{truth(body)}"}}') as server:
        source = harness("return json.loads(self.ctx.llm(text))['label']", top="import json")
        assert repro.evaluate(source, task, server.spec()).score == 1


def test_a_subclass_is_what_runs(evaluate):
    source = harness("return 'parent'").replace("class Harness", "class Base")
    source += "class Harness(Base):\n    def predict(self, text): return 'child'\n"
    assert set(evaluate(source).answers.values()) == {"child"}


def test_online_scoring_predicts_before_each_label_is_revealed(task, server, tmp_path):
    source = harness(
        "label = text.split()[-1]\nreturn label if label in self.seen else '?'",
        learn="self.seen.append(label)",
    )
    loaded = open_task(task)
    whole, curve = Evaluation(source, loaded, server.spec(), "search", None, {}, 0).run(tmp_path, online=True)
    labels = [example.target for example in loaded.train]
    assert curve == [float(label in labels[:index]) for index, label in enumerate(labels)]
    assert (sum(curve), whole.result.score) == (3, 1)


def test_without_a_sandbox_only_shipped_harnesses_and_their_variants_run(evaluate, task, monkeypatch):
    monkeypatch.setattr(sandbox, "backend", lambda: "none")
    shipped = open_task(task).domain.harnesses["retrieval"].read_text()
    assert evaluate(shipped.replace("5] = 1", "5] = 3")).score == 1
    for other in (harness(), shipped.replace("5] = 1", "5] = print()")):
        with pytest.raises(repro.ReproError, match="REPRO_SANDBOX=off"):
            evaluate(other)


def test_a_loaded_harness_answers_as_it_did_when_scored(task, server, evaluate):
    scored = evaluate("retrieval")
    calls = server.calls
    with repro.load_harness("retrieval", server.spec(), task=task) as loaded:
        assert [loaded.predict(example.input) for example in open_task(task).search] == list(
            scored.answers.values()
        )
        assert loaded.usage == scored.usage
    assert server.calls == calls
    with repro.load_harness("retrieval", server.spec(), instruction="Name the colour.") as own:
        own.learn("the door is painted red", "red")
        assert own.predict("the gate is painted blue") == "blue"
        own.learn("the gate is painted green", "green")
        own.predict("this gate is painted blue")
    assert "Name the colour." in prompt_of(server.requests[-1])
    assert "the gate is painted green" in prompt_of(server.requests[-1])


def test_a_loaded_harness_has_the_limit_on_calls_for_each_input(server):
    with repro.load_harness("zero-shot", server.spec()) as loaded:
        assert {loaded.predict(f"{n} is painted red") for n in range(70)} == {"red"}
        assert loaded.usage.calls == 70


def test_a_loaded_harness_has_the_limit_on_tokens_for_each_input(server, task, tmp_path):
    home = open_task(task)
    home.domain = replace(home.domain, limits=repro.Limits(tokens=1000))
    (tmp_path / "twice.py").write_text(harness("self.ctx.llm(text)\nreturn self.ctx.llm(text)"))
    with repro.load_harness(tmp_path / "twice.py", server.spec(max_tokens=5), task=home) as loaded:
        assert loaded.predict("it is painted red") == "red"
        with pytest.raises(repro.ReproError, match="tokens"):
            loaded.predict("x " * 5000 + "is painted red")
