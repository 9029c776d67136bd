import pytest

from repro.baselines import meta_harness, meta_harness_scores, meta_harness_summaries

from .scenes import marked, names, numbered, play, remarks_in, traces_in, view_text


def watched(optimize, passes, settings=None):
    """The run, and all that each iteration's agent could read."""
    views, good = [], numbered()

    def reply(call):
        if call.kind == "agent":
            views.append("\n".join([call.prompt, *view_text(call).values()]))
        return good(call)

    return play(optimize, passes, settings, reply=reply, trace=marked), views


@pytest.mark.parametrize(("passes", "counts"), [(40, [2] * 20), (7, [2, 2, 2, 1]), (3, [1, 1, 1])])
def test_every_proposal_is_scored_in_full_and_none_is_wasted(passes, counts):
    run = play(meta_harness.optimize, passes, examples=2)
    assert [(call.kind, call.count) for call in run.calls] == [("agent", count) for count in counts]
    assert [candidate.scored for candidate in run.record.candidates] == [2] * (passes + 1)


def test_the_agent_can_read_every_source_and_trace():
    _, views = watched(meta_harness.optimize, 6)
    assert names(views[-1]) == ["seed", "1", "2", "3", "4"]
    assert len(set(traces_in(views[-1]))) == 50


def test_a_harness_that_fails_the_check_is_not_evaluated_and_is_made_up_for():
    good = numbered()
    run = play(meta_harness.optimize, 6, reply=lambda call: [good(call)[0], "def ("])
    assert sum(len(proposal.rejected) for proposal in run.record.proposals) == 5
    assert all("def (" not in done.source for done in run.evaluations)
    assert run.record.examples_charged == 60


@pytest.mark.parametrize("module", [meta_harness_scores, meta_harness_summaries])
def test_an_ablation_shows_code_and_scores_and_nothing_of_any_example(module):
    run, views = watched(module.optimize, 6)
    assert names(views[-1]) == ["seed", "1", "2", "3", "4"]
    assert not any("TRACE" in view or "e00" in view for view in views)
    full = play(meta_harness.optimize, 6)
    assert [call.prompt for call in run.calls if call.kind == "agent"] == [call.prompt for call in full.calls]
    assert module.optimize.needs_feedback
    assert not hasattr(meta_harness.optimize, "needs_feedback")


def test_each_candidate_is_summarised_once_from_its_own_traces_and_only_if_an_agent_will_read_it():
    run, views = watched(meta_harness_summaries.optimize, 6)
    asked = [call.prompt for call in run.calls if call.kind == "ask"]
    assert sorted(name for prompt in asked for name in names(prompt)) == ["1", "2", "3", "4", "seed"]
    assert all({owner for owner, _ in traces_in(prompt)} == set(names(prompt)) for prompt in asked)
    assert [remarks_in(view) for view in views] == [[1], [1, 2, 3], [1, 2, 3, 4, 5]]


def test_an_iterations_summaries_can_be_one_request():
    run, views = watched(meta_harness_summaries.optimize, 6, {"one_request": True})
    assert [call.kind for call in run.calls] == ["ask", "agent"] * 3
    asked = [call.prompt for call in run.calls[::2]]
    assert [sorted(names(prompt)) for prompt in asked] == [["seed"], ["1", "2"], ["3", "4"]]
    assert all({owner for owner, _ in traces_in(prompt)} == set(names(prompt)) for prompt in asked)
    assert all(f"# {candidate.name}\n" in asked[1] for candidate in run.record.candidates[1:3])
    assert [remarks_in(view) for view in views] == [[1], [1, 2], [1, 2, 3]]
    assert not any("TRACE" in view for view in views)
