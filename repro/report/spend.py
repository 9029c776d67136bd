"""Where the tokens and dollars went, and which files the agents read."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from statistics import median

from ..models.types import Usage
from ..records import billed
from .data import StudyData, total
from .runs import BILLED_ROLES, measures
from .table import Column, Row, Table

_KINDS = {"source": "Harness source", "traces": "Traces", "scores": "Scores and summaries", "other": "Other"}


def spend(data: StudyData) -> Table:
    rows: list[Row] = []
    for name in data.study.optimizers:
        charged = _by_role(run.charged for run in data.runs if run.optimizer == name)
        paid = _by_role(data.bills[name, seed] for seed in data.study.seeds)
        for role in dict.fromkeys([*BILLED_ROLES, *sorted({*charged, *paid})]):
            if role in charged or role in paid:
                rows.append(_row(name, role, charged.get(role, Usage()), paid.get(role, Usage())))
    outside = {"test": Usage()} | billed(data.path)
    rows += [_row("outside the runs", role, Usage(), usage) for role, usage in sorted(outside.items())]
    charged, paid = _by_role(run.charged for run in data.runs), _by_role([*data.bills.values(), outside])
    rows.append(_row("whole study", "all", total(charged), total(paid)))
    columns = [Column("name", "Name"), Column("role", "Role")]
    for side in ("charged", "billed"):
        columns += [
            Column(f"{side}_calls", f"Calls {side}", "count"),
            Column(f"{side}_tokens", f"Tokens {side}", "count"),
            Column(f"{side}_usd", f"$ {side}", "usd"),
        ]
    notes = [
        "Totals over all seeds, unfinished runs included. Charged is what counts against the budget: every "
        "call at list price, cached or not. Billed is what was really paid for.",
        "Seed harnesses and tests are billed and never charged. Whichever run makes a call first is billed "
        "for it, so compare optimizers by their charges.",
    ]
    if not data.study.proposer_metered and data.study.proposer != "mutate":
        notes.append("The proposer is not metered: its figures are as it reported them, or unknown.")
    return Table("spend", "spend by role", columns, rows, notes, labels=2)


def files_read(data: StudyData) -> Table | None:
    labels = [f"Files read in an iteration, {what}" for what in ("median", "fewest", "most")]
    rows: list[Row] = [{"statistic": label} for label in [*labels, *(f"{k}, %" for k in _KINDS.values())]]
    columns = [Column("statistic", "Statistic")]
    for name in data.study.optimizers:
        proposals = (p for run in data.runs if run.optimizer == name for p in run.proposals)
        reads = [set(proposal.files_read) for proposal in proposals if proposal.kind == "agent"]
        if kinds := Counter(_kind(file) for files in reads for file in files):
            sizes = [len(files) for files in reads]
            shares = [100 * kinds[kind] / kinds.total() for kind in _KINDS]
            columns.append(Column(f"read:{name}", name, "number"))
            for row, value in zip(rows, [median(sizes), min(sizes), max(sizes), *shares], strict=True):
                row[f"read:{name}"] = value
    notes = ["Distinct files of the history that were recorded as read, over all iterations of all runs."]
    return Table("files-read", "what the agent read", columns, rows, notes) if columns[1:] else None


def _by_role(parts: Iterable[dict[str, Usage]]) -> dict[str, Usage]:
    totals: dict[str, Usage] = {}
    for part in parts:
        for role, usage in part.items():
            totals[role] = totals.get(role, Usage()) + usage
    return totals


def _row(name: str, role: str, charged: Usage, paid: Usage) -> Row:
    return {"name": name, "role": role, **measures("charged", charged), **measures("billed", paid)}


def _kind(file: str) -> str:
    match PurePosixPath(file).parts:
        case ("candidates", _, "harness.py"):
            return "source"
        case ("candidates", _, "traces", *_):
            return "traces"
        case ("candidates", _, "scores.json") | ("scores.tsv",) | ("notes", *_):
            return "scores"
    return "other"
