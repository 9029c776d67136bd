"""Catches a misspelt model name before anything is fetched or spent."""

import difflib
from pathlib import Path

from ..errors import ReproError, unknown
from .spec import ModelSpec

PROVIDERS = ("local", "openai", "anthropic")
LOCAL_MODELS = tuple(f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))


def check_name(spec: ModelSpec) -> None:
    if spec.provider not in PROVIDERS:
        raise unknown("model", spec.name, [_with_provider(spec.name)])
    if not spec.model_id.strip():
        raise ReproError(f"the model {spec.name!r} has no id; write {spec.provider}/<id>")
    if spec.provider == "local":
        _check_local(spec)
    elif not (spec.id or spec.price):  # either says that the user means this name
        _check_hosted(spec)


def nearest_local(spec: ModelSpec) -> str:
    return f"local/{_near_local(spec.model_id) or LOCAL_MODELS[0]}"


def _with_provider(name: str) -> str:
    """The likeliest meaning of a name whose prefix is wrong or missing."""
    prefix, _, rest = name.partition("/")
    if rest and (near := difflib.get_close_matches(prefix.lower(), PROVIDERS, n=1)):
        return f"{near[0]}/{rest}"
    if "claude" in name.lower():
        return f"anthropic/{rest or name}"
    return f"local/{_near_local(name) or name}" if "smol" in name.lower() else f"openai/{name}"


def _near_local(model_id: str) -> str | None:
    by_tail = {known.rpartition("/")[2].lower(): known for known in LOCAL_MODELS}
    near = difflib.get_close_matches(model_id.rpartition("/")[2].lower(), by_tail, n=1, cutoff=0.7)
    return by_tail[near[0]] if near else None


def _check_local(spec: ModelSpec) -> None:
    for field in ("base_url", "api_key_env", "extra_body"):
        if getattr(spec, field):
            raise ReproError(
                f"{spec.name} runs in this process and takes no {field}; a server is openai/<id>"
            )
    model_id = spec.model_id
    if model_id in LOCAL_MODELS or Path(model_id).expanduser().is_dir():
        return
    if model_id.startswith(("/", ".", "~")) or model_id.count("/") > 1:
        raise ReproError(f"{spec.name}: there is no folder {model_id}")
    if not spec.id and (near := _near_local(model_id)):
        raise _misspelt(spec, f"local/{near}")


def _check_hosted(spec: ModelSpec) -> None:
    from .endpoint import OFFICIAL, base_url
    from .prices import hosted_provider, listed_model

    url = base_url(spec)
    provider = hosted_provider(url) if url == OFFICIAL[spec.provider] else None
    if provider and not listed_model(spec):
        known = [model.id for model in provider.models]
        if near := difflib.get_close_matches(spec.model_id.lower(), known, n=1, cutoff=0.8):
            raise _misspelt(spec, f"{spec.provider}/{near[0]}")


def _misspelt(spec: ModelSpec, nearest: str) -> ReproError:
    cure = f'if the name is right, set id = "{spec.model_id}" in its settings'
    return ReproError(f"{unknown('model', spec.name, [nearest])} ({cure})")
