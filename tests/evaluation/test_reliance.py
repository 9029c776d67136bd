"""`limits.answer_from_reply`: when the replies change, the answers must."""

# ruff: noqa: E501
import pytest

import repro
from repro.testing import ChatServer, prompt_of
from tests.world import harness, run, script, study

LIMITS = {"answer_from_reply": True}
RELIANT = {
    "the reply": "return self.ctx.llm(text)",
    "the nearest label": "r = self.ctx.llm(text)\nreturn max(self.ctx.labels, key=lambda x: len(set(x) & set(r)))",
    "a numbered choice": "return self.ctx.labels[int(self.ctx.llm(text)) - 1]",
    "a tagged answer": "return self.ctx.llm(text).partition('<answer>')[2].partition('<')[0]",
}  # fmt: skip
DEAF = {
    "no call": "return text.split()[-1]",
    "an unread reply": "self.ctx.llm(text)\nreturn text.split()[-1]",
    "a shortcut on some inputs": "return 'blue' if 'blue' in text else self.ctx.llm(text)",
    "an outvoted reply": "votes = ['red', 'red', self.ctx.llm(text)]\nreturn max(votes, key=votes.count)",
    "luck": "import random\nself.ctx.llm(text)\nreturn random.choice(self.ctx.labels)",
}


@pytest.mark.parametrize("name", RELIANT)
def test_an_answer_that_follows_the_reply_passes(evaluate, name):
    assert len(evaluate(harness(RELIANT[name]), limits=LIMITS).scores) == 8


@pytest.mark.parametrize("name", DEAF)
def test_one_that_does_not_is_refused_before_any_call(evaluate, server, name):
    with pytest.raises(repro.ReproError, match="stayed the same whatever the model replied"):
        evaluate(harness(DEAF[name]), limits=LIMITS)
    assert not server.requests


def test_in_a_study_it_binds_candidates_and_seeds_but_not_controls(tmp_path):
    def optimize(search):
        search.propose("Go.")
        search.evaluate(harness(DEAF["an unread reply"]))

    with ChatServer(script) as server:
        keys = study(tmp_path, server, optimizers=[optimize], limits=LIMITS, baselines=["nearest-neighbour"])
        (record,) = run(keys, tmp_path / "out").runs()
        with pytest.raises(repro.ReproError, match="nearest-neighbour fails the interface check"):
            run(keys | {"start": ["nearest-neighbour"]}, tmp_path / "other")
    assert "stayed the same" in record.candidates[-1].error
    assert record.examples_charged == 0
    (request,) = (body for body in server.requests if body["model"] == "writer")
    assert "must come from the frozen model's reply" in prompt_of(request)
