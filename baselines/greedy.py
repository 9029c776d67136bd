"""Hill climbing: rewrite the best harness so far from a few of its failures. A control for keeping history.

It has no paper. It is the simplest loop that uses feedback, so a method that cannot beat it gains nothing
from its own machinery.

Settings:
- `failures`: traces shown, drawn anew each time from the examples that the best harness missed.
"""

from pydantic import NonNegativeInt

from repro import Search

from .common import checked, missed, program, rollouts, sample

PROMPT = """\
{best}

{failures}

Write a harness that scores higher. Fix causes that will carry over to other examples, and keep what works."""


@checked
def optimize(search: Search, *, failures: NonNegativeInt = 5) -> None:
    best = search.ranking[0]
    while search.passes_left:
        shown = program(best, "The best harness so far")
        room = search.prompt_limit - len(PROMPT) - len(shown)
        traces = rollouts(best, sample(search, missed(best), failures), room)
        child = search.evaluate(search.propose(PROMPT.format(best=shown, failures=traces), best.source))
        if child.score > best.score:
            best = child
