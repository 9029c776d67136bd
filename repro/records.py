"""What a study's folder holds. Tables, plots and `repro show` read these records and never call a model.

study.json                                   StudyRecord
bill.jsonl                                   calls really paid for outside the runs
harnesses/<hash>.py                          every harness that was tested
test/<model>/<task>/<hash>/scores.json       Scorecard, with traces/<example>.txt beside it
<optimizer>-seed<n>/run.json                 RunRecord, with journal.jsonl and bill.jsonl beside it
<optimizer>-seed<n>/candidates/<name>/       harness.py, scores.json, traces/[<task>/]<example>.txt
<optimizer>-seed<n>/proposals/<name>/        prompt.txt, reply.txt (an agent's transcript)
"""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from .errors import ReproError
from .models.types import Usage
from .storage import digest, read_lines, read_record, write_record


class Record(BaseModel):
    def save(self, path: Path) -> None:
        write_record(path, self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate(read_record(path))


class Spend(BaseModel):
    """What a run had been charged at some point, over all roles. None is unknown."""

    examples: int
    tokens: int | None
    usd: float | None


class CandidateRecord(BaseModel):
    id: str  # the hash of its source
    name: str  # its folder: the order of its arrival, then its id
    seed: bool = False
    parents: list[str] = []  # ids; empty where it is not known, as with an agent
    proposal: str | None = None  # the name of the proposal that wrote it
    error: str | None = None  # why it failed the interface check
    scored: int = 0  # search examples that it has been run on
    score: float | None = None  # over those examples
    cost: float | None = None  # tokens for each example, learning included; None if unknown
    completed: Spend | None = None  # when it had been scored on the whole split; None if it never was
    leaks: list[str] = []  # search examples whose text or answer its source holds


class ProposalRecord(BaseModel):
    name: str  # its folder
    kind: Literal["propose", "ask", "agent"]
    candidates: list[str] = []  # ids
    rejected: list[str] = []  # why each truncated, malformed or failing proposal was not adopted
    files_read: list[str] = []  # paths in the view: candidates/<name>/harness.py, .../traces/..., and so on


class RunRecord(Record):
    optimizer: str
    seed: int
    # "finished": the choice is frozen. "waiting": on the external proposer. "crashed": in the optimizer.
    status: Literal["running", "waiting", "crashed", "finished"] = "running"
    ended: str = ""  # why it ended, or the traceback of its crash
    conditions: str  # `StudyRecord.conditions` when it ran
    examples_budget: int
    examples_charged: int = 0
    charged: dict[str, Usage] = {}  # at list price, by role: harness, learning, grading, proposer
    candidates: list[CandidateRecord] = []
    proposals: list[ProposalRecord] = []
    selected: str | None = None  # an id
    frontier: list[str] = []  # ids, most accurate first


class Scorecard(Record):
    """One harness on one task's test split with one model. It holds no text of the data set."""

    harness: str
    model: str
    task: str
    task_version: str
    scores: dict[str, float]  # by example id; the mean of its samples
    samples: int
    failed: int  # attempts that scored zero through a crash or a limit
    usage: Usage  # over all attempts
    learning: Usage
    grading: Usage
    stream: list[float] | None = None  # predict-then-reveal scores along the training stream


class TaskRecord(BaseModel):
    name: str
    domain: str
    version: str
    sizes: dict[str, int]  # train, search and test, as used
    full_sizes: dict[str, int]  # before subsampling
    samples: int
    labels: int | None  # how many; None where the set is open
    notes: list[str]


class StudyRecord(Record):
    title: str
    notes: list[str]  # printed under every table
    warning: str = ""  # heads every table, as when the bundled task stands in for the real data
    paper: bool = False  # whether tables show the paper's figures beside ours
    settings: dict[str, Any]  # all that decides a result, prices included; a resumed study must match it
    conditions: str  # the hash of `settings`; runs with another are never put in the same table
    model: str
    proposer: str
    proposer_metered: bool  # if not, the proposer's tokens are as it reported them, or unknown
    budget: dict[str, float | None]  # evaluations, tokens, usd
    tasks: list[TaskRecord]
    optimizers: dict[str, dict[str, Any]]  # name -> {"optimizer": what it runs, "settings": {...}}
    seeds: list[int]
    baselines: dict[str, str]  # hand-built harnesses: name -> hash
    transfer_models: list[str] = []  # held out: each is run on `tasks`
    transfer_tasks: list[TaskRecord] = []  # held out: each is run with `model`
    transfer_subsamples: dict[str, list[TaskRecord]] = {}  # model name -> `tasks`, with fewer test examples
    transfer_identities: dict[str, str] = {}  # model name -> a hash of its settings
    source: dict[str, Any] = {}  # the study file's tasks and models, to load them again for a transfer
    sandbox: str
    versions: dict[str, str]


def slug(name: str) -> str:
    """A name as one safe path component. Different names get different ones."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:80]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"


class StudyFolder:
    """Where each record lies. It can be read while the study runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_file = path / "study.json"

    def study(self) -> StudyRecord:
        if not self.record_file.is_file():
            raise ReproError(f"{self.path} holds no study.json; give the --out folder of a `repro run`")
        return StudyRecord.load(self.record_file)

    def run_folder(self, optimizer: str, seed: int) -> Path:
        return self.path / f"{slug(optimizer)}-seed{seed}"

    def run(self, optimizer: str, seed: int) -> RunRecord | None:
        file = self.run_folder(optimizer, seed) / "run.json"
        return RunRecord.load(file) if file.exists() else None

    def runs(self) -> list[RunRecord]:
        """The study's runs that have started, by optimizer and then by seed."""
        study = self.study()
        found = (self.run(optimizer, seed) for optimizer in study.optimizers for seed in study.seeds)
        return [run for run in found if run]

    def harness_file(self, harness: str) -> Path:
        return self.path / "harnesses" / f"{harness}.py"

    def test_folder(self, harness: str, model: str, task: str) -> Path:
        return self.path / "test" / slug(model) / slug(task) / harness

    def scorecard_files(self) -> list[Path]:
        return list(self.path.glob("test/*/*/*/scores.json"))

    def scorecard(self, harness: str, model: str, task: str) -> Scorecard | None:
        file = self.test_folder(harness, model, task) / "scores.json"
        return Scorecard.load(file) if file.exists() else None


def billed(folder: Path) -> dict[str, Usage]:
    """What was really paid, by role, for a run (its folder) or outside the runs (the study's folder).

    Beside a run's own roles there are `seeds`, in a run's folder, and `test`, in the study's.
    """
    totals: dict[str, Usage] = {}
    for line in read_lines(folder / "bill.jsonl"):
        entry = json.loads(line)
        role = entry.pop("role")
        totals[role] = totals.get(role, Usage()) + Usage(**entry)
    return totals
