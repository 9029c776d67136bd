"""The three nearest solved problems by BM25."""

from typing import Any

K = 3
SOLUTION_CHARS = 3000


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def solve(self, problem: str) -> str:
        hits = self.ctx.corpus.search(problem, K, min_solution_chars=1)
        shown = "".join(
            f"Solved example: {hit.problem}\nSolution: {hit.solution[:SOLUTION_CHARS]}\n"
            + (f"Answer: \\boxed{{{hit.answer}}}\n\n" if hit.answer else "\n")
            for hit in hits
        )
        return str(self.ctx.llm(f"{shown}{self.ctx.instruction}\n\nProblem: {problem}"))
