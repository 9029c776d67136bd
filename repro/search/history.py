"""A run's candidates and proposals, their folders, and the engine's choice among them."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..evaluation.result import Item, Outcome, Result, TraceFiles, add_up, items_of, learning_file
from ..records import CandidateRecord, ProposalRecord
from ..storage import source_hash, write_text
from ..task import Task
from .leakage import Audit


@dataclass
class Candidate:
    source: str
    record: CandidateRecord
    folder: Path
    learning: dict[str, Outcome] = field(default_factory=dict)  # by task
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)  # by example, one for each sample

    @property
    def id(self) -> str:
        return self.record.id


class History:
    def __init__(self, folder: Path, tasks: Sequence[Task]) -> None:
        self.folder, self.tasks = folder, tasks
        self.items = items_of(tasks, "search")
        self.candidates: dict[str, Candidate] = {}
        self.proposals: list[ProposalRecord] = []
        self.details: dict[str, str] = {}  # what the agent of each proposal was shown
        self._audit = Audit(tasks)

    def add(self, source: str, **fields: Any) -> Candidate:
        """The candidate with this source. `fields` go into its record if it is new."""
        id = source_hash(source)
        if id not in self.candidates:
            name = f"{len(self.candidates):03d}-{id}"
            record = CandidateRecord(id=id, name=name, leaks=self._audit.leaks(source), **fields)
            self.candidates[id] = Candidate(source, record, self.folder / "candidates" / name)
            write_text(self.candidates[id].folder / "harness.py", source)
        return self.candidates[id]

    def proposal_folder(self, name: str) -> Path:
        return self.folder / "proposals" / name

    def result(self, candidate: Candidate, items: Iterable[Item]) -> Result:
        """Over those of `items` that the candidate has been run on."""
        rows = [(item, candidate.outcomes[item.key]) for item in items if item.key in candidate.outcomes]
        folder = candidate.folder / "traces"
        traces = TraceFiles(folder, {item.key: item.trace_file(len(samples) - 1) for item, samples in rows})
        result = add_up(candidate.source, candidate.id, rows, candidate.learning, traces, "search")
        return replace(result, name=candidate.record.name, error=candidate.record.error)

    def update(self, candidate: Candidate) -> None:
        """Brings its record and its scores.json up to date with its outcomes."""
        record = candidate.record
        if candidate.outcomes:
            result = self.result(candidate, self.items.values())
            record.scored, record.score, record.cost = len(result.scores), result.score, result.cost
        text = json.dumps(self.scores(candidate, full=True), indent=1, ensure_ascii=False)
        write_text(candidate.folder / "scores.json", text + "\n")

    def scores(self, candidate: Candidate, full: bool) -> dict[str, Any]:
        record = candidate.record
        tasks = {}
        for task in self.tasks:
            result = self.result(candidate, (item for item in self.items.values() if item.task is task))
            tasks[task.name] = result.score if result.scores else None
        summary = {"score": record.score, "cost": record.cost, "scored": record.scored, "tasks": tasks}
        if not full:
            return summary
        examples = {
            key: [{"score": o.score, "answer": o.answer, "error": o.error} for o in candidate.outcomes[key]]
            for key in self.items
            if key in candidate.outcomes
        }
        return {**summary, "error": record.error, "examples": examples}

    def trace_files(self, candidate: Candidate) -> Iterator[str]:
        """From the outcomes and not from the disk, which may hold files from past a resumed run's journal."""
        yield from map(learning_file, candidate.learning)
        for key, samples in candidate.outcomes.items():
            yield from map(self.items[key].trace_file, range(len(samples)))

    def ranking(self) -> list[Candidate]:
        return [self.candidates[record.id] for record in ranked(c.record for c in self.candidates.values())]

    def frontier(self) -> list[CandidateRecord]:
        """The first is the engine's choice."""
        return frontier_of([candidate.record for candidate in self.ranking()])


def ranked(records: Iterable[CandidateRecord]) -> list[CandidateRecord]:
    """Those scored on the whole search split: by score, then the lower cost, then the earlier."""
    eligible = (record for record in records if record.completed)
    return sorted(eligible, key=lambda record: (-(record.score or 0), _cost(record)))


def frontier_of(ranking: Sequence[CandidateRecord]) -> list[CandidateRecord]:
    """Those that no other beats on both score and cost."""
    frontier: list[CandidateRecord] = []
    for record in ranking:
        if not frontier or _cost(record) < _cost(frontier[-1]):
            frontier.append(record)
    return frontier


def _cost(record: CandidateRecord) -> float:
    return math.inf if record.cost is None else record.cost
