"""Fetches TerminalBench-2. Its authors ask that it stay out of training data, so it is not shipped."""

import os
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from repro import DataUnavailable, cache_dir

from .output import last_line

REPOSITORY = "https://github.com/laude-institute/terminal-bench-2.git"
COMMIT = "69671fbaac6d67a7ef0dfec016cc38a64ef7a77c"
TASKS = 89
UNDER_REPRO_DATA = "terminal/terminal-bench-2"
SECONDS = 1800


def checkout() -> Path:
    """The folder of tasks: the one under `REPRO_DATA`, or else the pinned commit, fetched once."""
    if (data := os.environ.get("REPRO_DATA")) and (
        given := Path(data).expanduser() / UNDER_REPRO_DATA
    ).is_dir():
        return given
    folder = cache_dir() / "terminal" / COMMIT
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _git(scratch, "init", "tasks")
                partial = Path(scratch, "tasks")
                _git(partial, "fetch", "--depth=1", REPOSITORY, COMMIT)
                _git(partial, "-c", "core.autocrlf=false", "checkout", "--detach", COMMIT)
                partial.rename(folder)
    return folder


def _git(folder: str | Path, *arguments: str) -> None:
    # Under a git hook these name the user's own repository.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    env["GIT_TERMINAL_PROMPT"] = "0"
    try:
        subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            check=True,
            timeout=SECONDS,
        )
    except (OSError, subprocess.SubprocessError) as error:
        cause = last_line(error.stderr) if isinstance(error, subprocess.CalledProcessError) else error
        raise DataUnavailable(
            f"git cannot fetch terminal-bench-2 ({cause}); "
            f"put commit {COMMIT[:7]} of {REPOSITORY} at $REPRO_DATA/{UNDER_REPRO_DATA}"
        ) from None
