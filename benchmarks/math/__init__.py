"""Retrieval-augmented math: a harness picks solved problems from a corpus and has the model solve one."""

from pathlib import Path
from typing import Any

from repro import Domain, Task

from .grading import is_correct, why_ungradable

__all__ = ["DOMAIN", "is_correct", "why_ungradable"]


def _open(location: str | Path, **options: Any) -> Task:
    from .own import open_problems

    return open_problems(location, **options)


DOMAIN = Domain(
    name="math",
    folder=Path(__file__).parent,
    method="solve",
    seeds=("no-retrieval", "random-examples"),
    mutate_seeds=("configurable",),
    baselines=("no-retrieval", "random-examples", "bm25", "four-route"),
    keywords=("mini", "starter", "paper"),
    sample_task="math-mini",
    open=_open,
)
