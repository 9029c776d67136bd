"""Harness optimizers compared under one budget. These are the public names; each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import evaluate as evaluate
    from .api import run_study as run_study
    from .api import transfer as transfer
    from .data.download import fetch as fetch
    from .data.sampling import input_key as input_key
    from .data.sampling import split_examples as split_examples
    from .data.sampling import subsample as subsample
    from .data.tables import read_table as read_table
    from .data.tables import table_splits as table_splits
    from .errors import BadRequest as BadRequest
    from .errors import BudgetExhausted as BudgetExhausted
    from .errors import DataUnavailable as DataUnavailable
    from .errors import ReproError as ReproError
    from .errors import WorldFault as WorldFault
    from .errors import unknown as unknown
    from .evaluation.result import Result as Result
    from .loaded import load_harness as load_harness
    from .loop import wait as wait
    from .models import open_model as open_model
    from .models.embedding import embed as embed
    from .models.spec import ModelSpec as ModelSpec
    from .models.types import Request as Request
    from .models.types import Usage as Usage
    from .search.search import Search as Search
    from .search.search import needs_feedback as needs_feedback
    from .storage import cache_dir as cache_dir
    from .storage import digest as digest
    from .task import Attempt as Attempt
    from .task import Domain as Domain
    from .task import Example as Example
    from .task import Grade as Grade
    from .task import Limits as Limits
    from .task import Services as Services
    from .task import Task as Task
    from .text import fenced as fenced
    from .text import shorten as shorten

_HOMES = {
    "api": "evaluate run_study transfer",
    "data.download": "fetch",
    "data.sampling": "input_key split_examples subsample",
    "data.tables": "read_table table_splits",
    "errors": "BadRequest BudgetExhausted DataUnavailable ReproError WorldFault unknown",
    "loaded": "load_harness",
    "evaluation.result": "Result",
    "loop": "wait",
    "models": "open_model",
    "models.embedding": "embed",
    "models.spec": "ModelSpec",
    "models.types": "Request Usage",
    "search.search": "Search needs_feedback",
    "storage": "cache_dir digest",
    "task": "Attempt Domain Example Grade Limits Services Task",
    "text": "fenced shorten",
}


def __dir__() -> list[str]:
    return sorted(" ".join(_HOMES.values()).split())


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module 'repro' has no attribute {name!r}")
