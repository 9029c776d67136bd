"""The main table: test scores with their intervals, what each harness costs, and what finding it cost."""

from collections import Counter

from . import stats
from .data import Entry, StudyData, Tested, chosen, eligible, tokens, total
from .notes import NOT_RESULTS, coverage, status
from .table import Column, Row, Table, mean, with_interval

NAME = Column("name", "Name")
TEST = Column("test_score", "Test %", "percent")
CONTEXT = Column("context_tokens", "Context tokens", "count")
FLAGS = Column("flags", "Flags", optional=True)


def comparison(data: StudyData) -> Table:
    tasks = data.study.tasks
    columns = [
        NAME,
        Column("role", "Kind"),
        TEST,
        FLAGS,
        *(Column(f"test:{task.name}", task.name, "percent") for task in tasks if len(tasks) > 1),
        CONTEXT,
        Column("total_tokens", "Total tokens", "count", beside=True),
        Column("usd_per_1000", "$ per 1,000", "usd", optional=True, beside=True),
        Column("failed", "Failed attempts", "count", optional=True),
        Column("null_replies", "Null replies", "count", optional=True),
        Column("cut_replies", "Cut replies", "count", optional=True),
        Column("runs", "Runs", "count", optional=True, apart=True),
        Column("examples_charged", "Examples charged", "count", optional=True),
        Column("examples_budget", "Examples budget", "count", optional=True),
        Column("tokens_charged", "Tokens charged", "count", optional=True),
        Column("usd_charged", "$ charged", "usd", optional=True),
        Column("search_score", "Search %", "percent", optional=not data.runs),
        Column("gap", "Search - test", "points", optional=not data.runs),
    ]
    rows = [_row(data, entry) for entry in data.entries]
    return Table("comparison", "test scores", columns, rows, _notes(data, rows))


def flags(data: StudyData, entry: Entry) -> str:
    """What a reader must know before trusting this row."""
    if entry.kind != "optimizer":
        return "" if data.tested(entry.harnesses) else "untested"
    states = Counter(status(data, entry.name, seed) for seed in data.study.seeds)
    del states["finished"]
    for choice in filter(None, map(chosen, entry.runs)):
        states["no signal"] += stats.no_signal(choice.score or 0, data.search_examples)
        states["leak"] += bool(choice.leaks)
    seeds = len(data.study.seeds)
    return ", ".join(state if n == seeds else f"{state} {n}/{seeds}" for state, n in states.items() if n)


def _row(data: StudyData, entry: Entry) -> Row:
    control = "control, no model" if entry.kind == "no model" else "control"
    row: Row = {"name": entry.name, "role": control if entry.control else entry.kind}
    if entry.kind == "hand-built" and entry in data.seeds:
        row["role"] = "hand-built, seed"
    row["flags"] = flags(data, entry)
    if tested := data.tested(entry.harnesses):
        row |= _test_cells(data, tested)
        if entry.kind == "optimizer":
            row |= _search_cells(entry, tested)
        elif entry in data.seeds:
            found = (score for run in data.runs for c, score in eligible(run) if c.id in entry.harnesses)
            row |= _gap(mean(found), tested)
    return row


def _test_cells(data: StudyData, tested: Tested) -> Row:
    scores, usd = tested.scores, tested.usd
    row = with_interval("test_score", stats.interval(scores))
    if len(scores) > 1:
        for task, task_scores in zip(data.study.tasks, scores, strict=True):
            row |= with_interval(f"test:{task.name}", stats.interval([task_scores]))
    return row | {
        "context_tokens": tested.context_tokens,
        "total_tokens": tested.total_tokens,
        "usd_per_1000": None if usd is None else 1000 * usd,
        "failed": sum(card.failed for card in tested.all),
        "null_replies": sum(card.usage.null_replies + card.learning.null_replies for card in tested.all),
        "cut_replies": sum(card.usage.cut_replies + card.learning.cut_replies for card in tested.all),
    }


def _search_cells(entry: Entry, tested: Tested) -> Row:
    runs = [run for run in entry.runs if run.selected in tested.harnesses]
    search = mean(choice.score for choice in filter(None, map(chosen, runs)))
    return {
        "runs": len(runs),
        "examples_charged": mean(run.examples_charged for run in runs),
        "examples_budget": runs[0].examples_budget,
        "tokens_charged": mean(tokens(total(run.charged)) for run in runs),
        "usd_charged": mean(total(run.charged).usd for run in runs),
        **_gap(search, tested),
    }


def _gap(search: float | None, tested: Tested) -> Row:
    return {} if search is None else {"search_score": search, "gap": round(search - tested.score, 12)}


def _notes(data: StudyData, rows: list[Row]) -> list[str]:
    notes = [
        coverage(data) + " Compare rows in the paired table.",
        "Context is input tokens for each test attempt, over all calls. Total adds output and learning.",
    ]
    if data.runs:
        notes.append(f"Charges are the mean for a run, at list price. {NOT_RESULTS}")
    if any(row.get("failed") or row.get("null_replies") for row in rows):
        notes.append("Failed attempts score zero and null replies are empty answers; both are totals.")
    if any(row.get("cut_replies") for row in rows):
        notes.append("Cut replies ran into max_tokens, and count as the model's answer; they are totals.")
    if any("no signal" in str(row["flags"]) for row in rows):
        notes.append("No signal: search scores were too low to choose by, so the choice is close to chance.")
    if any("leak" in str(row["flags"]) for row in rows):
        notes.append("Leak: the chosen source holds search examples or answers; see the leakage table.")
    return notes
