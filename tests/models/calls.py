from repro.loop import together, wait
from repro.models.types import Request

PRICE = {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 2.5}
TOOL = {"name": "shell", "description": "Runs a command.", "parameters": {"type": "object"}}


def request(text="hello", **fields):
    return Request(**{"messages": [{"role": "user", "content": text}], "max_tokens": 16, **fields})


def ask(model, text="hello", **fields):
    return wait(model.complete(request(text, **fields)))


def ask_all(model, requests):
    return wait(together(map(model.complete, requests)))


def in_turn(*replies):
    """A script that gives these replies in order, and then the last for ever."""
    left = list(replies)
    return lambda body: left.pop(0) if len(left) > 1 else left[0]
