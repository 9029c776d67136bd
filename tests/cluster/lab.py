"""A two-node Ray cluster in namespaces of its own.

The only network is a cable between the nodes, with no route beyond it. Neither node can see the tests'
folders, and the second has its own network, processes and scratch disk. The driver sits beside the head and
shares only Ray's session folder with it. Everything ends with the first process, which ends with pytest.
"""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from repro.testing import ChatServer
from tests.world import REPRO

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]
HEAD, SECOND = "10.9.0.1", "10.9.0.2"
SCRATCH = "/dev/shm"
RAY = f"{sys.executable} -m ray.scripts.scripts start --disable-usage-stats --object-store-memory=80000000"

LISTEN = """
import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=512)
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": SCRATCH,
            "TMPDIR": SCRATCH,
            "RAY_TMPDIR": SCRATCH,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        self.nodes = []

    def __enter__(self):
        self._keeper = self._shell(UNSHARE, f"mount -t tmpfs lab {SCRATCH}; ip link set lo up")
        return self

    def __exit__(self, *_):
        for process in (self._keeper, *self.nodes):
            process.stdin.close()
            process.wait(30)
            process.stdout.close()

    def start_cluster(self):
        hide = f"mount -t tmpfs hidden {self.folder.parent}"
        cable = (
            f"ip link add second type veth peer name head netns 1; ip addr add {SECOND}/24 dev second; "
            "ip link set second up; ip link set lo up"
        )
        own_disk = f"{hide}; mount -t tmpfs second {SCRATCH}"
        start = f"{RAY} --num-cpus=2 --node-ip-address"
        second = self._shell(
            [*self.enter(), "unshare", "--net", "--mount"], f"{cable}; {own_disk}", then="sh"
        )
        self.nodes.append(second)
        head = (
            f"{hide}; ip addr add {HEAD}/24 dev head; ip link set head up; "
            f"{start}={HEAD} --head --port=6399 --include-dashboard=false >&2"
        )
        self.nodes.append(self._shell([*self.enter(), "unshare", "--mount"], head))
        join = f"{start}={SECOND} --address={HEAD}:6399 >&2 && echo ready || echo failed; exec sleep infinity"
        # The shell stays, for the cable would go with it when the node is killed.
        second.stdin.write(f"unshare --mount-proc --pid --fork --kill-child sh -c '{join}' &\n")
        second.stdin.flush()
        self._await(second)

    def _shell(self, prefix, script, then="cat"):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [*prefix, "sh", "-ec", f"{script}; echo ready; exec {then}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=self.env,
                cwd="/",
            )
        self._await(process)
        return process

    def _await(self, process):
        assert process.stdout.readline() == "ready\n", (self.folder / "log").read_text()

    @property
    def first(self):
        return psutil.Process(self._keeper.pid).children()[0]

    def enter(self):
        spaces = ["--user", "--preserve-credentials", "--net", "--mount", "--pid"]
        return ["nsenter", f"--target={self.first.pid}", *spaces]

    def start(self, command, cache, **env):
        """A process beside the head node, where the tests' folders can be seen."""
        return psutil.Popen(
            [*self.enter(), *map(str, command)],
            env=self.env | {"REPRO_CACHE": str(cache)} | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, study, out, **env):
        """`repro run` on the cluster, with a cache of its own."""
        command = [*REPRO, "run", study, "--out", out, "--executor", "ray"]
        return self.start(command, out.with_name(f"{out.name}-cache"), **env)

    @contextmanager
    def server(self, reply, **options):
        """A `ChatServer` that listens at the same address inside the lab as outside it."""
        with ChatServer(reply, **options) as server:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                command = [*self.enter(), sys.executable, "-c", LISTEN, str(server.port)]
                subprocess.run(command, stdin=theirs, check=True)
                (inside,) = socket.recv_fds(ours, 1, 1)[1]
            door = ChatServer(reply)
            door._listener.socket.close()
            door._listener.socket, door._listener.chat = socket.socket(fileno=inside), server
            with door:
                yield server

    @property
    def second(self):
        return psutil.Process(self.nodes[0].pid).children()[0].children()[0]

    def workers(self, *nodes):
        """The processes that are at work on a run, by default on either node."""
        found = []
        for process in (
            child for node in nodes or (self.first, self.second) for child in node.children(True)
        ):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::Worker"):
                    found.append(process)
        return found

    def written_by_ray(self):
        """The bytes of every file on the nodes' scratch disks, Ray's logs among them."""
        for process in (self.first, self.second):
            for file in Path(f"/proc/{process.pid}/root{SCRATCH}").rglob("*"):
                with suppress(OSError):
                    if file.is_file() and not file.is_symlink():
                        yield file.read_bytes()
