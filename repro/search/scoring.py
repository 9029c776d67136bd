"""The evaluation gate: the only way from a run to the frozen model."""

from collections.abc import Callable, Sequence
from typing import Any

from ..errors import BudgetExhausted
from ..evaluation.result import Evaluator, Item, Job, Outcome, Result, learning_file
from ..loop import wait
from ..meter import Purse
from ..models.types import Usage
from ..storage import write_text
from .budget import Ledger
from .history import Candidate, History
from .journal import Journal


class Scoring:
    def __init__(
        self,
        evaluator: Evaluator,
        history: History,
        ledger: Ledger,
        journal: Journal,
        seed: int,
        changed: Callable[[], None],
    ) -> None:
        self.history, self.ledger = history, ledger
        self.pass_size = sum(item.task.search_samples for item in history.items.values())
        self._evaluator, self._journal, self._seed, self._changed = evaluator, journal, seed, changed

    def evaluate_seed(self, source: str) -> None:
        with self._journal.guard():
            candidate = self.history.add(source, seed=True)
            self._run(candidate, self._jobs(candidate, list(self.history.items.values()), False), free=True)

    def evaluate(self, source: str, items: Sequence[Item], fresh: bool) -> Result:
        with self._journal.guard():
            self.ledger.begin()
            candidate = self.history.add(source)
            self._run(candidate, self._jobs(candidate, items, fresh), free=False)
            return self.history.result(candidate, items)

    def _jobs(self, candidate: Candidate, items: Sequence[Item], fresh: bool) -> list[Job]:
        jobs = []
        for item in items:
            done = len(candidate.outcomes.get(item.key, ()))
            if (fresh or not done) and not candidate.record.error:
                jobs += [Job(item, "search", done + sample) for sample in range(item.task.search_samples)]
        return jobs

    def _run(self, candidate: Candidate, jobs: list[Job], free: bool) -> None:
        request = [candidate.id, [(job.item.key, job.sample) for job in jobs]]
        entry = self._journal.step("evaluate", request, lambda: self._perform(candidate, jobs, free))
        candidate.record.error = entry.get("error", candidate.record.error)
        for task, outcome in entry.get("learning", {}).items():
            candidate.learning[task] = Outcome.model_validate(outcome)
        for key, outcome in entry.get("outcomes", []):
            candidate.outcomes.setdefault(key, []).append(Outcome.model_validate(outcome))
        if not free:
            for role, usage in entry.get("charged", {}).items():
                self.ledger.charge(role, Usage(**usage))
            self.ledger.charge("harness", Usage(), examples=len(entry.get("outcomes", [])))
        if len(candidate.outcomes) == len(self.history.items) and not candidate.record.completed:
            candidate.record.completed = self.ledger.spend()
        if jobs:
            self.history.update(candidate)
            self._changed()
        if "refused" in entry:
            self.ledger.refuse(entry["refused"])

    def _perform(self, candidate: Candidate, jobs: list[Job], free: bool) -> dict[str, Any]:
        if not jobs:
            return {}
        if not candidate.outcomes and (fault := self._evaluator.check(candidate.source)):
            return {"error": fault}
        if not free and len(jobs) > self.ledger.remaining:
            return {"refused": "the evaluations are spent"}
        return wait(self._attempt(candidate, jobs, free))

    async def _attempt(self, candidate: Candidate, jobs: list[Job], free: bool) -> dict[str, Any]:
        charged = {"learning": Usage(), "harness": Usage(), "grading": Usage()}
        entry: dict[str, Any] = {"learning": {}, "outcomes": []}
        traces = candidate.folder / "traces"

        def purse(count: int, role: str) -> Purse:
            if free:
                return Purse(count, self.ledger.bill.payment("seeds"))
            return self.ledger.purse(count, role, pending=charged["learning"])

        try:
            for task in {job.item.task.name: job.item.task for job in jobs}.values():
                if task.name not in candidate.learning:
                    (account,) = purse(1, "learning").accounts
                    try:
                        outcome, trace = await self._evaluator.learn(
                            candidate.source, task, self._seed, account
                        )
                    finally:
                        charged["learning"] += account.spent
                    write_text(traces / learning_file(task.name), trace)
                    entry["learning"][task.name] = outcome.model_dump(exclude_defaults=True)
        except BudgetExhausted as refusal:
            entry["refused"] = str(refusal)
        else:
            shared = purse(len(jobs), "harness")
            outcomes = await self._evaluator.attempt(candidate.source, jobs, self._seed, shared, traces)
            charged["harness"] = shared.spent
            # An example counts only with all of its samples.
            refused = {job.item.key for job, outcome in zip(jobs, outcomes, strict=True) if outcome is None}
            for job, done in zip(jobs, outcomes, strict=True):
                if done and job.item.key not in refused:
                    charged["grading"] += done.grading
                    entry["outcomes"].append([job.item.key, done.model_dump(exclude_defaults=True)])
            if refused:
                entry["refused"] = "the next call might pass the cap on tokens or dollars"
        return entry | {"charged": {role: vars(usage) for role, usage in charged.items() if usage.calls}}
