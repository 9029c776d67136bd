from repro.baselines.greedy import optimize

from .scenes import levels, marked, name, names, parents, play, traces_in


def test_it_moves_only_to_a_strictly_better_harness_and_shows_no_history():
    run = play(optimize, 5, score=levels({"seed": 0.5, "1": 0.4, "2": 0.5, "3": 0.9}))
    assert parents(run) == ["seed", "seed", "seed", "3", "3"]
    assert all(names(call.prompt) == [name(call.parent)] for call in run.calls)


def test_only_failures_are_shown():
    run = play(optimize, 1, score=lambda source, example: float(example > "e001"), trace=marked)
    assert sorted(traces_in(run.calls[0].prompt)) == [("seed", "e000"), ("seed", "e001")]
