"""The one event loop on which all model calls and harness pipes are served.

Optimizers, proposers and commands are ordinary blocking code, and cross over through `wait`.
"""

import asyncio
import threading
from collections.abc import Awaitable, Coroutine, Iterable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_awaited: dict[threading.Thread, Future[Any]] = {}
_loop: asyncio.AbstractEventLoop | None = None


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="repro-loop", daemon=True).start()
        return _loop


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the loop and blocks for its result. Ctrl-C cancels it and lets it clean up."""
    began, ended = threading.Event(), threading.Event()

    async def watched() -> T:
        began.set()
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _running_loop())
    _awaited[threading.current_thread()] = future
    try:
        return future.result()
    except (KeyboardInterrupt, CancelledError):
        future.cancel()
        if began.is_set():
            ended.wait(30)
        raise
    finally:
        del _awaited[threading.current_thread()]


def interrupt(thread: threading.Thread) -> None:
    """Cancels what `thread` is waiting for, if anything. Its `wait` raises `CancelledError`."""
    if future := _awaited.get(thread):
        future.cancel()


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest and waits until they have ended."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
