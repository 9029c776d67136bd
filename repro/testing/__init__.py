"""Tools for testing harnesses, optimizers and tasks without a paid model."""

from .script import Fault, Say, prompt_of
from .server import ChatServer

__all__ = ["ChatServer", "Fault", "Say", "prompt_of"]
