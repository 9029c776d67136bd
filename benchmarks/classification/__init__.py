"""Online text classification: labelled examples stream into a harness, which then labels new ones."""

from pathlib import Path
from typing import Any

from repro import Domain, Task


def _open(location: str | Path, **options: Any) -> Task:
    from .own_data import open_task

    return open_task(location, **options)


DOMAIN = Domain(
    name="classification",
    folder=Path(__file__).parent,
    method="predict",
    learns=True,
    seeds=("zero-shot", "few-shot-8"),
    mutate_seeds=("retrieval",),
    baselines=(
        "zero-shot",
        "few-shot-8",
        "few-shot-32",
        "few-shot-all",
        "bm25",
        "nearest-neighbour",
        "logistic-regression",
    ),
    sample_task="helpdesk",
    open=_open,
)
