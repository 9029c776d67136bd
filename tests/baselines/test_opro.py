import re

from repro.baselines.opro import optimize
from repro.testing.scripted import scripted_task, variant

from .scenes import levels, marked, name, names, play

SHUFFLED = {str(n): n * 7 % 33 / 100 for n in range(1, 33)}


def test_the_prompt_has_the_best_twenty_in_ascending_order_with_whole_scores():
    last = play(optimize, 32, examples=2, score=levels(SHUFFLED)).calls[-1]
    best = sorted(map(str, range(1, 25)), key=SHUFFLED.get)[-20:]
    assert names(last.prompt) == best
    assert re.findall(r"^score: (.*)$", last.prompt, re.M) == [str(int(n) * 7 % 33) for n in best]
    assert name(last.parent) == best[-1]


def test_a_small_prompt_holds_the_best_programs_whole():
    last = play(optimize, 32, examples=2, score=levels(SHUFFLED), prompt_limit=1800).calls[-1]
    shown = names(last.prompt)
    assert 1 < len(shown) < 20
    assert shown == sorted(map(str, range(1, 25)), key=SHUFFLED.get)[-len(shown) :]
    assert all(variant(each) in last.prompt for each in shown)
    assert len(last.prompt) <= 1800


def test_no_trace_or_prediction_reaches_it():
    assert not any(re.search(r"TRACE|e0\d\d", call.prompt) for call in play(optimize, 6, trace=marked).calls)


def test_a_step_shares_one_prompt_and_shrinks_with_the_budget():
    for passes, step in ((24, 8), (6, 2)):
        prompts = [call.prompt for call in play(optimize, passes, examples=2).calls]
        assert prompts == [prompt for prompt in prompts[::step] for _ in range(step)]
        assert len(set(prompts)) == 3


def test_a_repeated_proposal_costs_nothing_and_is_listed_once():
    sources = iter(map(variant, "aabac"))
    run = play(optimize, 3, reply=lambda call: next(sources))
    assert (len(run.calls), run.record.examples_charged) == (5, 30)
    assert sorted(names(run.calls[-1].prompt)) == ["a", "b", "seed"]


def test_exemplars_are_training_examples_drawn_anew_each_step():
    drawn = [re.findall(r"input (\w+)\nAnswer:\ntarget \1", call.prompt) for call in play(optimize, 3).calls]
    assert all(len(ids) == 3 and all(id.startswith("t") for id in ids) for ids in drawn)
    assert len(set(map(tuple, drawn))) == 3
    assert "Answer:" not in play(optimize, 1, tasks=[scripted_task(5, train=0)]).calls[0].prompt
