"""A real search among stand-ins. No process starts and no model is called, so no score is a result."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ..evaluation.result import Job, Outcome
from ..evaluation.source import syntax_fault
from ..meter import Account, Purse
from ..proposers.base import DEFINES_HARNESS, PROMPT_LIMIT, Answer, Call, Proposer
from ..records import RunRecord
from ..search.budget import Budget
from ..search.proposing import Brief
from ..search.run import Arena, run_search
from ..search.search import Search
from ..storage import source_hash
from ..task import Domain, Example, Task

Score = Callable[[str, str], float]
"""From a source and an example's id to a score between 0 and 1."""

Trace = Callable[[str, str], str]
"""From a source and an example's id to the text of the trace, before its verdict."""

Script = Callable[[Call], str | Sequence[str] | Answer]
"""From a request to its answer: the text for an `ask`, one or more sources otherwise, or a whole `Answer`."""

_HARNESS = """\
class Harness:
    def __init__(self, ctx):
        self.ctx = ctx

    def predict(self, text):
        return self.ctx.llm(text)
"""
_MARK = "\n# variant: "
_DOMAIN = Domain(
    name="scripted", folder=Path(__file__).parent, method="predict", seeds=(), mutate_seeds=(), baselines=()
)
_hash = lru_cache(maxsize=64)(source_hash)


def variant(name: object, of: str = _HARNESS) -> str:
    """A valid source that differs from every other variant in its last line alone."""
    return f"{of.partition(_MARK)[0]}{_MARK}<{name}>\n"


def scripted_task(examples: int = 20, train: int = 10, name: str = "scripted") -> Task:
    """A task whose search examples have the ids e000, e001 and so on."""

    def split(prefix: str, count: int) -> list[Example]:
        ids = (f"{prefix}{number:03d}" for number in range(count))
        return [Example(id, f"input {id}", f"target {id}") for id in ids]

    return Task(
        name=name,
        domain=_DOMAIN,
        instruction="Answer.",
        train=split("t", train),
        search=split("e", examples),
        test=(),
    )


def coin_flips(seed: int = 0) -> Score:
    """Right on 45% to 55% of the examples, by candidate. As real ones do, two agree on most examples."""

    def uniform(*key: str) -> float:
        return int.from_bytes(hashlib.blake2b(f"{seed}{key}".encode(), digest_size=4).digest()) / 2**32

    def score(source: str, example: str) -> float:
        id = _hash(source)
        luck = uniform("luck", id, example) if uniform("own", id, example) < 0.3 else uniform(example)
        return float(luck < 0.45 + 0.1 * uniform(id))

    return score


def fresh_reply(call: Call) -> str | list[str]:
    """A short text for an `ask`; otherwise new valid sources, each about as long as its parent."""
    if call.kind == "ask":
        return f"Remarks <{call.name}>."
    return [variant(f"{call.name}-{n}", call.parent or call.seeds[0]) for n in range(call.count)]


@dataclass(frozen=True)
class Evaluation:
    source: str
    examples: list[str]  # the ids that were really run, one for each attempt


@dataclass
class ScriptedEvaluator:
    score: Score
    trace: Trace | None = None
    evaluations: list[Evaluation] = field(default_factory=list)

    def check(self, source: str) -> str | None:
        defined = DEFINES_HARNESS.search(source)
        return syntax_fault(source) or (None if defined else "the file does not define `Harness`")

    async def learn(self, source: str, task: Task, seed: int, account: Account) -> tuple[Outcome, str]:
        return Outcome(), ""

    async def attempt(
        self, source: str, jobs: Sequence[Job], seed: int, purse: Purse, traces: Path
    ) -> list[Outcome | None]:
        outcomes: list[Outcome | None] = []
        files = [traces / job.item.trace_file(job.sample) for job in jobs]
        for folder in {file.parent for file in files}:
            folder.mkdir(parents=True, exist_ok=True)
        for job, file in zip(jobs, files, strict=True):
            key, example = job.item.key, job.item.example
            score = self.score(source, key)
            feedback = "Correct." if score == 1 else f"Wrong. The right answer is: {example.target}"
            outcomes.append(Outcome(score=score, answer=f"answer to {key}", feedback=feedback))
            body = self.trace(source, key) if self.trace else f"trace of {key}\n{example.input}"
            file.write_bytes(f"{body}\n\nscore: {score:g}\n{feedback}\n".encode(errors="backslashreplace"))
        self.evaluations.append(Evaluation(source, [job.item.key for job in jobs]))
        return outcomes


@dataclass
class ScriptedProposer:
    reply: Script
    prompt_limit: int
    calls: list[Call] = field(default_factory=list)

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        self.calls += calls
        return [self._answer(call) for call in calls]

    def _answer(self, call: Call) -> Answer:
        reply = self.reply(call)
        if isinstance(reply, Answer):
            return reply
        parts = [reply] if isinstance(reply, str) else list(reply)
        return Answer("".join(parts)) if call.kind == "ask" else Answer("", parts)


@dataclass(frozen=True)
class Simulation:
    record: RunRecord
    calls: list[Call]  # to the stand-in proposer, in order; an agent's `view` can be read only in `reply`
    evaluations: list[Evaluation]  # in order, those of the seeds first
    crash: BaseException | None  # what the optimizer raised: a `ReproError` for a bad setting

    @property
    def proposals(self) -> int:
        """How many harnesses were asked for."""
        return sum(call.count for call in self.calls if call.kind != "ask")


def simulate(
    optimize: Callable[[Search], None],
    *,
    budget: Budget,
    examples: int = 20,
    tasks: Sequence[Task] | None = None,
    seeds: Sequence[str] | None = None,
    seed: int = 0,
    score: Score | None = None,
    reply: Script | None = None,
    folder: Path | None = None,
    trace: Trace | None = None,
    prompt_limit: int = PROMPT_LIMIT,
    proposer: Proposer | None = None,
) -> Simulation:
    """Runs `optimize` under the real budget, journal and selection.

    `examples` is the size of a made-up task, used where `tasks` is not given. The stand-ins use no tokens, so
    caps on tokens and dollars never bind. With `folder` the run is kept, and a second call resumes it;
    `calls` and `evaluations` then hold only what was new. `proposer` puts a real one in place of `reply`.
    """
    evaluator = ScriptedEvaluator(score or coin_flips(seed), trace)
    scripted = ScriptedProposer(reply or fresh_reply, prompt_limit)
    arena = Arena(
        tasks=tasks or [scripted_task(examples)],
        evaluator=evaluator,
        proposer=proposer or scripted,
        brief=Brief(task="", agent=""),
        seeds=seeds or [variant("seed-0"), variant("seed-1")],
        budget=budget,
    )
    crashes: list[BaseException] = []

    def watched(search: Search) -> None:
        try:
            optimize(search)
        except (Exception, SystemExit) as crash:
            crashes.append(crash)
            raise

    with nullcontext(folder) if folder else tempfile.TemporaryDirectory(prefix="repro-simulation-") as place:
        record = run_search(arena, watched, "simulated", seed, Path(place))
    return Simulation(record, scripted.calls, evaluator.evaluations, crashes[0] if crashes else None)
