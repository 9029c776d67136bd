"""Harness optimizers compared under one budget. These are the public names; each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import BadRequest, BudgetExhausted, DataUnavailable, ReproError, WorldFault, unknown
    from .loop import wait
    from .storage import cache_dir, digest
    from .task import Attempt, Domain, Example, Grade, Limits, Services, Task

_HOMES = {
    "errors": "BadRequest BudgetExhausted DataUnavailable ReproError WorldFault unknown",
    "loop": "wait",
    "storage": "cache_dir digest",
    "task": "Attempt Domain Example Grade Limits Services Task",
}

__all__ = [
    "Attempt", "BadRequest", "BudgetExhausted", "DataUnavailable", "Domain", "Example", "Grade", "Limits",
    "ReproError", "Services", "Task", "WorldFault", "cache_dir", "digest", "unknown", "wait",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module 'repro' has no attribute {name!r}")
