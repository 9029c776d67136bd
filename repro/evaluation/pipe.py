"""The parent's end of the pipe to one confined process: bounded messages, its output, and its clock."""

import asyncio
import json
import os
import socket
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..text import without_addresses
from .worker import OUTPUT_LIMIT

MESSAGE_LIMIT = 32 << 20
START_SECONDS = 120

Handler = Callable[[str, list[Any], dict[str, Any]], Awaitable[dict[str, Any]]]
"""Answers a harness's call, by name and arguments, with `{"value": ...}` or `{"refused": reason}`."""


class HarnessFault(Exception):
    """The harness crashed or passed a limit, which scores zero."""

    def __init__(self, reason: str, kind: str = "") -> None:
        super().__init__(without_addresses(reason))
        self.kind = kind  # the name of the exception, if it raised one


class Closed(Exception):
    """The process at the other end has gone."""


class Clock:
    """A harness's own time. It runs only while the parent waits for the harness."""

    def __init__(self, seconds: float) -> None:
        self.limit = self.left = seconds


class Pipe:
    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair()
        self._socket.setblocking(False)
        self.output_fd = _scratch_file()
        self._buffer = bytearray()
        self._loop = asyncio.get_running_loop()
        self._pid: int | None = None
        self._queued = 0.0
        self._used = False

    async def greeting(self, own_pids: bool) -> None:
        """Waits for the first message, which is sent before any of the harness's code has run there."""
        try:
            async with asyncio.timeout(START_SECONDS):
                pid = (await self.read())["pid"]
        except TimeoutError:
            raise Closed from None
        self._pid = pid if own_pids else None

    async def send(self, message: dict[str, Any]) -> None:
        try:
            await self._loop.sock_sendall(self._socket, json.dumps(message).encode() + b"\n")
        except ConnectionError:
            raise Closed from None

    async def read(self) -> dict[str, Any]:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > MESSAGE_LIMIT:
                raise HarnessFault(f"it sent a prompt or an answer of more than {MESSAGE_LIMIT >> 20} MB")
            try:
                data = await self._loop.sock_recv(self._socket, 1 << 16)
            except ConnectionError:
                data = b""
            if not data:
                raise Closed
            self._buffer += data
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict):
                return message
        raise HarnessFault("it wrote something other than a message to its pipe")

    async def exchange(self, command: dict[str, Any], handler: Handler, clock: Clock) -> Any:
        """Sends a command, serves the harness's calls, and returns its result or raises `HarnessFault`."""
        outgoing = command
        if self._used:
            self._newly_queued()  # earlier waits are not this clock's to have back
        self._used = True
        while True:
            match await self._turn(outgoing, clock):
                case {"call": str(name), "args": list(args), "kwargs": dict(kwargs)}:
                    outgoing = await handler(name, args, kwargs)
                case {"done": value}:
                    return value
                case {"error": str(error), "kind": str(kind)}:
                    raise HarnessFault(error[:5000], kind)
                case _:
                    raise HarnessFault("it wrote something other than a message to its pipe")

    async def _turn(self, message: dict[str, Any], clock: Clock) -> dict[str, Any]:
        """Time in the queue for a processor is given back, so that a busy machine fails no example."""
        start = time.monotonic()
        timer: asyncio.TimerHandle

        def out_of_time() -> bool:
            if time.monotonic() - start >= clock.left:
                clock.left += self._newly_queued()
            return time.monotonic() - start >= clock.left - 0.01

        def look() -> None:
            nonlocal timer
            if out_of_time():
                deadline.reschedule(self._loop.time())
            else:
                timer = self._loop.call_later(clock.left - (time.monotonic() - start), look)

        timer = self._loop.call_later(clock.left, look)
        try:
            async with asyncio.timeout(None) as deadline:
                await self.send(message)
                reply = await self.read()
            if not out_of_time():
                clock.left -= time.monotonic() - start
                return reply
        except TimeoutError:
            pass
        finally:
            timer.cancel()
        raise HarnessFault(f"it passed its time limit of {clock.limit:g} s")

    def _newly_queued(self) -> float:
        before = self._queued
        with suppress(OSError, IndexError):  # only Linux keeps this figure
            self._queued = int(Path(f"/proc/{self._pid}/schedstat").read_bytes().split()[1]) / 1e9
        return self._queued - before

    def flooded(self) -> bool:
        return os.fstat(self.output_fd).st_size >= OUTPUT_LIMIT

    def output(self) -> str:
        return os.pread(self.output_fd, os.fstat(self.output_fd).st_size, 0).decode(errors="replace")

    def close(self) -> None:
        self._socket.close()
        self.far_end.close()
        os.close(self.output_fd)


def _scratch_file() -> int:
    """In memory where possible, so that a full disk cannot fail a harness's `print`."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("output")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
