"""The bridge's shell and terminal, with bubblewrap in the place of Harbor's sandbox."""

import subprocess
import tempfile
from functools import partial

import pytest

from repro.benchmarks.terminal import DOMAIN, relay
from repro.benchmarks.terminal.terminal import Terminal


@pytest.fixture
def execute(write_task):
    def call(script, seconds):
        with tempfile.TemporaryFile() as printed:
            argv = ["bash", "-c", f"exec 2>/dev/null; {script}"]
            environment.spawn(argv, subprocess.DEVNULL, printed.fileno()).wait(seconds)
            printed.seek(0)
            return printed.read().decode()

    with DOMAIN.open(write_task()).environment("job") as environment:
        yield call


def test_commands(execute):
    run = partial(relay.run, execute)
    assert run("sleep 99 & echo 'a' >&2; printf '\\377'; exit 2", 30) == relay.Outcome("a\n�", 2)
    assert run("echo early; sleep 99", 0.5) == relay.Outcome("early\n", 137, timed_out=True)
    assert run(f"printf %s {'x' * 200_000} | wc -c", 30).output == "200000\n"
    assert run("seq 15000", 30).output.split() == [str(number) for number in range(1, 15001)]
    flood = run("seq 999999", 60).output
    assert flood.startswith("1\n2\n") and flood.endswith("\n999999\n") and "bytes left out" in flood


def test_terminal(execute):
    terminal = Terminal(partial(relay.PolledWire, execute))
    assert "\n40 160\n" in terminal.send("cd /tmp; stty size\n", 30, "160")
    terminal.send("(echo sleeping$?; sleep 999)\n", 30, "sleeping0")
    terminal.send("C-c", 30, "# ")
    assert terminal.screen().endswith("\nroot@sandbox:/tmp#")
    terminal.send("exit\n", 30, None)
    assert terminal.screen() == "root@sandbox:/app#"
