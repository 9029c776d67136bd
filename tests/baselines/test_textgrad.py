from repro.baselines.textgrad import optimize
from repro.testing.scripted import variant

from .scenes import levels, marked, name, names, parents, play, proposals, remarks_in, traces_in

SCORES = levels({"seed": 0.5, "1": 0.4, "2": 0.5, "3": 0.9})


def test_criticism_of_outputs_then_of_the_harness_then_one_rewrite():
    step = play(optimize, 1, trace=marked).calls
    assert [call.kind for call in step] == ["ask"] * 6 + ["propose"]
    assert [remarks_in(call.prompt) for call in step] == [[], [], [], [1], [2], [3], [4, 5, 6]]
    batch = [trace for call in step[:3] for trace in traces_in(call.prompt)]
    assert traces_in(step[-1].prompt) == batch
    assert len(set(batch)) == 3


def test_a_steps_criticism_can_be_one_request():
    calls = play(optimize, 2, {"one_request": True}, trace=marked).calls
    assert [call.kind for call in calls] == ["ask", "propose"] * 2
    assert [remarks_in(call.prompt) for call in calls] == [[], [1], [], [2]]
    assert names(calls[0].prompt) == ["seed"]
    assert traces_in(calls[0].prompt) == traces_in(calls[1].prompt)
    assert len(set(traces_in(calls[0].prompt))) == 3


def test_a_step_knows_one_candidate_and_nothing_of_earlier_criticism():
    run = play(optimize, 4, score=SCORES)
    assert all(names(call.prompt) == [name(call.parent)] for call in proposals(run))
    assert all(number > 6 for call in run.calls[7:] for number in remarks_in(call.prompt))


def test_validation_reverts_a_worse_rewrite_and_keeps_a_tie():
    run = play(optimize, 4, score=SCORES)
    assert parents(run) == ["seed", "seed", "2", "3"]
    assert run.record.examples_charged == 40


def test_without_validation_every_rewrite_is_kept_and_the_last_is_scored_in_full():
    run = play(optimize, 2, {"validate": False}, score=SCORES)
    assert parents(run) == ["seed", "1", "2", "3"]
    assert [candidate.scored for candidate in run.record.candidates] == [10, 3, 3, 3, 10]
    assert run.record.ended == "the optimizer returned"


def test_it_starts_from_the_best_seed_and_can_stop_early():
    run = play(optimize, 9, {"steps": 2}, seeds=[variant("1x"), variant("seed")], score=levels({"seed": 0.5}))
    assert parents(run) == ["seed", "seed"]
