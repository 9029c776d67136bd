import functools
from types import SimpleNamespace

import pytest

from repro.benchmarks.classification import DOMAIN
from repro.data import download


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(download, "_download", lambda url, *_: pytest.fail(f"it tried to download {url}"))


@functools.cache
def compiled(name):
    file = DOMAIN.harnesses[name]
    return compile(file.read_bytes(), file, "exec")


@pytest.fixture
def build():
    """Builds a shipped harness in this process, around `reply(prompt)`, so that its state can be read.

    `harness.calls` holds each call's messages. `choices` overrides the file's constants.
    """

    def build(name, reply=lambda prompt: "", train=(), *, labels=None, window=100_000, limit=None, **choices):
        calls = []

        def llm(prompt, system=None):
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            messages = [{"role": "system", "content": system}] * bool(system) + messages
            whole = "\n".join(message["content"] for message in messages)
            if limit and len(whole) > limit:
                raise ValueError("the prompt is too long")
            calls.append(messages)
            return reply(whole)

        ctx = SimpleNamespace(
            instruction="Sort it.",
            labels=labels,
            context_window=window,
            max_tokens=100,
            llm=llm,
            llm_many=lambda prompts: [llm(prompt) for prompt in prompts],
        )
        module = {}
        exec(compiled(name), module)
        module.update(choices)
        harness = module["Harness"](ctx)
        harness.calls = calls
        for text, label in train:
            harness.learn(text, label)
        getattr(harness, "prepare", lambda: None)()
        return harness

    return build
