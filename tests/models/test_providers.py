"""What goes over the wire and how it is read."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repro.errors import BadRequest
from repro.models.anthropic import Anthropic
from repro.models.openai import OpenAI
from repro.models.spec import ModelSpec
from repro.models.types import ToolCall, Usage
from repro.testing import Say, prompt_of

from .calls import PRICE, TOOL, ask, in_turn, request


def test_usage_is_the_servers_count_at_list_price(serve, connect):
    server = serve(lambda body: Say("a" * 39, cached_tokens=60))
    reply = ask(connect(server, price=PRICE), "q" * 399)
    assert (reply.text, reply.stop) == ("a" * 39, "end")
    assert (server.input_tokens, server.output_tokens) == (100, 10)
    assert reply.usage == reply.billed == Usage(1, 100, 10, (40 * 2 + 60 * 0.5 + 10 * 10) / 1e6)


def test_unknown_cost_is_never_zero(serve, connect):
    server = serve(in_turn("fine", Say("fine", metered=False)))
    assert ask(connect(server)).usage.usd is None
    assert ask(connect(server, price=PRICE), "other").usage == Usage(calls=1, usd=None, unmetered=1)


@pytest.mark.parametrize("say", [Say(""), Say(None, stop="length"), Say(None, stop="refusal")])
def test_an_empty_answer_with_a_reason_is_an_answer(serve, connect, say):
    server = serve(lambda body: say)
    reply = ask(connect(server))
    assert (reply.text, reply.stop, reply.usage.null_replies) == ("", say.stop or "end", 0)
    assert len(server.requests) == 1


def test_a_tool_loop_sends_back_calls_results_and_thoughts(serve, connect):
    calls = [("shell", {"command": "ls é"}), ("shell", '{"command": '), ("shell", "")]
    server = serve(in_turn(Say(None, calls, reasoning="let me look"), "done"))
    model = connect(server)
    first = ask(model, tools=[TOOL])
    assert (first.stop, first.reasoning) == ("tools", "let me look")
    assert [call.arguments for call in first.tool_calls] == [{"command": "ls é"}, None, {}]
    results = [{"role": "tool", "tool_call_id": call.id, "content": "out"} for call in first.tool_calls]
    assert ask(model, messages=[*request().messages, first.message, *results], tools=[TOOL]).text == "done"
    seen = server.requests[1]
    assert seen["tools"] == [{"type": "function", "function": TOOL}]
    assert seen["messages"][2:] == results
    assert [call["id"] for call in seen["messages"][1]["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert "let me look" in json.dumps(server.received[1].body)


def test_a_tool_call_that_was_cut_off_says_so(serve, connect):
    reply = ask(connect(serve(lambda body: Say("", [("shell", '{"comm')], stop="length"))), tools=[TOOL])
    assert (reply.stop, list(reply.tool_calls)) == ("length", [ToolCall("call_1_0", "shell", None)])


def test_openai_is_sent_only_what_is_set(serve, opened):
    server = serve(lambda body: "fine")
    ask(opened(server.spec()))
    fields = {"omit": ["stop"], "max_tokens_field": "max_completion_tokens", "extra_body": {"seed": 1}}
    ask(opened(server.spec(id="real", **fields)), temperature=0, stop=["\n"], reasoning_effort="low")
    plain, full = ({k: v for k, v in body.items() if k != "messages"} for body in server.requests)
    assert plain == {"model": "scripted", "max_tokens": 16}
    expected = {"max_completion_tokens": 16, "temperature": 0, "reasoning_effort": "low", "seed": 1}
    assert full == {"model": "real", **expected}


def test_openai_itself_gets_the_new_name_for_max_tokens(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert OpenAI(ModelSpec(name="openai/gpt-6-luna")).body(request())["max_completion_tokens"] == 16


def test_anthropic_is_sent_its_own_layout(serve, opened):
    server = serve(lambda body: "fine")
    turns = [("system", "be brief"), ("user", "a"), ("assistant", " "), ("user", "b")]
    messages = [{"role": role, "content": text} for role, text in turns]
    options = {"temperature": 0, "stop": ["END"], "reasoning_effort": "high", "cache_prompt": True}
    spec = server.spec("anthropic", extra_body={"output_config": {"format": None}})
    ask(opened(spec), messages=messages, max_tokens=64_000, **options)
    assert server.received[0].body == {
        "model": "scripted",
        "max_tokens": 64_000,
        "stream": True,
        "system": "be brief",
        "messages": [{"role": "user", "content": [{"type": "text", "text": text} for text in "ab"]}],
        "temperature": 0,
        "stop_sequences": ["END"],
        "output_config": {"effort": "high", "format": None},
        "cache_control": {"type": "ephemeral"},
    }


def test_later_requests_carry_the_headers_that_the_sdk_chose(serve, connect):
    server = serve(lambda body: "fine")
    model = connect(server)
    ask(model, "a")
    ask(model, "b")
    first, second = (received.headers for received in server.received)
    assert second == {name: value for name, value in first.items() if not name.startswith("x-stainless-")}


def test_the_sdks_own_parsers_accept_the_scripted_server(serve):
    import anthropic
    import openai

    server = serve(lambda body: Say("text", [("shell", {"a": 1})], reasoning="hm"))
    body = {"model": "m", "max_tokens": 99, "messages": list(request().messages)}
    with openai.OpenAI(api_key="made-up", base_url=server.url, _strict_response_validation=True) as client:
        choice = client.chat.completions.create(**body).choices[0]
    assert (choice.message.content, choice.message.tool_calls[0].function.arguments) == ("text", '{"a": 1}')
    with (
        anthropic.Anthropic(api_key="made-up", base_url=server.url.removesuffix("/v1")) as client,
        client.messages.stream(**body) as stream,
    ):
        thinking, text, use = stream.get_final_message().content
    assert (thinking.signature, text.text, use.input) == ("signed", "text", {"a": 1})


def test_tokens_that_servers_count_apart_are_added():
    fields = {"base_url": "http://127.0.0.1:1", "context_window": 99}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    reply = {"choices": [{"message": {"content": "x"}}], "usage": usage}
    assert OpenAI(ModelSpec(name="openai/m", **fields)).answer(reply).tokens == (10, 40, 0, 0)
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 30}
    reply = {
        "stop_reason": "max_tokens",
        "content": [],
        "usage": usage | {"cache_creation_input_tokens": 400},
    }
    assert Anthropic(ModelSpec(name="anthropic/m", **fields)).answer(reply).tokens == (431, 2, 30, 400)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(texts=st.lists(st.text(st.characters(), max_size=300), min_size=1, max_size=4))
def test_any_text_comes_back_whole_and_under_the_ceiling(serve, connect, stack, texts):
    if not hasattr(stack, "model"):
        stack.model = connect(serve(lambda body: prompt_of(body) + "\ud800\u2028"), price=PRICE)
    text = "x" + "".join(texts) + "\udfff"
    reply, ceiling = ask(stack.model, text), stack.model.ceiling(request(text))
    assert reply.text == text.encode(errors="replace").decode() + "\ud800\u2028"
    assert len(text.encode(errors="replace")) < ceiling.input_tokens
    assert reply.usage.output_tokens <= ceiling.output_tokens
    assert reply.usage.usd <= ceiling.usd


@pytest.mark.parametrize(
    "fields",
    [
        {"max_tokens": 0},
        {"temperature": float("nan")},
        {"top_p": 0},
        {"stop": [""]},
        {"reasoning_effort": "plenty"},
        {"messages": []},
        {"messages": [{"role": "robot", "content": "x"}]},
        {"messages": [{"role": "user", "content": 3}]},
        {"messages": [{"role": "tool", "content": "x"}]},
        {"messages": ["text"]},
        {"tools": [{}]},
    ],
)
def test_a_malformed_request_is_the_callers_fault_and_is_not_sent(serve, opened, fields):
    server = serve(lambda body: "fine")
    with pytest.raises(BadRequest):
        ask(opened(server.spec()), **fields)
    assert server.requests == []
