"""How many calls an endpoint takes at once."""

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .retry import Throttled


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
