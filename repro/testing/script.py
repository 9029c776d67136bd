"""What a `ChatServer` can be told to say, and how each provider would put it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..models.answer import text_of, wire_call
from ..models.types import Stop

Body = dict[str, Any]


@dataclass(frozen=True)
class Say:
    """A well-formed reply. A tool call's arguments are a dict, or a string to be sent as it is."""

    text: str | None = ""  # None: null content
    tool_calls: Sequence[tuple[str, Any]] = ()
    stop: Stop | None = None  # by default "tools" if there are any, and otherwise "end"
    reasoning: str = ""
    metered: bool = True  # False: no token counts
    cached_tokens: int = 0  # how much of the prompt the provider read from its own cache


@dataclass(frozen=True)
class Fault:
    """A failure: an HTTP status with a message and headers, or one of these.

    `null`: null content. `cut`: JSON that stops half way. `html`: a web page with status 200.
    `error`: an error with status 200. `early`: a stream or body that ends early. `drop`: no reply at all.
    """

    kind: int | Literal["null", "cut", "html", "error", "early", "drop"]
    message: str = "something went wrong"
    headers: Mapping[str, str] = field(default_factory=dict)


def prompt_of(body: Body) -> str:
    """The text of all the request's messages, system prompt and tool results included."""
    return "\n".join(text_of(message.get("content")) for message in body["messages"])


def from_anthropic(body: Body) -> Body:
    """A request for messages in the layout of chat completions, so that one script serves both."""
    messages: list[Body] = [{"role": "system", "content": body["system"]}] if "system" in body else []
    for turn in body["messages"]:
        content = turn["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        messages += [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text_of(block["content"])}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        message = {"role": turn["role"], "content": text_of(blocks)}
        if calls := [wire_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]:
            message["tool_calls"] = calls
        if calls or message["content"]:
            messages.append(message)
    plain = {name: value for name, value in body.items() if name != "system"} | {"messages": messages}
    if "tools" in body:
        plain["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": t["name"],
                    "description": t["description"],
                    "parameters": t["input_schema"],
                },
            }
            for t in body["tools"]
        ]
    return plain


def _calls(say: Say, body: Body) -> Iterator[tuple[str, str, str]]:
    for n, (name, arguments) in enumerate(say.tool_calls):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"call_{len(body['messages'])}_{n}", name, written


def _stop(say: Say) -> Stop:
    return say.stop or ("tools" if say.tool_calls else "end")


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def completion(say: Say, body: Body, prompt: int, output: int) -> Body:
    message: Body = {"role": "assistant", "content": say.text}
    if say.reasoning:
        message["reasoning_content"] = say.reasoning
    if say.tool_calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}
            for call_id, name, written in _calls(say, body)
        ]
    finish = {"end": "stop", "length": "length", "tools": "tool_calls", "refusal": "content_filter"}[
        _stop(say)
    ]
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
    }
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage if say.metered else None,
    }


def completion_chunks(whole: Body) -> Iterator[Body]:
    def chunk(delta: Body, finish: str | None = None) -> Body:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return whole | {"object": "chat.completion.chunk", "choices": choices, "usage": None}

    choice = whole["choices"][0]
    yield chunk({"role": "assistant"})
    for name in ("reasoning_content", "content"):
        if choice["message"].get(name) is not None:
            yield from (chunk({name: half}) for half in _halves(choice["message"][name]))
    for n, call in enumerate(choice["message"].get("tool_calls", ())):
        first, rest = _halves(call["function"]["arguments"])
        yield chunk(
            {"tool_calls": [call | {"index": n, "function": call["function"] | {"arguments": first}}]}
        )
        yield chunk({"tool_calls": [{"index": n, "function": {"arguments": rest}}]})
    yield chunk({}, choice["finish_reason"])
    if whole["usage"]:
        yield chunk({}) | {"choices": [], "usage": whole["usage"]}


def message_events(say: Say, body: Body, prompt: int, output: int) -> Iterator[Body]:
    blocks: list[tuple[Body, list[Body]]] = []
    if say.reasoning:
        thinking = [{"type": "thinking_delta", "thinking": half} for half in _halves(say.reasoning)]
        signature = {"type": "signature_delta", "signature": "signed"}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*thinking, signature]))
    if say.text is not None:
        deltas = [{"type": "text_delta", "text": half} for half in _halves(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, written in _calls(say, body):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(written)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    usage = {
        "input_tokens": prompt - say.cached_tokens,
        "cache_read_input_tokens": say.cached_tokens,
        "cache_creation_input_tokens": None,
        "output_tokens": 1,
    }
    start = {"id": "msg_0", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": start | {"usage": usage if say.metered else None}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = {"end": "end_turn", "length": "max_tokens", "tools": "tool_use", "refusal": "refusal"}[
        _stop(say)
    ]
    counts = {"output_tokens": output} if say.metered else None
    yield {"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": None}, "usage": counts}
    yield {"type": "message_stop"}
