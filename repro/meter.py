"""Every model call passes through an `Account`, which holds it to the caps on tokens and dollars.

A call starts only if its worst case fits, so a cap is never passed. Jobs that run side by side share a
`Purse`. Which of them is refused depends on their order and their costs and never on timing, so cold, warm
and resumed runs stop at the same call.
"""

import asyncio
import math
from collections.abc import Callable, Sequence

from .errors import BadRequest, BudgetExhausted, Outage, ReproError, WorldFault
from .loop import together
from .models.types import Model, Reply, Request, Usage

Payment = Callable[[Usage], None]
"""Told at once of each call that really cost something."""


class Purse:
    """What is left of the caps, for `jobs` jobs. They must be started in the order of `accounts`.

    Half of it is shared out equally, to be spent without asking. A job that needs more waits until those
    before it have ended, and may then use all that they left, bar the shares of the jobs after it.
    """

    def __init__(self, jobs: int, pay: Payment, tokens: float = math.inf, usd: float = math.inf) -> None:
        self.pay, self.tokens, self.usd = pay, tokens, usd
        self.capped = min(tokens, usd) < math.inf
        self.accounts = [Account(self, index) for index in range(jobs)]
        self._settled = 0  # the accounts before this one have ended
        self._settled_spend = Usage()
        self._refused = False

    @property
    def spent(self) -> Usage:
        return sum((account.spent for account in self.accounts), Usage())

    async def admits(self, index: int, total: Usage) -> bool:
        if not self.capped:
            return True
        share = 1 / (2 * len(self.accounts))
        if self._within(total, share):
            return True
        while self._settled < index:
            earlier = self.accounts[position := self._settled]
            await earlier.ended.wait()
            if self._settled == position:
                self._settled += 1
                self._settled_spend += earlier.spent
                self._refused |= earlier.refused
        later = len(self.accounts) - 1 - index
        return not self._refused and self._within(self._settled_spend + total, 1 - share * later)

    def _within(self, usage: Usage, part: float) -> bool:
        return usage.tokens <= self.tokens * part and (usage.usd or 0) <= self.usd * part


class Account:
    """One job's spending. Enter it as a context manager, on the loop, where other jobs follow it."""

    def __init__(self, purse: Purse, index: int) -> None:
        self._purse, self._index = purse, index
        self.spent = Usage()
        self.peak = Usage()  # the most that it asked to be admitted
        self.refused = False
        self.ended = asyncio.Event()

    def __enter__(self) -> "Account":
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()

    async def call(self, model: Model, requests: Sequence[Request]) -> list[Reply]:
        """Makes the calls side by side, or raises `BudgetExhausted` without making any."""
        if self._purse.capped:
            need = sum((model.ceiling(request) for request in requests), self.spent)
            self.peak = Usage(
                input_tokens=max(self.peak.tokens, need.tokens), usd=max(self.peak.usd or 0, need.usd or 0)
            )
            if not await self.admits(need):
                self.refused = True
                raise BudgetExhausted("the next call might pass the cap on tokens or dollars")
        if len(requests) == 1:
            return [await self._call(model, requests[0])]
        # A bad request must not cancel the others, or the charge would depend on timing.
        answers = await together(self._call_or_refusal(model, request) for request in requests)
        for answer in answers:
            if isinstance(answer, BadRequest):
                raise answer
        return [answer for answer in answers if isinstance(answer, Reply)]

    async def admits(self, total: Usage) -> bool:
        return await self._purse.admits(self._index, total)

    def charge(self, usage: Usage) -> None:
        """Notes a cost that nobody is paying now: it was paid earlier, or elsewhere."""
        self.spent += usage

    def pay(self, billed: Usage) -> None:
        if billed.calls:
            self._purse.pay(billed)

    def record(self, usage: Usage) -> None:
        """Notes what a program that we do not meter says that it spent."""
        self.charge(usage)
        self._purse.pay(usage)

    async def _call_or_refusal(self, model: Model, request: Request) -> Reply | BadRequest:
        try:
            return await self._call(model, request)
        except BadRequest as refusal:
            return refusal

    async def _call(self, model: Model, request: Request) -> Reply:
        try:
            reply = await model.complete(request)
        except WorldFault as fault:
            raise Outage(str(fault)) from fault
        self.spent += reply.usage + Usage(cut_replies=int(reply.stop == "length"))
        self.pay(reply.billed)
        if reply.usage.unmetered and self._purse.capped:
            raise ReproError(f"{model.name} reports no usage, so a cap on tokens or usd cannot be enforced")
        return reply


def uncapped(pay: Payment = lambda usage: None) -> Account:
    """An account for work outside any budget."""
    return Purse(1, pay).accounts[0]
