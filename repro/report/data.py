"""A study's records, read once and checked for mixtures that no table may hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np

from ..errors import ReproError
from ..models.types import Usage
from ..records import CandidateRecord, RunRecord, Scorecard, StudyFolder, TaskRecord, billed
from . import stats


@dataclass(frozen=True)
class Entry:
    """One row of a table: an optimizer, or a harness that no search chose."""

    name: str
    kind: Literal["optimizer", "hand-built", "no model"]
    method: str  # the built-in name of what it runs, whatever the study calls it
    harnesses: Sequence[str]  # hashes: an optimizer has one for each finished run
    runs: Sequence[RunRecord] = ()  # those finished runs

    @property
    def control(self) -> bool:
        return self.kind == "no model" or (self.kind == "optimizer" and self.method == "best-of-n")


@dataclass(frozen=True)
class Tested:
    """The test results of some harnesses: for each, one scorecard a task."""

    harnesses: Sequence[str]
    cards: Sequence[Sequence[Scorecard]]

    @cached_property
    def scores(self) -> stats.Scores:
        return mean_scores([self])

    @property
    def score(self) -> float:
        return round(fmean(fmean(card.scores.values()) for card in self.all), 12)

    @property
    def all(self) -> list[Scorecard]:
        return [card for cards in self.cards for card in cards]

    @property
    def context_tokens(self) -> float | None:
        """Input tokens for each attempt, over all of its calls."""
        if any(card.usage.unmetered for card in self.all):
            return None
        return fmean(card.usage.input_tokens / attempts(card) for card in self.all)

    @property
    def total_tokens(self) -> float | None:
        """Input and output tokens for each attempt, with learning spread over the test examples."""
        if any(card.usage.unmetered or card.learning.unmetered for card in self.all):
            return None
        return fmean(c.usage.tokens / attempts(c) + c.learning.tokens / len(c.scores) for c in self.all)

    @property
    def usd(self) -> float | None:
        """Dollars for each attempt, counted like `total_tokens`."""
        costs = []
        for card in self.all:
            if card.usage.usd is None or card.learning.usd is None:
                return None
            costs.append(card.usage.usd / attempts(card) + card.learning.usd / len(card.scores))
        return fmean(costs)


def mean_scores(by_model: Sequence[Tested]) -> stats.Scores:
    """Models are averaged within each example that all of them got, and add no sample size."""
    scores = []
    for task in zip(*(zip(*tested.cards, strict=True) for tested in by_model), strict=True):
        common = sorted(set.intersection(*(set(cards[0].scores) for cards in task)))
        scores.append(
            np.mean([[[card.scores[id] for id in common] for card in cards] for cards in task], axis=0)
        )
    return scores


def attempts(card: Scorecard) -> int:
    return len(card.scores) * card.samples


def tokens(usage: Usage) -> int | None:
    return None if usage.unmetered else usage.tokens


def total(by_role: dict[str, Usage]) -> Usage:
    return sum(by_role.values(), Usage())


def chosen(run: RunRecord) -> CandidateRecord | None:
    return next((candidate for candidate in run.candidates if candidate.id == run.selected), None)


def eligible(run: RunRecord) -> list[tuple[CandidateRecord, float]]:
    """The candidates that were scored on the whole search split, each with that score."""
    return [(c, c.score) for c in run.candidates if c.completed and c.score is not None]


@dataclass
class StudyData:
    path: Path
    _cards: dict[tuple[str, str, str], Scorecard | None] = field(default_factory=dict)
    _examples: dict[tuple[str, str], set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.folder = StudyFolder(self.path)
        self.study = study = self.folder.study()
        self.planned = {(o, seed): self.folder.run(o, seed) for o in study.optimizers for seed in study.seeds}
        self.runs = [run for run in self.planned.values() if run]
        self._refuse_mixed_runs()
        self.bills = {key: billed(self.folder.run_folder(*key)) for key in self.planned}
        self.optimizers = [self._optimizer(name) for name in study.optimizers]
        self.hand_built = [self._fixed(name, id) for name, id in study.baselines.items()]
        self.entries = [*self.optimizers, *self.hand_built]
        seeds = {candidate.id for run in self.runs for candidate in run.candidates if candidate.seed}
        self.seeds = [entry for entry in self.hand_built if entry.harnesses[0] in seeds]

    @property
    def search_examples(self) -> int:
        return sum(task.sizes["search"] for task in self.study.tasks)

    @property
    def held_out_models(self) -> list[str]:
        return [model for model in dict.fromkeys(self.study.transfer_models) if model != self.study.model]

    def evaluations(self, run: RunRecord, examples: int) -> float:
        """Charged examples as passes over the search split, where an example can be charged many times."""
        passes = self.study.budget.get("evaluations")
        size = run.examples_budget / passes if passes and run.examples_budget else self.search_examples
        return examples / max(round(size), 1)

    def tested(
        self, harnesses: Sequence[str], model: str | None = None, tasks: Sequence[TaskRecord] = ()
    ) -> Tested | None:
        """Those of `harnesses` that have been tested on every task; by default the study's own."""
        model = model or self.study.model
        tasks = self.study.transfer_subsamples.get(model) or tasks or self.study.tasks
        kept, cards = [], []
        for harness in harnesses:
            found = [self._card(harness, model, task) for task in tasks]
            if all(found):
                kept.append(harness)
                cards.append([card for card in found if card])
        return Tested(kept, cards) if kept else None

    def _card(self, harness: str, model: str, task: TaskRecord) -> Scorecard | None:
        key = (harness, model, task.name)
        if key not in self._cards:
            card = self._cards[key] = self.folder.scorecard(*key)
            if card:
                examples = self._examples.setdefault((task.name, task.version), set(card.scores))
                if card.task_version != task.version or examples != set(card.scores):
                    raise ReproError(
                        f"{self.folder.test_folder(*key)} was scored on another version of {task.name}; "
                        "a table never mixes them, so move it away and run the study again"
                    )
        return self._cards[key]

    def _refuse_mixed_runs(self) -> None:
        for run in self.runs:
            place, first = self.folder.run_folder(run.optimizer, run.seed), self.runs[0]
            cure = "a table never mixes them, so move it away and run the study again"
            if run.conditions != self.study.conditions:
                raise ReproError(f"{place} ran under other conditions than the study's; {cure}")
            if run.examples_budget != first.examples_budget:
                raise ReproError(
                    f"{place} had a budget of {run.examples_budget} examples, and {first.optimizer} "
                    f"seed {first.seed} had {first.examples_budget}; {cure}"
                )

    def _optimizer(self, name: str) -> Entry:
        runs = [run for run in self.runs if run.optimizer == name and run.status == "finished"]
        method = str(self.study.optimizers[name].get("optimizer", name))
        return Entry(name, "optimizer", method, [run.selected for run in runs if run.selected], runs)

    def _fixed(self, name: str, harness: str) -> Entry:
        tested = self.tested([harness])
        # A harness that crashed before its first call is no control.
        silent = tested and not any(c.usage.calls or c.learning.calls or c.failed for c in tested.all)
        label = f"{name} (hand-built)" if name in self.study.optimizers else name
        return Entry(label, "no model" if silent else "hand-built", name, [harness])
