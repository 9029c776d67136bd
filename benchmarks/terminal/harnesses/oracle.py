"""Runs the task's own solution: a check of the tasks, which should score 100%."""

from typing import Any


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def run(self, instruction: str) -> None:
        self.ctx.solution()
