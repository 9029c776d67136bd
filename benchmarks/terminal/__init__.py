"""Terminal coding: a harness works in a shell, and the task's tests then judge what it left."""

from pathlib import Path
from typing import Any

from repro import Domain, Limits, Task


def _open(location: str | Path, **options: Any) -> Task:
    from .tasks import open_folder

    return open_folder(location, **options)


DOMAIN = Domain(
    name="terminal",
    folder=Path(__file__).parent,
    method="run",
    answers=False,
    seeds=("terminus", "kira"),
    mutate_seeds=("bash-loop",),
    baselines=("bash-loop", "terminus", "kira", "bootstrap"),
    checks=("oracle", "nop"),
    # Each turn sends the whole conversation again, so an episode's tokens grow with the square of its turns.
    limits=Limits(seconds=120, calls=1000, tokens=100_000_000),
    sample_task="terminal-mini",
    open=_open,
)
