"""What a domain gives the engine. All of it stays in the parent process, out of the harness's reach."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from .errors import unknown
from .models.types import Usage
from .storage import digest

Services = Mapping[str, Callable[..., Any]]
"""Functions that run in the parent for the harness: `"corpus.search"` becomes `ctx.corpus.search(...)`.

Arguments and results are JSON values; the harness can read a result's keys as attributes too. Calls come
from worker threads, are written to the trace, and have untrusted arguments. Raise `BadRequest` where the
harness is at fault and `WorldFault` where the surroundings are.
"""


@dataclass(frozen=True)
class Example:
    """One item. The harness sees `input` alone, and `target` only for training examples."""

    id: str  # unique in its task, across splits; letters, digits, `.`, `_` and `-`
    input: str
    target: str = ""
    group: str = ""  # the stratum for subsampling: a label, a topic, a difficulty
    meta: Mapping[str, Any] = field(default_factory=dict)  # JSON values, for the grader


@dataclass(frozen=True)
class Grade:
    score: float  # 0 to 1, higher is better
    feedback: str = ""  # ends the trace, so proposers read it on the search split
    usage: Usage = field(default_factory=Usage)  # what a judge model cost, at list price
    billed: Usage = field(default_factory=Usage)  # the part of that which was not in the cache


@dataclass(frozen=True)
class Limits:
    """What a harness may use on one example. Passing a limit fails that example."""

    seconds: float = 20  # its own time: waiting for the model or a service does not count
    memory_mb: int = 2048
    calls: int = 64
    tokens: int = 1_000_000
    learn_seconds: float = 300  # for the whole stream, which gets `calls` and `tokens` for each example
    answer_from_reply: bool = False  # whether a candidate that answers without the model's reply is refused


@dataclass(frozen=True)
class Attempt:
    """The surroundings of one harness on one example."""

    grade: Callable[[Any], Grade]  # takes the harness's answer; not called if the harness failed
    services: Services = field(default_factory=dict)  # beside the task's own
    seconds: float | None = None  # a limit on the harness's total time in these services


@dataclass(frozen=True, kw_only=True)
class Domain:
    """A kind of task: one harness interface, with its hand-built harnesses and studies.

    `folder` holds `interface.md` (what every proposer is told about the interface), `agent.md` (a coding
    agent's instructions), `harnesses/*.py` and `studies/*.toml`. `few_shot_8.py` is named `few-shot-8`.
    """

    name: str
    folder: Path
    method: str  # the harness method that gets `Example.input`
    learns: bool = False  # whether training examples stream into `Harness.learn`
    answers: bool = True  # whether `method` must return a string
    seeds: Sequence[str]  # the harnesses that a search starts from, unless the study names others
    mutate_seeds: Sequence[str]  # the same for the `mutate` proposer
    baselines: Sequence[str]  # the hand-built rows of a table, unless the study names others
    checks: Sequence[str] = ()  # harnesses that test the tasks, and are refused as seeds
    limits: Limits = Limits()
    keywords: Sequence[str] = ()  # values of options that stay names, even beside a file that is so called
    sample_task: str = ""  # a bundled task, on which `repro check` tries a harness
    open: Callable[..., "Task"] | None = None  # `open(location, **options)` reads a path or `hf:<id>`

    @property
    def harnesses(self) -> dict[str, Path]:
        files = sorted((self.folder / "harnesses").glob("[!_]*.py"))
        return {file.stem.replace("_", "-"): file for file in files}

    @property
    def studies(self) -> dict[str, Path]:
        return {file.stem: file for file in sorted((self.folder / "studies").glob("*.toml"))}


@dataclass(kw_only=True)
class Task:
    """Data and a grader. Subclass it and define `grade`, or `attempt` if examples need surroundings.

    A `repro.tasks` entry point is a function that takes keyword options and returns one of these.
    """

    name: str
    domain: Domain
    instruction: str
    train: Sequence[Example] = ()
    search: Sequence[Example]
    test: Sequence[Example]
    labels: Sequence[str] | None = None  # None where the label set is open
    samples: int = 1  # independent attempts at each test example; its score is their mean
    search_samples: int = 1  # the same on the search split, where each is charged
    temperature: float = 0  # of the frozen model, unless the study or the harness sets one
    max_tokens: int = 1024  # likewise
    concurrency: int | None = None  # the most attempts at once that the machine can hold
    notes: Sequence[str] = ()  # printed under every table: overlaps, parts left out, who wrote the data
    revision: str = ""  # whatever else decides a score: the grader's version, the corpus, a judge
    judged: bool = False  # whether grading calls a model, which no cap on tokens or dollars can hold
    quick_grader: ClassVar[bool] = False  # it takes microseconds and never waits, so it needs no thread

    def grade(self, example: Example, answer: str) -> Grade:
        """Called from many threads. Raises `WorldFault` if it cannot decide, and never returns 0 for that."""
        raise NotImplementedError(f"task {self.name} defines neither `grade` nor `attempt`")

    def services(self) -> Services:
        """What the harness can call at any time, from its constructor on."""
        return {}

    @contextmanager
    def attempt(self, example: Example, source: str) -> Iterator[Attempt]:
        """Sets up one example for the harness `source`. A `WorldFault` anywhere in it starts it afresh.

        When a limit is passed, the block is left while a service call may still be running.
        """
        yield Attempt(grade=lambda answer: self.grade(example, answer))

    def rehearsal(self) -> tuple[Sequence[str], Services]:
        """Inputs for the interface check, and free stand-ins for an attempt's services.

        A proposer sees what the check prints, so the inputs come from neither the search nor the test split.
        """
        return [example.input for example in self.train[:2]] or ["What is 2 + 3?"], {}

    def split(self, name: str) -> Sequence[Example]:
        splits = {"train": self.train, "search": self.search, "test": self.test}
        if name not in splits:
            raise unknown("split", name, splits)
        return splits[name]

    def samples_of(self, split: str) -> int:
        return self.samples if split == "test" else self.search_samples

    def attempts(self, split: str) -> int:
        """How many attempts one pass over the split takes."""
        return len(self.split(split)) * self.samples_of(split)

    @property
    def has_surroundings(self) -> bool:
        return type(self).attempt is not Task.attempt

    def version(self) -> str:
        """A fingerprint of everything that decides a score. Tables never mix two of them."""
        splits = [
            [(example.id, example.input, example.target, dict(example.meta)) for example in split]
            for split in (self.train, self.search, self.test)
        ]
        settings = [self.samples, self.search_samples, self.temperature, self.max_tokens, self.revision]
        return digest([self.instruction, self.labels, splits, settings])[:12]
