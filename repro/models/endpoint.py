"""Where a hosted model is served, and which key goes there."""

import os

from ..errors import ReproError
from .spec import ModelSpec, plain_url

OFFICIAL = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
NO_KEY = "no-key"
"""Sent to servers that want no key, because the SDKs refuse an empty one."""


def base_url(spec: ModelSpec) -> str:
    variable = f"{spec.provider.upper()}_BASE_URL"
    try:
        url = spec.base_url or plain_url(os.environ.get(variable) or OFFICIAL[spec.provider])
    except ValueError as error:
        raise ReproError(f"{variable} cannot be used: {error}") from None
    # Anthropic's SDK adds the version itself.
    return url.removesuffix("/v1") if spec.provider == "anthropic" else url


def is_usual(spec: ModelSpec) -> bool:
    """Whether the endpoint is the one for which the user's environment holds credentials.

    A study file may come from anyone, so an address in it is not trusted with them.
    """
    return spec.base_url is None or base_url(spec) == OFFICIAL[spec.provider]


def key_variable(spec: ModelSpec) -> str | None:
    return spec.api_key_env or (f"{spec.provider.upper()}_API_KEY" if is_usual(spec) else None)


def api_key(spec: ModelSpec) -> str:
    """The key for this model's endpoint. Raises `ReproError` if it needs one and has none."""
    from .prices import hosted_provider

    url, variable = base_url(spec), key_variable(spec)
    key = os.environ.get(variable, "").strip() if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise ReproError(f"{variable} holds characters that no key has; set it again")
    if key:
        return key
    if spec.api_key_env or url == OFFICIAL[spec.provider] or hosted_provider(url):
        cure = f"set {variable}" if variable else "name the variable that holds it in the model's api_key_env"
        raise ReproError(f"{spec.name} needs a key for {url}: {cure}")
    return NO_KEY
