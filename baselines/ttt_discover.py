"""TTT-Discover's reuse rule: PUCT picks which archived harness to build on.

Yuksekgonul et al., "Learning to Discover at Test Time" (arXiv 2601.16175).

Departures:
- No weights are trained, as in the Meta-Harness paper's comparison.
- A step has 2 parents with 2 children each, where the authors have 8 with 64.
- A harness prints nothing, so its "output" is its answers and the grader's words on examples that it missed.
- A rejected or repeated proposal is a failed attempt.

Settings:
- `parents`, `group`: states expanded in each step, and children drawn for each.
- `exploration`: the constant c.
- `children`: the best children that each parent keeps.
- `archive`: the most states kept. Seeds always stay.
- `output`: characters of output shown.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from repro import Result, Search, shorten

from .common import checked, missed, program

PROMPT = """\
{state}
{before}
The end of its output, on examples that it missed:
{output}

The target is 100%, which leaves a gap of {gap:.1%}. Think about what holds this harness back, and write one \
that closes as much of the gap as you can. A different algorithm is welcome."""


@dataclass(eq=False)
class State:
    result: Result
    parent: "State | None" = None
    attempts: int = 0  # n: from this state or its descendants
    best_child: float | None = None

    @property
    def reward(self) -> float:
        return self.result.score

    def lineage(self) -> Iterator["State"]:
        """Itself, then its ancestors."""
        state: State | None = self
        while state:
            yield state
            state = state.parent


def puct(states: Sequence[State], attempts: int, exploration: float) -> dict[State, float]:
    """Q + c * scale * P * sqrt(1 + T) / (1 + n), where T is `attempts`."""
    rewards = [state.reward for state in states if state.parent] or [state.reward for state in states]
    scale = max(max(rewards) - min(rewards), 1e-6)
    count = len(states)
    scores = {}
    for rank, state in enumerate(sorted(states, key=lambda state: -state.reward)):
        value = state.reward if state.best_child is None else state.best_child
        prior = (count - rank) / (count * (count + 1) / 2)
        scores[state] = value + exploration * scale * prior * math.sqrt(1 + attempts) / (1 + state.attempts)
    return scores


def pick(scores: dict[State, float], count: int) -> list[State]:
    """The highest scorers, of which none descends from another."""
    taken: list[State] = []
    for state in sorted(scores, key=lambda state: (-scores[state], -state.reward)):
        related = any(other in state.lineage() or state in other.lineage() for other in taken)
        if len(taken) < count and not related:
            taken.append(state)
    return taken


def record_attempt(states: list[State], parent: State, child: Result | None) -> None:
    for state in parent.lineage():
        state.attempts += 1
    if child:
        parent.best_child = max(child.score, parent.best_child or 0)
        states.append(State(child, parent))


def prune(states: Sequence[State], children: int, limit: int) -> list[State]:
    kept = [state for state in states if not state.parent]
    for state in sorted((state for state in states if state.parent), key=lambda state: -state.reward):
        if len(kept) < limit and sum(other.parent is state.parent for other in kept) < children:
            kept.append(state)
    return kept


@checked
def optimize(
    search: Search,
    *,
    parents: PositiveInt = 2,
    group: PositiveInt = 2,
    exploration: NonNegativeFloat = 1.0,
    children: PositiveInt = 2,
    archive: PositiveInt = 1000,
    output: NonNegativeInt = 500,
) -> None:
    states = [State(result) for result in search.ranking]
    seen = {state.result.source for state in states}
    attempts = 0
    step = search.step_size(parents * group)
    while search.passes_left:
        chosen = pick(puct(states, attempts, exploration), math.ceil(step / group))
        origins = [state for state in chosen for _ in range(group)][: min(step, search.passes_left)]
        prompts = [_prompt(state, output) for state in origins]
        sources = search.propose_many(prompts, [state.result.source for state in origins])
        for state, source in zip(origins, sources, strict=True):
            record_attempt(states, state, None if source in seen else search.evaluate(source))
            seen.add(source)
        attempts += len(origins)
        states = prune(states, children, archive)


def _prompt(state: State, output: int) -> str:
    result = state.result
    log = "\n".join(
        f"{key}: answered {shorten(result.answers[key], 200)!r}. {result.feedback[key]}"
        for key in missed(result)
    )
    return PROMPT.format(
        state=program(result, "The harness to improve"),
        before=f"It was made from one that scored {state.parent.reward:.1%}.\n" if state.parent else "",
        output=log[max(len(log) - output, 0) :],
        gap=1 - state.reward,
    )
