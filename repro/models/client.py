"""Puts any back end behind the cache, the retry policy and the meter."""

import asyncio
import json
import logging
from dataclasses import dataclass
from typing import Protocol

from ..errors import BadRequest, ReproError
from ..storage import digest
from . import prices
from .answer import Answer, text_of
from .cache import Cache, Entry
from .retry import backoff, default_deadline, persist
from .spec import ModelSpec, Price
from .types import Reply, Request, Usage

NULL_TRIES = 5
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
ROLES = ("system", "developer", "user", "assistant", "tool")

# A token is at least a byte. These allow for what a chat template adds to the bytes that we send.
TOKENS_FOR_TEMPLATE = 256
TOKENS_FOR_MESSAGE = 8
TOKENS_FOR_TOOLS = 1024


class Backend(Protocol):
    identity: str
    context_window: int
    concurrency: int

    async def send(self, request: Request) -> Answer:
        """Makes one try. Raises `BadRequest`, `ReproError` or `WorldFault`."""

    async def close(self) -> None: ...


@dataclass
class _Flight:
    """A request on its way, and those who wait for it."""

    task: asyncio.Task[tuple[Entry, Usage]]
    waiters: int = 0
    paid: bool = False


class CachedModel:
    """The `Model` that `open_model` returns."""

    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        if (spec.max_tokens or 0) >= backend.context_window:
            raise ReproError(
                f"{spec.name}: max_tokens leaves no room for a prompt in a context window of "
                f"{backend.context_window}; lower it, or set context_window"
            )
        self.name = spec.name
        self.identity = backend.identity
        self.context_window = backend.context_window
        self.concurrency = backend.concurrency
        self._backend = backend
        self._spec = spec
        self._retry_seconds = default_deadline() if spec.retry_seconds is None else spec.retry_seconds
        self._price = prices.resolve(spec)
        self._cache = Cache()
        self._flights: dict[str, _Flight] = {}
        self._still_null: set[str] = set()
        self._warned = False

    async def complete(self, request: Request) -> Reply:
        _validate(request, self._spec)
        key = digest([self.identity, vars(request)])
        entry, billed = self._cache.get(key), Usage()
        if entry is None or (entry.provisional and key not in self._still_null):
            entry, billed = await self._join(key, request)
        return Answer.loads(entry.value).reply(self._price, billed)

    def ceiling(self, request: Request) -> Usage:
        return ceiling(request, self._price)

    async def close(self) -> None:
        tasks = [flight.task for flight in self._flights.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._backend.close()
        self._cache.close()

    async def _join(self, key: str, request: Request) -> tuple[Entry, Usage]:
        """Sends equal requests once. One waiter gets the bill, and the last to leave ends the call."""
        if key not in self._flights:
            self._flights[key] = _Flight(asyncio.create_task(self._fetch(key, request)))
        flight = self._flights[key]
        flight.waiters += 1
        try:
            entry, billed = await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                del self._flights[key]
                flight.task.cancel()
        paid, flight.paid = flight.paid, True
        return entry, Usage() if paid else billed

    async def _fetch(self, key: str, request: Request) -> tuple[Entry, Usage]:
        """Null content that lasts is stored as provisional, and each newly opened model asks again.

        While it lasts, all get the stored token counts, so that cold and warm runs agree. The first
        real answer replaces it.
        """
        billed = Usage()
        for tries in range(1, NULL_TRIES + 1):
            answer = await persist(lambda: self._backend.send(request), self._retry_seconds)
            billed += answer.usage(self._price)
            if answer.text is not None or tries == NULL_TRIES:
                break
            await asyncio.sleep(backoff(tries))
        if answer.tokens and answer.tokens[1] > request.max_tokens and not self._warned:
            self._warned = True
            logging.getLogger("repro").warning(
                f"{self.name} wrote {answer.tokens[1]} tokens against a limit of {request.max_tokens}, so "
                "caps on spending may be passed; check the model's max_tokens_field"
            )
        entry = self._cache.put(key, Entry(answer.dumps(), provisional=answer.text is None))
        if entry.provisional:
            self._still_null.add(key)
        return entry, billed


def ceiling(request: Request, price: Price | None) -> Usage:
    """The most that the request can use: no token is shorter than a byte."""
    sent = json.dumps([request.messages, request.tools], ensure_ascii=False).encode(errors="replace")
    prompt = len(sent) + TOKENS_FOR_TEMPLATE + TOKENS_FOR_MESSAGE * len(request.messages)
    if request.tools:
        prompt += TOKENS_FOR_TOOLS
    usd = price.most(prompt, request.max_tokens) if price else None
    return Usage(1, prompt, request.max_tokens, usd)


def _validate(request: Request, spec: ModelSpec) -> None:
    """Refuses what no model accepts, so that a caller's slip is never taken for a fault of the server."""
    if request.max_tokens < 1:
        raise BadRequest("max_tokens must be at least 1")
    if request.temperature is not None and not 0 <= request.temperature <= 2:
        raise BadRequest("temperature must be from 0 to 2")
    if request.top_p is not None and not 0 < request.top_p <= 1:
        raise BadRequest("top_p must be above 0 and at most 1")
    if request.reasoning_effort not in (None, spec.reasoning_effort, *EFFORTS):
        raise BadRequest(f"reasoning_effort must be one of {', '.join(EFFORTS)}")
    if not all(isinstance(stop, str) and stop for stop in request.stop):
        raise BadRequest("each stop must be a string that is not empty")
    if not request.messages:
        raise BadRequest("there are no messages")
    try:
        for message in request.messages:
            if message["role"] not in ROLES:
                raise BadRequest(f"a message's role must be one of {', '.join(ROLES)}")
            text_of(message.get("content"))
            if message["role"] == "tool":
                message["tool_call_id"]
            for call in message.get("tool_calls") or ():
                call["id"], call["function"]["name"], call["function"]["arguments"]
        for tool in request.tools:
            tool["name"]
    except (KeyError, TypeError) as error:
        raise BadRequest(f"a message or a tool is malformed: {error!r}") from None
