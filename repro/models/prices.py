"""List prices and context windows, from the tables that `genai-prices` ships. Nothing is fetched."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from .endpoint import base_url
from .spec import ModelSpec, Price, Tier

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

RATES = ("input", "output", "cache_read", "cache_write")
USUAL_WINDOW = 32_768


def resolve(spec: ModelSpec) -> Price | None:
    """The user's price, or else today's list price at this endpoint. None means unknown."""
    if spec.price is not None:
        return spec.price
    if spec.provider == "local":
        return Price(input=0, output=0)
    model = listed_model(spec)
    # A service tier has prices of its own, and the table's would be wrong for it.
    if model is None or "service_tier" in spec.extra_body:
        return None
    now = datetime.now(UTC)
    # Of prices that change with the hour take the highest, so that a cap holds whenever the run is made.
    prices = [_price(model.get_prices(now.replace(hour=hour))) for hour in range(24)]
    return max(filter(None, prices), key=lambda price: price.input + price.output, default=None)


def context_window(spec: ModelSpec) -> int:
    """The user's figure, or the endpoint's, or that of the model's maker, or a cautious guess."""
    if spec.context_window:
        return spec.context_window
    from genai_prices.data_snapshot import get_snapshot

    if (model := listed_model(spec)) and model.context_window:
        return model.context_window
    try:
        _, model = get_snapshot().find_provider_model(spec.model_id.rpartition("/")[2], None, None, None)
    except LookupError:
        return USUAL_WINDOW
    return model.context_window or USUAL_WINDOW


def hosted_provider(url: str) -> "Provider | None":
    """The company that serves `url`, or None for a server of the user's own."""
    if not url.startswith("https:"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url)
    except LookupError:
        return None


def listed_model(spec: ModelSpec) -> "ModelInfo | None":
    if provider := hosted_provider(base_url(spec)):
        from genai_prices.data_snapshot import get_snapshot

        return provider.find_model(spec.model_id.lower(), all_providers=get_snapshot().providers)
    return None


def _price(listed: Any) -> Price | None:
    rates = {name: rate for name in RATES if (rate := getattr(listed, f"{name}_mtok")) is not None}
    if not {"input", "output"} <= rates.keys():
        return None

    def above(tokens: int) -> dict[str, Any]:
        found = {}
        for name, rate in rates.items():
            passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
            found[name] = float(passed[-1] if passed else getattr(rate, "base", rate))
        return found

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return Price(
        **above(-1),
        tiers=tuple(Tier(above=start, **above(start)) for start in starts),
        per_call=float(listed.requests_kcount or 0) / 1000,
    )
