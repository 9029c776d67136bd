"""Frozen models: `local/`, `openai/` and `anthropic/`, each behind the response cache."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .spec import ModelSpec
    from .types import Model


def check(spec: "ModelSpec") -> None:
    """Raises `ReproError` for a misspelt name or a missing key. It uses no network and spends nothing."""
    from .names import check_name

    check_name(spec)
    if spec.provider != "local":
        from .endpoint import api_key

        api_key(spec)


def open_model(spec: "ModelSpec") -> "Model":
    """The model that `spec` describes. It blocks while a local model is first fetched and converted."""
    from .client import Backend, CachedModel

    check(spec)
    backend: Backend
    if spec.provider == "local":
        from .local.backend import Local

        backend = Local(spec)
    elif spec.provider == "anthropic":
        from .anthropic import Anthropic

        backend = Anthropic(spec)
    else:
        from .openai import OpenAI

        backend = OpenAI(spec)
    return CachedModel(spec, backend)
