from repro.baselines.feedback_descent import optimize

from .scenes import levels, marked, name, names, parents, play, proposals, remarks_in, traces_in

SCORES = levels({"seed": 0.5, "1": 0.4, "2": 0.5, "3": 0.9})


def test_every_proposal_starts_from_the_incumbent_which_changes_only_on_a_win():
    assert parents(play(optimize, 5, score=SCORES)) == ["seed", "seed", "seed", "3", "3"]


def test_the_reason_is_written_from_both_candidates_where_they_disagree():
    solved = {"seed": ["e000", "e001"], "1": ["e001", "e002"]}
    run = play(optimize, 2, score=lambda source, id: float(id in solved.get(name(source), ())), trace=marked)
    (comparison,) = [call.prompt for call in run.calls if call.kind == "ask"]
    assert names(comparison) == ["seed", "1"]
    assert set(traces_in(comparison)) == {(who, id) for who in solved for id in ("e000", "e002")}


def test_reasons_add_up_and_a_win_clears_them_only_if_asked():
    kept = proposals(play(optimize, 5, score=SCORES))
    assert [remarks_in(call.prompt) for call in kept] == [[], [1], [1, 2], [1, 2, 3], [1, 2, 3, 4]]
    assert names(kept[2].prompt) == ["seed", "1", "2"]
    cleared = proposals(play(optimize, 5, {"clear_on_win": True}, score=SCORES))
    assert [remarks_in(call.prompt) for call in cleared] == [[], [1], [1, 2], [], [3]]


def test_in_a_small_prompt_old_sources_give_way_and_every_reason_stays():
    last = proposals(play(optimize, 12, score=levels({"seed": 1}), prompt_limit=1500))[-1].prompt
    assert remarks_in(last) == list(range(1, 12))
    assert "11" in names(last) and "1" not in names(last)
