"""A fault of the world is never an answer."""

import asyncio
import itertools
import logging
import selectors
import threading
import time
from collections import Counter
from email.utils import formatdate

import pytest

from repro.errors import BadRequest, ReproError, WorldFault
from repro.loop import together, wait
from repro.models import retry
from repro.models.limit import shared_limit
from repro.models.refusals import refusal
from repro.models.spec import ModelSpec
from repro.testing import ChatServer, Fault, prompt_of

from .calls import PRICE, ask, ask_all, in_turn, request

KINDS = [408, 429, 500, 502, 503, 529, "null", "cut", "html", "error", "early", "drop"]
KEY = "made-up-key-0123456789"


def test_passing_faults_change_nothing_and_leave_nothing(serve, connect):
    tries = Counter()

    def flaky(body):
        text = prompt_of(body)
        tries[text] += 1
        return Fault(KINDS[int(text)]) if tries[text] <= 2 else f"answer {text}"

    requests = [request(str(n)) for n in range(len(KINDS))]
    clean = ask_all(connect(serve(lambda body: f"answer {prompt_of(body)}"), price=PRICE), requests)
    server = serve(flaky)
    for _ in ("cold", "warm"):
        replies = ask_all(connect(server, price=PRICE), requests)
        assert [(r.text, r.usage) for r in replies] == [(r.text, r.usage) for r in clean]
        assert set(tries.values()) == {3}


def test_lasting_faults_stop_at_the_deadline_and_are_not_cached(serve, connect):
    server = serve(lambda body: "fine")
    model = connect(server, retry_seconds=0.01)
    for kind in KINDS:
        if kind != "null":
            server.reply = lambda body, kind=kind: Fault(kind)
            with pytest.raises(WorldFault, match="REPRO_RETRY_SECONDS"):
                ask(model)
    server.reply = lambda body: "fine"
    assert ask(model).text == "fine"


def test_a_server_that_goes_away_is_waited_for(quick_retries, connect, stack):
    with ChatServer(lambda body: "before") as server:
        model = connect(server)
        assert ask(model, "a").text == "before"
    threading.Timer(0.2, lambda: stack.enter_context(ChatServer(lambda b: "after", port=server.port))).start()
    assert ask(model, "b").text == "after"


def test_a_silent_server_times_out(serve, opened):
    server = serve(lambda body: "fine")
    model = opened(server.spec(timeout_seconds=0.3, retry_seconds=0))
    server.delay = 2
    with pytest.raises(WorldFault, match="no reply"):
        ask(model)


