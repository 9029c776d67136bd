"""Whether a response ends in the gold answer. Safe to call from any number of threads.

Plain numbers are settled in the caller. Everything else goes to a worker process with a limit on CPU time.
"""

from functools import lru_cache
from typing import NamedTuple

from .extract import final_answer
from .notation import plain_number, tidy
from .pool import ask

VERSION = 1
"""Part of every task's version. Raise it with any change that can alter a verdict."""

MAX_ANSWER_CHARS = 10_000
_PLACEHOLDERS = {"n/a", "N/A", "#N/A", "NA", "nan", "NaN", "null", "NULL", "TBD", "notfound"}


class Verdict(NamedTuple):
    correct: bool
    reason: str


def verdict(response: str, gold: str) -> Verdict:
    """`is_correct`, with a sentence for the trace."""
    number = plain_number(tidy(gold))
    verbatim = response.strip() == gold.strip()
    found = response if verbatim else final_answer(response, numeric=number is not None)
    if not found:
        return Verdict(False, "The response states no final answer.")
    if len(found) > MAX_ANSWER_CHARS:
        return Verdict(False, f"The final answer is longer than {MAX_ANSWER_CHARS} characters.")
    same = _same(tidy(found), tidy(gold))
    if same is None:
        return Verdict(False, f"The final answer takes too long to evaluate: {found}")
    return Verdict(same, f"Final answer: {found}")


def is_correct(response: str, gold: str) -> bool:
    """Whether the final answer of a full response equals `gold`. One that hedges between several does not.

    A gold answer that `why_ungradable` objects to is matched letter for letter only. Raises `WorldFault` if
    no worker process can be kept alive.
    """
    return verdict(response, gold).correct


@lru_cache(maxsize=2**14)
def why_ungradable(gold: str) -> str | None:
    """Why rules cannot recognise this answer in another form, or None if they can."""
    text = tidy(gold)
    if not text:
        return "it is empty"
    if text in _PLACEHOLDERS:
        return "it marks a missing value"
    if plain_number(text) is not None:
        return None
    objection = ask("objection", text) if len(text) <= MAX_ANSWER_CHARS else None
    return "it is too large to evaluate" if objection is None else str(objection) or None


def _same(answer: str, gold: str) -> bool | None:
    if not answer or not gold:
        return False
    if answer == gold:
        return True
    if (a := plain_number(answer)) is not None and (b := plain_number(gold)) is not None:
        return a == b
    reply = ask("same", answer, gold)
    return None if reply is None else bool(reply)
