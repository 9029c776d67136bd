from contextlib import ExitStack

import pytest

from repro.loop import wait
from repro.models import open_model, retry
from repro.testing import ChatServer


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(retry, "LONGEST_WAIT", 0.02)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, quick_retries):
    return lambda reply, **options: stack.enter_context(ChatServer(reply, **options))


@pytest.fixture
def opened(stack):
    def open_for_the_test(spec):
        model = open_model(spec)
        stack.callback(lambda: wait(model.close()))
        return model

    return open_for_the_test


@pytest.fixture(params=["openai", "openai-stream", "anthropic"])
def connect(request, opened):
    """Opens a model on a server, once for each way of speaking to one."""
    provider, _, stream = request.param.partition("-")
    return lambda server, **fields: opened(server.spec(provider, stream=bool(stream), **fields))
