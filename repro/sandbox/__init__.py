"""Confinement of model-written code: `python` for harnesses, `run` for agents' shells and programs."""

from .launch import stop
from .policy import require_hidden
from .selection import backend, opted_out, python
from .shell import Completed, require_backend, run

__all__ = ["Completed", "backend", "opted_out", "python", "require_backend", "require_hidden", "run", "stop"]
