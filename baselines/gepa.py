"""GEPA: reflection on minibatch traces, with parents drawn from those that lead on some example.

Agrawal et al., "GEPA: Reflective Prompt Evolution Can Outperform Reinforcement Learning" (arXiv 2507.19457).

Departures:
- The one component is the whole source file, so there is nothing to merge. Every seed starts in the pool.
- Minibatches and validation both use the search split, as by the authors' default. No example is paid for
  twice, so with V examples a skip costs nothing, a rejection `minibatch` and an acceptance V, where the
  authors count 3, 6 and 6 + V.

Settings:
- `minibatch`: examples that are reflected on, and on which the child must beat its parent.
"""

from collections import Counter
from collections.abc import Sequence
from math import fsum

from pydantic import PositiveInt

from repro import Result, Search, fenced

from .common import checked, minibatches, rollouts

REFLECT = """\
This is the current harness.

{source}

It was run on the examples below. Each record has the input, what passed between harness and model, the \
answer, and the grader's feedback.

{records}

Reflect on these runs. Find the cause of each failure, and notice what the successes rely on. Draw out what \
they teach about the task, such as its conventions, its domain knowledge and the strategies that work. Then \
write a better harness that builds those lessons in. It will be scored on other examples too, so do not \
special-case these."""


def reflection(search: Search, parent: Result, batch: Sequence[str]) -> str:
    source = fenced(parent.source)
    room = search.prompt_limit - len(REFLECT) - len(source)
    return REFLECT.format(source=source, records=rollouts(parent, batch, room))


def parent_weights(pool: Sequence[Result]) -> Counter[int]:
    """How many examples each survivor leads on, by its place in the pool.

    Weakest first, a candidate is discarded if on every example that it leads another survivor leads too.
    """
    fronts = []
    for example in pool[0].scores:
        best = max(result.scores[example] for result in pool)
        fronts.append({index for index, result in enumerate(pool) if result.scores[example] == best})
    for index in sorted(range(len(pool)), key=lambda index: pool[index].score):
        if {index} not in fronts:
            fronts = [front - {index} for front in fronts]
    return Counter(index for front in fronts for index in sorted(front))


@checked
def optimize(search: Search, *, minibatch: PositiveInt = 3) -> None:
    pool = search.evaluate_many(search.seeds)
    weights = parent_weights(pool)
    batches = minibatches(search, minibatch)
    while search.passes_left and any(pool[index].score < 1 for index in weights):
        parent = pool[search.rng.choice(list(weights.elements()))]
        batch = next(batches)
        before = fsum(parent.scores[example] for example in batch)
        if before >= len(batch):
            continue
        child = search.evaluate(search.propose(reflection(search, parent, batch), parent.source), batch)
        if fsum(child.scores.values()) > before and all(child.id != member.id for member in pool):
            pool.append(search.evaluate(child.source))
            weights = parent_weights(pool)
