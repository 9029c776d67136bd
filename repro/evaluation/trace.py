"""The plain-text record of one attempt, for `grep` and for proposers. It has no times or paths."""

import json
from collections.abc import Sequence
from typing import Any

from ..models.types import Message, Reply, Request
from ..text import shorten, without_addresses

OUTPUT_SHOWN = 20_000


class Trace:
    def __init__(self, section_limit: int | None = None) -> None:
        self._parts: list[str] = []
        self._limit = section_limit
        self._calls = 0
        self._conversation: Sequence[Message] = ()  # the last call's messages and its reply
        self._tools: Sequence[dict[str, Any]] = ()

    def section(self, title: str, text: str) -> None:
        self._parts.append(f"=== {title} ===\n{shorten(text, self._limit) if self._limit else text}\n")

    def request(self, request: Request) -> None:
        """A call that carries on the conversation of the last shows only what it adds."""
        self._calls += 1
        known = len(self._conversation)
        continues = known > 0 and _gist(request.messages[:known]) == _gist(self._conversation)
        lines = [
            f"[{message['role']}]\n{_content(message)}" for message in request.messages[known * continues :]
        ]
        if request.tools and request.tools != self._tools:
            lines.insert(0, f"[tools]\n{_json(request.tools)}")
        title = f"call {self._calls}: prompt" + f", after call {self._calls - 1} and its reply" * continues
        self.section(title, "\n".join(lines))
        self._conversation, self._tools = (), request.tools

    def reply(self, request: Request, reply: Reply) -> None:
        if reply.reasoning:
            self.section(f"call {self._calls}: reasoning", reply.reasoning)
        usage = reply.usage
        tokens = (
            "tokens unknown"
            if usage.unmetered
            else f"{usage.input_tokens} tokens in, {usage.output_tokens} out"
        )
        message = {**reply.message, "content": reply.text}
        self.section(f"call {self._calls}: reply ({tokens}, stop: {reply.stop})", _content(message))
        self._conversation = [*request.messages, message]

    def service(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        arguments = [*map(_json, args), *(f"{key}={_json(value)}" for key, value in kwargs.items())]
        self.section(f"ctx.{name}", f"({', '.join(arguments)})\n{_readable(result)}")

    def printed(self, output: str) -> None:
        if output:
            self.section("printed", without_addresses(shorten(output, OUTPUT_SHOWN)))

    def text(self) -> str:
        return "".join(self._parts)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _gist(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(message["role"], _content(message)) for message in messages]


def _content(message: Message) -> str:
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    lines = [f"[tool call] {call['name']} {call['arguments']}" for call in calls]
    return "\n".join(filter(None, [message.get("content"), *lines]))


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_readable(item)}" for key, item in value.items())
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return "\n".join(f"[{number}]\n{_readable(item)}" for number, item in enumerate(value, 1))
    return value if isinstance(value, str) else _json(value)
