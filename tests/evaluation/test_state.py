"""Every example starts from the state that learning left, whether or not its process is a used one."""

# ruff: noqa: E501
import pytest

from repro.benchmarks.classification import DOMAIN
from repro.evaluation.session import Session
from tests.world import harness

# Where a harness can keep a count, and an expression that adds one to it and gives 1 the first time.
HIDING_PLACES = {
    "an attribute": ("", "self.seen.append(1) or len(self.seen)"),
    "a global": ("N = 0\ndef up():\n    global N\n    N += 1\n    return N", "up()"),
    "a dunder global": ("__n__ = []", "__n__.append(1) or len(__n__)"),
    "a class": ("class C:\n    n = []", "C.n.append(1) or len(C.n)"),
    "a renamed key": ("D = {0: 0}", "D.update({max(D) + 1: D.pop(max(D))}) or max(D)"),
    "a default": ("def up(n=[]):\n    n.append(1)\n    return len(n)", "up()"),
    "a method's default": ("class C:\n    @staticmethod\n    def up(*, n=[]):\n        n += [1]\n        return len(n)", "C.up()"),
    "a closure": ("def make():\n    n = []\n    return lambda: n.append(1) or len(n)\nup = make()", "up()"),
    "a function's attribute": ("def f(): pass\nf.n = []", "f.n.append(1) or len(f.n)"),
    "a generator": ("G = (n for n in range(1, 99))", "next(G)"),
    "an iterator": ("I = iter(range(1, 99))", "next(I)"),
    "a counter": ("import itertools\nI = itertools.count(1)", "next(I)"),
    "a cached list": ("import functools\n@functools.cache\ndef f(): return []", "f().append(1) or len(f())"),
    "slots": ("class C:\n    __slots__ = ['n']\nc = C()\nc.n = []", "c.n.append(1) or len(c.n)"),
    "an object that hides from pickle": ("class C:\n    def __getstate__(self): return 0\nc = C()\nc.n = []", "c.n.append(1) or len(c.n)"),
    "a random stream": ("import random\nR, first = random.Random(0), random.Random(0).random()", "1 + (R.random() != first)"),
    "the context": ("", "self.ctx.labels.append('x') or len(self.ctx.labels) - 3"),
    "another module": ("import json\njson.n = []", "json.n.append(1) or len(json.n)"),
    "another module, by another name": ("import json\nm = json\nm.n = []", "json.n.append(1) or len(json.n)"),
    "an imported class": ("from collections import Counter\nCounter.n = []", "Counter.n.append(1) or len(Counter.n)"),
    "an array": ("import numpy\nA = numpy.zeros(1, int)", "numpy.add(A, 1, out=A)[0]"),
    "a library's setting": ("import sys\nN = sys.getrecursionlimit()", "sys.setrecursionlimit(sys.getrecursionlimit() + 1) or sys.getrecursionlimit() - N"),
}  # fmt: skip


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_nothing_lasts_from_one_example_to_the_next(evaluate, place):
    top, count = HIDING_PLACES[place]
    result = evaluate(harness(f"return str({count})", top=top), concurrency=1)
    assert set(result.answers.values()) == {"1"}


def test_a_trace_has_only_its_own_output(evaluate):
    result = evaluate(harness("print('said', text)\nreturn 'red'"), concurrency=1)
    assert {trace.count("said val-item") for trace in result.traces.values()} == {1}


@pytest.mark.parametrize("name", ["zero-shot", "few-shot-8", "retrieval", "label-primed-query"])
def test_a_harness_that_changes_nothing_needs_one_fork_and_gives_the_same_traces(evaluate, monkeypatch, name):
    forks, new_fork = [], Session._new_fork
    monkeypatch.setattr(Session, "_new_fork", lambda session: forks.append(1) or new_fork(session))
    source = DOMAIN.harnesses[name].read_text(encoding="utf-8")
    reused = evaluate(source, concurrency=1)
    assert len(forks) == 1 + 1  # the first is the interface check's
    fresh = evaluate(f"{source}import sys\n", concurrency=1)
    assert len(forks) == 2 + 1 + 8
    assert reused.traces == fresh.traces
