import array
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import psutil
import pytest

import repro
from repro import sandbox
from repro.sandbox import seccomp
from tests.processes import all_end, running, soon

pytestmark = pytest.mark.usefixtures("backend")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this guard is Linux's")


def output(code, memory_mb=2048, pass_fds=()):
    """What the code prints, warnings included."""
    with tempfile.TemporaryFile() as log:
        code = "import os, sys\nsys.stdout = sys.stderr\n" + textwrap.dedent(code)
        process = sandbox.python(code, memory_mb=memory_mb, pass_fds=pass_fds, stderr=log.fileno())
        process.wait()
        sandbox.stop(process)
        log.seek(0)
        return log.read().decode().strip()


def allowed(*statements, setup=""):
    """The statements that raise no `OSError` inside."""
    report = output(f"""
        import json, socket
        {setup}
        passed = []
        for statement in {statements!r}:
            try:
                exec(statement)
                passed.append(statement)
            except OSError:
                pass
        print(json.dumps(passed))
    """)
    return json.loads(report)


def test_only_the_libraries_can_be_read(secret):
    private = [secret, repro.__file__, hypothesis.__file__, __file__, "/etc/passwd", "/proc/self/status"]
    private += list(Path(os.__file__).parent.glob("site-packages/*.*"))[:3]
    control = f"open({os.__file__!r}).read()"
    attempts = [f"open({str(path)!r}).read()" for path in private]
    assert allowed(control, *attempts, f"os.listdir({str(secret.parent)!r})") == [control]


def test_nothing_can_be_written_or_changed(secret):
    before = secret.stat()
    path = repr(str(secret))
    control = "open('/dev/null', 'w').write('x')"
    assert allowed(
        control,
        f"open({path}, 'a')",
        f"open({path} + '.new', 'w')",
        f"os.open({path}, os.O_RDONLY | os.O_TRUNC)",
        f"os.unlink({path})",
        f"os.chmod({path}, 0o777)",
        f"os.chown({path}, os.getuid(), os.getgid())",
        f"os.truncate({path}, 0)",
        f"os.utime({path}, (0, 0))",
        f"os.setxattr({path}, 'user.note', b'x')" if sys.platform == "linux" else "raise OSError",
        f"os.makedirs({str(secret.parent / 'folder')!r})",
    ) == [control]
    assert secret.stat() == before


def test_the_environment_holds_nothing_of_the_parents(monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "abc")
    names = output("print(*os.environ)").split()
    assert "PYTHONHASHSEED" in names
    assert all(name.startswith(("PYTHON", "JOBLIB")) or name.endswith("THREADS") for name in names)
    assert output("print(hash('a'), 'é中')") == output("print(hash('a'), 'é中')")


def test_no_listener_can_be_reached():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/stream", family=socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        udp.bind(("127.0.0.1", 0))
        datagram.bind(f"{folder}/datagram")
        assert allowed(
            "socket.socketpair()",
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({stream.getsockname()!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram.getsockname()!r})",
        ) == ["socket.socketpair()"]
        assert not select.select([tcp, udp, stream, datagram], [], [], 0)[0]


def test_descriptors_pass_over_an_inherited_socket():
    ours, theirs = socket.socketpair()
    reader, writer = os.pipe()
    with ours, theirs, os.fdopen(reader, "rb") as pipe:
        ours.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [writer]))])
        os.close(writer)
        code = """
            import socket
            _, (fd,), _, _ = socket.recv_fds(socket.socket(fileno=int(sys.argv[1])), 1, 1)
            os.write(fd, b"hello")
        """
        assert output(code, pass_fds=[theirs.fileno()]) == ""
        assert pipe.read() == b"hello"


