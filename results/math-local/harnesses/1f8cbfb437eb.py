"""A reconstruction of the paper's discovered retriever, with a route for each subject.

From the paper: the four routes, how many each fetches and shows, what it reranks on, and the two limits on a
solution's length. The rest is our choice, since the paper leaves it open: the keywords, the rule that the
route with the most of them wins, the weights and thresholds below, looking up the hard geometry reference for
each problem, and the prompt.
"""

import re
from typing import Any

ELIGIBLE = {"min_solution_chars": 1, "max_solution_chars": 3999}
SOLUTION_CHARS = 3000

DIFFICULTY_WEIGHT = 0.25  # for a difficulty of 10; the best lexical score counts 1
UNKNOWN_DIFFICULTY = 5
TECHNIQUE_BONUS = 0.1
EARLY_CHARS = 400
DUPLICATE_JACCARD = 0.6
CONCENTRATED = 0.8  # algebra shows the hits within this share of the best score, from 1 to 3 of them

ROUTES = {  # ties go to the earlier
    "geometry": r"\\(?:angle|triangle|perp|parallel)|\b(?:triangle|circle|circum\w+|incircle|incent\w+"
    r"|orthocent\w+|quadrilateral|tangent|perpendicular|midpoint|bisector|altitude|angle|radius|chord)s?\b",
    "combinatorics": r"\b(?:ways|colou?r\w*|permutation|subset|arrange\w*|graph|tournament|game|player|board"
    r"|grid|cell|til(?:e|ing)|probability|chosen|move|strategy)s?\b",
    "number theory": r"\\(?:gcd|pmod|bmod|mid)\b|\b(?:prime|divisible|divisor|divide|modulo|remainder|gcd|lcm"
    r"|coprime|digit|congruent|perfect (?:square|cube)|integer solution)s?\b",
}
TECHNIQUES = (
    r"modulo|\\pmod|induction|lifting the exponent|vieta|descent|fermat|euler|chinese remainder|valuation"
    r"|quadratic residue|pigeonhole|factori[sz]"
)


def route(problem: str) -> str:
    counts = {name: len(re.findall(pattern, problem, re.I)) for name, pattern in ROUTES.items()}
    best = max(counts, key=lambda name: counts[name])
    return best if counts[best] else "algebra"


def reranked(hits: list[Any], bonus: float = 0.0) -> list[Any]:
    def merit(hit: Any) -> Any:
        difficulty = UNKNOWN_DIFFICULTY if hit.difficulty is None else hit.difficulty
        named = bool(re.search(TECHNIQUES, hit.solution[:EARLY_CHARS], re.I))
        return hit.score / hits[0].score + DIFFICULTY_WEIGHT * difficulty / 10 + bonus * named

    return sorted(hits, key=merit, reverse=True)


def without_duplicates(hits: list[Any]) -> list[Any]:
    kept = []
    seen: list[set[str]] = []
    for hit in hits:
        words = set(re.findall(r"\w+", hit.problem.lower()))
        if all(len(words & other) < DUPLICATE_JACCARD * len(words | other) for other in seen):
            kept.append(hit)
            seen.append(words)
    return kept


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        # The paper's hard references come from NuminaMath. In a corpus without it, any source serves.
        self.hard_sources = [name for name in ctx.corpus.sources() if "numina" in name.lower()] or None

    def search(self, problem: str, k: int, **filters: Any) -> Any:
        return self.ctx.corpus.search(problem, k, **ELIGIBLE, **filters)

    def retrieve(self, problem: str) -> Any:
        subject = route(problem)
        print("route:", subject)
        if subject == "combinatorics":
            return reranked(without_duplicates(self.search(problem, 20))[:8])[:3]
        if subject == "geometry":
            hard = self.search(problem, 1, source=self.hard_sources, min_difficulty=6.01)
            others = [hit for hit in self.search(problem, 3) if not hard or hit.id != hard[0].id]
            return (hard + others)[:3]
        if subject == "number theory":
            return reranked(self.search(problem, 12), TECHNIQUE_BONUS)[:3]
        hits = self.search(problem, 10)
        return reranked(hits)[: sum(hit.score >= CONCENTRATED * hits[0].score for hit in hits[:3])]

    def solve(self, problem: str) -> str:
        shown = "".join(
            f"Solved example: {hit.problem}\nSolution: {hit.solution[:SOLUTION_CHARS]}\n"
            + (f"Answer: \\boxed{{{hit.answer}}}\n\n" if hit.answer else "\n")
            for hit in self.retrieve(problem)
        )
        return str(self.ctx.llm(f"{shown}{self.ctx.instruction}\n\nProblem: {problem}"))
