"""The parent's side of `ctx`: it checks a harness's calls, meters them, makes them and traces them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, TypeAdapter, ValidationError

from ..errors import BadRequest
from ..meter import Account
from ..models.types import Message, Model, Reply, Request
from ..task import Services, Task
from .pipe import Clock, HarnessFault
from .trace import Trace

T = TypeVar("T")

BUILT_IN = ("llm", "llm_many", "llm_tools", "embed")
SERVICE_CALLS = 100  # for each model call that the limits allow

_threads = ThreadPoolExecutor(512, "repro-task")


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *args)


def can_embed() -> bool:
    return find_spec("sentence_transformers") is not None


class _Function(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class _Tool(BaseModel):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    system: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: PositiveInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    stop: list[str] | str | None = None
    reasoning_effort: str | None = None
    cache_prompt: bool = False


_MESSAGES = TypeAdapter(Annotated[list[_Message], Field(min_length=1)])
_TEXTS = TypeAdapter(list[str])


@dataclass(frozen=True)
class Frozen:
    """The frozen model, with the settings that hold where a harness gives none."""

    model: Model
    defaults: Request

    def facts(self, task: Task) -> dict[str, Any]:
        return {
            "instruction": task.instruction,
            "labels": None if task.labels is None else list(task.labels),
            "context_window": self.model.context_window,
            "max_tokens": self.defaults.max_tokens,
        }


@dataclass(kw_only=True)
class Context:
    """Serves one attempt, or one training stream. It is the `Handler` of a pipe."""

    frozen: Frozen
    services: Services
    account: Account
    trace: Trace
    calls: float  # the limits
    tokens: float
    sampled_draw: str  # sets this attempt's sampled calls apart from those of every other
    greedy_draw: str = ""  # the same for calls at temperature 0, which only repeats need
    clock: Clock | None = None  # if given, time in services is taken off it
    sampled: int = 0
    _service_calls: int = 0

    async def __call__(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        self._service_calls += 1
        if self._service_calls > self.calls * SERVICE_CALLS:
            raise HarnessFault(f"it passed its limit of {self.calls * SERVICE_CALLS:,} calls on ctx")
        try:
            if name in BUILT_IN:
                return {"value": await self._bind(name, args, kwargs)}
            return {"value": await self._service(name, args, kwargs)}
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"ctx.{name}: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        except BadRequest as error:
            reason = f"ctx.{name}: {error}"
        self.trace.section("refused", reason)
        return {"refused": reason}

    def _bind(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Awaitable[Any]:
        try:
            return getattr(self, name)(*args, **kwargs)  # type: ignore[no-any-return]
        except TypeError as error:
            raise BadRequest(str(error).partition("() ")[2]) from None

    async def llm(self, prompt: Any = None, *, messages: Any = None, **options: Any) -> str:
        return (await self._complete([messages if prompt is None else prompt], options))[0].text

    async def llm_many(self, prompts: Any, **options: Any) -> list[str]:
        if not isinstance(prompts, list):
            raise BadRequest("it takes a list of prompts")
        return [reply.text for reply in await self._complete(prompts, options)]

    async def llm_tools(self, messages: Any, tools: Any, **options: Any) -> dict[str, Any]:
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise BadRequest("`tools` is a list of dicts with name, description and parameters")
        schemas = [_Tool.model_validate(tool.get("function", tool)).model_dump() for tool in tools]
        (reply,) = await self._complete([messages], options, schemas)
        return {
            "text": reply.text,
            "stop": reply.stop,
            "tool_calls": [vars(call) for call in reply.tool_calls],
            "message": reply.message,
            "input_tokens": reply.usage.input_tokens,
            "output_tokens": reply.usage.output_tokens,
        }

    async def embed(self, texts: Any) -> Any:
        from ..models.embedding import embed

        if not can_embed():
            raise BadRequest("it needs the `dense` extra, which is not installed")
        batch = _TEXTS.validate_python([texts] if isinstance(texts, str) else texts)
        vectors = (await in_thread(embed, batch)).tolist()
        self.trace.section("ctx.embed", f"{len(batch)} texts")
        return vectors[0] if isinstance(texts, str) else vectors

    async def _complete(
        self, prompts: Sequence[Any], options: dict[str, Any], tools: Sequence[dict[str, Any]] = ()
    ) -> list[Reply]:
        chosen = _Options.model_validate(options)
        if self.account.spent.calls + len(prompts) > self.calls:  # a refused prompt is no call
            raise HarnessFault(f"it passed its limit of {self.calls:,} model calls")
        requests = [self._request(_messages(prompt, chosen.system), chosen, tools) for prompt in prompts]
        try:
            replies = await self.account.call(self.frozen.model, requests)
        except BadRequest:
            for request in requests:
                self.trace.request(request)
            raise
        for request, reply in zip(requests, replies, strict=True):
            self.trace.request(request)
            self.trace.reply(request, reply)
        if self.account.spent.tokens > self.tokens:
            raise HarnessFault(f"it passed its limit of {self.tokens:,} tokens")
        return replies

    def _request(
        self, messages: list[Message], options: _Options, tools: Sequence[dict[str, Any]]
    ) -> Request:
        defaults = self.frozen.defaults
        temperature = defaults.temperature if options.temperature is None else options.temperature
        self.sampled += temperature != 0
        return replace(
            defaults,
            messages=messages,
            tools=tools,
            temperature=temperature,
            max_tokens=options.max_tokens or defaults.max_tokens,
            top_p=options.top_p,
            stop=[options.stop] if isinstance(options.stop, str) else options.stop or (),
            reasoning_effort=options.reasoning_effort or defaults.reasoning_effort,
            cache_prompt=options.cache_prompt,
            draw=self.greedy_draw if temperature == 0 else f"{self.sampled_draw}/{self.sampled}",
        )

    async def _service(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name not in self.services:
            raise BadRequest("it is not available here")
        start = time.monotonic()
        try:
            async with asyncio.timeout(self.clock.left if self.clock else None) as deadline:
                result = await in_thread(partial(self.services[name], *args, **kwargs))
        except (TypeError, ValueError) as error:  # arguments that the function cannot take
            raise BadRequest(str(error)) from None
        except TimeoutError:
            if not (self.clock and deadline.expired()):
                raise
            self.trace.service(name, args, kwargs, "(no result in time)")
            raise HarnessFault(f"it passed the task's time limit of {self.clock.limit:g} s") from None
        if self.clock:
            self.clock.left -= time.monotonic() - start
        self.trace.service(name, args, kwargs, result)
        return result


def _messages(prompt: Any, system: str | None) -> list[Message]:
    messages: list[Message] = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    _MESSAGES.validate_python(messages)
    if any(message["role"] == "tool" and not message.get("tool_call_id") for message in messages):
        raise BadRequest("a tool message needs `tool_call_id`")
    if any(message["role"] != "assistant" and message.get("content") is None for message in messages):
        raise BadRequest("a message needs `content`")
    return [{"role": "system", "content": system}, *messages] if system else messages
