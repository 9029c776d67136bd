import sys

import pytest

from repro.sandbox.selection import self_test


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else ["landlock", "bubblewrap"])
def backend(request, monkeypatch):
    if problem := self_test(request.param):
        pytest.skip(f"no {request.param}: {problem}")
    monkeypatch.setenv("REPRO_SANDBOX", request.param)
    return request.param


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "private" / "labels.txt"
    path.parent.mkdir()
    path.write_text("the answers")
    return path