@linux_only
def test_it_cannot_run_programs_leave_its_group_or_touch_another_process():
    with subprocess.Popen(["sleep", "60"]) as outsider:
        try:
            assert not allowed(
                f"os.execv({sys.executable!r}, ['python', '-c', ''])",
                "os.setsid()",
                "os.setpgid(0, 0)",
                f"os.kill({outsider.pid}, 9)",
                f"resource.prlimit({outsider.pid}, resource.RLIMIT_NOFILE, (3, 3))",
                f"fcntl.fcntl(2, fcntl.F_SETOWN, {outsider.pid})",
                f"if ctypes.CDLL(None).ptrace(0x4206, {outsider.pid}, 0, 0): raise OSError",
                setup="import ctypes, fcntl, resource; os.fork() and os._exit(os.wait()[1])",
            )
            assert outsider.poll() is None
        finally:
            outsider.kill()


@linux_only
def test_a_sealed_fork_has_threads_but_no_processes_and_the_worker_can_kill_it():
    report = output("""
        import signal, threading, time
        reader, writer = os.pipe()
        if not (child := os.fork()):
            seal()
            for attempt in (os.fork, lambda: os.kill(os.getppid(), 0)):
                try:
                    attempt()
                except PermissionError:
                    print("refused")
            os.kill(os.getpid(), 0)
            threading.Thread(target=os.write, args=(writer, b"x")).start()
            time.sleep(60)
        os.close(writer)
        print(os.read(reader, 1))
        os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert report.split() == ["refused", "refused", "b'x'", "-9"]


def test_the_libraries_work_without_a_warning_and_others_are_absent():
    report = output("""
        import asyncio, hashlib, sqlite3, unicodedata, zlib
        from rank_bm25 import BM25Okapi
        from sklearn.cluster import KMeans
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        if not os.fork():
            seal()
            rows = TfidfVectorizer().fit_transform(["red apple", "blue sky"])
            print(*LogisticRegression().fit(rows, ["fruit", "air"]).predict(rows))
            print(len(set(KMeans(2).fit_predict(rows))), asyncio.run(asyncio.to_thread(str, "thread")))
            for name in ("pandas", "repro", "pip"):
                try:
                    __import__(name)
                except ImportError:
                    print("absent")
            os._exit(0)
        os.wait()
    """)
    assert report.split() == ["fruit", "air", "2", "thread", "absent", "absent", "absent"]


@linux_only
def test_memory_is_capped():
    assert output("bytearray(400 << 20)", memory_mb=200).endswith("MemoryError")
    assert output("print(len(bytearray(400 << 20)))") == str(400 << 20)


SLEEPERS = "import os, time\nos.fork() or seal()\nos.write(2, b'x')\ntime.sleep(60)"


def start_sleepers():
    reader, writer = os.pipe()
    process = sandbox.python(SLEEPERS, memory_mb=512, pass_fds=[], stderr=writer)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read(2) == b"xx"
    top = psutil.Process(process.pid)
    return process, [top, *top.children(recursive=True)]


@linux_only
def test_it_has_no_privileges_and_stop_ends_every_fork():
    process, family = start_sleepers()
    proc = Path("/proc", str(family[-1].pid))
    assert "CapPrm:\t0000000000000000" in (proc / "status").read_text()
    assert (proc / "oom_score_adj").read_text() == "1000\n"
    assert family[-1].rlimit(psutil.RLIMIT_CORE) == (0, 0)
    sandbox.stop(process)
    assert process.returncode == -9
    assert all_end(family)


def test_it_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.extend(start_sleepers()))
    thread.start()
    thread.join()
    output("pass")
    process, family = started
    assert all(map(running, family))
    sandbox.stop(process)


@linux_only
def test_it_dies_with_its_parent():
    script = f"import repro.sandbox as s; s.python({SLEEPERS!r}, memory_mb=512, pass_fds=[], stderr=2).wait()"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.read(2) == b"xx"
        assert soon(lambda: len(psutil.Process(parent.pid).children(recursive=True)) >= 2)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert all_end(family)


def test_a_fork_can_be_killed_though_it_has_the_engines_id_in_its_own_namespace(backend, monkeypatch):
    if backend != "bubblewrap":
        pytest.skip("only bubblewrap numbers its processes afresh")
    monkeypatch.setattr(seccomp, "os", SimpleNamespace(**vars(os) | {"getpid": lambda: 3}))
    assert output("import time; pid = os.fork() or time.sleep(60); os.kill(pid, 9); print(pid)") == "3"
