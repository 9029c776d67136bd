"""Finds a study's candidates and describes them in plain text."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import ReproError, unknown
from ..evaluation.result import trace_file
from ..records import CandidateRecord, StudyFolder
from ..search.history import frontier_of, ranked

NO_EXAMPLES = "This folder has no results of {} on single search examples."


@dataclass(frozen=True)
class Found:
    label: str
    id: str
    file: Path
    record: CandidateRecord | None = None  # None for a hand-built harness that was not a seed

    def examples(self) -> dict[str, list[dict[str, Any]]]:
        """Each search example's samples."""
        scores = self.file.with_name("scores.json")
        return json.loads(scores.read_bytes())["examples"] if self.record and scores.exists() else {}

    def scores(self) -> dict[str, float]:
        return {id: fmean(sample["score"] for sample in samples) for id, samples in self.examples().items()}


class Browser:
    def __init__(self, path: Path) -> None:
        self._folder = StudyFolder(path)
        self._study = self._folder.study()
        self._names: dict[str, Found] = {}
        self._by_hash: dict[str, Found] = {}  # from the run that has scored it most
        self._chosen: set[str] = set()
        for run in self._folder.runs():
            place = self._folder.run_folder(run.optimizer, run.seed)
            for number, record in enumerate(run.candidates):
                file = place / "candidates" / record.name / "harness.py"
                file = file if file.exists() else self._folder.harness_file(record.id)
                found = Found(f"{place.name}/{number}", record.id, file, record)
                names = [
                    found.label,
                    f"{place.name}/{number:03d}",
                    f"{place.name}/{record.name}",
                    record.name,
                ]
                if record.id == run.selected:
                    names += [place.name, *[run.optimizer] * (len(self._study.seeds) == 1)]
                    self._chosen.add(record.id)
                self._names |= dict.fromkeys(names, found)
                known = self._by_hash.setdefault(record.id, found).record
                if known and record.scored > known.scored:
                    self._by_hash[record.id] = found
        self._ranking = ranked(found.record for found in self._by_hash.values() if found.record)
        if self._ranking:
            self._names["best"] = self._by_hash[self._ranking[0].id]
        for name, id in self._study.baselines.items():
            self._names[name] = self._by_hash.setdefault(id, Found(name, id, self._folder.harness_file(id)))

    def find(self, name: str) -> Found:
        if name in self._names:
            return self._names[name]
        matches = [found for id, found in self._by_hash.items() if name and id.startswith(name)]
        if len(matches) > 1:
            raise ReproError(
                f"{name!r} starts {len(matches)} hashes, such as {matches[0].id} and {matches[1].id}"
            )
        if not matches:
            raise unknown("candidate", name, [*self._names, *self._by_hash])
        return matches[0]

    def overview(self, top: int) -> str:
        parts = [
            f"{self._study.title}: {len(self._by_hash)} harnesses. Search scores are not results.",
            "Frontier of search score and cost, over all runs\n" + self._table(frontier_of(self._ranking)),
            "Top candidates\n" + self._table(self._ranking[:top]),
        ]
        runs = self._folder.runs()
        rejected = [
            f"  {run.optimizer}, seed {run.seed}, proposal {proposal.name}: {_line(reason)}"
            for run in runs
            for proposal in run.proposals
            for reason in proposal.rejected
        ]
        if rejected:
            parts.append("\n".join([f"Rejected proposals: {len(rejected)}", *rejected[:top]]))
        unfinished = [run for run in runs if run.status != "finished"]
        parts += [
            f"{run.optimizer}, seed {run.seed}: {run.status}\n{run.ended}".strip() for run in unfinished
        ]
        return "\n\n".join(parts)

    def candidate(self, name: str, top: int) -> str:
        found = self.find(name)
        parts = [str(found.file), found.file.read_bytes().decode().rstrip()]
        if record := found.record:
            parts.insert(1, self._table([record]))
            if record.error:
                parts.append(f"It failed the interface check: {record.error}")
            if record.leaks:
                parts.append(f"Its source holds parts of these search examples: {', '.join(record.leaks)}")
            examples = found.examples()
            missed = [id for id, score in found.scores().items() if score < 1]
            lines = [f"  {id}: {_verdict(examples[id][-1])}" for id in missed[:top]]
            heading = (
                f"Failures: {len(missed)} of {len(examples)} search examples (--example ID prints a trace)"
            )
            parts.append("\n".join([heading, *lines]) if examples else NO_EXAMPLES.format(found.label))
        return "\n\n".join(parts)

    def trace(self, name: str, example: str) -> str:
        found = self.find(name)
        examples = found.examples()
        if not examples:
            raise ReproError(NO_EXAMPLES.format(found.label))
        if example not in examples:
            raise unknown(f"search example of {found.label}", example, examples)
        files = (trace_file(example, sample) for sample in range(len(examples[example])))
        return "\n".join((found.file.parent / "traces" / file).read_bytes().decode() for file in files)

    def diff(self, first: str, second: str) -> str:
        a, b = self.find(first), self.find(second)
        sources = [found.file.read_bytes().decode().splitlines() for found in (a, b)]
        code = difflib.unified_diff(
            sources[0], sources[1], f"{a.label} {a.id}", f"{b.label} {b.id}", lineterm=""
        )
        before, after = a.scores(), b.scores()
        shared = [id for id in before if id in after]
        lines = [*(list(code) or ["The code is the same."]), ""]
        if not (before and after):
            return "\n".join([*lines, NO_EXAMPLES.format(b.label if before else a.label)])
        lines.append(f"Search examples that both ran: {len(shared)}")
        old, new = a.examples(), b.examples()
        for title, sign in (("Fixed", 1), ("Broken", -1)):
            flipped = [id for id in shared if sign * (after[id] - before[id]) > 0]
            lines.append(f"{title} by {b.label}: {len(flipped)}")
            lines += [f"  {id}: {_verdict(old[id][-1])} -> {_verdict(new[id][-1])}" for id in flipped]
        return "\n".join(lines)

    def _table(self, records: Sequence[CandidateRecord]) -> str:
        rows = [f"  {'hash':12}  {'search':>6}  {'tokens':>8}  candidate"]
        for record in records:
            score = "-" if record.score is None else f"{record.score:.1%}"
            cost = "unknown" if record.cost is None else f"{record.cost:,.0f}"
            marks = {"seed": record.seed, "chosen": record.id in self._chosen, "LEAKS": bool(record.leaks)}
            marks["part of the split"] = not record.completed
            notes = "".join(f"  {mark}" for mark, applies in marks.items() if applies)
            rows.append(f"  {record.id}  {score:>6}  {cost:>8}  {self._by_hash[record.id].label}{notes}")
        return "\n".join(rows)


def _line(text: str) -> str:
    return " ".join(text.split())[:120]


def _verdict(sample: dict[str, Any]) -> str:
    return f"error: {_line(sample['error'])}" if sample["error"] else repr(_line(sample["answer"]))
