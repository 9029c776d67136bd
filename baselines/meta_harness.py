"""Meta-Harness: a coding agent reads every earlier source, score and trace, and writes the next harnesses.

Lee et al., "Meta-Harness: End-to-End Optimization of Model Harnesses" (arXiv 2603.28052).

There is no parent selection, no acceptance test and no pruning: what to build on is the agent's choice.

Departures:
- Iterations go on until the budget is spent, so a proposal that fails the interface check is made up for.
  The paper's 20 iterations of 2 are a budget of 40 evaluations.

Settings:
- `candidates`: harnesses written in each iteration.
"""

from collections.abc import Callable, Mapping
from typing import Literal

from pydantic import PositiveInt

from repro import Search

from .common import checked

PROMPT = """\
This is iteration {iteration}. New harnesses to write now: {count}. Full evaluations left in the budget, \
these included: {left}."""


@checked
def optimize(search: Search, *, candidates: PositiveInt = 2) -> None:
    loop(search, candidates, show="traces")


def loop(
    search: Search,
    candidates: int,
    show: Literal["traces", "scores"],
    notes: Callable[[], Mapping[str, str]] = dict,
) -> None:
    """The ablations run this too, and differ only in what the agent is shown."""
    iteration = 0
    while search.passes_left:
        iteration += 1
        count = min(search.step_size(candidates), search.passes_left)
        prompt = PROMPT.format(iteration=iteration, count=count, left=search.passes_left)
        search.evaluate_many(search.agent(prompt, count, show=show, notes=notes()))
