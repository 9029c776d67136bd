import random
from collections import Counter
from types import SimpleNamespace

import pytest

from repro.baselines import openevolve
from repro.baselines.openevolve import Features, Island, apply_edits, choose_parent, migrate, optimize
from repro.testing.scripted import variant

from .scenes import SEED, levels, marked, name, names, play, traces_in


def member(id, score, source=""):
    return SimpleNamespace(id=id, score=score, source=source)


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def test_a_cell_keeps_its_fittest_and_an_empty_one_takes_a_weaker_program():
    island = Island()
    for id, score, cell in [("a", 0.5, 0), ("tie", 0.5, 0), ("weak", 0.1, 1), ("b", 0.2, 2), ("c", 0.3, 2)]:
        island.file(member(id, score), cell)
    assert [result.id for result in island.fittest()] == ["a", "c", "weak"]


def test_cells_follow_length_and_difference():
    features = Features(10)
    sources = ["a\nb\n", "a\nb\nc\nd\ne\nf\n", "a\nb\nc\nd\n", "x\n"]
    cells = [features.place(member(source, 0, source)) for source in sources]
    assert cells == [(5, 5), (9, 9), (5, 6), (0, 9)]


def test_parents_are_drawn_20_70_10():
    rng, elite = random.Random(0), [member("elite", 1)]
    island = Island({(0, 0): member("fit", 0.9), (0, 1): member("unfit", 0)})
    drawn = Counter(choose_parent(rng, island, elite).id for _ in range(10_000))
    assert dict(drawn) == pytest.approx({"elite": 7000, "fit": 1000 + 1000, "unfit": 1000}, abs=150)
    elite.append(island.grid[0, 0])
    assert "elite" not in {choose_parent(rng, island, elite).id for _ in range(100)}


def test_the_fittest_migrate_to_both_neighbours_and_no_further():
    ring = [Island({(n, 0): member(f"top{n}", 0.9), (n, 1): member(f"low{n}", 0.1)}) for n in range(5)]
    migrate(ring, {result.id: cell for island in ring for cell, result in island.grid.items()}, 0.1)
    assert {result.id for result in ring[0].fittest()} == {"top4", "top0", "low0", "top1"}


@pytest.mark.parametrize(("interval", "migrations"), [(50, 0), (2, 2)])
def test_migration_waits_for_its_interval(monkeypatch, interval, migrations):
    seen = []
    monkeypatch.setattr(openevolve, "migrate", lambda *arguments: seen.append(arguments))
    play(optimize, 10, {"islands": 2, "migration_interval": interval}, examples=2)
    assert len(seen) == migrations


def test_islands_are_apart_and_the_prompt_has_the_parents_failures():
    scores = levels({str(n): n / 20 for n in range(1, 11)})
    run = play(optimize, 10, {"islands": 2}, score=scores, trace=marked)
    for index, call in enumerate(run.calls):
        assert all(shown == "seed" or int(shown) % 2 != index % 2 for shown in names(call.prompt))
        assert {owner for owner, _ in traces_in(call.prompt)} == {name(call.parent)}
    assert len(names(run.calls[-1].prompt)) > 1
    assert {call.temperature for call in run.calls} == {0.7}
    assert play(optimize, 1, {"temperature": 1}).calls[0].temperature is None


def test_an_edit_that_does_not_apply_uses_an_iteration_and_no_evaluation():
    mark = "# variant: <seed>"
    replies = iter(["No edit.", edit("absent", "x"), edit(mark, "def ("), edit(mark, "# variant: <new>")])
    run = play(optimize, 1, {"edits": True}, reply=lambda call: next(replies))
    assert len(run.calls) == 4
    assert [done.source for done in run.evaluations] == [SEED, variant("new")]


def test_edits_match_whole_lines():
    assert apply_edits("xa = 1\na = 1\nb = 2", edit("a = 1", "a = 3") + edit("b = 2", "c")) == (
        "xa = 1\na = 3\nc\n"
    )
