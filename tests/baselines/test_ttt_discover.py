from types import SimpleNamespace

import pytest

from repro.baselines.ttt_discover import State, optimize, pick, prune, puct, record_attempt
from repro.proposers.base import Answer

from .scenes import levels, name, names, numbered, parents, play


def scored(reward):
    return SimpleNamespace(score=reward)


def grown(*rewards):
    """A seed with reward 0.5, and its children."""
    states = [State(scored(0.5))]
    for reward in rewards:
        record_attempt(states, states[0], scored(reward))
    return states


def test_scores_match_a_calculation_by_hand():
    seed, low, high = states = grown(0.2, 0.6)
    record_attempt(states, high, None)
    # T = 3 and the scale is 0.4; the priors are 3/6, 2/6 and 1/6; n is 1, 3 and 0.
    expected = {high: 0.6 + 0.4 * 3 / 6 * 2 / 2, seed: 0.6 + 0.4 * 2 / 6 * 2 / 4, low: 0.2 + 0.4 / 6 * 2}
    assert puct(states, 3, 1.0) == pytest.approx(expected)


def test_q_is_the_best_direct_child_even_below_the_states_own_reward():
    states = grown(0.1, 0.3, 0.2)
    record_attempt(states, states[1], scored(0.9))
    assert puct(states, 4, 0)[states[0]] == 0.3


def test_a_failure_raises_the_counts_of_the_lineage_and_adds_no_state():
    states = grown(0.2, 0.6)
    record_attempt(states, states[1], None)
    assert [(state.attempts, state.best_child) for state in states] == [(3, 0.6), (1, None), (0, None)]


def test_a_parent_keeps_its_two_best_children_and_seeds_outlast_the_cap():
    states = grown(0.7, 0.9, 0.6, 0.8)
    assert [state.reward for state in prune(states, 2, 1000)] == [0.5, 0.9, 0.8]
    assert [state.reward for state in prune(states, 2, 2)] == [0.5, 0.9]


def test_ties_go_to_the_higher_reward_and_a_lineage_is_taken_once():
    seed, low, high = grown(0.2, 0.6)
    assert pick({seed: 1, low: 0.5, high: 1}, 3) == [high, low]
    assert pick({seed: 2, low: 0.5, high: 1}, 3) == [seed]


def test_the_prompt_has_one_program_and_the_search_follows_a_good_child():
    run = play(optimize, 12, score=levels({"seed": 0.3, "1": 0.2, "2": 0.8}, default=0.1))
    assert all(names(call.prompt) == [name(call.parent)] for call in run.calls)
    assert parents(run)[:6] == ["seed", "seed", "2", "2", "1", "1"]
    assert "80.0%" in run.calls[2].prompt and "30.0%" in run.calls[2].prompt


def test_a_parent_whose_proposals_fail_gives_way():
    good = numbered()

    def reply(call):
        return Answer(rejected=["cut"]) if name(call.parent) == "2" else good(call)

    run = play(optimize, 6, {"parents": 1}, reply=reply, score=levels({"1": 0.5, "2": 0.6}, default=0.4))
    assert "2" in parents(run)
    assert run.record.examples_charged == 60
