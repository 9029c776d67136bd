"""A model that costs nothing and always says the same, for rehearsals. No score ever comes from it."""

import math

from ..models.types import Reply, Request, Usage

CHARACTERS_PER_TOKEN = 4


class Enough(Exception):
    """The stand-in has given as many replies as it was allowed."""


class StandIn:
    name = identity = "stand-in"
    concurrency = 1

    def __init__(self, text: str = "0", context_window: int = 32_768, limit: float = math.inf) -> None:
        self.text, self.context_window, self.limit = text, context_window, limit
        self.calls = 0

    async def complete(self, request: Request) -> Reply:
        self.calls += 1
        if self.calls > self.limit:
            raise Enough
        size = sum(
            len((message.get("content") or "").encode(errors="replace")) for message in request.messages
        )
        usage = Usage(calls=1, input_tokens=size // CHARACTERS_PER_TOKEN)
        return Reply(
            text=self.text, stop="end", usage=usage, message={"role": "assistant", "content": self.text}
        )

    def ceiling(self, request: Request) -> Usage:
        return Usage()

    async def close(self) -> None:
        pass
