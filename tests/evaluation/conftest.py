import pytest

import repro
from repro.testing import ChatServer
from tests.world import truth, write_task


@pytest.fixture
def server():
    with ChatServer(truth) as server:
        yield server


@pytest.fixture
def task(tmp_path):
    return write_task(tmp_path / "colours")


@pytest.fixture
def evaluate(server, task):
    return lambda source, **options: repro.evaluate(source, task, server.spec(), **options)
