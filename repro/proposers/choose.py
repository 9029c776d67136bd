"""Proposers by name."""

from collections.abc import Callable
from importlib import import_module

from ..models.spec import ModelSpec
from ..models.types import Model
from .base import Proposer, Workplace
from .chat import ChatProposer

PROGRAMS = {
    "mutate": "changes the choices that a harness declares, with no model",
    "claude-code": "Claude Code, headless and confined",
    "codex": "Codex, headless and confined",
    "external": "writes each request to a folder, for a person or any agent to answer",
}
"""Each has a module here with `open_proposer(workplace)`, which spends nothing and raises `ReproError` if
its program or key is missing. Any other name is a chat model."""

UNMETERED = ("claude-code", "codex", "external")


def open_proposer(
    choice: str | ModelSpec, workplace: Workplace, open_model: Callable[[ModelSpec], Model]
) -> Proposer:
    if isinstance(choice, ModelSpec):
        return ChatProposer(open_model(choice), choice, workplace.settings)
    module = import_module(f".{choice.replace('-', '_')}", __package__)
    opener: Callable[[Workplace], Proposer] = module.open_proposer
    return opener(workplace)
