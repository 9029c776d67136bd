"""The paper's eight sources (its Table 10) and their filters.

The paper does not say where difficulties come from. We take a source's own where it has them, and otherwise
give a level on Omni-MATH's scale to a whole source or subset, or none.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .index import Document

Row = Mapping[str, Any]

SOLUTION_CHARS = 5000
_CONTESTS = re.compile(r"(?<![a-z])(?:imo|aime|hmmt|smt|usamo|putnam)(?![a-z])", re.I)
_NUMINA_LEVELS = {
    "olympiads_ref": 7.0, "inequalities": 6.0, "number_theory": 6.0, "aops_forum": 6.0, "cn_contest": 5.0,
    "amc_aime": 4.0,
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    hub: str
    revision: str | None = None  # None: not known, so the latest
    splits: tuple[str, ...] = ("train",)  # the first of these that exists
    problem: str = "problem"
    solution: str | None = "solution"
    answer: str | None = "answer"
    extra: tuple[str, ...] = ()  # the other columns that the functions below read
    cut: int | None = None  # the most characters of a solution
    difficulty: Callable[[Row], float | None] = lambda row: None
    dropped: Callable[[Row], bool] = lambda row: False
    rank: Callable[[Row], float] = lambda row: 0  # of a problem's rows, the first with the highest is kept

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.problem, self.solution, self.answer, *self.extra) if name]

    def document(self, row: Row) -> Document | None:
        """None if the row is filtered out."""
        problem, solution, answer = (
            "" if name is None or row[name] is None else str(row[name]).strip()
            for name in (self.problem, self.solution, self.answer)
        )
        if not problem or self.dropped(row):
            return None
        answer = "" if answer in ("proof", "notfound") else answer
        return Document(problem, solution[: self.cut], answer, self.name, self.difficulty(row))


def _own_difficulty(row: Row) -> float | None:
    return None if row["difficulty"] is None or row["difficulty"] < 0 else float(row["difficulty"])


def _pass_rate(row: Row) -> float:
    return -1 if row["pass_rate_72b_tir"] in (None, "n/a") else float(row["pass_rate_72b_tir"])


SOURCES = {
    source.name: source
    for source in [
        Source(
            name="OpenMathReasoning",
            hub="nvidia/OpenMathReasoning",
            revision="d3d08664755704f422af97d43a7ff0ded4bd95df",
            splits=("cot",),
            solution="generated_solution",
            answer="expected_answer",
            extra=("problem_source", "pass_rate_72b_tir"),
            cut=SOLUTION_CHARS,
            # `problem_source` mostly names a forum, so the contest is looked for in the problem too.
            dropped=lambda row: bool(_CONTESTS.search(f"{row['problem_source']} {row['problem']}")),
            rank=_pass_rate,
        ),
        Source(
            name="DeepMath-103K",
            hub="zwhe99/DeepMath-103K",
            revision="5cf055d1fe3d7a2eb19719ac020211469736ae44",
            problem="question",
            solution="r1_solution_1",
            answer="final_answer",
            extra=("difficulty",),
            cut=SOLUTION_CHARS,
            difficulty=_own_difficulty,
        ),
        Source(
            name="NuminaMath-1.5",
            hub="AI-MO/NuminaMath-1.5",
            revision="1b05109f9e5c1ad06c0663519502416c30b300f8",
            extra=("source",),
            difficulty=lambda row: _NUMINA_LEVELS[row["source"]],
            dropped=lambda row: row["source"] not in _NUMINA_LEVELS,
        ),
        Source(name="PolyMath", hub="AIMO-Corpus/PolyMath"),
        Source(
            name="Omni-MATH",
            hub="KbsdJames/Omni-MATH",
            revision="40ba231d8f16e29ecd40e6407e2c8640145a8f62",
            splits=("test",),
            extra=("difficulty",),
            difficulty=_own_difficulty,
        ),
        Source(
            name="FineProofs-SFT",
            hub="lm-provers/FineProofs-SFT",  # its makers' release; the paper links to another account's
            revision="73661e62811cf2940a0d3f82788a4f4332204c2f",
            solution="proof",
            answer=None,
            difficulty=lambda row: 7.0,
        ),
        Source(
            name="AIME",
            hub="gneubig/aime-1983-2024",
            problem="Question",
            solution=None,
            answer="Answer",
            difficulty=lambda row: 5.0,
        ),
        Source(
            name="Putnam-AXIOM",
            hub="Putnam-AXIOM/putnam-axiom-dataset-v1",
            splits=("full_eval", "original"),
            answer=None,
            difficulty=lambda row: 8.0,
        ),
    ]
}
