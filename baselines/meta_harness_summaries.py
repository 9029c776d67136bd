"""Meta-Harness with code, scores and model-written summaries: the second ablation of the paper's Table 3.

The agent's view is that of `meta-harness-scores`, with one summary for each candidate under `notes/`.

Choices where the paper is silent:
- The proposer's model writes the summaries, and their tokens are charged to the run.
- A summary is written once, from the source and a sample of traces. It is asked not to quote them.

Settings:
- `candidates`: harnesses written in each iteration.
- `failures`, `successes`: traces of each kind that a summary is written from.
"""

from pydantic import NonNegativeInt, PositiveInt

from repro import Result, Search, needs_feedback

from .common import checked, missed, program, rollouts, sample
from .meta_harness import loop

SUMMARISE = """\
{harness}

It missed {missed} of {total} examples, and {failed} of its attempts crashed or passed a limit. Here is a \
sample of its runs.

{runs}

Summarise how it behaved, for someone who will improve it and cannot see these runs. In at most 300 words, \
give the kinds of failure with their likely causes, and what worked. Describe them in your own words, and do \
not quote the runs."""


@needs_feedback
@checked
def optimize(
    search: Search, *, candidates: PositiveInt = 2, failures: PositiveInt = 15, successes: NonNegativeInt = 5
) -> None:
    summaries: dict[str, str] = {}

    def notes() -> dict[str, str]:
        files = {f"{result.name}.md": result for result in search.ranking}
        new = {file: result for file, result in files.items() if file not in summaries}
        prompts = [_prompt(search, result, failures, successes) for result in new.values()]
        summaries.update(zip(new, search.ask_many(prompts), strict=True))
        return summaries

    loop(search, candidates, show="scores", notes=notes)


def _prompt(search: Search, result: Result, failures: int, successes: int) -> str:
    wrong = missed(result)
    right = [example for example, score in result.scores.items() if score >= 1]
    examples = sample(search, wrong, failures) + sample(search, right, successes)
    harness = program(result, "A harness")
    runs = rollouts(result, examples, search.prompt_limit - len(SUMMARISE) - len(harness))
    return SUMMARISE.format(
        harness=harness, missed=len(wrong), total=len(result.scores), failed=result.failed, runs=runs
    )
