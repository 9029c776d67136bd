"""Reads tasks in Harbor's folder format, in its older and newer spellings."""

import hashlib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from repro import ReproError, digest

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
LITTER = ("__pycache__", ".DS_Store")
MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}

# Settings that change what a task means. To run without them would give a wrong score.
UNSUPPORTED = {
    "steps": "several steps",
    "environment.gpus": "a GPU",
    "environment.tpu": "a TPU",
    "environment.mcp_servers": "MCP servers",
    "environment.skills_dir": "skills",
    "environment.healthcheck": "a health check",
    "environment.allowed_hosts": "a list of allowed hosts",
    "agent.network_mode": "a network setting for the agent alone",
    "verifier.network_mode": "a network setting for the verifier alone",
    "verifier.environment": "a separate verifier environment",
    "verifier.collect": "collection hooks",
}
SUPPORTED_VALUES = {
    "environment.os": ("linux",),
    "environment.network_mode": ("public", "no-network"),
    "verifier.environment_mode": ("shared",),
}


class Phase(BaseModel):
    """The `[agent]`, `[verifier]` or `[solution]` table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    timeout_sec: Seconds = 600
    user: str | None = None
    env: dict[str, str] = {}


class AgentPhase(Phase):
    timeout_sec: Seconds = 3600


class Machine(BaseModel):
    """The `[environment]` table, with the older spellings folded into the newer."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    docker_image: str | None = Field(default=None, pattern=r"^\w\S*$")
    build_timeout_sec: Seconds = 600
    cpus: float = Field(default=1, gt=0)
    memory: str | None = None
    memory_mb: int = Field(default=2048, gt=0)
    allow_internet: bool = True
    network_mode: str | None = None
    workdir: str | None = Field(default=None, pattern="^/")
    env: dict[str, str] = {}

    @model_validator(mode="after")
    def _fold(self) -> Self:
        if self.memory is not None and "memory_mb" not in self.model_fields_set:
            size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG])I?B?", self.memory.strip().upper())
            if not size:
                raise ValueError(f'memory is {self.memory!r}, and must be a size such as "2G"')
            self.memory_mb = int(float(size[1]) * MEGABYTES[size[2]])
        if self.network_mode is not None:
            self.allow_internet = self.network_mode == "public"
        return self


class TaskFolder(BaseModel):
    """One task. Its files are read on the host and copied in; the folder is never mounted."""

    path: Path
    instruction: str
    metadata: dict[str, Any] = {}
    environment: Machine = Machine()
    agent: AgentPhase = AgentPhase()
    verifier: Phase = Phase()
    solution: Phase = Phase()

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def needs_container(self) -> bool:
        return bool(self.environment.docker_image) or (self.path / "environment/Dockerfile").is_file()


def read_tasks(location: Path) -> list[TaskFolder]:
    """The task at `location`, or all tasks in the folders below it, sorted by name."""
    if not location.is_dir():
        raise ReproError(f"{location} is not a folder; a terminal task is a folder that holds task.toml")
    tasks: dict[str, TaskFolder] = {}
    for parent, folders, names in os.walk(location.resolve(), followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        if "task.toml" in names or "instruction.md" in names:
            folders.clear()
            task = read_task(Path(parent))
            if task.name in tasks:
                raise ReproError(f"{tasks[task.name].path} and {task.path} have the same name; rename one")
            tasks[task.name] = task
    if not tasks:
        raise ReproError(f"{location} holds no task: none of its folders has a task.toml")
    return [tasks[name] for name in sorted(tasks)]


def read_task(path: Path) -> TaskFolder:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", path.name, re.ASCII):
        raise ReproError(f"{path}: a task's name may hold only letters, digits, '.', '_' and '-'; rename it")
    try:
        settings = tomllib.loads(_text(path / "task.toml"))
    except tomllib.TOMLDecodeError as error:
        raise ReproError(f"{path / 'task.toml'} is not valid TOML: {error}") from None
    _refuse_unsupported(path, settings)
    instruction = _without_canary(_text(path / "instruction.md"))
    if not instruction:
        raise ReproError(f"{path / 'instruction.md'} is empty")
    _check_scripts(path)
    try:
        task = TaskFolder.model_validate({**settings, "path": path, "instruction": instruction})
    except ValidationError as error:
        first = error.errors()[0]
        raise ReproError(
            f"{path / 'task.toml'}: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from None
    for table in (task.environment, task.verifier, task.solution):
        table.env = {name: _without_host_variable(path, value) for name, value in table.env.items()}
    return task


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ReproError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ReproError(f"{file} is not UTF-8; save it as UTF-8") from None


def _without_canary(instruction: str) -> str:
    """Drops the opening comments that keep a task out of training data, as Harbor does."""
    return re.sub(r"(?i)\A(?:[ \t]*(?:<!--|#).*canary.*\n)+", "", instruction).strip()


def _without_host_variable(path: Path, value: str) -> str:
    """Harbor fills `${NAME}` from the host, which would hand the user's keys to model-written commands."""
    template = re.fullmatch(r"\$\{[^}:]+(?::-(.*))?\}", value)
    if template and template[1] is None:
        raise ReproError(f"task {path} uses the host's variable {value}, which is not supported")
    return template[1] if template else value


def _check_scripts(path: Path) -> None:
    if not (path / "tests/test.sh").is_file():
        raise ReproError(f"task {path} has no tests/test.sh")
    for script in (path / "tests/test.sh", path / "solution/solve.sh", path / "environment/setup.sh"):
        if script.is_file() and re.match(rb"\xef\xbb\xbf|\xff\xfe|[^\n]*\r\n", script.read_bytes()):
            raise ReproError(f"bash would misread {script}; save it with LF line ends and no byte-order mark")


def _refuse_unsupported(path: Path, settings: dict[str, Any]) -> None:
    flat = settings | {
        f"{name}.{key}": value
        for name, table in settings.items()
        if isinstance(table, dict)
        for key, value in table.items()
    }
    used = [f"{feature} ({key})" for key, feature in UNSUPPORTED.items() if flat.get(key)]
    used += [
        f"{key} = {flat[key]!r}" for key, ok in SUPPORTED_VALUES.items() if flat.get(key, ok[0]) not in ok
    ]
    used += [f"Docker Compose ({file.name})" for file in path.glob("environment/docker-compose.y*ml")]
    if used:
        raise ReproError(f"task {path} uses {', '.join(used)}, which is not supported")


def contents(folder: Path) -> list[Path]:
    """Everything below `folder`, in a fixed order."""
    return sorted(path for path in folder.rglob("*") if not set(path.relative_to(folder).parts) & set(LITTER))


def checksums(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file below `folder`, by relative path."""
    sums = {}
    for file in filter(Path.is_file, contents(folder)):
        with file.open("rb") as stream:
            sums[file.relative_to(folder).as_posix()] = hashlib.file_digest(stream, "sha256").hexdigest()
    return sums


def fingerprint(folder: Path) -> str:
    return digest(checksums(folder))[:16]
