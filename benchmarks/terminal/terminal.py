"""One persistent terminal: keystrokes in, text and a screen out. The emulator runs here, not in the image."""

import os
import pty
import re
import select
import termios
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import pyte
import regex

from repro import BadRequest

from .environment import Environment
from .output import Clipped

COLUMNS, ROWS = 160, 40
START_SECONDS = 30
EMULATED_BYTES = 32_000
"""Of a flood, only this much of the end is drawn: the emulator is slow, and the rest has scrolled away."""

VARIABLES = {"TERM": "linux", "HISTFILE": "", "COLUMNS": str(COLUMNS), "LINES": str(ROWS)}
SHELL = rf"""stty sane cols {COLUMNS} rows {ROWS}
exec bash --rcfile <(echo '[ -f ~/.bashrc ] && . ~/.bashrc; PS1="\u@\h:\w\\$ "') -i"""

_KEYS = {
    "Enter": "\r", "Tab": "\t", "BTab": "\x1b[Z", "Space": " ", "BSpace": "\x7f", "Escape": "\x1b",
    "Up": "\x1b[A", "Down": "\x1b[B", "Right": "\x1b[C", "Left": "\x1b[D",
    "Home": "\x1b[1~", "End": "\x1b[4~",
    "IC": "\x1b[2~", "Insert": "\x1b[2~", "DC": "\x1b[3~", "Delete": "\x1b[3~",
    "PPage": "\x1b[5~", "PageUp": "\x1b[5~", "PgUp": "\x1b[5~",
    "NPage": "\x1b[6~", "PageDown": "\x1b[6~", "PgDn": "\x1b[6~",
    **{f"F{number}": f"\x1b[[{letter}" for number, letter in enumerate("ABCDE", 1)},
    **{f"F{number}": f"\x1b[{code}~" for number, code in enumerate((17, 18, 19, 20, 21, 23, 24), 6)},
}  # fmt: skip
_CURSOR_ADDRESSING = re.compile(rb"\x1b\[\d+;\d+H")


def keystrokes(keys: str) -> bytes:
    """The bytes for text, or for one key by its tmux name."""
    if re.fullmatch(r"C-[a-zA-Z@\[\\\]^_]", keys):
        return bytes([ord(keys[2]) & 0x1F])
    if re.fullmatch(r"M-.", keys):
        return b"\x1b" + keystrokes(keys[2])
    return _KEYS.get(keys, keys).encode(errors="replace")


class Wire(Protocol):
    """The line to a running `SHELL`."""

    ended: bool

    def exchange(self, typed: bytes, seconds: float) -> Clipped:
        """Types without blocking. Returns what has been printed, waiting up to `seconds` if nothing has."""


class PtyWire:
    """A pseudo-terminal of ours. A thread keeps it moving, so that programs run on while the model thinks."""

    def __init__(self, environment: Environment) -> None:
        self._master, slave = pty.openpty()
        try:
            termios.tcsetwinsize(slave, (ROWS, COLUMNS))
            tty.setraw(slave)
            os.fchmod(slave, 0o666)  # so that /dev/stdout opens for any user
            user = environment.task.agent.user
            self._process = environment.spawn(["bash", "-c", SHELL], slave, slave, user=user, env=VARIABLES)
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self._changed = threading.Condition()
        self._printed, self._typed = Clipped(), b""
        self.ended = False
        threading.Thread(target=self._pump, daemon=True).start()

    def _pump(self) -> None:
        waiting = select.poll()
        while not self.ended:
            waiting.register(self._master, select.POLLIN | (select.POLLOUT if self._typed else 0))
            waiting.poll(100)
            with self._changed:
                self._type()
                try:
                    data = os.read(self._master, 1 << 16)
                    self._printed.add(data)
                    self.ended = not data
                except BlockingIOError:
                    self.ended = self._process.poll() is not None
                except OSError:
                    self.ended = True
                self._changed.notify_all()
        os.close(self._master)

    def _type(self) -> None:
        if self._typed and not self.ended:
            with suppress(OSError):
                self._typed = self._typed[os.write(self._master, self._typed) :]

    def exchange(self, typed: bytes, seconds: float) -> Clipped:
        with self._changed:
            # An interrupt discards pending input, and must not wait behind it.
            self._typed = typed if typed == b"\x03" else self._typed + typed
            self._type()
            self._changed.wait_for(lambda: self._printed.size or self.ended, seconds)
            printed, self._printed = self._printed, Clipped()
        return printed


class Terminal:
    """Starts its shell on first use, and another if that one has exited."""

    def __init__(self, connect: Callable[[], Wire]) -> None:
        self._connect = connect
        self._wire: Wire | None = None
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._unread = Clipped()

    def send(self, keys: str, wait: float, until: str | None) -> str:
        """Types `keys`. Returns the output since the last call, after `wait` or once `until` matches."""
        try:
            pattern = None if until is None else regex.compile(until)
        except (regex.error, RecursionError, OverflowError) as error:
            raise BadRequest(f"`until` is not a regular expression: {error}") from None
        wire = self._connected()
        deadline = time.monotonic() + wait
        new = self._unread
        self._receive(wire.exchange(keystrokes(keys), 0))
        while (left := deadline - time.monotonic()) > 0 and not wire.ended:
            if pattern and _matches(pattern, new.text(), left):
                self._settle(wire, 0.5)
                break
            self._receive(wire.exchange(b"", left))
        if wire.ended:
            self._receive(wire.exchange(b"", 0))
        self._unread = Clipped()
        # What a full-screen program prints makes sense only as a screen.
        return (
            self._display() if _CURSOR_ADDRESSING.search(new.head + new.tail) and not pattern else new.text()
        )

    def screen(self) -> str:
        self._receive(self._connected().exchange(b"", 0))
        return self._display()

    def _display(self) -> str:
        rows = ("".join(self._screen.buffer[y][x].data for x in range(COLUMNS)) for y in range(ROWS))
        return "\n".join(row.rstrip() for row in rows).rstrip()

    def _connected(self) -> Wire:
        if self._wire is None or self._wire.ended:
            self._wire = wire = self._connect()
            self._screen.reset()
            # Keys typed before the prompt would be echoed twice, or once, by chance.
            deadline = time.monotonic() + START_SECONDS
            while not (self._display().endswith(("#", "$")) or wire.ended or time.monotonic() > deadline):
                self._receive(wire.exchange(b"", 0.1))
        return self._wire

    def _settle(self, wire: Wire, seconds: float) -> None:
        """Waits for the prompt that follows a match, so that the text does not depend on timing."""
        deadline = time.monotonic() + seconds
        while not self._display().endswith(("#", "$")) and (left := deadline - time.monotonic()) > 0:
            self._receive(wire.exchange(b"", left))
            if wire.ended:
                return

    def _receive(self, printed: Clipped) -> None:
        data = printed.head + printed.tail
        self._unread.add(data)
        self._unread.size += printed.size - len(data)
        try:
            self._stream.feed(data[-EMULATED_BYTES:])
        except Exception:  # pyte fails in many ways on malformed sequences, and binary output is full of them
            self._stream = pyte.ByteStream(self._screen)


def _matches(pattern: "regex.Pattern[str]", text: str, seconds: float) -> bool:
    """A harness chooses the pattern, so the search is timed and lets other threads run."""
    try:
        return bool(pattern.search(text, timeout=seconds, concurrent=True))
    except TimeoutError:
        return False
