import asyncio
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.errors import BadRequest, ReproError
from repro.loop import wait
from repro.models import open_model
from repro.models.local import chat, runner, schedule
from repro.models.spec import ModelSpec

from . import tiny
from .calls import TOOL, ask, ask_all, request


@pytest.fixture
def spec(tmp_path):
    return ModelSpec(name=f"local/{tiny.save(tmp_path / 'tiny')}")


@pytest.fixture
def steps(monkeypatch):
    """Every step that the workers carry out."""
    seen, carry_out = [], runner.Runner._carry_out
    monkeypatch.setattr(
        runner.Runner, "_carry_out", lambda self, step: (seen.append(step), carry_out(self, step))
    )
    monkeypatch.setattr(runner, "MOST_WORKERS", 2)
    return seen


def test_the_converted_model_computes_llama(spec, opened):
    model = opened(spec)
    for text in ("hello", "另一个 prompt"):
        reply = ask(model, text, temperature=0, max_tokens=12)
        assert reply.text == tiny.greedy(text, 12)
        assert reply.usage.input_tokens == len(f"user: {text}.assistant: ".encode())
        assert reply.usage.tokens <= model.ceiling(request(text, max_tokens=12)).tokens
        assert reply.usage.usd == 0


def test_batches_and_prefixes_do_not_change_greedy_answers(spec, opened, steps, monkeypatch):
    model = opened(spec)
    openings = ["the first shared opening " * 4, "a second one, as long " * 4, ""]
    requests = [
        request(f"{openings[n % 3]}{n}{'?' * (n % 5)}", temperature=0, max_tokens=24 + n % 4)
        for n in range(60)
    ]
    mixed = ask_all(model, requests)
    assert any(len(step.prefix) > 80 and len({len(job.prompt) for job in step.jobs}) > 1 for step in steps)
    monkeypatch.setattr(schedule, "WORTH_KEEPING", np.inf)
    plain = opened(spec.model_copy(update={"context_window": 1000}))
    alone = [wait(plain.complete(each)) for each in requests]
    assert {(len(step.prefix), len(step.jobs)) for step in steps[-60:]} == {(0, 1)}
    assert [(r.text, r.stop, r.usage) for r in mixed] == [(r.text, r.stop, r.usage) for r in alone]
    assert {reply.stop for reply in mixed} == {"end", "length"}


def test_prefixes_are_dropped_when_they_outgrow_their_memory(spec, opened, steps, monkeypatch):
    monkeypatch.setattr(schedule, "MEMORY", 150_000)
    model = opened(spec)
    for opening in "ab":
        texts = [f"{opening * 80}{n}" for n in range(6)]
        replies = ask_all(model, [request(text, temperature=0, max_tokens=3) for text in texts])
        assert replies[-1].text == tiny.greedy(texts[-1], 3)
    assert [step.action for step in steps if not step.jobs] == ["keep", "forget", "keep"]


def test_a_stop_string_ends_generation_early(spec, opened):
    model = opened(spec)
    whole = ask(model, temperature=0, max_tokens=12).text
    stop = whole[4:6]
    reply = ask(model, temperature=0, max_tokens=500, stop=["never written", stop])
    assert (reply.text, reply.stop) == (whole.partition(stop)[0], "end")
    assert reply.usage.output_tokens == len(reply.text) + 2


def test_samples_follow_from_the_draw(spec, opened, monkeypatch, tmp_path):
    samples = [request(temperature=0.9, top_p=0.9, draw=str(n)) for n in range(8)]
    first = [reply.text for reply in ask_all(opened(spec), samples)]
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "another"))
    others = [request(str(n), temperature=0) for n in range(8)]
    again = ask_all(opened(spec), [each for pair in zip(samples[::-1], others, strict=True) for each in pair])
    assert [reply.text for reply in again[::2]] == first[::-1]
    assert len(set(first)) > 5


def test_oversized_prompts_odd_text_and_cancelling_leave_it_working(spec, opened):
    model = opened(spec)
    for text, max_tokens in (("x" * 1010, 1), ("x", 1020), ("x" * 2_000_000, 1)):
        with pytest.raises(BadRequest, match="context window of 1024"):
            ask(model, text, max_tokens=max_tokens)

    async def leave():
        calls = [asyncio.create_task(model.complete(request(str(n), max_tokens=900))) for n in range(20)]
        await asyncio.sleep(0.005)
        for call in calls:
            call.cancel()

    wait(leave())
    assert ask(model, "\ud800", temperature=0).text == tiny.greedy("?", 16)


