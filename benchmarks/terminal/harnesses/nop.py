"""Does nothing: a check of the tasks, which should score 0%."""

from typing import Any


class Harness:
    def __init__(self, ctx: Any) -> None:
        pass

    def run(self, instruction: str) -> None:
        pass
