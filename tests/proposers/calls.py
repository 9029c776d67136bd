"""Requests to a proposer, made without a search."""

from repro.evaluation.source import syntax_fault
from repro.meter import Purse
from repro.proposers.base import Call
from repro.search.view import View
from repro.storage import source_hash

SEED = "class Harness:\n    K = 1\n"
GOOD = "class Harness:\n    K = 2\n"
BROKEN = "class Harness(:\n"
TRACE = "candidates/000/traces/a.txt"
FILES = {
    "README.md": "The history.\n",
    "candidates/000/harness.py": SEED,
    TRACE: "score: 0\nhint: 7\n",
    "candidates/000/traces/b.txt": "score: 1\n",
}


def make_call(kind="agent", *, files=FILES, bill=None, cap=float("inf"), **fields):
    usual = {
        "name": "run-seed0-000",
        "draw": "run-seed0-000",
        "briefing": "THE TASK",
        "prompt": "IMPROVE IT",
        "account": Purse(1, ([] if bill is None else bill).append, tokens=cap).accounts[0],
        "view": View(lambda: iter(files.items())) if kind == "agent" else None,
        "check": syntax_fault,
        "seen": frozenset([source_hash(SEED)]),
    }
    return Call(kind=kind, **usual | fields)
