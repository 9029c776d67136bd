"""What a harness can do to its task: `ctx.shell` and `ctx.terminal`. The arguments are untrusted."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from repro import BadRequest, Services

from .environment import Outcome
from .output import Clipped
from .terminal import Terminal

LONGEST_INPUT = 1_000_000
LONGEST_WAIT = 86_400


def agent_services(run: Callable[[str, float], Outcome], terminal: Terminal) -> Services:
    def shell(command: str, timeout: float = 60) -> dict[str, Any]:
        if "\0" in _text("command", command):
            raise BadRequest("a command cannot hold a NUL character")
        return asdict(run(command, max(_seconds("timeout", timeout), 0.01)))

    def send(keys: str, wait: float = 1.0, until: str | None = None) -> str:
        pattern = None if until is None else _text("until", until, 1000)
        return terminal.send(_text("keys", keys), _seconds("wait", wait), pattern)

    return {"shell": shell, "terminal.send": send, "terminal.screen": terminal.screen}


def stand_ins() -> Services:
    """The same services and checks with nothing behind them: each command succeeds at once, in silence."""
    return agent_services(lambda command, seconds: Outcome("", 0), Terminal(_SilentWire))


class _SilentWire:
    ended = True

    def exchange(self, typed: bytes, seconds: float) -> Clipped:
        return Clipped()


def _text(name: str, value: object, longest: int = LONGEST_INPUT) -> str:
    if not isinstance(value, str) or len(value) > longest:
        raise BadRequest(f"`{name}` must be a string of at most {longest:,} characters")
    return value


def _seconds(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not value >= 0:
        raise BadRequest(f"`{name}` must be a number of seconds, 0 or more")
    return min(value, LONGEST_WAIT)
