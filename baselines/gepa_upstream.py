"""GEPA as run by its authors' own package, under our budget: a check on our `gepa`.

Agrawal et al. (arXiv 2507.19457), package `gepa` 0.1. It needs the extra `gepa`.

The package picks parents and minibatches, accepts or rejects children, and keeps the pool. It evaluates and
proposes through `Search`, so it cannot overshoot, as it can with its own limit.

Departures:
- The package takes one seed, so it gets the best.
- The reflection prompt is that of our `gepa`; the package's own asks for an instruction, not for code.

Settings:
- `minibatch`: as for `gepa`.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from pydantic import PositiveInt

from repro import ReproError, Search

from .common import checked
from .gepa import reflection

Candidate = Mapping[str, str]
Records = Mapping[str, Sequence[Mapping[str, str]]]


class Adapter:
    """The package's `GEPAAdapter`. Its data items and trajectories are example ids."""

    def __init__(self, search: Search) -> None:
        self.search = search

    def evaluate(self, batch: list[str], candidate: Candidate, capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        result = self.search.evaluate(candidate["harness"], batch)
        return EvaluationBatch(
            outputs=[result.answers[example] for example in batch],
            scores=[result.scores[example] for example in batch],
            trajectories=batch if capture_traces else None,
        )

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: Any, components: list[str]
    ) -> Records:
        return {"harness": [{"example": example} for example in dict.fromkeys(eval_batch.trajectories)]}

    def propose_new_texts(self, candidate: Candidate, records: Records, components: list[str]) -> Candidate:
        batch = [record["example"] for record in records["harness"]]
        parent = self.search.evaluate(candidate["harness"], batch)
        return {"harness": self.search.propose(reflection(self.search, parent, batch), parent.source)}


@checked
def optimize(search: Search, *, minibatch: PositiveInt = 3) -> None:
    try:
        import gepa
    except ImportError:
        raise ReproError("gepa-upstream needs the extra `gepa`: pip install '.[gepa]'") from None

    gepa.optimize(
        seed_candidate={"harness": search.ranking[0].source},
        trainset=search.example_ids,
        adapter=Adapter(search),
        reflection_minibatch_size=minibatch,
        stop_callbacks=lambda state: not search.passes_left or max(state.program_full_scores_val_set) >= 1,
        logger=SimpleNamespace(log=lambda message: None),
        seed=search.rng.getrandbits(32),
    )
