"""The wheel, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from repro.testing import ChatServer
from tests.world import results, run, save, script, study

ROOT = Path(__file__).parents[1]
PACKAGES = {"repro": "repro", "benchmarks": "repro/benchmarks", "baselines": "repro/baselines"}


def tracked():
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True)
    if listed.returncode:
        pytest.skip("needs a git checkout")
    return [name for name in listed.stdout.split("\0") if (ROOT / name).is_file()]


def test_the_wheel_holds_every_tracked_file_and_runs_a_study_like_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in tracked():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    parts = (name.partition("/") for name in tracked())
    assert shipped == {f"{PACKAGES[top]}/{rest}" for top, _, rest in parts if top in PACKAGES}

    # With -S no .pth file is read, so the editable install cannot stand in for what the wheel lacks.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    with ChatServer(script) as server:
        keys = study(tmp_path, server, optimizers=["gepa", "meta-harness"], baselines=["bm25"])
        command = [
            sys.executable,
            "-S",
            "-m",
            "repro",
            "run",
            save(keys, tmp_path / "s.toml"),
            "--out",
            "out",
        ]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert results(tmp_path / "out") == results(run(keys, tmp_path / "checkout").path)
