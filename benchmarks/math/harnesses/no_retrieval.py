"""The problem alone, with no retrieval."""


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx

    def solve(self, problem: str) -> str:
        return self.ctx.llm(f"{self.ctx.instruction}\n\nProblem: {problem}")
