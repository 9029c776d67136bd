"""Every shipped harness, confined, through the engine and a loopback model."""

from dataclasses import replace

import pytest

import repro
from repro.benchmarks.classification import DOMAIN
from repro.benchmarks.classification.tasks import helpdesk
from repro.testing import ChatServer

NO_MODEL = ("nearest-neighbour", "logistic-regression")


@pytest.mark.parametrize("name", DOMAIN.harnesses)
def test_a_harness_scores_what_the_model_earns(name):
    whole = helpdesk()
    asked = whole.train[:4]  # so that the harnesses without a model know the answers too
    task = replace(whole, train=whole.train[:10], search=[replace(e, id=f"asked-{e.id}") for e in asked])
    known = {example.input: example.target for example in asked[:3]}

    def reply(body):
        return f"<think>Hmm.</think>\nAnswer: **{known.get(body['messages'][-1]['content'], 'no idea')}**"

    with ChatServer(reply) as server:
        result = repro.evaluate(name, task, server.spec(max_tokens=777))
    assert not result.failed
    assert result.score == (1 if name in NO_MODEL else 0.75)
    limits = {body.get("max_tokens") or body["max_completion_tokens"] for body in server.requests}
    assert limits == (set() if name in NO_MODEL else {777})
