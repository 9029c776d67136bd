from repro.baselines.best_of_n import optimize
from repro.proposers.base import Answer
from repro.storage import source_hash
from repro.testing.scripted import coin_flips, variant

from .scenes import SEED, levels, names, numbered, play, selected


def test_every_prompt_is_the_same_whatever_the_scores():
    seeds = [variant("a"), variant("b")]
    calls = [call for seed in (1, 2) for call in play(optimize, 7, seeds=seeds, score=coin_flips(seed)).calls]
    (prompt,) = {call.prompt for call in calls}
    assert names(prompt) == ["a", "b"]
    assert len(calls) == 14


def test_every_candidate_descends_from_the_seed_by_an_independent_draw():
    run = play(optimize, 9)
    assert [candidate.parents for candidate in run.record.candidates[1:]] == [[source_hash(SEED)]] * 9
    assert len({call.draw for call in run.calls}) == 9
    assert {(call.parent, call.temperature) for call in run.calls} == {(None, None)}


def test_the_earliest_of_the_top_scorers_wins():
    assert selected(play(optimize, 5, score=levels({"2": 0.8, "3": 0.5, "4": 0.8})), "2")


def test_a_rejected_proposal_is_drawn_again():
    good = numbered()
    run = play(optimize, 4, reply=lambda call: Answer(rejected=["cut"]) if "001" in call.name else good(call))
    assert (len(run.calls), run.record.examples_charged) == (5, 40)
