"""`ctx.shell` and `ctx.terminal` over a sandbox that can only run a command and return its output."""

import base64
import secrets
import shlex
import time
from collections.abc import Callable

from repro import ReproError

from .environment import GRACE_SECONDS, KILLED, READ_AND_RUN, Outcome
from .output import KEPT_BYTES, Clipped, last_line
from .terminal import SHELL, VARIABLES

Execute = Callable[[str, float], str]
"""Runs a bash script within some seconds, and returns its standard output."""

CHUNK_BYTES = 60_000  # Linux limits one argument to 128 KiB
SPOOL_BYTES = 64 << 20
POLL_SECONDS = 0.2
CALL_SECONDS = 60

# Prints a status, the size of a file's new part, and the two ends of that part.
_REPORT = f"""report() {{
    size=$(($(wc -c <"$2") - $3))
    rest=$((size - {KEPT_BYTES})); rest=$((rest > {KEPT_BYTES} ? {KEPT_BYTES} : rest))
    echo "$1 $size"
    {{ tail -c +$(($3 + 1)) "$2" | head -c $((size < {KEPT_BYTES} ? size : {KEPT_BYTES}))
       [ $rest -le 0 ] || tail -c +$(($3 + size - rest + 1)) "$2" | head -c $rest; }} | base64
}}"""


def run(execute: Execute, command: str, seconds: float) -> Outcome:
    """As `Environment.run`. Output goes to a file, which background jobs can hold without holding us up."""
    given, spool = _scratch(), _scratch()
    script = f"""{_upload(execute, command.encode(errors="replace"), given)}
    while sleep {POLL_SECONDS}; do
        [ "$(wc -c <{spool})" -lt {SPOOL_BYTES} ] || truncate -s {KEPT_BYTES} {spool}
    done >/dev/null 2>&1 &
    timeout -s KILL {seconds:.3f} bash -c {shlex.quote(READ_AND_RUN)} <{given} >>{spool} 2>&1
    code=$?; kill $!
    {_REPORT}; report $code {spool} 0; rm -f {given} {spool}"""
    started = time.monotonic()
    code, printed = _parse(execute(script, seconds + GRACE_SECONDS + CALL_SECONDS))
    code = KILLED if code is None else code
    return Outcome(printed.text(), code, timed_out=code == KILLED and time.monotonic() - started >= seconds)


class PolledWire:
    """A terminal that util-linux's `script` holds inside the sandbox, between a named pipe and a file."""

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._folder = folder = _scratch()
        self._offset = 0
        self.ended = False
        variables = " ".join(f"{name}={value}" for name, value in VARIABLES.items())
        hold = (
            f'script -qfc "bash {folder}/shell" /dev/null <>{folder}/keys >>{folder}/log; : >{folder}/ended'
        )
        said = execute(
            f"""exec 2>&1; set -e; type script setsid >/dev/null
            mkdir {folder}; mkfifo {folder}/keys; : >{folder}/log
            {_upload(execute, SHELL.encode(), f"{folder}/shell")}
            {variables} setsid -f bash -c '{hold}' </dev/null >/dev/null 2>&1; echo ready""",
            CALL_SECONDS,
        )
        if last_line(said) != "ready":
            raise ReproError(
                f"the terminal needs util-linux's `script` in the task's image ({last_line(said)})"
            )

    def exchange(self, typed: bytes, seconds: float) -> Clipped:
        folder, script = self._folder, []
        if typed:
            script += [_upload(self._execute, typed, f"{folder}/typed")]
            script += [f"timeout 5 cat {folder}/typed 1<>{folder}/keys; rm {folder}/typed"]
        script += [f"sleep {min(seconds, POLL_SECONDS):.3f}", _REPORT, f"[ ! -e {folder}/ended ]"]
        script += [f"report $? {folder}/log {self._offset}"]
        status, printed = _parse(self._execute("\n".join(script), CALL_SECONDS))
        self.ended = status != 0
        self._offset += printed.size
        return printed


def _scratch() -> str:
    return f"/tmp/.{secrets.token_hex(8)}"


def _encoded(data: bytes) -> str:
    return f"'{base64.b64encode(data).decode()}'"


def _upload(execute: Execute, data: bytes, path: str) -> str:
    """Sends all but the last part of `data`, and returns the command that sends the last."""
    starts = range(0, len(data) or 1, CHUNK_BYTES)
    *early, last = (f"base64 -d <<<{_encoded(data[at : at + CHUNK_BYTES])} >>{path}" for at in starts)
    for command in early:
        execute(command, CALL_SECONDS)
    return last


def _parse(report: str) -> tuple[int | None, Clipped]:
    """The status is None if the command killed its reporter or removed its files."""
    printed = Clipped()
    heading, _, ends = report.partition("\n")
    try:
        status, size = map(int, heading.split())
        printed.add(base64.b64decode(ends))
    except ValueError:
        return None, printed
    printed.size = size
    return status, printed
