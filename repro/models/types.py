"""What goes to a model and what comes back, the same for every provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Stop = Literal["end", "length", "tools", "refusal"]
Message = dict[str, Any]
"""A chat message in OpenAI's layout: `role`, `content`, and `tool_calls` or `tool_call_id`."""


@dataclass(frozen=True)
class Usage:
    """What some calls cost at list price, whether or not the cache answered them."""

    calls: int = 0
    input_tokens: int = 0  # the whole prompt, including what the provider read from its own cache
    output_tokens: int = 0  # including reasoning
    usd: float | None = 0.0  # None: the price is unknown
    unmetered: int = 0  # calls that reported no token counts; if there are any, the totals are unknown
    null_replies: int = 0  # calls whose content stayed null, and which count as an empty answer
    cut_replies: int = 0  # calls that ran into `max_tokens`

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.usd is None or other.usd is None else round(self.usd + other.usd, 12),
            self.unmetered + other.unmetered,
            self.null_replies + other.null_replies,
            self.cut_replies + other.cut_replies,
        )


@dataclass(frozen=True, kw_only=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int
    temperature: float | None = None  # None: the provider's default, which samples
    top_p: float | None = None
    stop: Sequence[str] = ()
    reasoning_effort: str | None = None
    tools: Sequence[dict[str, Any]] = ()  # each has `name`, `description` and `parameters` (a JSON schema)
    draw: str = ""  # part of the cache key: requests that differ only here are independent samples
    cache_prompt: bool = False  # ask the provider to cache the prefix, as a tool loop should


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | None  # None: the model wrote something other than a JSON object


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    stop: Stop
    usage: Usage
    message: Message  # to append to the conversation; it keeps whatever the provider needs back
    tool_calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    billed: Usage = Usage()  # what this call really cost: nothing on a cache hit, more if replies were null


class Model(Protocol):
    """A frozen model behind the cache, the retry policy and its endpoint's limit. Used on `repro.loop`."""

    name: str
    identity: str  # a hash of whatever decides its replies
    context_window: int
    concurrency: int  # how many requests at once are useful

    async def complete(self, request: Request) -> Reply:
        """Raises `BadRequest` (the caller's fault), `ReproError` (a bad key, an unknown model, spent
        credit) or, once the retry deadline has passed, `WorldFault`."""

    def ceiling(self, request: Request) -> Usage:
        """The most that `complete` can charge for this request. It makes no call."""

    async def close(self) -> None: ...
