"""Independent proposals from the seeds, with no feedback: the control for compute alone.

Defined in Lee et al., "Meta-Harness: End-to-End Optimization of Model Harnesses" (arXiv 2603.28052).

Choices where the paper is silent:
- The prompt shows every seed that fits, without scores or traces. A seed can win.
- A rejected or repeated proposal costs no evaluation, so another is drawn in its place.

Settings:
- `batch`: proposals drawn side by side. It decides only how much is in flight when a cap on money is reached.
"""

from pydantic import PositiveInt

from repro import Search, fenced

from .common import checked, fitting

PROMPT = """\
These harnesses are the starting point for this task.

{seeds}

Write a harness that scores as high as you can make it. Think about where these are likely to fail and what \
would do better. You may refine one of them, combine them, or take a different approach altogether."""


@checked
def optimize(search: Search, *, batch: PositiveInt = 8) -> None:
    seeds = fitting(map(fenced, search.seeds), search.prompt_limit - len(PROMPT))
    prompt = PROMPT.format(seeds="\n\n".join(seeds))
    while search.passes_left:
        count = min(search.step_size(batch), search.passes_left)
        search.evaluate_many(search.propose_many([prompt] * count))
