from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.baselines.meta_harness_race import Evidence, behind, optimize
from repro.testing.scripted import coin_flips, scripted_task

from .scenes import levels, marked, name, numbered, play, selected, traces_in, view_text


def solving(by_name):
    """Each named variant solves the examples with these numbers, and any other solves none."""
    return lambda source, example: float(int(example[-3:]) in by_name.get(name(source), ()))


def scored(run):
    return [candidate.scored for candidate in run.record.candidates[1:]]


@pytest.mark.parametrize(
    ("gaps", "reachable", "margin", "dropped"),
    [
        ([0, 0, 0], 0, 0, False),
        ([1, -1], 0, 0, False),
        ([-1, 0, 0], 9, 1, True),
        ([-1, -1, 1], 9, 1, False),
        ([-1, -1, -1, 1], 9, 1, True),
        ([-1, -1, -1], 9, 2, False),
        ([-1, -1, -1, -1], 9, 2, True),
        ([-1, -1], 2, 9, False),
        ([-1, -1], 1, 9, True),
    ],
)
def test_behind_is_a_sign_test_or_a_deficit_that_cannot_be_made_up(gaps, reachable, margin, dropped):
    assert behind(gaps, reachable, margin) is dropped


def test_a_loser_costs_one_block_and_the_saving_buys_more_proposals():
    run = play(optimize, 2, examples=60, score=levels({"seed": 0.5}))
    assert scored(run) == [6] * 11
    assert selected(run, "seed")


def test_a_survivor_gets_the_whole_split_and_a_winner_is_the_next_to_beat():
    run = play(optimize, 4, examples=20, score=levels({"seed": 0.5, "1": 0.5, "2": 0.8, "3": 0.7, "4": 0.9}))
    assert scored(run)[:4] == [20, 20, 5, 20]
    assert selected(run, "4")


def test_a_dropped_challenger_is_not_selected_whatever_its_score_on_a_block():
    def score(source, example):
        return {"seed": 1, "1": 0.9}.get(name(source), 0) * (example < "e006")

    run = play(optimize, 2, {"blocks": 7}, examples=49, score=score)
    block = run.evaluations[1].examples
    assert scored(run)[0] == len(block) == 7
    assert sum(score(run.evaluations[1].source, id) for id in block) / 7 > 6 / 49
    assert selected(run, "seed")


@pytest.mark.parametrize("seed", range(4))
def test_every_race_that_starts_can_finish_and_a_wide_margin_drops_no_winner(seed):
    score, ids = coin_flips(seed), [f"e{number:03d}" for number in range(30)]
    run = play(optimize, 6, {"margin": 99.0}, examples=30, score=score, seed=seed)
    assert run.record.ended == "the optimizer returned"
    assert run.record.examples_charged == sum(scored(run)) <= 180
    assert min(scored(run)) < 30
    best = max(sum(score(done.source, id) for id in ids) for done in run.evaluations) / 30
    assert max(c.score for c in run.record.candidates if c.completed) == pytest.approx(best)


def test_an_example_of_a_small_task_counts_for_more():
    """The challenger loses three examples of the large task and gains one of the small: it is the better."""
    solved = {"seed": ["large/e000", "large/e001", "large/e002"], "1": ["small/e000"]}
    tasks = [scripted_task(18, name="large"), scripted_task(2, name="small")]
    run = play(
        optimize, 1, {"margin": 99.0}, tasks=tasks, score=lambda s, id: float(id in solved.get(name(s), ()))
    )
    assert selected(run, "1")


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_examples_that_flipped_most_come_first_on_each_side(rows):
    ids = list(map(str, range(len(rows))))
    results = [
        SimpleNamespace(id=id, scores=dict(zip(ids, map(float, column), strict=True)))
        for id, column in enumerate(zip(*rows, strict=True))
    ]
    order = Evidence(SimpleNamespace(example_ids=ids, ranking=results)).order(results[0], ids)
    assert sorted(order) == sorted(ids)
    for solved in (False, True):
        flips = [rows[int(id)].count(not solved) for id in order if rows[int(id)][0] == solved]
        assert flips == sorted(flips, reverse=True)


def test_a_first_block_gives_a_challenger_room_to_gain_as_well_as_to_lose():
    run = play(optimize, 1, examples=40, score=solving({"seed": range(24)}))
    block = run.evaluations[1].examples
    assert (len(block), sum(example < "e024" for example in block)) == (5, 3)


def test_the_agent_gets_the_flipped_and_unsolved_examples_beside_the_traces():
    views, prompts, good = [], [], numbered()

    def reply(call):
        views.append(view_text(call))
        prompts.append(call.prompt)
        return good(call)

    score = solving({"seed": range(7), "1": [*range(1, 7), 7, 8]})
    run = play(optimize, 6, {"blocks": 1}, score=score, reply=reply, trace=marked)
    seed, first, second = (candidate.name for candidate in run.record.candidates[:3])
    before, after = (view["notes/index.md"] for view in views[:2])
    assert before.endswith("solved\n\ne007, e008, e009\n")
    assert f"- {first} against {seed}: scored in full. Gained: e007, e008. Lost: e000.\n" in after
    assert f"- {second} against {first}: " in after
    assert after.endswith("solved\n\ne009\n")
    assert "notes/index.md" in prompts[1] and first in prompts[1]
    assert ("1", "e000") in traces_in("".join(views[1].values()))
