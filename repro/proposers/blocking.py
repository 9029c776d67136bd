"""Long blocking work, such as a whole coding agent, under the one retry policy."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from ..loop import wait
from ..models.retry import persist

T = TypeVar("T")


def detached(work: Callable[[], T]) -> Future[T]:
    """Starts `work` on a thread of its own. A pool's would keep graders waiting, and delay Ctrl-C."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """If one job fails, the others are still finished, since they are being paid for."""
    futures = [detached(job) for job in jobs]

    async def all_ended() -> None:
        await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)

    wait(all_ended())
    return [future.result() for future in futures]


def persistently(work: Callable[[], T]) -> T:
    """Repeats `work` while it raises `WorldFault`, until the retry deadline."""
    return wait(persist(lambda: asyncio.wrap_future(detached(work))))
