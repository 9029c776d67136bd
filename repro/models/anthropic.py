"""Anthropic's messages. They are always streamed, which long replies require."""

from typing import Any

from ..errors import BadRequest
from .answer import Answer, Tokens, counted, parse_arguments, text_of
from .hosted import ErrorReply, Hosted
from .types import Message, Request, Stop

BLOCKS = "anthropic_content"
"""The field of a `Message` that keeps the reply's blocks, since thinking must go back unchanged."""

STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "pause_turn": "end",
    "tool_use": "tools",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Anthropic(Hosted):
    path = "/v1/messages"

    def client(self, sdk: Any, **options: Any) -> Any:
        return sdk.AsyncAnthropic(open_telemetry=False, **options)

    def body(self, request: Request) -> dict[str, Any]:
        system: list[str] = []
        turns: list[dict[str, Any]] = []
        for message in request.messages:
            if message["role"] in ("system", "developer"):
                system.append(text_of(message.get("content")))
            elif blocks := _blocks(message):
                role = "assistant" if message["role"] == "assistant" else "user"
                if not turns or turns[-1]["role"] != role:
                    turns.append({"role": role, "content": []})
                turns[-1]["content"] += blocks
        if not turns:
            raise BadRequest(f"{self.spec.name} needs a user message that is not empty")
        body = {
            "model": self.spec.model_id,
            "max_tokens": request.max_tokens,
            "messages": turns,
            "stream": True,
        }
        body |= self.settings(request)
        if any(system):
            body["system"] = "\n\n".join(system)
        if stop := body.pop("stop", None):
            body["stop_sequences"] = stop
        if effort := body.pop("reasoning_effort", None):
            body["output_config"] = {"effort": effort}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.cache_prompt and "cache_prompt" not in self.spec.omit:
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def assemble(self, events: list[Any]) -> dict[str, Any]:
        if not any(event["type"] == "message_stop" for event in events):
            raise ValueError("the stream ended early")
        reply: dict[str, Any] = {"usage": {}}
        blocks: dict[int, dict[str, Any]] = {}
        for event in events:
            if event["type"] == "message_start":
                reply["usage"] |= event["message"].get("usage") or {}
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta" and (field := DELTAS.get(event["delta"]["type"])):
                block = blocks[event["index"]]
                block[field] = (block.get(field) or "") + event["delta"][field]
            elif event["type"] == "message_delta":
                reply["stop_reason"] = event["delta"]["stop_reason"]
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                # The first event's output count is of the first token only.
                reply["usage"] |= {"output_tokens": None} | counts
        for block in blocks.values():
            if "partial_json" in block:
                block["input"] = parse_arguments(block.pop("partial_json"))
        return reply | {"content": list(blocks.values())}

    def answer(self, reply: dict[str, Any]) -> Answer:
        reason = reply["stop_reason"]
        if reason not in STOPS:
            raise ErrorReply(f"generation ended with {reason!r}")
        blocks = reply["content"] or []
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = [(use["id"], use["name"], parse_arguments(use["input"])) for use in uses]
        for use in uses:
            use["input"] = use["input"] or {}
        null = reason == "end_turn" and not calls and not any(block["type"] == "text" for block in blocks)
        thought = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
        return Answer(
            text=None if null else text_of(blocks),
            stop=STOPS[reason],
            tokens=_tokens(reply.get("usage") or {}),
            calls=calls,
            reasoning="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            keep={BLOCKS: blocks} if thought and calls else None,
        )


def _blocks(message: Message) -> list[dict[str, Any]]:
    """A message's content blocks. The API refuses text that is blank."""
    text = text_of(message.get("content"))
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]
    if kept := message.get(BLOCKS):
        return [block for block in kept if block["type"] != "text" or block["text"].strip()]
    blocks: list[dict[str, Any]] = [{"type": "text", "text": text}] if text.strip() else []
    for call in message.get("tool_calls") or ():
        arguments = parse_arguments(call["function"]["arguments"]) or {}
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}
        )
    return blocks


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool.get("parameters") or {"type": "object"}
    return {"name": tool["name"], "description": tool.get("description", ""), "input_schema": schema}


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    """Anthropic counts the three parts of a prompt apart."""
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    fresh = usage.get("input_tokens")
    return (
        None if fresh is None else counted(fresh + read + written, usage.get("output_tokens"), read, written)
    )
