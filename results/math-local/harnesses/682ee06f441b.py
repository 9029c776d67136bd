"""Retrieval and prompt layout as 288 combinations of declared choices, for the mutate proposer."""

from typing import Any, Literal

K: Literal[1, 2, 3] = 1
RETRIEVER: Literal["random", "bm25", "bm25-words", "bm25-short"] = "bm25-words"
SHOWN: Literal["solution", "last-step", "answer"] = "answer"
LAYOUT: Literal["message", "turns"] = "turns"
INSTRUCTION: Literal["before", "after"] = "before"
REQUEST: Literal["steps", "brief"] = "brief"

BRIEF = "Solve the problem in one or two sentences, and put the final answer in \\boxed{}."


def worked(hit: Any) -> str:
    ending = f"The answer is \\boxed{{{hit.answer}}}." if hit.answer else ""
    if SHOWN == "answer" and ending:
        return ending
    steps = hit.solution if SHOWN == "solution" else hit.solution.rpartition("\n")[2]
    return f"{steps[:3000]}\n{ending}".strip()


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def retrieve(self, problem: str) -> Any:
        if RETRIEVER == "random":
            return self.ctx.corpus.sample(K, seed=problem)
        if RETRIEVER == "bm25-words":  # a shared number seldom means a shared method
            return self.ctx.corpus.search("".join(c for c in problem if not c.isdigit()), K)
        if RETRIEVER == "bm25-short":
            return sorted(self.ctx.corpus.search(problem, 4 * K), key=lambda hit: len(hit.solution))[:K]
        return self.ctx.corpus.search(problem, K)

    def ask(self, problem: str) -> str:
        request = self.ctx.instruction if REQUEST == "steps" else BRIEF
        parts = [request, f"Problem: {problem}"]
        return "\n".join(parts if INSTRUCTION == "before" else parts[::-1])

    def solve(self, problem: str) -> str:
        hits = self.retrieve(problem)[::-1]  # the best goes last, next to the problem
        if LAYOUT == "message":
            shown = "".join(f"Solved example: {hit.problem}\nSolution: {worked(hit)}\n\n" for hit in hits)
            return str(self.ctx.llm(shown + self.ask(problem)))
        turns = []
        for hit in hits:
            turns.append({"role": "user", "content": self.ask(hit.problem)})
            turns.append({"role": "assistant", "content": worked(hit)})
        return str(self.ctx.llm([*turns, {"role": "user", "content": self.ask(problem)}]))
