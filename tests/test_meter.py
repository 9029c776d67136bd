import asyncio

from hypothesis import given
from hypothesis import strategies as st

from repro.errors import BudgetExhausted
from repro.meter import Purse
from repro.models.types import Reply, Request, Usage


class Priced:
    """A call reserves `max_tokens`, costs half of that, and takes as many turns of the loop as it is told."""

    name = "priced"

    def __init__(self, delays):
        self.delays = iter(delays * 1000)

    def ceiling(self, request):
        return Usage(calls=1, output_tokens=request.max_tokens)

    async def complete(self, request):
        for _ in range(next(self.delays)):
            await asyncio.sleep(0)
        return Reply(
            text="", stop="end", message={}, usage=Usage(calls=1, output_tokens=request.max_tokens // 2)
        )


def spend(jobs, cap, delays, at_once):
    async def main():
        purse, model, slots = Purse(len(jobs), print, tokens=cap), Priced(delays), asyncio.Semaphore(at_once)

        async def job(sizes, account):
            async with slots:
                with account:
                    try:
                        for size in sizes:
                            await account.call(model, [Request(messages=(), max_tokens=size)])
                    except BudgetExhausted:
                        return False, account.spent.tokens
            return True, account.spent.tokens

        return await asyncio.gather(*map(job, jobs, purse.accounts))

    return asyncio.run(main())


JOBS = st.lists(st.lists(st.integers(1, 100), max_size=4), min_size=1, max_size=12)
DELAYS = st.lists(st.integers(0, 9), min_size=1, max_size=9)


@given(JOBS, st.integers(0, 800), DELAYS, st.integers(1, 12))
def test_a_cap_is_never_passed_and_timing_changes_nothing(jobs, cap, delays, at_once):
    outcome = spend(jobs, cap, delays, at_once)
    assert sum(spent for _, spent in outcome) <= cap
    assert outcome == spend(jobs, cap, [0], 1)


@given(st.integers(1, 30), st.integers(2, 100), DELAYS)
def test_equal_jobs_that_fit_are_all_admitted(count, size, delays):
    assert all(done for done, _ in spend([[size]] * count, count * (size // 2) + 2 * size, delays, 8))
