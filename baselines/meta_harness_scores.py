"""Meta-Harness with code and total scores alone: the first ablation of the paper's Table 3.

The agent's view has no traces, no error text and no per-example results. All else is `meta-harness`.
"""

from pydantic import PositiveInt

from repro import Search, needs_feedback

from .common import checked
from .meta_harness import loop


@needs_feedback
@checked
def optimize(search: Search, *, candidates: PositiveInt = 2) -> None:
    loop(search, candidates, show="scores")
