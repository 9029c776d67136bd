import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A suite that is started with `&` ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

DATA = os.environ.get("REPRO_DATA")
for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "CLAUDE", "CODEX_", "OPENROUTER_")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test has an empty cache of its own, and no data sets unless it asks for them."""
    monkeypatch.delenv("REPRO_DATA", raising=False)
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REPRO_CACHE", str(folder))
    return folder


@pytest.fixture
def real_data(cache, monkeypatch):
    """Points the product at the public data sets, or skips."""
    if not DATA:
        pytest.skip("needs the public data sets: set REPRO_DATA")
    folder = Path(DATA).absolute()
    monkeypatch.setenv("REPRO_DATA", str(folder))
    return folder
