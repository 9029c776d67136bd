"""Decides whose fault a server's refusal is.

Only what is plainly about one request's content is a `BadRequest`, because that scores zero. A refusal
that we do not recognise stops the run.
"""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from ..errors import BadRequest, ReproError
from .endpoint import base_url, key_variable
from .retry import RetryAfter, Throttled
from .spec import ModelSpec

CREDIT = r"insufficient_quota|credit balance|insufficient (credit|balance|funds)|billing_|api usage limit"
OVERFLOW = (
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt) length"
    r"|too many (input )?tokens|input token count|reduce the length|string_above_max_length"
)
FLAGGED = r"flagged|moderation|content[ _](filter|policy|management)|usage policy|invalid_prompt"
BAD_KEY = r"api[ _-]?key|authentication"
BAD_MODEL = (
    r"model_not_found|(unknown|invalid|no such|not a valid) model|model \S+ (does not exist|not found)"
    r"|model not (exist|found)"
)
UNSUPPORTED = (
    r"unsupported|not support|n't support|unrecognized|unknown (param|field|name|arg)|not permitted"
    r"|not allowed|deprecated|only the default|may only be|only be set|unexpected keyword|extra_forbidden"
    r"|enable-auto-tool-choice"
)
CONTENT = r"messages?\b[.\[ ]|content|\brole|tool|prompt|prefill|\bstop|temperature|top_p|effort"
BAD_VALUE = r"too long|at most|maximum|whitespace|range|cannot both"
OMITTABLE = {
    "temperature": "temperature",
    "top_p": "top_p",
    "stop": r"\bstop(\b|_seq)",
    "reasoning_effort": "effort|output_config",
    "cache_prompt": "cache_control",
}


def refusal(spec: ModelSpec, status: int, said: str, headers: Mapping[str, str]) -> Exception:
    """The error to raise for an HTTP status and the server's words, from which the key has been removed."""
    text = f"{spec.name}: {base_url(spec)} answered {status}: {said[:400]}"

    def says(pattern: str) -> bool:
        return re.search(pattern, said, re.IGNORECASE) is not None

    if status == 402 or says(CREDIT):
        return ReproError(f"{text}; the account's credit is spent: add some and run again")
    if status == 429 and says("request too large"):
        return ReproError(f"{text}; one request is above the account's rate limit, so waiting cannot help")
    if status in (429, 529) or (status == 413 and says("rate.limit")):
        return Throttled(text, _retry_after(headers))
    if status == 413 or (status in (400, 422, 500) and says(OVERFLOW)):
        return BadRequest(f"the prompt is too long for {spec.name}: {said[:400]}")
    if passes(status):
        return RetryAfter(text, _retry_after(headers))
    if status in (400, 403) and says(FLAGGED):
        return BadRequest(f"{spec.name} refused the prompt: {said[:400]}")
    if status == 404 or says(BAD_MODEL):
        return ReproError(f"{text}; check the model's id {spec.model_id!r} and its base_url")
    if status in (401, 403) or says(BAD_KEY):
        variable = key_variable(spec)
        cure = f"check the key in {variable}" if variable else "name the key's variable in api_key_env"
        return ReproError(f"{text}; {cure}")
    if cure_in_settings := _setting_at_fault(spec, said.lower()):
        return ReproError(f'{text}; under [models."{spec.name}"] {cure_in_settings}')
    if status in (400, 422) and says(CONTENT) and (says("prefill") or not says(UNSUPPORTED)):
        return BadRequest(f"{spec.name} refused the request: {said[:400]}")
    return ReproError(f"{text}; check the model's settings")


def _setting_at_fault(spec: ModelSpec, said: str) -> str | None:
    unsupported = re.search(UNSUPPORTED, said)
    if field := re.search("max_tokens|max_completion_tokens", said):
        if not unsupported:
            return "change max_tokens"
        other = "max_completion_tokens" if field[0] == "max_tokens" else "max_tokens"
        return f'set max_tokens_field = "{other}"'
    for name, pattern in OMITTABLE.items():
        callers_value = re.search(BAD_VALUE, said) and getattr(spec, name, None) is None
        if re.search(pattern, said) and (unsupported or not callers_value):
            omit = ", ".join(f'"{each}"' for each in dict.fromkeys([*spec.omit, name]))
            return f"set omit = [{omit}]" + (f" or change {name}" if name in vars(spec) else "")
    return next((f"change {name!r} in extra_body" for name in spec.extra_body if name.lower() in said), None)


def _retry_after(headers: Mapping[str, str]) -> float:
    """The pause that the server asks for, in seconds; zero if it names none that can be read."""
    value = headers.get("retry-after", "")
    try:
        if "retry-after-ms" in headers:
            return max(0, float(headers["retry-after-ms"]) / 1000)
        return max(
            0, parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
        )
    except ValueError:
        return 0


def passes(status: int) -> bool:
    """Whether the same request may succeed later."""
    return status >= 500 or status in (408, 409, 425, 429, 499)
