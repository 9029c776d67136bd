import pytest

from repro.testing import ChatServer
from tests.world import script


@pytest.fixture
def server():
    with ChatServer(script) as server:
        yield server
