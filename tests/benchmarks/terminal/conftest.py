import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from repro.benchmarks.terminal import DOMAIN

BASE_IMAGE = "localhost/repro-test-base:1"
PASS_IF_DONE = """#!/bin/bash
python3 -c 'assert open("/app/done").read() == "yes\\n"' && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
"""


@cache
def _missing(engine):
    if not shutil.which(engine):
        return f"needs {engine}: run .ci/containers.sh"
    found = subprocess.run([engine, "image", "inspect", BASE_IMAGE], capture_output=True, check=False)
    return f"needs the image {BASE_IMAGE} in {engine}: run .ci/containers.sh" if found.returncode else None


@pytest.fixture
def engine(monkeypatch):
    """podman, unless `REPRO_ENGINE` names the other."""
    name = os.environ.get("REPRO_ENGINE", "podman")
    if reason := _missing(name):
        pytest.skip(reason)
    monkeypatch.setenv("REPRO_ENGINE", name)
    return name


@pytest.fixture
def docker_tasks():
    return Path(__file__).with_name("docker_tasks")


@pytest.fixture
def write_task(tmp_path):
    """Writes a task, which by default passes if /app/done says yes. `files` add to it or replace its own."""

    def write(name="job", toml="", files=(), image=None):
        machine = "[environment]\nallow_internet = false\n"
        usual = {
            "task.toml": toml if "[environment]" in toml else f"{toml}\n{machine}",
            "instruction.md": f"Do the {name}.\n",
            "tests/test.sh": PASS_IF_DONE,
            "solution/solve.sh": "#!/bin/bash\necho yes > done\n",
            **({"environment/Dockerfile": f"FROM {image}\nWORKDIR /app\n"} if image else {}),
        }
        for path, text in (usual | dict(files)).items():
            file = tmp_path / "tasks" / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "tasks" / name

    return write


@pytest.fixture(params=["bubblewrap", "container"])
def image(request):
    """Runs a test on both back ends."""
    if request.param == "bubblewrap":
        return None
    request.getfixturevalue("engine")
    return BASE_IMAGE


@pytest.fixture
def trial(write_task):
    """An attempt at a new task, as a context manager."""

    def start(**task):
        opened = DOMAIN.open(write_task(**task))
        return opened.attempt(opened.search[0], "")

    return start
