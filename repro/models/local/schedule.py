"""Decides what a free worker does next: which prefix to keep, and which prompts go together.

Three facts about CTranslate2 shape it. A kept prefix is computed from nothing, never from a shorter one.
Kept prefixes can only be dropped all at once. And in a batch, every token past the shortest prompt
costs a decoding step, about seven times what it would cost alone.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]

MEMORY = 1_900_000_000
"""Bytes for kept prefixes and running prompts. Only a prompt that runs alone may need more."""
PREFIX_SHARE = 0.3
BATCH_SHARE = 0.25  # for all workers; growing keys and values leave about as much again in holes in the heap
LARGEST_BATCH = 16
WORTH_KEEPING = 64  # tokens that a new prefix must be expected to save
COSTLY_PREFIX = 1024


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    seed: int


@dataclass(eq=False)
class Job:
    prompt: Ids
    max_tokens: int
    sampling: Sampling | None = None  # None: greedy
    finished: Callable[[list[int]], bool] = lambda _: False  # whether these tokens hold a stop string
    result: Future[list[int]] = field(default_factory=Future)
    abandoned: bool = False


@dataclass(eq=False)
class Step:
    """`keep` computes a prefix, `forget` drops them all, and `generate` answers `jobs` after `prefix`."""

    action: Literal["keep", "forget", "generate"]
    prefix: Ids
    jobs: list[Job] = field(default_factory=list)
    memory: int = 0


class Schedule:
    """Not thread-safe: the caller holds a lock."""

    def __init__(self, *, layers: int, width: int, heads: int, workers: int) -> None:
        self._token_bytes = 2 * layers * width * 4  # keys and values, which are stored for every head
        self._pair_bytes = heads * 4  # one layer's attention weights
        self._workers = workers
        self.waiting: list[Job] = []
        self.running: list[Step] = []
        self.kept: list[Ids] = []
        self._recent: deque[Ids] = deque(maxlen=64)

    def take(self) -> Step | None:
        """The next step, or None if nothing can start before another ends or a job arrives."""
        self.waiting = [job for job in self.waiting if not job.abandoned]
        if any(step.action == "forget" for step in self.running):
            return None
        job = next(filter(self._may_start, self.waiting), None)
        if job is None:
            return None
        step = self._plan(job)
        if self.running and (step.action == "forget" or step.memory > self._free()):
            return None
        self.running.append(step)
        self.waiting = [job for job in self.waiting if job not in step.jobs]
        self._recent.extend(job.prompt for job in step.jobs)
        return step

    def done(self, step: Step) -> None:
        self.running.remove(step)
        if step.action == "keep":
            self.kept.append(step.prefix)
        elif step.action == "forget":
            self.kept.clear()

    def _may_start(self, job: Job) -> bool:
        for step in self.running:
            if step.action == "keep" and _starts_with(job.prompt, step.prefix):
                return False
            if job.sampling and any(other.sampling for other in step.jobs):  # there is only one seed
                return False
        return True

    def _plan(self, job: Job) -> Step:
        wanted = self._worth_keeping(job)
        if wanted is None:
            return self._batch(job)
        size = len(wanted) * self._token_bytes
        if not self.kept or self._kept_bytes() + size <= MEMORY * PREFIX_SHARE:
            return Step("keep", wanted, memory=2 * size + self._pair_bytes * len(wanted) ** 2)
        # Two harnesses with long prompts must not take turns at dropping each other's prefix.
        for other in filter(self._may_start, self.waiting):
            if len(self._kept_for(other)) >= COSTLY_PREFIX:
                return self._batch(other)
        return Step("forget", wanted)

    def _kept_for(self, job: Job) -> Ids:
        return max((p for p in self.kept if _starts_with(job.prompt, p)), key=len, default=job.prompt[:0])

    def _worth_keeping(self, job: Job) -> Ids | None:
        """The new prefix that would save most, if recent prompts are half as likely to come again."""
        have = len(self._kept_for(job))
        others = [(other.prompt, 1.0) for other in self.waiting[:128] if other is not job]
        others += [(prompt, 0.5) for prompt in self._recent]
        best, most, users = 0, float(WORTH_KEEPING), 0.0
        for length, weight in sorted(((_shared(job.prompt, p), w) for p, w in others), reverse=True):
            users += weight
            saved = users * (length - have) - have
            if saved > most and length - have >= 8:
                best, most = length, saved
        return job.prompt[:best] if best else None

    def _batch(self, first: Job) -> Step:
        prefix = self._kept_for(first)
        step = Step("generate", prefix, [first], self._memory(first, prefix))
        if first.sampling:
            return step
        # Sharing a decoding step saves about what one uneven token costs, and few replies use their limit.
        slack = first.max_tokens // 8
        size = min(LARGEST_BATCH, len(self.waiting) // self._workers)
        room = min(self._free(), MEMORY * BATCH_SHARE / self._workers)
        for job in self.waiting:
            if len(step.jobs) >= size:
                break
            alike = (
                job is not first and not job.sampling and abs(len(job.prompt) - len(first.prompt)) <= slack
            )
            fits = step.memory + self._memory(job, prefix) <= room
            if alike and fits and np.array_equal(self._kept_for(job), prefix):
                step.jobs.append(job)
                step.memory += self._memory(job, prefix)
        return step

    def _memory(self, job: Job, prefix: Ids) -> int:
        length = len(job.prompt)
        return (length + job.max_tokens) * self._token_bytes + (
            length - len(prefix)
        ) * length * self._pair_bytes

    def _kept_bytes(self) -> int:
        return sum(map(len, self.kept)) * self._token_bytes

    def _free(self) -> int:
        return MEMORY - self._kept_bytes() - sum(step.memory for step in self.running)


def _shared(a: Ids, b: Ids) -> int:
    """The length of the common prefix, short of either's last token, which must be left to run."""
    most = min(len(a), len(b)) - 1
    differences = np.flatnonzero(a[:most] != b[:most])
    return int(differences[0]) if len(differences) else most


def _starts_with(prompt: Ids, prefix: Ids) -> bool:
    return len(prompt) > len(prefix) and np.array_equal(prompt[: len(prefix)], prefix)
