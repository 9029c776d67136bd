"""Where a hosted model is served, which key goes there, and how many calls it takes at once."""

import asyncio
import os
import weakref
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..errors import ReproError
from .retry import Throttled
from .spec import ModelSpec, plain_url

OFFICIAL = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
NO_KEY = "no-key"
"""Sent to servers that want no key, because the SDKs refuse an empty one."""


def base_url(spec: ModelSpec) -> str:
    variable = f"{spec.provider.upper()}_BASE_URL"
    try:
        url = spec.base_url or plain_url(os.environ.get(variable) or OFFICIAL[spec.provider])
    except ValueError as error:
        raise ReproError(f"{variable} cannot be used: {error}") from None
    # Anthropic's SDK adds the version itself.
    return url.removesuffix("/v1") if spec.provider == "anthropic" else url


def is_usual(spec: ModelSpec) -> bool:
    """Whether the endpoint is the one for which the user's environment holds credentials.

    A study file may come from anyone, so an address in it is not trusted with them.
    """
    return spec.base_url is None or base_url(spec) == OFFICIAL[spec.provider]


def key_variable(spec: ModelSpec) -> str | None:
    return spec.api_key_env or (f"{spec.provider.upper()}_API_KEY" if is_usual(spec) else None)


def api_key(spec: ModelSpec) -> str:
    """The key for this model's endpoint. Raises `ReproError` if it needs one and has none."""
    from .prices import hosted_provider

    url, variable = base_url(spec), key_variable(spec)
    key = os.environ.get(variable, "").strip() if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise ReproError(f"{variable} holds characters that no key has; set it again")
    if key:
        return key
    if spec.api_key_env or url == OFFICIAL[spec.provider] or hosted_provider(url):
        cure = f"set {variable}" if variable else "name the variable that holds it in the model's api_key_env"
        raise ReproError(f"{spec.name} needs a key for {url}: {cure}")
    return NO_KEY


class Limit:
    """Calls in flight at one endpoint. A rate limit halves their number, and successes restore it."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.allowed = float(most)
        self._active = 0
        self._cuts = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            cuts = self._cuts
            yield
        except Throttled:
            if cuts == self._cuts:  # calls sent together and refused together are one signal
                self._cuts += 1
                self.allowed = max(1, min(self.allowed, self._active) / 2)
            raise
        else:
            self.allowed = min(self.most, self.allowed + 0.25)
        finally:
            if not turn.cancelled():
                self._active -= 1
            self._admit()

    def _admit(self) -> None:
        while self._waiting and self._active < int(self.allowed):
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._active += 1
                turn.set_result(None)


_limits: weakref.WeakValueDictionary[str, Limit] = weakref.WeakValueDictionary()


def shared_limit(url: str, concurrency: int) -> Limit:
    """The one limit of all open models at `url`, which starts at the highest of their settings."""
    limit = _limits.setdefault(url.removesuffix("/v1"), Limit(concurrency))
    if concurrency > limit.most:
        limit.allowed = limit.most = concurrency
    return limit
