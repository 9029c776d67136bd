"""The problem alone, with no retrieval."""

from typing import Any


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def solve(self, problem: str) -> str:
        return str(self.ctx.llm(f"{self.ctx.instruction}\n\nProblem: {problem}"))
