import contextlib
import itertools
import random
import threading
from functools import partial
from pathlib import Path

import numpy
import pytest

import repro
from repro import plugins
from repro.testing import contract
from repro.testing.contract import CHECKS, check_optimizer, fault_of

BUILT_IN = [
    name for name, entry in plugins.installed("optimizer").items() if "repro.baselines" in entry.value
]
PASSED = [(name, None) for name in CHECKS]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_keeps_the_contract(name):
    if name == "gepa-upstream":
        pytest.importorskip("gepa")
    assert check_optimizer(plugins.load("optimizer", name)) == PASSED


@pytest.mark.parametrize("name", ["textgrad", "meta-harness-summaries"])
def test_one_request_keeps_the_contract(name):
    assert check_optimizer(partial(plugins.load("optimizer", name), one_request=True)) == PASSED


def test_the_template_keeps_the_contract(tmp_path):
    template = Path(repro.__file__).parent / "cli/templates/optimizer.py.txt"
    (tmp_path / "mine.py").write_text(template.read_text())
    assert check_optimizer(plugins.load("optimizer", str(tmp_path / "mine.py"))) == PASSED


def looping(step):
    def optimize(search):
        while True:
            step(search)

    return optimize


def prompting(prompt):
    return looping(lambda search: search.evaluate(search.propose(prompt(search))))


def swallowing(search):
    with contextlib.suppress(BaseException):
        search.evaluate(search.propose(""))


def counting():
    count = itertools.count()
    return prompting(lambda search: str(next(count)))


def worst_trace(search):
    best = search.ranking[0]
    return best.traces[next(example for example, score in best.scores.items() if score < 1)]


@pytest.mark.parametrize(
    ("check", "optimize", "fault"),
    [
        ("budget", lambda search: None, "used 0 of 60"),
        ("budget", looping(swallowing), "swallows `BudgetExhausted`"),
        ("budget", looping(lambda s: s.evaluate(s.propose(""), s.example_ids[:5])), "no new candidate"),
        ("determinism", prompting(lambda search: str(random.random())), "global `random`"),
        ("determinism", prompting(lambda search: str(numpy.random.rand())), "global `random`"),
        ("determinism", counting(), "two runs with one seed differ"),
        ("resume", counting(), "cannot be replayed"),
        ("invalid proposals", looping(lambda search: search.evaluate(search.agent()[0])), "IndexError"),
        ("huge traces", prompting(worst_trace), "repro.shorten"),
        ("tiny budget", lambda search: search.remaining / search.passes_left, "ZeroDivisionError"),
        ("unusual tasks", prompting(lambda search: search.train[0].input), "no training examples"),
        ("unusual tasks", prompting(lambda search: search.seeds[1]), "one seed"),
    ],
)
def test_each_check_can_fail(check, optimize, fault):
    assert fault in fault_of(check, optimize)


def test_the_order_of_a_set_is_caught_in_a_new_process(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def optimize(s):\n    s.evaluate(s.propose(str(set(map(str, range(50))))))\n")
    assert "sort any set" in fault_of("determinism", plugins.load("optimizer", str(file)))


def test_an_optimizer_that_hangs_is_reported(monkeypatch):
    monkeypatch.setattr(contract, "SECONDS", 0.2)
    released = threading.Event()
    assert "had not ended" in fault_of("budget", lambda search: released.wait())
    released.set()
