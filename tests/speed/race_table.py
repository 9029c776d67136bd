"""Real per-example outcomes of every variant of one harness, and a real `Search` that looks them up."""

import functools
import itertools
import random
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import repro
from repro.api import open_task
from repro.evaluation.choices import Choices
from repro.evaluation.result import Outcome, items_of
from repro.proposers import mutate
from repro.proposers.mutate import Mutate
from repro.search.budget import Bill, Budget, Ledger
from repro.search.history import History
from repro.search.journal import Journal
from repro.search.proposing import Brief, Proposing
from repro.search.scoring import Scoring
from repro.testing import ChatServer
from repro.testing.scripted import simulate

FAMILY = Path(__file__).parents[2] / "results/race/neighbours.py"
SEARCH = 100  # examples
POOL = 500  # search and test examples together, where a task has as many

mutate.Choices = functools.cache(Choices)  # parsing the same parents again would be most of the time


class Table:
    """One task's pooled search and test examples, with every variant's score on each."""

    def __init__(self, name):
        sized = name not in ("helpdesk", "symptom2disease")
        self.task = open_task(name, **({"search_size": SEARCH, "test_size": POOL - SEARCH} if sized else {}))
        self.pool = [*self.task.search, *self.task.test]
        self.seed_source = FAMILY.read_text()
        self.scores = dict(self._outcomes())

    def _outcomes(self):
        """Runs the harness's own code here. Variants that differ only in the vote share an index."""
        choices, module = Choices(self.seed_source), {}
        exec(self.seed_source, module)
        grade = functools.cache(lambda place, answer: self.task.grade(self.pool[place], answer).score)
        indexed = None
        for row in itertools.product(*choices.options.values()):
            values = dict(zip(choices.options, row, strict=True))
            exec("\n".join(f"{name} = {value}" for name, value in values.items()), module)
            if indexed != (indexed := [v for name, v in values.items() if name not in ("K", "VOTE")]):
                harness = module["Harness"](None)
                for example in self.task.train:
                    harness.learn(example.input, example.target)
                harness.prepare()
                harness.nearest = functools.cache(harness.nearest)
            scores = {e.id: grade(place, harness.predict(e.input)) for place, e in enumerate(self.pool)}
            yield choices.with_values(values), scores

    def split(self, seed):
        """Each seed draws its own search split, so that intervals over seeds cover that luck too."""
        pool = random.Random(seed).sample(self.pool, len(self.pool))
        return replace(self.task, search=pool[:SEARCH], test=pool[SEARCH:], notes=())

    def mean(self, source, examples):
        return sum(self.scores[source][example.id] for example in examples) / len(examples)

    def verify(self, optimizers):
        """The table against the confined evaluator, and the short cut in `run` against a whole run."""
        task = self.split(0)
        with ChatServer(lambda body: "") as server:
            for source in random.Random(0).sample(list(self.scores), 2):
                real = repro.evaluate(source, task, server.spec()).scores
                assert real == {e.id: self.scores[source][e.id] for e in task.search}, "the table is wrong"
        for optimize in optimizers:
            whole = simulate(
                optimize,
                budget=Budget(evaluations=4),
                tasks=[task],
                seeds=[self.seed_source],
                score=lambda source, example: self.scores[source][example],
                proposer=Mutate(),
            ).record
            quick = run(self, optimize, 4, 0)
            assert (quick.selected, quick.examples) == (whole.selected, whole.examples_charged)
            assert quick.proposals == len(whole.candidates) - 1


@dataclass
class Lookup:
    """An `Evaluator` that answers from the table."""

    table: Table
    outcomes = (Outcome(score=0), Outcome(score=1))

    def check(self, source):
        return None

    async def learn(self, source, task, seed, account):
        return Outcome(), ""

    async def attempt(self, source, jobs, seed, purse, traces):
        scores = self.table.scores[source]
        return [self.outcomes[int(scores[job.item.key])] for job in jobs]


class Unwritten(History):
    """Keeps no traces, score files or leakage audit, on which nothing under `mutate` depends."""

    def __init__(self, folder, tasks):
        super().__init__(folder, [])
        self.tasks, self.items = tasks, items_of(tasks, "search")
        self._audit.leaks = lambda source: []

    def result(self, candidate, items):
        result = super().result(candidate, items)
        return replace(result, traces=dict.fromkeys(result.scores, ""))

    def update(self, candidate):
        if candidate.record.completed:
            result = self.result(candidate, self.items.values())
            candidate.record.score, candidate.record.cost = result.score, result.cost


@dataclass(frozen=True)
class Run:
    selected: str
    search: float
    test: float
    examples: int
    proposals: int


def run(table, optimize, evaluations, seed):
    """`run_search` without the files that are there for people to read. All optimizers get the same draws."""
    task, evaluator, seeds = table.split(seed), Lookup(table), [table.seed_source]
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        with (
            closing(Bill(folder)) as bill,
            closing(Journal(folder / "journal", threading.Event())) as journal,
        ):
            history, ledger = Unwritten(folder, [task]), Ledger(Budget(evaluations=evaluations), SEARCH, bill)
            scoring = Scoring(evaluator, history, ledger, journal, seed, lambda: None)
            proposing = Proposing(
                Mutate(), Brief("", ""), evaluator.check, history, ledger, journal, seeds,
                f"simulated-seed{seed}", lambda: None,
            )  # fmt: skip
            scoring.evaluate_seed(table.seed_source)
            with suppress(repro.BudgetExhausted):
                optimize(repro.Search(scoring, proposing, seeds, seed))
    best = history.ranking()[0]
    test = table.mean(best.source, task.test)
    return Run(best.id, best.record.score, test, ledger.examples, len(history.candidates) - 1)
