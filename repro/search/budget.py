"""The one budget that every optimizer gets, and a run's ledger against it."""

import math
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from ..errors import BudgetExhausted
from ..meter import Payment, Purse
from ..models.types import Usage
from ..records import Spend, billed
from ..storage import Appender

IDLE_REQUESTS = 30  # to the proposer, in a row, with no new example evaluated
IDLE_OPERATIONS = 2000  # of any kind, likewise


class Budget(BaseModel):
    """For each run."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    evaluations: PositiveFloat = 40  # passes over the search split, charged example by example
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None
    operations: PositiveInt | None = None  # calls of evaluate, propose, ask and agent


class Bill:
    """The calls that really cost something, written as they are made, so that a kill loses none."""

    def __init__(self, folder: Path) -> None:
        self.total = sum(billed(folder).values(), Usage())
        self._file = Appender(folder / "bill.jsonl")

    def payment(self, role: str) -> Payment:
        def pay(usage: Usage) -> None:
            self.total += usage
            self._file.add({"role": role, **vars(usage)})

        return pay

    def close(self) -> None:
        self._file.close()


class Ledger:
    """What a run has been charged, at list price. Once it has refused something, it refuses everything."""

    def __init__(self, budget: Budget, pass_size: int, bill: Bill) -> None:
        self.budget, self.bill = budget, bill
        self.examples_budget = math.floor(round(budget.evaluations * pass_size, 6))
        self.examples = 0
        self.charged: dict[str, Usage] = {}
        self.refusal: str | None = None
        self._operations = self._idle_operations = self._idle_requests = 0

    @property
    def remaining(self) -> int:
        return self.examples_budget - self.examples

    def begin(self, *, request: bool = False) -> None:
        """Counts an operation, or raises `BudgetExhausted` if it may not start."""
        if self.refusal:
            raise BudgetExhausted(self.refusal)
        if request and not self.remaining:
            self.refuse("the evaluations are spent")
        if self._operations >= (self.budget.operations or math.inf):
            self.refuse("the cap on operations is reached")
        if self._idle_operations >= IDLE_OPERATIONS or (request and self._idle_requests >= IDLE_REQUESTS):
            self.refuse("too many operations in a row led to no new evaluation")
        self._operations += 1
        self._idle_operations += 1
        self._idle_requests += request

    def refuse(self, reason: str) -> None:
        self.refusal = reason
        raise BudgetExhausted(reason)

    def charge(self, role: str, usage: Usage, examples: int = 0) -> None:
        if usage.calls:
            self.charged[role] = self.charged.get(role, Usage()) + usage
        if examples:
            self.examples += examples
            self._idle_operations = self._idle_requests = 0

    def purse(self, jobs: int, role: str, pending: Usage | None = None) -> Purse:
        """What is left for `jobs` jobs, after `pending`, which has been spent and not yet charged."""
        total = sum(self.charged.values(), pending or Usage())
        tokens = (self.budget.tokens or math.inf) - total.tokens
        return Purse(jobs, self.bill.payment(role), tokens, (self.budget.usd or math.inf) - (total.usd or 0))

    def spend(self) -> Spend:
        total = sum(self.charged.values(), Usage())
        return Spend(examples=self.examples, tokens=None if total.unmetered else total.tokens, usd=total.usd)
