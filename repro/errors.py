"""The ways in which work stops, sorted by whose fault it is."""

import difflib
from collections.abc import Iterable


class ReproError(Exception):
    """Something that the user must put right. The message is one line with the cause and the cure."""


class Conflict(ReproError):
    """A study's folder cannot be used as asked, and running the same command again would not help."""


class DataUnavailable(ReproError):
    """A data set is neither under `REPRO_DATA` nor in the cache, and cannot be downloaded."""


class WorldFault(Exception):
    """A failure of the surroundings: an outage, a malformed reply, a sandbox that will not start.

    It is never scored and never cached. It is retried, and past the deadline it stops the run.
    """


class Outage(ReproError):
    """A `WorldFault` that outlasted its deadline. Nothing is scored, and the study can be resumed."""


class BadRequest(Exception):
    """A request that the model or a task's service will never accept, such as an oversized prompt.

    The caller is at fault: a harness gets it as a `ValueError`, and fails the example unless it copes.
    """


class BudgetExhausted(BaseException):
    """Ends an optimizer. It is no `Exception`, so that `except Exception` cannot swallow it."""


class AwaitingAnswer(BaseException):
    """The run has put a request to the external proposer, and goes on when the study is run again."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> ReproError:
    """The error for a name that does not exist, with the nearest one that does."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)
    hint = f"; the nearest is {by_lower[nearest[0]]!r}" if nearest else ""
    return ReproError(f"unknown {kind} {name!r}{hint}")
