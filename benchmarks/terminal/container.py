"""Runs tasks that have a Dockerfile or name an image, on Docker or podman."""

import os
import secrets
import shutil
import subprocess
import threading
from collections import defaultdict
from collections.abc import Mapping

from repro import ReproError, WorldFault, unknown

from .environment import HOSTNAME, KEEPER, Environment
from .folder import TaskFolder, fingerprint
from .output import last_line, readable

ENGINES = ("docker", "podman")
LABEL = "meta-harness-repro"
PROCESSES = 4096
ENGINE_SECONDS = 120

_image_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Engine:
    """The `docker` or `podman` command."""

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def find(cls) -> "Engine":
        """The engine that `REPRO_ENGINE` names, or else the first that answers."""
        chosen = os.environ.get("REPRO_ENGINE")
        if chosen and chosen not in ENGINES:
            raise unknown("REPRO_ENGINE", chosen, ENGINES)
        causes = []
        for name in [chosen] if chosen else ENGINES:
            if not shutil.which(name):
                causes.append(f"{name} is not installed")
                continue
            try:
                cls(name).call("ps", "--quiet", f"--filter=label={LABEL}")
            except WorldFault as fault:
                causes.append(str(fault))
            else:
                return cls(name)
        raise ReproError(
            f"tasks with an image need Docker or podman ({'; '.join(causes)}): "
            "start Docker, or run `sudo apt install podman`"
        )

    def call(self, *arguments: str, seconds: float = ENGINE_SECONDS) -> str:
        """Its standard output. Any failure is a `WorldFault`."""
        doing = f"`{self.name} {arguments[0]}`"
        try:
            done = subprocess.run([self.name, *arguments], input=b"", capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise WorldFault(f"{doing} did not end within {seconds:g} s") from None
        except OSError as error:
            raise WorldFault(f"{doing} failed: {error}") from error
        if done.returncode:
            raise WorldFault(f"{doing} failed: {last_line(readable(done.stderr or done.stdout))}")
        return readable(done.stdout).strip()

    def image(self, task: TaskFolder) -> str:
        """The task's image, pulled or built once. As in Harbor, a named image comes before a Dockerfile."""
        machine, context = task.environment, task.path / "environment"
        image = _qualified(machine.docker_image or f"localhost/{LABEL}:{fingerprint(context)}")
        with _image_locks[image]:
            try:
                self.call("image", "inspect", "--format={{.Id}}", image)
            except WorldFault:
                build = ["build", "--force-rm", f"--label={LABEL}", f"--tag={image}", str(context)]
                try:
                    self.call(
                        *["pull", image] if machine.docker_image else build, seconds=machine.build_timeout_sec
                    )
                except WorldFault as fault:
                    raise WorldFault(f"no image for {task.name}: {fault}") from None
        return image


def _qualified(image: str) -> str:
    """Docker's reading of a short name. Podman would ask which registry is meant."""
    first, slash, _ = image.partition("/")
    return image if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{image}"


class Container(Environment):
    def __init__(self, task: TaskFolder, engine: Engine) -> None:
        super().__init__(task)
        self._engine = engine
        self._name = f"repro-{secrets.token_hex(8)}"

    def _start(self) -> None:
        machine = self.task.environment
        image = self._engine.image(self.task)
        options = [f"--name={self._name}", f"--label={LABEL}", f"--hostname={HOSTNAME}", "--stop-timeout=0"]
        options += ["--pull=never"]
        options += [f"--cpus={min(machine.cpus, os.cpu_count() or 1)}", f"--pids-limit={PROCESSES}"]
        options += [f"--memory={machine.memory_mb}m", *_variables(machine.env)]
        options += [] if machine.allow_internet else ["--network=none"]
        options += [f"--workdir={machine.workdir}"] if machine.workdir else []
        if self._engine.name == "podman":
            options += ["--http-proxy=false"]  # the host's proxy settings can hold a password
        run = [self._engine.name, "run", "--rm", "--interactive", *options, image, "bash", "-c", KEEPER]
        # Root inside can keep process 1 waiting, so a watcher outside removes the container too.
        remove = [self._engine.name, "rm", "--force", "--volumes", self._name]
        self._keep(run, ENGINE_SECONDS)
        self._keep(["sh", "-c", f'{KEEPER}; exec "$@" >/dev/null 2>&1', "sh", *remove], ENGINE_SECONDS)

    def _entry(self, user: str | None, env: Mapping[str, str], tty: bool) -> list[str]:
        options = [*([f"--user={user}"] if user else []), *_variables(env)]
        options += ["--tty", "--detach-keys=ctrl-^,ctrl-],ctrl-^"] if tty else []  # the default takes C-p
        return [self._engine.name, "exec", "--interactive", *options, self._name]

    def alive(self) -> bool:
        return self._engine.call("container", "inspect", "--format={{.State.Running}}", self._name) == "true"

    def seal(self) -> None:
        """Does nothing: tests may need the agent's services and their files, and root cannot be shut out."""


def _variables(env: Mapping[str, str]) -> list[str]:
    return [f"--env={name}={value}" for name, value in env.items()]
