"""Runs tasks that name no image: the host's tools read-only, private folders in memory, and no network.

One bubblewrap holds the namespaces for the whole trial, and each command joins them through `nsenter`.
"""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from repro import ReproError, WorldFault

from .environment import HOSTNAME, KEEPER, TIMESTAMP, Environment
from .folder import TaskFolder
from .output import last_line

PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
VARIABLES = {"PATH": PATH, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8", "TZ": "UTC"}
WRITABLE = ("/app", "/tmp", "/var/tmp", "/root", "/run", "/logs", "/solution", "/dev/shm")
FOLDER_BYTES = 1 << 30
PROCESSES = 512
NOBODY = 65534

_NAMESPACES = {"user": "user", "mount": "mnt", "pid": "pid", "net": "net", "uts": "uts", "ipc": "ipc"}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")

# Linux lets no process trace another, or open its files through /proc, that holds a capability which it
# lacks. This harmless one shields process 1 and the verifier from the agent.
_SHIELD = "wake_alarm"

_FINISH_ROOT = f"""set -e
echo root:x:0:0:root:/root:/bin/bash > /etc/passwd
echo root:x:0: > /etc/group
echo 127.0.0.1 localhost {HOSTNAME} > /etc/hosts
touch -h -d @{TIMESTAMP} / /bin /lib /dev /etc /tests /var {" ".join(WRITABLE)} || :
mount -n -o remount,bind,ro /
mount -n -o remount,bind,ro /dev
exec setpriv --inh-caps=-all --bounding-set=-all,+{_SHIELD} bash --norc -c '{KEEPER}'"""

_SET_UP = f"""if [ -f setup.sh ]; then
    mv setup.sh /tmp/setup.sh; bash /tmp/setup.sh </dev/null; rm -f /tmp/setup.sh
fi
find /app /tmp /root -newermt "$((SECONDS + 2)) seconds ago" -exec touch -h -d @{TIMESTAMP} {{}} +"""


def require_bubblewrap(task: TaskFolder) -> None:
    """Raises `ReproError`, with what to install, unless `task` can run here."""
    if {task.agent.user, task.verifier.user} - {None, "root", "0"}:
        raise ReproError(f"task {task.path} names a user, which needs a Dockerfile or an image")
    if (task.environment.workdir or "/app").rstrip("/") != "/app":
        raise ReproError(
            f"task {task.path} names a workdir other than /app, which needs a Dockerfile or an image"
        )
    _launcher()


@functools.cache
def _launcher() -> tuple[str, ...]:
    """The command that starts bubblewrap, found by trying it."""
    bwrap = shutil.which("bwrap")
    if not bwrap or not all(shutil.which(tool, path=PATH) for tool in ("nsenter", "setpriv", "prlimit")):
        raise ReproError(
            "tasks without an image need Linux with bubblewrap and util-linux: "
            "run `sudo apt install bubblewrap util-linux`, or your system's equivalent"
        )
    # Root is exempt from the limit on processes and owns the host's devices, so it steps down where it can.
    step_down = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", bwrap)
    for launcher in [step_down, (bwrap,)] if os.geteuid() == 0 else [(bwrap,)]:
        argv = _command(launcher)
        trial = subprocess.run(argv, input="", capture_output=True, text=True, env=VARIABLES, check=False)
        if trial.stdout.endswith("ready\n"):
            return launcher
    raise ReproError(
        f"bubblewrap cannot make a sandbox here ({last_line(trial.stderr)}); "
        "it needs version 0.8 or newer, and user namespaces, which Ubuntu 24.04 and Docker deny by default"
    )


def _command(launcher: tuple[str, ...]) -> list[str]:
    arguments = ["sh", "-c", 'exec "$@" 3>&1', "sh", *launcher]
    arguments += ["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--hostname", HOSTNAME]
    arguments += ["--as-pid-1", "--cap-add", "ALL", "--info-fd", "3", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--dir", "/etc"]
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    # A system-wide install of this package, with its tests and solutions, lies in one of these.
    for hidden in ("/usr/local", "/usr/src", str(Path(__file__).resolve().parent)):
        if hidden.startswith("/usr/") and Path(hidden).is_dir():
            arguments += ["--tmpfs", hidden]
    for folder in WRITABLE:
        arguments += ["--size", str(FOLDER_BYTES), "--tmpfs", folder]
    return [*arguments, "--dir", "/tests", "--chdir", "/", "sh", "-c", _FINISH_ROOT]


class Bubblewrap(Environment):
    private = "/logs"

    def _host_variables(self) -> Mapping[str, str]:
        return VARIABLES

    def _start(self) -> None:
        self._keeper, printed = self._keep(_command(_launcher()), 60)
        (pid,) = re.findall(r'"child-pid": (\d+)', printed)
        self._namespaces = {option: self._hold(pid, name) for option, name in _NAMESPACES.items()}
        self._sealed = False
        self._fill_app()

    def _hold(self, pid: int | str, name: str) -> str:
        """A path to a namespace that, unlike a process id, can never come to mean another."""
        descriptor = os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY)
        self._cleanup.callback(os.close, descriptor)
        return f"/proc/{os.getpid()}/fd/{descriptor}"

    def _fill_app(self) -> None:
        if not (self.task.path / "environment").is_dir():
            return
        files = {"/app": self.task.path / "environment"}
        outcome = self.copy_in(files, after=_SET_UP, seconds=self.task.environment.build_timeout_sec)
        if outcome.exit_code:
            raise WorldFault(f"the setup of {self.task.name} failed: {last_line(outcome.output)}")

    def _join(self, *options: str) -> list[str]:
        namespaces = [f"--{option}={self._namespaces[option]}" for option in options]
        return ["nsenter", *namespaces, *(["--preserve-credentials"] if len(_launcher()) == 1 else [])]

    def _entry(self, user: str | None, env: Mapping[str, str], tty: bool) -> list[str]:
        kept = f",+{_SHIELD}" if self._sealed else ""
        # The home folder is the agent's, and Python would run a module that it finds there.
        variables = {
            **self.task.environment.env,
            **({"PYTHONNOUSERSITE": "1"} if self._sealed else {}),
            **env,
        }
        return [
            *self._join(*_NAMESPACES),
            *("setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"),
            *("prlimit", f"--nproc={PROCESSES * (2 if self._sealed else 1)}", "--core=0"),
            f"--data={self.task.environment.memory_mb << 20}",
            *("setsid", "--wait", *(["--ctty"] if tty else [])),
            # Under nohup or `&` we ignore some signals, and Ctrl-C must still work for the agent.
            *("env", "--default-signal", "--chdir=/app", "--"),
            *(f"{name}={value}" for name, value in variables.items()),
        ]

    def alive(self) -> bool:
        return self._keeper.poll() is None

    def seal(self) -> None:
        """Gives later commands a /tests and a /logs of their own. All else is still the agent's."""
        mounts = [
            f"mount -n -t tmpfs -o size={FOLDER_BYTES} tmpfs {folder}" for folder in ("/tests", "/logs")
        ]
        script = " && ".join([*mounts, f"{{ {KEEPER}; }}"])
        holder, _ = self._keep([*self._join("user", "mount"), "unshare", "--mount", "sh", "-c", script], 60)
        self._namespaces["mount"] = self._hold(holder.pid, "mnt")
        self._sealed = True
