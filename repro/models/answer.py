"""What a back end hands to the cache: a reply with its token counts and no price."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .spec import Price
from .types import Message, Reply, Stop, ToolCall, Usage

Call = tuple[str, str, dict[str, Any] | None]
"""The fields of a `ToolCall`."""
Tokens = tuple[int, int, int, int]
"""The whole prompt, the output, and the parts of the prompt read from and written to the provider's cache."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str | None  # None: null content, with nothing to account for it
    stop: Stop
    tokens: Tokens | None  # None: the server gave no counts
    calls: Sequence[Call] = ()
    reasoning: str = ""
    keep: Message | None = None  # what the provider needs back in the next request

    def dumps(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def loads(cls, stored: str) -> "Answer":
        return cls(**json.loads(stored))

    def usage(self, price: Price | None) -> Usage:
        null = int(self.text is None)
        if self.tokens is None:
            return Usage(calls=1, usd=None, unmetered=1, null_replies=null)
        usd = price.usd(*self.tokens) if price else None
        return Usage(1, self.tokens[0], self.tokens[1], usd, null_replies=null)

    def reply(self, price: Price | None, billed: Usage) -> Reply:
        message: Message = {"role": "assistant", "content": self.text or ""}
        if self.calls:
            message["tool_calls"] = [wire_call(*call) for call in self.calls]
        return Reply(
            text=self.text or "",
            stop=self.stop,
            usage=self.usage(price),
            message=message | (self.keep or {}),
            tool_calls=tuple(ToolCall(*call) for call in self.calls),
            reasoning=self.reasoning,
            billed=billed,
        )


def wire_call(call_id: str, name: str, arguments: dict[str, Any] | None) -> dict[str, Any]:
    """A tool call in OpenAI's layout. Broken arguments go back as none, since servers refuse them."""
    function = {"name": name, "arguments": json.dumps(arguments or {}, ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def parse_arguments(written: object) -> dict[str, Any] | None:
    """A tool call's arguments, or None if the model wrote something other than a JSON object."""
    try:
        arguments = json.loads(written or "{}") if isinstance(written, str) else written
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string, null or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    if content is None or isinstance(content, str):
        return content or ""
    raise TypeError("content is not text")


def counted(prompt: object, output: object, read: object, written: object) -> Tokens | None:
    """A server's counts, or None unless they can be true. No prompt is empty, so zero means uncounted."""
    counts = [n for n in (prompt, output, read or 0, written or 0) if isinstance(n, int) and n >= 0]
    if len(counts) < 4 or not counts[0] or counts[2] + counts[3] > counts[0]:
        return None
    return counts[0], counts[1], counts[2], counts[3]