class SkippingLoop(asyncio.SelectorEventLoop):
    """Its clock jumps over every wait."""

    now = 0.0

    def __init__(loop):
        class Skipping(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout or 0
                return []

        super().__init__(Skipping())

    def time(self):
        return self.now


def outage(seconds, fault):
    """The times of the tries that `persist` makes, by default, through an outage."""
    times = []

    async def action():
        times.append(asyncio.get_running_loop().time())
        if times[-1] < seconds:
            raise fault

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        runner.run(retry.persist(action))
    return times


def test_the_default_rides_out_ten_minutes_and_says_little(caplog, monkeypatch):
    monkeypatch.setattr(retry, "_next_warning", 0)
    with caplog.at_level(logging.WARNING, "repro"):
        times = outage(600, WorldFault("down"))
    assert 600 <= times[-1] <= 620
    assert len(times) < 70
    assert len(caplog.records) == 1
    with pytest.raises(WorldFault, match="gave up after 900 s"):
        outage(901, WorldFault("down"))


def test_the_environment_sets_the_default_deadline(monkeypatch):
    monkeypatch.setenv("REPRO_RETRY_SECONDS", "5")
    with pytest.raises(WorldFault, match="gave up after 5 s"):
        outage(6, WorldFault("down"))
    monkeypatch.setenv("REPRO_RETRY_SECONDS", "soon")
    with pytest.raises(ReproError, match="REPRO_RETRY_SECONDS"):
        outage(6, WorldFault("down"))


def test_retry_after_is_honoured_in_each_of_its_forms():
    spec = ModelSpec(name="openai/m", base_url="http://127.0.0.1:1")
    date = formatdate(time.time() + 302, usegmt=True)
    for headers in ({"retry-after": "300"}, {"retry-after-ms": "300000"}, {"retry-after": date}):
        _, second = outage(1, refusal(spec, 429, "slow down", headers))
        assert 290 <= second <= 303
    assert outage(0.1, refusal(spec, 429, "slow down", {"retry-after": "so:on"}))[1] < 1


def test_retry_after_is_read_from_the_response(serve, connect):
    with pytest.raises(WorldFault, match="asked to wait 86400 s"):
        ask(connect(serve(lambda body: Fault(429, headers={"Retry-After": "86400"}))))


REFUSALS = [
    (401, "Incorrect API key provided", ReproError, "api_key_env"),
    (403, "forbidden", ReproError, "api_key_env"),
    (404, "The model `m` does not exist", ReproError, "model's id"),
    (400, "m is not a valid model ID", ReproError, "model's id"),
    (402, "pay", ReproError, "credit"),
    (429, "You exceeded your quota [insufficient_quota]", ReproError, "credit"),
    (400, "Your credit balance is too low", ReproError, "credit"),
    (400, "Unsupported parameter: 'temperature'", ReproError, r'omit = \["temperature"\]'),
    (400, "invalid temperature: only 1 is allowed", ReproError, r'omit = \["temperature"\]'),
    (400, "`temperature` is deprecated for this model", ReproError, r'omit = \["temperature"\]'),
    (400, "'stop' is not supported with this model", ReproError, r'omit = \["stop"\]'),
    (400, "Unrecognized request argument: reasoning_effort", ReproError, r'omit = \["reasoning_effort"\]'),
    (400, "Unsupported: 'max_tokens'. Use 'max_completion_tokens'", ReproError, '"max_completion_tokens"'),
    (400, "max_tokens: 99999 > 64000", ReproError, "change max_tokens"),
    (400, "System role not supported", ReproError, "settings"),
    (400, "m does not support tools", ReproError, "settings"),
    (400, "something new", ReproError, "settings"),
    (400, "This model's maximum context length is 8192 tokens", BadRequest, "too long"),
    (400, "prompt is too long: 210000 tokens > 200000 maximum", BadRequest, "too long"),
    (500, "the request exceeds the available context size", BadRequest, "too long"),
    (413, "too large", BadRequest, "too long"),
    (403, "Your input was flagged", BadRequest, "refused"),
    (400, "messages.1: tool_use ids were found without tool_result blocks", BadRequest, "refused"),
    (400, "This model does not support assistant message prefill", BadRequest, "refused"),
    (400, "Invalid 'stop': array too long", BadRequest, "refused"),
]


def test_a_refusal_is_not_retried_and_blames_the_right_party(serve, connect):
    server = serve(in_turn(*(Fault(status, said) for status, said, _, _ in REFUSALS)))
    model = connect(server)
    for _, said, kind, cure in REFUSALS:
        with pytest.raises(kind, match=cure) as caught:
            ask(model)
        assert said in str(caught.value)
    assert len(server.requests) == len(REFUSALS)


def test_an_echoed_key_reaches_no_message(serve, connect, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(lambda body: "fine")
    model = connect(server, api_key_env="MY_KEY", retry_seconds=0)
    for kind in (401, 400, 500, "error"):
        server.reply = lambda body, kind=kind: Fault(kind, f"you sent\nBearer {KEY}")
        with pytest.raises((ReproError, WorldFault), match=r"you sent Bearer \[key\]") as caught:
            ask(model)
        assert KEY not in str(caught.getrepr(style="native"))
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"


def test_sixty_four_calls_run_at_once(serve, opened):
    everyone = threading.Barrier(64, timeout=60)
    server = serve(lambda body: str(everyone.wait()))
    assert len({r.text for r in ask_all(opened(server.spec()), [request(str(n)) for n in range(64)])}) == 64


def test_models_at_one_endpoint_share_its_limit(serve, opened):
    server = serve(lambda body: "fine", delay=0.01)
    models = [opened(server.spec(name=f"openai/{name}", concurrency=3)) for name in "ab"]
    wait(together(model.complete(request(str(n))) for model, n in itertools.product(models, range(20))))
    assert server.most_at_once <= 3
    assert server.calls == 40


def test_the_limit_backs_off_and_recovers(serve, opened):
    seats = threading.Semaphore(4)

    def crowded(body):
        if not seats.acquire(blocking=False):
            return Fault(429)
        time.sleep(0.02)
        seats.release()
        return "fine"

    server = serve(crowded)
    model = opened(server.spec(concurrency=32))
    ask_all(model, [request(str(n)) for n in range(100)])
    assert len(server.requests) < 220
    server.reply = in_turn(Fault(429), "fine")
    ask(model)
    limit = shared_limit(server.url, 1)
    assert limit.allowed < 2
    ask_all(model, [request(f"later {n}") for n in range(130)])
    assert limit.allowed == 32
