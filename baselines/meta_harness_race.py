"""Meta-Harness with racing: a challenger is dropped as soon as it falls behind the best so far.

This one is ours. The agent and its view are those of `meta-harness`. Each challenger meets the incumbent on
blocks of examples, and only one that is never dropped is scored on the whole search split. So the same
evaluations buy more proposals, and the proposer's bill rises with them. results/race/ measures both.

The agent also gets `notes/index.md`: which examples flipped in each race, and which no candidate solves.

Settings (the defaults were chosen on `helpdesk` and `goemotions` alone):
- `candidates`: harnesses written in each iteration.
- `blocks`: how many parts the search split is raced in. A part has at least `SMALLEST_BLOCK` examples.
- `margin`: how many standard errors of a paired sign test a challenger must trail by. A higher one drops
  fewer good challengers, saves fewer evaluations and asks for fewer proposals.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pydantic import NonNegativeFloat, PositiveInt

from repro import Result, Search

from .common import checked

SMALLEST_BLOCK = 5
PRIOR = 0.25  # how far a challenger is expected to differ on an example, with the weight of one observation
EPSILON = 1e-9

PROMPT = """\
This is iteration {iteration}. New harnesses to write now: {count}. The budget left equals {left} full \
evaluations.

Each new harness races the best so far, {incumbent}, and is dropped as soon as it falls behind, so a failed \
idea costs little. A dropped harness was scored on part of the examples only: its score cannot be compared \
with the others. Start with notes/index.md, which lists the examples that each one gained and lost, and \
those that none has solved."""


class Evidence:
    """Every score seen so far, by example and then by candidate."""

    def __init__(self, search: Search) -> None:
        self.scores: dict[str, dict[str, float]] = defaultdict(dict)
        self.races: dict[str, str] = {}
        sizes = Counter(_task(example) for example in search.example_ids)
        self.weights = {example: 1 / sizes[_task(example)] for example in search.example_ids}
        for seed in search.ranking:
            self.add(seed)

    def add(self, result: Result) -> None:
        for example, score in result.scores.items():
            self.scores[example][result.id] = score

    def order(self, incumbent: Result, examples: Sequence[str]) -> list[str]:
        """Those first on which earlier candidates most often differed from the incumbent.

        The incumbent is the best so far, so nearly all of those are examples that it solves, where a
        challenger can only lose. The two sides are therefore merged so that every prefix holds the same
        share of the expected gains as of the expected losses.
        """
        chance = {}
        for example in examples:
            seen, own = self.scores[example].values(), incumbent.scores[example]
            chance[example] = (PRIOR + sum(abs(score - own) for score in seen)) / (1 + len(seen))
        place = {}
        for solved in (False, True):
            side = [example for example in examples if (incumbent.scores[example] > 0.5) == solved]
            total, passed = sum(chance[example] for example in side), 0.0
            for example in sorted(side, key=lambda example: -chance[example]):
                place[example] = (passed + chance[example] / 2) / total
                passed += chance[example]
        return sorted(examples, key=place.__getitem__)

    def index(self) -> str:
        unsolved = [example for example in self.weights if max(self.scores[example].values()) < 1]
        races = "\n".join(self.races.values()) or "(None yet.)"
        return f"# Races\n\n{races}\n\n# Examples that no candidate has solved\n\n{_listed(unsolved)}\n"


def behind(gaps: Sequence[float], reachable: float, margin: float) -> bool:
    """Whether the paired gaps trail by `margin` standard errors, or by more than can still be made up."""
    deficit = -sum(gaps)
    clearly = deficit + EPSILON >= margin * math.hypot(*gaps)
    return deficit > EPSILON and (clearly or deficit > reachable + EPSILON)


@checked
def optimize(
    search: Search, *, candidates: PositiveInt = 2, blocks: PositiveInt = 10, margin: NonNegativeFloat = 1.0
) -> None:
    evidence, incumbent = Evidence(search), search.ranking[0]
    size = max(SMALLEST_BLOCK, math.ceil(len(search.example_ids) / blocks))
    iteration = 0
    while search.passes_left:
        iteration += 1
        count = min(search.step_size(candidates), search.passes_left)
        prompt = PROMPT.format(
            iteration=iteration, count=count, left=search.passes_left, incumbent=incumbent.name
        )
        for source in search.agent(prompt, count, notes={"index.md": evidence.index()}):
            if _survives(search, source, incumbent, evidence, size, margin):
                incumbent = search.ranking[0]


def _survives(
    search: Search, source: str, incumbent: Result, evidence: Evidence, size: int, margin: float
) -> bool:
    order = evidence.order(incumbent, search.rng.sample(search.example_ids, len(search.example_ids)))
    weights = evidence.weights
    reachable = sum(weights[example] * (1 - score) for example, score in incumbent.scores.items())
    gaps: dict[str, float] = {}
    for start in range(0, len(order), size):
        block = search.evaluate(source, order[start : start + size])
        evidence.add(block)
        for example, score in block.scores.items():
            gaps[example] = weights[example] * (score - incumbent.scores[example])
            reachable -= weights[example] * (1 - incumbent.scores[example])
        if behind(list(gaps.values()), reachable, margin):
            break
    evidence.races.setdefault(block.id, _account(block, incumbent, gaps))
    return len(gaps) == len(order)


def _account(challenger: Result, incumbent: Result, gaps: Mapping[str, float]) -> str:
    ran = f"dropped after {len(gaps)} examples" if len(gaps) < len(incumbent.scores) else "scored in full"
    gained = _listed([example for example, gap in gaps.items() if gap > 0])
    lost = _listed([example for example, gap in gaps.items() if gap < 0])
    return f"- {challenger.name} against {incumbent.name}: {ran}. Gained: {gained}. Lost: {lost}."


def _listed(examples: Sequence[str]) -> str:
    return ", ".join(sorted(examples)) or "none"


def _task(example: str) -> str:
    """A score is the unweighted mean over tasks, so an example of a small task counts for more."""
    return example.rpartition("/")[0]
