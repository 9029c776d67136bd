import socket
import subprocess
import sys
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import repro
from repro import sandbox
from repro.errors import WorldFault
from repro.sandbox.shell import _Ends
from tests.processes import sleepers, soon


@pytest.fixture
def shell(backend, tmp_path):
    view, work = tmp_path / "view", tmp_path / "work"
    view.mkdir()
    work.mkdir()
    (view / "trace.txt").write_text("one\ntwo\n")

    def shell(command, **options):
        options = {"cwd": work, "readable": [view], "writable": [work], "timeout": 60} | options
        return sandbox.run(["bash", "-c", command], **options)

    return shell


def test_ordinary_tools_work(shell, tmp_path):
    done = shell(
        "set -e; cp -p ../view/trace.txt a; sed -i s/one/1/ a; touch b; mkdir c; mv a c/; cat; "
        "timeout 9 awk 'NR == 1' c/a; diff <(echo x) <(echo x); yes | head -1; mktemp >/dev/null; "
        "python -c 'import rank_bm25, threadpoolctl as t; t.threadpool_info(); print(\"é\")'; exit 3",
        stdin="given\n",
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "given\n1\ny\né\n", "")
    assert (tmp_path / "work/c/a").read_text() == "1\ntwo\n"


def test_only_the_listed_paths_are_reachable(shell, secret, tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "abc")
    before = secret.stat()
    done = shell(
        f"cat {secret} {repro.__file__}; ls {secret.parent}; ln -s {secret} s; cat s; ln {secret} h; cat h; "
        f"echo x >../view/trace.txt; rm -f ../view/trace.txt; chmod 777 {secret}; touch {secret}; "
        "echo $MADE_UP_KEY$GIVEN; python -c 'import pandas'",
        env={"GIVEN": "yes"},
    )
    assert done.stdout == "yes\n"
    assert "No module named 'pandas'" in done.stderr
    assert secret.stat() == before
    assert (tmp_path / "view/trace.txt").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_when_asked_for(shell, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = shell(f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}", network=network)
    assert (done.returncode == 0) == network


def test_a_flood_keeps_its_two_ends(shell):
    done = shell("echo first; head -c 30000000 /dev/zero; echo last", max_output=12)
    assert done.truncated
    assert done.stdout == "first\n\n[... 29999999 bytes left out ...]\n\0last\n"


@given(st.lists(st.text("abc").map(str.encode)), st.integers(2, 20))
def test_what_is_kept_does_not_depend_on_how_it_arrives(chunks, limit):
    pieces, whole = _Ends(limit), _Ends(limit)
    for chunk in chunks:
        pieces.add(chunk)
    whole.add(b"".join(chunks))
    assert pieces.text() == whole.text()


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no cap on memory")
def test_memory_and_file_size_are_capped(shell, tmp_path):
    done = shell("head -c 9000000 /dev/zero >big; python -c 'bytearray(400 << 20)'", memory_mb=200, file_mb=1)
    assert "MemoryError" in done.stderr
    assert (tmp_path / "work/big").stat().st_size == 1 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="setsid is Linux's")
@pytest.mark.parametrize("timed_out", [False, True])
def test_nothing_is_left_running(shell, timed_out):
    marker = uuid.uuid4().hex
    job = f"setsid bash -c 'echo >up; exec -a {marker} sleep 60' & until [ -e up ]; do sleep 0.01; done"
    done = shell(f"{job}; sleep 60", timeout=1) if timed_out else shell(job)
    assert done.timed_out == timed_out
    assert soon(lambda: not sleepers(marker))


def test_nothing_outlives_a_killed_parent(backend, tmp_path):
    marker = uuid.uuid4().hex
    script = (
        "from pathlib import Path; from repro import sandbox; here = Path.cwd()\n"
        f"command = ['bash', '-c', '(exec -a {marker} sleep 60) & wait']\n"
        "sandbox.run(command, cwd=here, writable=[here], timeout=60)"
    )
    (tmp_path / "work").mkdir()
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path / "work") as parent:
        assert soon(lambda: sleepers(marker))
        parent.kill()
    assert soon(lambda: not sleepers(marker))


def test_a_missing_program_is_its_callers_fault_and_a_failed_start_is_the_worlds(shell, tmp_path):
    work = tmp_path / "work"
    assert sandbox.run(["no-such-program"], cwd=work, writable=[work], timeout=60).returncode == 127
    with pytest.raises(WorldFault, match="did not start"):
        shell("true", readable=[tmp_path / "gone"])
