import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import ReproError
from repro.baselines import gepa, gepa_upstream
from repro.search.budget import Budget
from repro.testing.scripted import coin_flips, simulate, variant

from .scenes import SEED, levels, marked, name, names, parents, play, traces_in


def pool_of(rows):
    return [SimpleNamespace(scores=dict(enumerate(row)), score=sum(row) / len(row)) for row in rows]


@pytest.fixture(params=["ours", "upstream"])
def optimize(request):
    if request.param == "ours":
        return gepa.optimize
    pytest.importorskip("gepa")
    return gepa_upstream.optimize


def test_ours_and_the_authors_make_the_same_kinds_of_decision(optimize):
    """Replays a run by the published rules, with our choice of survivors, and compares each step."""
    score, ids = coin_flips(3), [f"e{number:03d}" for number in range(12)]
    run = play(optimize, 12, examples=12, score=score, trace=marked)
    pool, rejections, expected = [SEED], 0, []
    for number, call in enumerate(run.calls, 1):
        weights = gepa.parent_weights(pool_of([[score(source, id) for id in ids] for source in pool]))
        assert pool.index(call.parent) in weights
        assert names(call.prompt) == [name(call.parent)]
        assert {owner for owner, _ in traces_in(call.prompt)} == {name(call.parent)}
        child, batch = variant(number), sorted(example for _, example in traces_in(call.prompt))
        before, after = (sum(score(source, id) for id in batch) for source in (call.parent, child))
        assert before < len(batch) == 3
        expected.append((child, batch))
        if after > before:
            pool.append(child)
            expected.append((child, [id for id in ids if id not in batch]))
        else:
            rejections += 1
    assert [(done.source, done.examples) for done in run.evaluations[1:]] == expected
    assert run.record.examples_charged == 3 * rejections + 12 * (len(pool) - 1) > 12 * 11
    assert rejections and len(set(parents(run))) > 2


def test_a_tie_is_rejected(optimize):
    run = play(optimize, 2, examples=9, score=levels({}, default=0.5))
    assert [len(done.examples) for done in run.evaluations] == [9, 3, 3, 3, 3]
    assert set(parents(run)) == {"seed"}


def test_a_perfect_minibatch_asks_for_nothing(optimize):
    run = play(optimize, 2, examples=9, score=lambda source, example: float(example != "e004"), trace=marked)
    assert run.calls and all(("seed", "e004") in traces_in(call.prompt) for call in run.calls)
    assert play(optimize, 2, score=levels({}, default=1)).calls == []


def test_a_weak_specialist_can_be_a_parent_and_a_covered_candidate_cannot():
    solved = {"strong": range(7), "covered": range(6), "specialist": [9]}

    def score(source, example):
        return float(int(example[1:]) in solved.get(name(source), ()))

    run = play(gepa.optimize, 15, seeds=list(map(variant, solved)), score=score)
    assert set(parents(run)) == {"strong", "specialist"}
    assert gepa.parent_weights(pool_of([[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1]])) == {0: 3, 2: 1}


@given(st.lists(st.lists(st.sampled_from([0, 0.5, 1]), min_size=6, max_size=6), min_size=1, unique_by=sum))
def test_parents_have_the_weights_that_the_authors_give_them(rows):
    upstream = pytest.importorskip("gepa.gepa_utils")
    fronts = {
        item: {index for index, score in enumerate(column) if score == max(column)}
        for item, column in enumerate(zip(*rows, strict=True))
    }
    urn = []
    rng = SimpleNamespace(choice=urn.extend)
    upstream.select_program_candidate_from_pareto_front(fronts, list(map(sum, rows)), rng)
    assert sorted(gepa.parent_weights(pool_of(rows)).elements()) == sorted(urn)


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gepa", None)
    crash = simulate(gepa_upstream.optimize, budget=Budget(evaluations=1)).crash
    assert isinstance(crash, ReproError)
    assert ".[gepa]" in str(crash)