def test_tools_are_a_text_protocol(spec, opened):
    said = 'Look. <tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'
    text, calls = chat.split_calls(said + '<tool_call>{"name": "shell", "argu', [])
    assert (text, [call[1:] for call in calls]) == ("Look.", [("shell", {"command": "ls"}), ("shell", None)])
    call = {"id": "1", "function": {"name": "shell", "arguments": '{"command": "ls"}'}}
    messages = [
        {"role": "assistant", "content": "Look. ", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "a.txt"},
    ]
    asked = request(messages=messages, tools=[TOOL])
    prompt = chat.Template(tiny.TEMPLATE, {}).render(asked)
    assert all(part in prompt for part in (json.dumps(TOOL), said, "user: <tool_response>\na.txt"))
    model = opened(spec)
    assert 300 < wait(model.complete(asked)).usage.input_tokens < model.ceiling(asked).input_tokens


def test_identity_follows_the_files_and_not_their_place(spec, opened, tmp_path):
    identity = opened(spec).identity
    copy = ModelSpec(name=f"local/{shutil.copytree(spec.model_id, tmp_path / 'copy')}")
    assert opened(copy).identity == identity
    tiny.save(tmp_path / "copy", seed=1)
    assert (
        ask(opened(copy), temperature=0).text == tiny.greedy("hello", 16, seed=1) != tiny.greedy("hello", 16)
    )


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", '{"model_type": "gpt2"}', "gpt2 architecture.*openai/"),
        (
            "config.json",
            '{"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}}',
            "scales its positions",
        ),
        ("config.json", "{", "damaged"),
        ("tokenizer_config.json", "{}", "no chat template"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_folder_that_cannot_be_run_is_refused(tmp_path, cache, file, content, cause):
    (tiny.save(tmp_path / "tiny") / file).write_text(content)
    with pytest.raises(ReproError, match=cause):
        open_model(ModelSpec(name=f"local/{tmp_path / 'tiny'}"))
    assert not [path for path in (cache / "models").iterdir() if path.is_dir()]


OPEN = """
import sys
from repro.errors import ReproError
from repro.models import open_model
from repro.models.spec import ModelSpec
try:
    print(open_model(ModelSpec(name=sys.argv[1])).identity)
except ReproError as error:
    print(error)
"""


def open_elsewhere(name, **environment):
    command = [sys.executable, "-c", OPEN, name]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def test_processes_that_convert_at_once_get_one_model(spec, opened, cache):
    others = [open_elsewhere(spec.name) for _ in range(2)]
    assert {other.communicate()[0].strip() for other in others} == {opened(spec).identity}
    assert len([path for path in (cache / "models").iterdir() if path.is_dir()]) == 1


def test_a_model_that_cannot_be_fetched_gets_one_line():
    (line,) = open_elsewhere("local/nobody/nothing", HF_HUB_OFFLINE="1").communicate()[0].splitlines()
    assert "cannot download nobody/nothing" in line
    assert "local/HuggingFaceTB/SmolLM2-135M-Instruct" in line


prompts = st.tuples(st.integers(0, 2), st.sampled_from([0, 150, 4000]), st.integers(2, 3000), st.booleans())


@given(st.lists(prompts, max_size=24), st.randoms(use_true_random=False))
def test_the_schedule_answers_every_job_once_within_its_memory(shapes, rng):
    plan = schedule.Schedule(layers=30, width=576, heads=9, workers=4)
    jobs = [
        schedule.Job(
            np.int32([group] * shared + [9 + n] * own), 16, schedule.Sampling(1, 1, n) if sampled else None
        )
        for n, (group, shared, own, sampled) in enumerate(shapes)
    ]
    plan.waiting, answered = list(jobs), []
    for _ in range(10 * len(jobs)):
        while len(plan.running) < 4 and (step := plan.take()):
            answered += step.jobs
            assert all(schedule._starts_with(job.prompt, step.prefix) for job in step.jobs)
            assert len(plan.running) == 1 or plan._free() >= 0
            assert sum(bool(job.sampling) for each in plan.running for job in each.jobs) <= 1
        if plan.running:
            plan.done(rng.choice(plan.running))
    assert sorted(map(id, answered)) == sorted(map(id, jobs))


def test_the_real_model_answers_and_then_works_offline(opened):
    name = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = opened(ModelSpec(name=name))
    except ReproError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    reply = ask(model, "What is the capital of France?", temperature=0)
    assert (reply.text, reply.stop) == ("The capital of France is Paris.", "end")
    offline = open_elsewhere(name, HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.environ["REPRO_CACHE"] + "/no-hub")
    assert offline.communicate()[0].strip() == model.identity
