"""A model's settings, as a study file gives them and a study's record freezes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

OPERATIONAL = frozenset({"concurrency", "retry_seconds", "timeout_seconds", "api_key_env", "stream"})
"""The fields of `ModelSpec` that cannot change a result, and so may differ when a study is resumed."""

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]


class Rates(BaseModel):
    """Dollars per million tokens. A cache rate that is not given is the input rate."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    @property
    def prompt_rates(self) -> tuple[float, float, float]:
        """For fresh tokens, those read from the provider's cache, and those written to it."""
        return (
            self.input,
            self.input if self.cache_read is None else self.cache_read,
            self.input if self.cache_write is None else self.cache_write,
        )


class Tier(Rates):
    """The rates for the whole of a call whose prompt has more than `above` tokens."""

    above: int = Field(ge=0)


class Price(Rates):
    tiers: tuple[Tier, ...] = ()
    per_call: Dollars = 0

    def usd(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """The price of one call. `input_tokens` includes the two cache counts."""
        passed = [tier for tier in self.tiers if input_tokens > tier.above]
        rates = max(passed, key=lambda tier: tier.above) if passed else self
        fresh, read, write = rates.prompt_rates
        prompt = (input_tokens - cache_read - cache_write) * fresh + cache_read * read + cache_write * write
        return round((prompt + output_tokens * rates.output) / 1e6 + self.per_call, 12)

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """The highest price of any call that stays within these counts."""
        reachable = [self, *(tier for tier in self.tiers if input_tokens > tier.above)]
        worst = max(
            input_tokens * max(rates.prompt_rates) + output_tokens * rates.output for rates in reachable
        )
        return round(worst / 1e6 + self.per_call, 12)


class ModelSpec(BaseModel):
    """Which model, where it is served, and how it is called. `docs/models.md` explains each field."""

    # A key pasted into the wrong field must not come back in the message.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    name: str
    id: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: Count | None = None
    reasoning_effort: str | None = None
    context_window: Count | None = None
    concurrency: Count | None = None
    price: Price | None = None
    retry_seconds: float | None = Field(default=None, ge=0)
    timeout_seconds: float = Field(default=600, gt=0)
    stream: bool = False
    omit: tuple[Literal["temperature", "top_p", "stop", "reasoning_effort", "cache_prompt"], ...] = ()
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    extra_body: dict[str, Any] = {}

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def model_id(self) -> str:
        """What the server or the model hub calls it."""
        return self.id or self.name.partition("/")[2]

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, value: str | None) -> str | None:
        if value is not None and not (value.isidentifier() and (value.isupper() or len(value) < 24)):
            raise ValueError("give the name of the variable that holds the key, such as OPENROUTER_API_KEY")
        return value

    @field_validator("base_url")
    @classmethod
    def _is_plain(cls, value: str | None) -> str | None:
        return None if value is None else plain_url(value)

    @field_validator("extra_body")
    @classmethod
    def _keeps_the_meter_true(cls, value: dict[str, Any]) -> dict[str, Any]:
        ours = {"model", "messages", "system", "tools", "stream", "n", "max_tokens", "max_completion_tokens"}
        if clash := sorted(ours & value.keys()):
            raise ValueError(f"{clash[0]!r} is set for each request and cannot be replaced")
        return value


def plain_url(url: str) -> str:
    """`url` without a final slash. Raises `ValueError` unless it is fit to be stored and shown."""
    from urllib.parse import urlsplit

    url = url.strip().rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address such as http://localhost:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("give an address with no password or query, and the key through api_key_env")
    return url
