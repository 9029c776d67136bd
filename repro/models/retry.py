"""The one retry policy, for everything that the world can fail to do."""

import asyncio
import logging
import math
import os
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..errors import ReproError, WorldFault

T = TypeVar("T")

DEADLINE = 900.0
FIRST_WAIT = 0.25
LONGEST_WAIT = 20.0
WARN_EVERY = 30.0

_jitter = random.Random()  # not the global generator, which the caller may have seeded
_next_warning = -math.inf


class RetryAfter(WorldFault):
    """A fault that may say how many seconds to stay away."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class Throttled(RetryAfter):
    """The server is taking fewer calls than we send."""


def default_deadline() -> float:
    text = os.environ.get("REPRO_RETRY_SECONDS") or str(DEADLINE)
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise ReproError(f"REPRO_RETRY_SECONDS must be a number of seconds, not {text!r}")


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(LONGEST_WAIT, math.ldexp(FIRST_WAIT, min(failures, 20) - 1)) * _jitter.uniform(0.5, 1)


async def persist(action: Callable[[], Awaitable[T]], seconds: float | None = None) -> T:
    """Repeats `action` while it raises `WorldFault`, for `seconds` from its first failure.

    The last try is made at the deadline, and then `WorldFault` is raised. A server that asks for a
    pause reaching past the deadline is not waited for.
    """
    failures, began = 0, math.inf
    while True:
        try:
            return await action()
        except WorldFault as fault:
            failures += 1
            now = asyncio.get_running_loop().time()
            began = min(began, now)
            left = began + (default_deadline() if seconds is None else seconds) - now
            asked = fault.seconds if isinstance(fault, RetryAfter) else 0
            if left <= asked:
                why = f"asked to wait {asked:.0f} s" if left > 0 else f"gave up after {now - began:.0f} s"
                raise WorldFault(f"{fault} ({why}; REPRO_RETRY_SECONDS sets how long to try)") from None
            if failures >= 3 or asked >= 5:
                _warn(f"{fault}; trying again for up to {left:.0f} s")
        await asyncio.sleep(min(left, asked + backoff(failures)))


def _warn(message: str) -> None:
    """An outage fails many calls at once, and one line speaks for them all."""
    global _next_warning
    if time.monotonic() >= _next_warning:
        _next_warning = time.monotonic() + WARN_EVERY
        logging.getLogger("repro").warning(message)
