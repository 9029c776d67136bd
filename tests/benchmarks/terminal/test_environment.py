"""`ctx.shell` and `ctx.terminal`, on each back end, and what is left afterwards."""

import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import WorldFault
from repro.benchmarks.terminal.output import KEPT_BYTES, Clipped, readable
from tests.processes import all_end, sleepers, soon


def test_a_bad_command_costs_only_its_step(trial, image):
    with trial(image=image) as attempt:
        shell = attempt.services["shell"]
        hung = shell("echo early; sleep 999", timeout=1)
        assert (hung["output"], hung["timed_out"]) == ("early\n", True)
        size = 50_000_000 if image else 1_000_000_000  # an engine relays each byte through two more processes
        flood = shell(f"echo first; head -c {size} /dev/zero; echo last", timeout=200)
        assert flood["output"].startswith("first\n") and flood["output"].endswith("last\n")
        assert len(flood["output"]) < 2 * KEPT_BYTES + 100 and not flood["timed_out"]
        assert shell(r"printf 'a\377\0b'; cat; exit 3") == {
            "output": "a��b",
            "exit_code": 3,
            "timed_out": False,
        }
        assert not shell("kill -9 -1")["timed_out"]
        shell("echo yes > done")
        assert attempt.grade(None).score == 1


def test_background_jobs_go_on_and_may_print(trial, image):
    with trial(image=image) as attempt:
        shell = attempt.services["shell"]
        started = shell("cd /tmp; (until [ -e go ]; do sleep 0.05; done; seq 99999 && touch end) & echo $PWD")
        assert started["output"] == "/tmp\n"
        ended = shell(
            "pwd >/dev/stderr; ps ax >/dev/null; touch /tmp/go; until [ -e /tmp/end ]; do sleep 0.05; done"
        )
        assert ended == {"output": "/app\n", "exit_code": 0, "timed_out": False}


def test_the_terminal_keeps_its_state_and_survives_misuse(trial, image):
    with trial(image=image) as attempt:
        send, screen = attempt.services["terminal.send"], attempt.services["terminal.screen"]
        assert screen() == "root@sandbox:/app#"
        assert (
            send("cd /tmp; stty size\n", 30, "160")
            == "root@sandbox:/app# cd /tmp; stty size\n40 160\nroot@sandbox:/tmp# "
        )
        send("(echo sleeping$?; sleep 999)\n", 30, "sleeping0")
        assert send("C-c", 30, "# ").endswith("root@sandbox:/tmp# ")
        flood = send("head -c 3000000 /dev/urandom | tr -d '\\5\\33'; echo; echo over$?\n", 60, "over0")
        assert len(flood) < 2 * KEPT_BYTES + 100 and "bytes left out" in flood
        send(r"printf '\ec\e[3;5Hcorner\n'" + "\n", 30, "corner\n")
        assert screen().split("\n")[:3] == ["", "", "    corner"]
        send("exit\n", 30)
        assert "\n/app\n" in send("pwd\n", 30, "\n/app\n")


def test_a_slow_pattern_ends_with_the_wait(trial):
    with trial() as attempt:
        assert "aaaa" in attempt.services["terminal.send"]("# " + "a" * 100 + "\n", 0.5, r"(a|aa)+(?=b)\1x")


def test_the_host_and_the_network_are_out_of_reach(trial, image, monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET_KEY", "hunter2")
    with trial(image=image, toml="[environment]\nallow_internet = false\nmemory_mb = 64") as attempt:
        shell = attempt.services["shell"]
        seen = shell(f"cat /proc/*/environ; ls -d {tmp_path}/tasks {__file__} 2>/dev/null")["output"]
        assert "PATH=" in seen and not any(text in seen for text in ("hunter2", "tasks", __file__))
        assert shell("tail -n +3 /proc/net/dev | cut -d: -f1")["output"].split() == ["lo"]
        assert shell("python3 -c \"b'x' * (1 << 29)\"")["exit_code"] != 0


def test_two_trials_look_the_same_and_share_nothing(trial):
    files = {"environment/data.txt": "1\n", "environment/setup.sh": "mkdir made; cp data.txt made"}
    listings = []
    for _ in range(2):
        with trial(files=files) as attempt:
            listings.append(attempt.services["shell"]("ls -lAR --full-time . /tmp; touch x /tmp/x")["output"])
    assert listings[0] == listings[1] and "made" in listings[0] and "setup.sh" not in listings[0]


def test_a_failed_setup_is_the_worlds_fault(trial):
    files = {"environment/setup.sh": "echo no room; exit 1"}
    with pytest.raises(WorldFault, match="no room"), trial(files=files):
        pass


HOLD = """
import sys, time
from repro.benchmarks.terminal import DOMAIN
task = DOMAIN.open(sys.argv[1])
with task.attempt(task.search[0], "") as attempt:
    # The job leaves its session, ignores signals and tries to keep process 1's input open.
    job = f"trap '' HUP TERM INT; command exec 9>/proc/1/fd/0; exec -a {sys.argv[2]} sleep 300"
    attempt.services["shell"](f'setsid -f bash -c "{job}"')
    attempt.services["terminal.send"](f"exec -a {sys.argv[2]} sleep 300\\n", 0)
    print(flush=True)
    sys.stdin.read()
"""


def test_a_signal_that_we_ignore_still_works_inside(trial, image):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with trial(image=image) as attempt:
            attempt.services["terminal.send"]("grep SigIgn /proc/self/status > /tmp/ignored\n", 0)
            assert soon(lambda: attempt.services["shell"]("cat /tmp/ignored")["output"].startswith("SigIgn"))
            ignored = int(attempt.services["shell"]("cat /tmp/ignored")["output"].split()[1], 16)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not ignored & 1 << signal.SIGINT - 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_parent(write_task, image, ending):
    name = uuid.uuid4().hex
    argv = [sys.executable, "-c", HOLD, write_task(image=image), name]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as parent:
        parent.stdout.readline()
        assert soon(lambda: len(sleepers(name)) == 2)
        started = psutil.Process(parent.pid).children(recursive=True) + sleepers(name)
        lines = [process.as_dict(["cmdline"])["cmdline"] or [] for process in started]
        words = {word for line in lines for word in line if word.startswith("repro-")}
        os.killpg(parent.pid, ending)
        parent.wait()

    assert all_end(started)
    if image:
        (container,) = words
        listing = [os.environ["REPRO_ENGINE"], "ps", "--all", "--quiet", f"--filter=name={container}"]
        assert soon(lambda: not subprocess.check_output(listing))


@given(st.lists(st.tuples(st.binary(max_size=9), st.integers(0, 20_000)), max_size=6))
def test_clipping_does_not_depend_on_how_output_arrives(parts):
    chunks = [data * times for data, times in parts]
    piecewise, whole = Clipped(), Clipped()
    for chunk in chunks:
        piecewise.add(chunk)
    whole.add(b"".join(chunks))
    assert vars(piecewise) == vars(whole)


@given(st.binary())
def test_any_output_becomes_text_without_control_characters(data):
    assert not any(byte < 32 and byte not in b"\t\n" for byte in readable(data).encode())


def test_colours_and_progress_bars_read_as_on_a_screen():
    assert readable(b"\x1b[1;31mred\x1b[0m\r\n10%\r100%\r\ntypo\x08\n") == "red\n100%\ntyp\n"
