"""The cache changes the bill, never the result."""

import asyncio
import itertools
import sqlite3
import subprocess
import sys
import threading

import pytest

from repro.errors import ReproError
from repro.loop import wait
from repro.models import open_model
from repro.models.cache import Cache, Entry
from repro.models.client import NULL_TRIES
from repro.models.types import Usage
from repro.testing import Say

from .calls import PRICE, TOOL, ask, ask_all, request


def counting():
    numbers = itertools.count()
    return lambda body: f"sample {next(numbers)}"


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True)


def test_five_samples_make_five_requests_and_a_rerun_none(serve, connect):
    server = serve(counting())
    samples = [request(temperature=1, draw=str(n)) for n in range(5)]
    cold, warm = (ask_all(connect(server, price=PRICE), samples) for _ in range(2))
    assert len(server.requests) == len({reply.text for reply in cold}) == 5
    for first, again in zip(cold, warm, strict=True):
        assert vars(again) == vars(first) | {"billed": Usage()}
        assert first.billed == first.usage


def test_whatever_can_change_a_reply_is_in_the_key(serve, opened):
    server, other = serve(counting()), serve(counting())
    model = opened(server.spec())
    changes = {"max_tokens": 9, "temperature": 0, "top_p": 0.5, "stop": ["x"], "reasoning_effort": "low"}
    for name, value in (changes | {"tools": [TOOL], "draw": "1", "cache_prompt": True}).items():
        assert ask(model, **{name: value}).billed.calls == 1
    specs = [server.spec(), other.spec(), server.spec("anthropic"), server.spec(id="b")]
    for spec in [*specs, server.spec(omit=["stop"]), server.spec(extra_body={"seed": 1})]:
        assert ask(opened(spec)).billed.calls == 1


def test_a_hit_is_charged_at_the_readers_price(serve, opened):
    server = serve(counting())
    assert ask(opened(server.spec())).usage.usd is None
    reply = ask(opened(server.spec(price=PRICE, concurrency=2, retry_seconds=1, stream=True)))
    assert (reply.usage.usd, reply.billed) == ((2 * 2 + 3 * 10) / 1e6, Usage())


def test_equal_requests_are_sent_once_even_if_the_first_caller_leaves(serve, opened):
    release = threading.Event()
    server = serve(lambda body: str(release.wait(60)))
    model = opened(server.spec())

    async def three_callers():
        first, *rest = [asyncio.create_task(model.complete(request())) for _ in range(3)]
        while not server.requests:
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.sleep(0.01)
        release.set()
        return await asyncio.gather(*rest)

    replies = wait(three_callers())
    assert [reply.text for reply in replies] == ["True", "True"]
    assert sorted(reply.billed.calls for reply in replies) == [0, 1]
    assert len(server.requests) == 1


def test_cancelled_calls_give_their_places_back(serve, opened):
    server = serve(lambda body: "fine", delay=0.05)
    model = opened(server.spec(concurrency=2))
    ask(model)

    async def impatient():
        for n in range(5):
            calls = asyncio.gather(*(model.complete(request(f"{n} {k}")) for k in range(4)))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(calls, 0.01)
        return await asyncio.wait_for(model.complete(request("0 0")), 60)

    assert wait(impatient()).text == "fine"


def test_lasting_null_is_the_same_cold_and_warm_and_heals(serve, connect):
    thoughts = itertools.count()
    server = serve(lambda body: Say(None, reasoning="more" * next(thoughts)))
    model = connect(server, price=PRICE)
    cold = ask(model)
    assert (cold.text, cold.usage.calls, cold.usage.null_replies) == ("", 1, 1)
    assert cold.billed.calls == len(server.requests) == NULL_TRIES
    assert ask(model).billed == Usage()
    assert ask(connect(server, price=PRICE)).usage == cold.usage
    server.reply = lambda body: "mended"
    assert ask(model).text == ""  # all runs of one study see one answer
    assert ask(connect(server)).text == "mended"


CLIENT = """
import sys
from repro.loop import together, wait
from repro.models import open_model
from repro.models.spec import ModelSpec
from repro.models.types import Request

model = open_model(ModelSpec.model_validate_json(sys.argv[1]))
reply = wait(model.complete(Request(messages=[{"role": "user", "content": "hello"}], max_tokens=16)))
print(reply.text, sorted({"openai", "anthropic", "aiohttp", "genai_prices", "numpy"} & sys.modules.keys()))
"""


def test_another_process_gets_the_hit_without_loading_an_sdk(serve, opened):
    server = serve(counting())
    ask(opened(server.spec()))
    assert python(CLIENT, server.spec().model_dump_json()).communicate()[0] == "sample 0 []\n"


WRITER = """
import sys
from repro.models.cache import Cache, Entry

cache = Cache()
for n in range(int(sys.argv[2])):
    print(cache.put(str(n), Entry(sys.argv[1], False)).value, flush=True)
"""


def test_racing_processes_all_return_the_first_writers_entry():
    writers = [python(WRITER, name, "500") for name in "abcd"]
    seen = {writer.communicate()[0] for writer in writers}
    assert len(seen) == 1
    assert len(seen.pop().split()) == 500


def test_two_models_that_both_paid_return_one_reply(serve, opened):
    both, number = threading.Barrier(2, timeout=60), counting()
    server = serve(lambda body: (both.wait(), number(body))[1])
    models = [opened(server.spec()) for _ in range(2)]

    async def race():
        return await asyncio.gather(*(model.complete(request()) for model in models))

    first, second = wait(race())
    assert first.text == second.text
    assert first.billed.calls == second.billed.calls == 1


def test_what_was_returned_survives_a_kill():
    writer = python(WRITER, "a", "1000000")
    for _ in range(300):
        writer.stdout.readline()
    writer.kill()
    returned = 300 + len(writer.stdout.read().split())
    writer.communicate()
    cache = Cache()
    assert {cache.get(str(n)) for n in range(returned)} == {Entry("a", False)}


def test_a_full_disk_stops_at_once_and_loses_nothing(serve, opened):
    server = serve(lambda body: "long " * 5000)
    model = opened(server.spec())
    ask(model, "kept")
    model._cache._db.execute("PRAGMA max_page_count = 1")  # SQLite's own way of running out of space
    with pytest.raises(ReproError, match="disk is full; free some space"):
        ask(model, "lost")
    assert len(server.requests) == 2
    assert ask(opened(server.spec()), "kept").billed == Usage()


def test_a_newer_or_damaged_cache_is_refused_and_left_alone(serve, cache):
    spec, path = serve(counting()).spec(), cache / "responses.sqlite"
    newer = sqlite3.connect(path)
    newer.execute("PRAGMA user_version = 99")
    newer.close()
    with pytest.raises(ReproError, match="format 99"):
        open_model(spec)
    path.write_text("not a database" * 99)
    with pytest.raises(ReproError, match="damaged"):
        open_model(spec)
    assert path.read_text() == "not a database" * 99
