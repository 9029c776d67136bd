"""The budget, selection and replay, on stand-ins."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro import BudgetExhausted, Example
from repro.proposers.base import Answer
from repro.records import CandidateRecord, Spend
from repro.search.budget import Budget
from repro.search.history import frontier_of, ranked
from repro.search.leakage import Audit
from repro.storage import source_hash
from repro.testing.scripted import scripted_task, simulate, variant

THREE = Budget(evaluations=3)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 4), st.sets(st.integers(0, 5)), st.booleans()), max_size=15))
def test_the_ledger_is_what_was_run_and_never_passes_the_budget(steps):
    def optimize(search):
        for number, positions, fresh in steps:
            search.evaluate(variant(number), [search.example_ids[p] for p in positions], fresh=fresh)

    run = simulate(optimize, budget=THREE, examples=6, seeds=[variant("seed")])
    assert run.record.status == "finished"
    assert run.record.examples_charged == sum(len(e.examples) for e in run.evaluations[1:]) <= 18


def test_results_add_up_and_asking_again_is_free():
    left = []

    def optimize(search):
        for source, examples, fresh in [
            (search.seeds[0], None, False),
            (variant(1), search.example_ids[:5], False),
            (variant(1), None, False),
            (variant(1), None, False),
            (variant(1), search.example_ids[:2], True),
        ]:
            search.evaluate(source, examples, fresh=fresh)
            left.append(search.remaining)

    simulate(optimize, budget=THREE)
    assert left == [60, 55, 40, 40, 38]


def test_an_evaluation_that_does_not_fit_is_not_started_and_cannot_be_swallowed():
    def optimize(search):
        search.evaluate(variant("part"), search.example_ids[:5])
        for number in itertools.count():
            try:
                search.evaluate(variant(number))
            except Exception:
                continue

    run = simulate(optimize, budget=THREE)
    assert (run.record.status, run.record.examples_charged) == ("finished", 45)
    assert not issubclass(BudgetExhausted, Exception)


@pytest.mark.parametrize(
    "step", ["search.evaluate(search.seeds[0])", "search.ask('?')", "search.evaluate('(')"]
)
def test_free_or_invalid_operations_cannot_loop(step):
    def optimize(search):
        while True:
            eval(step)

    run = simulate(optimize, budget=THREE, examples=2)
    assert (run.record.status, run.record.examples_charged) == ("finished", 0)
    assert "no new evaluation" in run.record.ended
    assert len(run.calls) <= 30


def test_only_a_candidate_scored_on_every_task_can_be_selected():
    tasks = [scripted_task(4, name="a"), scripted_task(12, name="b")]
    scores = {variant("partial"): 1, variant("whole"): 0.5}

    def optimize(search):
        search.evaluate(variant("partial"), [id for id in search.example_ids if id.startswith("b/")])
        assert search.evaluate(variant("lopsided")).score == 0.4  # the mean of the tasks, not of the examples
        search.evaluate(variant("whole"))

    def score(source, id):
        return 0.8 * id.startswith("a/") if source == variant("lopsided") else scores.get(source, 0)

    assert simulate(optimize, budget=THREE, tasks=tasks, score=score).record.selected == source_hash(
        variant("whole")
    )


def test_ties_go_to_the_lower_cost_and_then_the_earlier():
    rows = {
        "dear": (0.8, 90),
        "first": (0.8, 50),
        "later": (0.8, 50),
        "unknown": (0.8, None),
        "cheap": (0.1, 5),
    }
    done = Spend(examples=0, tokens=0, usd=0)
    records = [
        CandidateRecord(id=id, name=id, score=s, cost=c, completed=done) for id, (s, c) in rows.items()
    ]
    assert [record.id for record in ranked(records)] == ["first", "later", "dear", "unknown", "cheap"]
    assert [record.id for record in frontier_of(ranked(records))] == ["first", "cheap"]


def test_a_proposal_that_fails_the_check_gets_one_repair_and_is_otherwise_not_adopted():
    replies = iter(["class Harness(:", variant("repaired"), "(", "(", Answer(rejected=["cut off"])])
    got = []

    def optimize(search):
        got.extend(search.propose("Improve it.", parent=search.seeds[1]) for _ in range(3))

    run = simulate(optimize, budget=THREE, reply=lambda call: next(replies))
    assert got == [variant("repaired"), variant("seed-1"), variant("seed-1")]
    assert variant("seed-1") in run.calls[0].prompt
    assert "SyntaxError" in run.calls[1].prompt
    assert sum(len(proposal.rejected) for proposal in run.record.proposals) == 4


def test_a_huge_prompt_is_cut_to_the_limit_and_keeps_its_parent():
    def optimize(search):
        search.propose(f"{'a' * 10**6}{search.seeds[0]}{'z' * 10**6}", parent=search.seeds[0])

    (call,) = simulate(optimize, budget=THREE, prompt_limit=5000).calls
    assert len(call.prompt) <= 5000
    assert variant("seed-0") in call.prompt


def test_an_optimizer_that_does_not_repeat_itself_is_not_resumed(tmp_path):
    def optimize(search):
        search.evaluate(variant(random.random()))

    simulate(optimize, budget=THREE, folder=tmp_path)
    again = simulate(optimize, budget=THREE, folder=tmp_path)
    assert (again.record.status, again.record.selected) == ("crashed", None)
    assert "cannot be replayed" in again.record.ended


def test_the_audit_flags_search_examples_and_answers_but_not_training_ones():
    task = scripted_task()
    task.labels = ["a rather long label"]
    task.train = [Example("t", "My parcel never arrived although the tracking page says it did", "x")]
    task.search = [
        Example(
            "s1",
            "The courier left the box in the rain and now everything inside is ruined",
            "a rather long label",
        ),
        Example("s2", "product", "CC(=O)Oc1ccccc1C(=O)O.ClCCl"),
    ]
    audit = Audit([task])
    assert audit.leaks("X = ('the courier left the BOX in the rain '\n  'and now everything inside')") == [
        "s1"
    ]
    assert audit.leaks("ANSWERS = {7: 'CC(=O)Oc1ccccc1C(=O)O.ClCCl'}") == ["s2"]
    assert audit.leaks(f"SHOT = {task.train[0].input!r}, 'a rather long label'") == []
