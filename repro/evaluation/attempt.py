"""The two things that a harness does: learn from a stream, and attempt an example."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ..errors import ReproError
from ..meter import Account
from ..storage import digest
from ..task import Attempt, Example, Grade, Limits, Task
from ..text import shorten
from .context import BUILT_IN, Context, Frozen, in_thread
from .pipe import Clock, HarnessFault
from .result import Outcome
from .session import Fork, Session
from .trace import Trace

T = TypeVar("T")

ANSWER_KEPT = 2000  # in records; the trace has all of it
LEARNING_SECTION = 4000  # a stream can make thousands of long calls, so its trace shortens each


@dataclass(frozen=True)
class Setting:
    """A task with the model and the limits under which harnesses meet it."""

    task: Task
    frozen: Frozen
    limits: Limits

    def learning_context(self, seed: int, account: Account) -> Context:
        steps = max(len(self.task.train), 1)
        return Context(
            frozen=self.frozen,
            services=self.task.services(),
            account=account,
            trace=Trace(LEARNING_SECTION),
            calls=self.limits.calls * steps,
            tokens=self.limits.tokens * steps,
            sampled_draw=f"{seed}/learning",
        )

    async def load(self, session: Session, context: Context) -> None:
        calls = [*BUILT_IN, *context.services, *self.task.rehearsal()[1]]
        await session.load(self.frozen.facts(self.task), calls, context)

    async def teach(self, session: Session, context: Context, stream: Sequence[Example]) -> None:
        if self.task.domain.learns:
            await session.learn([(example.input, example.target) for example in stream], context)
        await session.prepare(context)

    async def learn(self, session: Session, seed: int, account: Account) -> tuple[Outcome, str]:
        context, error = self.learning_context(seed, account), None
        try:
            await self.load(session, context)
            await self.teach(session, context, self.task.train)
        except HarnessFault as fault:
            error = f"while learning: {fault}"
        context.trace.printed(session.control.output())
        context.trace.section("result", f"error: {error}" if error else "learned")
        return _outcome(context, error=error), context.trace.text()

    async def attempt(
        self, fork: Fork, source: str, example: Example, account: Account, draws: tuple[str, str], sample: int
    ) -> tuple[Outcome, str]:
        """`draws` are the sampled and the greedy draw. Raises `WorldFault` if the surroundings fail."""
        trace = self._opening(example)
        async with self._surroundings(example, source) as attempt:
            context = Context(
                frozen=self.frozen,
                services={**self.task.services(), **attempt.services},
                account=account,
                trace=trace,
                calls=self.limits.calls,
                tokens=self.limits.tokens,
                sampled_draw=draws[0],
                greedy_draw=draws[1],
                clock=Clock(attempt.seconds) if attempt.seconds else None,
            )
            own = Clock(self.limits.seconds)
            seed = example_seed(example.input, sample)
            try:
                answer = await fork.answer(example.input, seed, context, own, list(attempt.services))
            except HarnessFault as fault:
                trace.printed(fork.pipe.output())
                outcome = _outcome(context, error=str(fault))
                return outcome, _closed(trace, outcome)
            trace.printed(fork.pipe.output())
            quick = self.task.quick_grader
            grade = attempt.grade(answer) if quick else await _uninterrupted(attempt.grade, answer)
        if not isinstance(grade, Grade) or not (math.isfinite(grade.score) and 0 <= grade.score <= 1):
            raise ReproError(f"the grader of {self.task.name} must return a Grade from 0 to 1, not {grade!r}")
        account.pay(grade.billed)
        if answer or self.task.domain.answers:
            trace.section("answer", answer)
        outcome = _outcome(
            context,
            score=float(grade.score),
            answer=_kept(answer),
            feedback=_kept(grade.feedback),
            grading=grade.usage,
        )
        return outcome, _closed(trace, outcome, grade.feedback)

    def failure(self, example: Example, error: str) -> tuple[Outcome, str]:
        """For an example that the harness never reached."""
        outcome = Outcome(error=error)
        return outcome, _closed(self._opening(example), outcome)

    def _opening(self, example: Example) -> Trace:
        trace = Trace()
        trace.section(f"input ({self.task.name}, {example.id})", example.input)
        return trace

    @asynccontextmanager
    async def _surroundings(self, example: Example, source: str) -> AsyncIterator[Attempt]:
        manager = self.task.attempt(example, source)
        if not self.task.has_surroundings:  # nothing to wait for, so no thread
            with manager as attempt:
                yield attempt
            return
        stack = ExitStack()
        try:
            yield await _uninterrupted(partial(stack.enter_context, manager))
        finally:
            await _uninterrupted(stack.close)


def example_seed(text: str, sample: int) -> int:
    """Seeds `random` and `numpy.random` in an example's fork."""
    return int(digest([text, sample])[:8], 16)


async def _uninterrupted(function: Callable[..., T], *args: Any) -> T:
    """In a thread, and to its end even if the caller is cancelled, so that nothing is left half set up."""
    work = asyncio.ensure_future(in_thread(function, *args))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work], timeout=20)
        raise


def _kept(text: str) -> str:
    return shorten(text, ANSWER_KEPT).encode(errors="backslashreplace").decode()


def _outcome(context: Context, error: str | None = None, **fields: Any) -> Outcome:
    account = context.account
    return Outcome(
        usage=account.spent,
        peak=account.peak,
        sampled=context.sampled > 0,
        error=error and _kept(error),
        **fields,
    )


def _closed(trace: Trace, outcome: Outcome, feedback: str = "") -> str:
    verdict = f"error: {outcome.error}" if outcome.error else feedback
    trace.section("result", "\n".join(filter(None, [verdict, f"score: {outcome.score:g}"])))
    return trace.text()
