"""The rows of runs.csv: one for each run that the study plans, whatever became of it."""

from ..models.types import Usage
from ..records import RunRecord
from . import stats
from .data import StudyData, chosen, eligible, tokens, total
from .notes import status
from .table import Row

ROLES = ("harness", "learning", "grading", "proposer")
BILLED_ROLES = (*ROLES, "seeds")
_MEASURES = ("calls", "tokens", "usd")

KEYS = [
    *("optimizer", "seed", "status", "examples_budget", "examples_charged", "selected"),
    *("search_score", "test_score", "gap", "no_signal", "leak", "cost", "context_tokens", "total_tokens"),
    *("candidates", "evaluated", "proposals", "rejected"),
    *(f"charged_{role}{measure}" for role in ("", *(f"{r}_" for r in ROLES)) for measure in _MEASURES),
    *(f"billed_{role}{measure}" for role in ("", *(f"{r}_" for r in BILLED_ROLES)) for measure in _MEASURES),
]


def measures(prefix: str, usage: Usage) -> Row:
    values = (usage.calls, tokens(usage), usage.usd)
    return {f"{prefix}_{measure}": value for measure, value in zip(_MEASURES, values, strict=True)}


def run_rows(data: StudyData) -> list[Row]:
    rows = []
    for (optimizer, seed), run in data.planned.items():
        row: Row = {"optimizer": optimizer, "seed": seed, "status": status(data, optimizer, seed)}
        if run:
            row |= _progress(run) | _choice(data, run)
            row |= _spend("charged", run.charged, ROLES)
            row |= _spend("billed", data.bills[optimizer, seed], BILLED_ROLES)
        rows.append(row)
    return rows


def _progress(run: RunRecord) -> Row:
    return {
        "examples_budget": run.examples_budget,
        "examples_charged": run.examples_charged,
        "candidates": sum(not candidate.seed for candidate in run.candidates),
        "evaluated": sum(not candidate.seed for candidate, _ in eligible(run)),
        "proposals": sum(proposal.kind != "ask" for proposal in run.proposals),
        "rejected": sum(len(proposal.rejected) for proposal in run.proposals),
    }


def _choice(data: StudyData, run: RunRecord) -> Row:
    choice = chosen(run)
    if not choice or choice.score is None:
        return {}
    row: Row = {
        "selected": choice.id,
        "search_score": choice.score,
        "no_signal": stats.no_signal(choice.score, data.search_examples),
        "leak": bool(choice.leaks),
        "cost": choice.cost,
    }
    if tested := data.tested([choice.id]):
        row |= {
            "test_score": tested.score,
            "gap": round(choice.score - tested.score, 12),
            "context_tokens": tested.context_tokens,
            "total_tokens": tested.total_tokens,
        }
    return row


def _spend(prefix: str, by_role: dict[str, Usage], roles: tuple[str, ...]) -> Row:
    row = measures(prefix, total(by_role))
    for role in roles:
        row |= measures(f"{prefix}_{role}", by_role.get(role, Usage()))
    return row
