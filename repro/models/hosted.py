"""What the two hosted back ends share: the endpoint, its limit, and the sorting of failures."""

import asyncio
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ..errors import WorldFault
from ..storage import digest
from . import endpoint, prices
from .answer import Answer
from .limit import shared_limit
from .refusals import refusal
from .spec import ModelSpec
from .types import Request

CONCURRENCY = 64
DONE = {"type": "done"}  # stands for the last line of a stream, which is not JSON
SHORTEST_SECRET = 8  # a shorter key, such as "EMPTY", is a word that a message may well hold


class ErrorReply(Exception):
    """An error that came with status 200, in the body or in the middle of a stream."""

    def __init__(self, error: Any) -> None:
        self.error = error


class Hosted(ABC):
    """A `Backend` on a provider's SDK, which is imported at the first call that misses the cache.

    The SDKs' typed layers, and their building of each request, cost more than all the rest of a call. So
    bodies go out and come back as bytes, and once a request that the SDK built has succeeded, later ones
    reuse its address and headers on the SDK's HTTP client.
    """

    path: str

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.url = endpoint.base_url(spec)
        self.identity = digest(
            [
                spec.provider,
                self.url,
                spec.model_id,
                sorted(spec.omit),
                spec.max_tokens_field,
                spec.extra_body,
            ]
        )
        self.context_window = prices.context_window(spec)
        self.concurrency = spec.concurrency or CONCURRENCY
        self._key = endpoint.api_key(spec)
        self._own_limit = asyncio.Semaphore(self.concurrency)
        self._shared_limit = shared_limit(self.url, self.concurrency)
        self._connecting = asyncio.Lock()
        self._client: Any = None
        self._envelope: dict[str, Any] = {}

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """The request in the provider's layout."""

    @abstractmethod
    def assemble(self, events: list[Any]) -> dict[str, Any]:
        """The whole reply that a stream's events spell out."""

    @abstractmethod
    def answer(self, reply: dict[str, Any]) -> Answer:
        """Reads a reply. Any error in looking up or converting its parts marks it as malformed."""

    @abstractmethod
    def client(self, sdk: Any, **options: Any) -> Any:
        """The SDK's asynchronous client."""

    def settings(self, request: Request) -> dict[str, Any]:
        """The optional fields that the request sets and the model's settings do not omit."""
        fields = {
            "temperature": request.temperature,
            "top_p": request.top_p,
            "stop": list(request.stop) or None,
            "reasoning_effort": request.reasoning_effort,
        }
        return {
            name: value for name, value in fields.items() if not (value is None or name in self.spec.omit)
        }

    async def send(self, request: Request) -> Answer:
        if self._client is None:
            async with self._connecting:
                self._client = self._client or await asyncio.to_thread(self._connect)
        body = self.body(request)
        for name, extra in self.spec.extra_body.items():
            body[name] = body.get(name, {}) | extra if isinstance(extra, dict) else extra
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        async with self._own_limit, self._shared_limit.slot():
            response = await self._post(content)
            try:
                return self.answer(self._whole(response))
            except ErrorReply as reply:
                code = reply.error.get("code") if isinstance(reply.error, dict) else None
                status = code if isinstance(code, int) and 400 <= code < 600 else 500
                raise refusal(self.spec, status, self._words(reply.error), response.headers) from None
            except (ValueError, LookupError, TypeError, AttributeError):
                start = self._words(response.text)[:120]
                raise WorldFault(f"{self.spec.name}: {self.url} sent a broken reply: {start!r}") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _connect(self) -> Any:
        import aiohttp
        import httpx2

        sdk = import_module(self.spec.provider)
        self._httpx = httpx2
        self._http = sdk.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=self.concurrency))
        self._status_error = sdk.APIStatusError
        self._transport_errors = (sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError)
        return self.client(
            sdk,
            api_key=self._key,
            base_url=self.url,
            max_retries=0,
            timeout=httpx2.Timeout(self.spec.timeout_seconds, connect=15),
            default_headers=self._withheld_headers(sdk),
            http_client=self._http,
        )

    def _withheld_headers(self, sdk: Any) -> Mapping[str, Any]:
        """The SDKs add headers from the environment, which are meant for the usual endpoint alone."""
        if endpoint.is_usual(self.spec):
            return {}
        lines = os.environ.get(f"{self.spec.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines] + ["OpenAI-Organization", "OpenAI-Project"]
        withheld = {name: sdk.Omit() for name in names if name.lower() != "authorization"}
        return {**withheld, "Authorization": f"Bearer {self._key}"}

    async def _post(self, content: bytes) -> Any:
        """The response, if its status is that of a success."""
        try:
            if self._envelope:
                response = await self._http.send(
                    self._httpx.Request("POST", content=content, **self._envelope)
                )
            else:
                response = await self._client.post(self.path, cast_to=self._httpx.Response, content=content)
                self._envelope = _envelope(response)
        except self._status_error as error:
            response = error.response
        except self._transport_errors as error:
            cause = self._words(str(error.__cause__ or error) or "it timed out")
            raise WorldFault(f"{self.spec.name}: no reply from {self.url}: {cause}") from None
        if response.is_success:
            return response
        try:
            said = json.loads(response.content)
        except ValueError:
            said = response.text
        raise refusal(self.spec, response.status_code, self._words(said), response.headers)

    def _whole(self, response: Any) -> dict[str, Any]:
        streamed = "text/event-stream" in response.headers.get("content-type", "")
        if streamed:
            data = (line[5:].strip() for line in response.content.splitlines() if line.startswith(b"data:"))
            parts = [DONE if line == b"[DONE]" else json.loads(line) for line in data if line]
        else:
            parts = [json.loads(response.content)]
        for part in parts:
            if part.get("error"):
                raise ErrorReply(part["error"])
        return self.assemble(parts) if streamed else parts[0]

    def _words(self, error: Any) -> str:
        """What a server said, on one line and without the key."""
        if isinstance(error, dict) and error.get("error"):
            return self._words(error["error"])
        if isinstance(error, dict) and error.get("message"):
            details = [error.get(field) for field in ("code", "type", "param", "metadata")]
            error = " ".join([str(error["message"]), *(f"[{detail}]" for detail in details if detail)])
        text = str(error).encode(errors="replace").decode()
        if len(self._key) >= SHORTEST_SECRET:
            text = text.replace(self._key, "[key]")
        return " ".join(re.sub(r"\bsk-[\w*.-]{6,}", "[key]", text).split())


def _envelope(response: Any) -> dict[str, Any]:
    """All of a request but its body. What the SDK says about itself in `x-stainless-` is left out."""
    sent = (response.history or [response])[0].request
    headers = [
        (name, value)
        for name, value in sent.headers.raw
        if not name.lower().startswith((b"content-length", b"x-stainless-"))
    ]
    return {"url": sent.url, "headers": headers, "extensions": {"timeout": sent.extensions["timeout"]}}
