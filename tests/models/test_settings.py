"""Names, keys and prices. Nothing here calls a hosted endpoint."""

import re

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from repro.errors import ReproError
from repro.models import check, open_model, prices
from repro.models.spec import OPERATIONAL, ModelSpec, Price

from .calls import PRICE, ask

SMALL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
ROUTER = "https://openrouter.ai/api/v1"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("opnai/gpt-6-luna", "'openai/gpt-6-luna'"),
        ("gpt-6-luna", "'openai/gpt-6-luna'"),
        ("claude-opus-4-6", "'anthropic/claude-opus-4-6'"),
        ("anthropic/claude-opsu-4-6", "'anthropic/claude-opus-4-6'"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", SMALL),
        ("local/SmolLM2-135M-Instruct", SMALL),
        ("local/HuggingFaceTB/SmolLM2-135M-Instrct", SMALL),
        ("local/./missing", "no folder"),
        ("openai/", "no id"),
        ("openai/gpt-6-luna", "set OPENAI_API_KEY"),
        ("anthropic/claude-opus-4-6", "set ANTHROPIC_API_KEY"),
    ],
)
def test_check_names_the_cause_and_the_nearest_choice(name, hint):
    with pytest.raises(ReproError, match=re.escape(hint)):
        check(ModelSpec(name=name))


def test_a_model_newer_than_the_table_can_be_named(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    spec = ModelSpec(name="anthropic/claude-opus-9-9", id="claude-opus-9-9")
    check(spec)
    assert prices.resolve(spec) is None


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_usual_credentials_go_only_to_the_usual_endpoint(serve, opened, monkeypatch, provider):
    server, prefix = serve(lambda body: "fine"), provider.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", "secret-key")
    monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Gateway: secret-header\nAuthorization: secret-token")
    for name in ("OPENAI_ORG_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "secret-other")
    ask(opened(server.spec(provider)), "a")
    assert "secret" not in str(server.received[0].headers)
    monkeypatch.delenv(f"{prefix}_CUSTOM_HEADERS")
    ask(opened(server.spec(provider, api_key_env=f"{prefix}_API_KEY")), "b")
    monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
    ask(opened(ModelSpec(name=f"{provider}/any")), "c")
    assert [each.headers["authorization"] for each in server.received[1:]] == ["Bearer secret-key"] * 2


def test_a_hosted_endpoint_needs_a_key_of_its_own(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with pytest.raises(ReproError, match="api_key_env"):
        check(ModelSpec(name="openai/m", base_url=ROUTER))
    with pytest.raises(ReproError, match="set ROUTER_KEY"):
        check(ModelSpec(name="openai/m", base_url="http://127.0.0.1:1", api_key_env="ROUTER_KEY"))


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": "sk-secret"},
        {"api_key_env": "sk-secret"},
        {"base_url": "https://me:secret@example.com"},
        {"base_url": "https://example.com/v1?key=secret"},
        {"base_url": "localhost:8000"},
        {"extra_body": {"n": 5}},
        {"omit": ["max_tokens"]},
        {"price": {"input": -1, "output": 1}},
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(fields):
    with pytest.raises(ValidationError) as caught:
        ModelSpec(name="openai/m", **fields)
    assert "secret" not in str(caught.value)


def test_a_reply_limit_that_would_fail_every_call_is_refused(serve):
    with pytest.raises(ReproError, match="no room"):
        open_model(serve(str).spec(max_tokens=4096, context_window=4096))


def test_a_price_with_tiers_survives_the_record():
    spec = ModelSpec(name="anthropic/claude-haiku-5-5")
    frozen = spec.model_copy(update={"price": prices.resolve(spec)})
    assert frozen.price.tiers
    assert ModelSpec.model_validate_json(frozen.model_dump_json()) == frozen
    assert ModelSpec.model_fields.keys() > OPERATIONAL


def test_a_price_belongs_to_its_endpoint(monkeypatch):
    assert prices.resolve(ModelSpec(name=SMALL)) == Price(input=0, output=0)
    assert prices.resolve(ModelSpec(name="openai/openai/gpt-oss-120b", base_url=ROUTER)).output > 0
    assert prices.resolve(ModelSpec(name="openai/gpt-oss-120b", base_url="https://gpu.example/v1")) is None
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert prices.resolve(ModelSpec(name="openai/gpt-oss-120b")) is None
    assert prices.resolve(ModelSpec(name="openai/gpt-oss-120b", price=PRICE)) == Price(**PRICE)
    assert prices.context_window(ModelSpec(name="openai/openai/gpt-oss-120b")) == 131_072


TIERED = {
    name: prices.resolve(ModelSpec(name=name))
    for name in ("anthropic/claude-haiku-5-5", "openai/gpt-6.2-sol")
}
counts = st.integers(0, 200_000)


@given(st.sampled_from(sorted(TIERED)), counts, counts, counts, counts, counts)
def test_prices_match_the_library_and_stay_under_the_ceiling(name, fresh, read, written, output, slack):
    provider, model = name.split("/")
    prompt = fresh + read + written
    usage = genai_prices.Usage(
        input_tokens=prompt, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written
    )
    usd = TIERED[name].usd(prompt, output, read, written)
    assert usd == pytest.approx(
        float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    )
    assert usd <= TIERED[name].most(prompt + slack, output)
