"""Meta-Harness with code, scores and model-written summaries: the second ablation of the paper's Table 3.

The agent's view is that of `meta-harness-scores`, with one summary for each candidate under `notes/`.

Choices where the paper is silent:
- The proposer's model writes the summaries, and their tokens are charged to the run.
- A summary is written once, from the source and a sample of traces. It is asked not to quote them.

Settings:
- `candidates`: harnesses written in each iteration.
- `failures`, `successes`: traces of each kind that a summary is written from.
- `one_request`: ask for an iteration's summaries at once, and keep them in one file. They then share the room
  of one prompt. It is for proposers such as `external`, whose requests are slow to answer.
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

TOGETHER = """\
Do each of the following separately, and put each answer under the same heading as its part.

{parts}"""
HEADING = 100  # characters set aside for one


@needs_feedback
@checked
def optimize(
    search: Search,
    *,
    candidates: PositiveInt = 2,
    failures: PositiveInt = 15,
    successes: NonNegativeInt = 5,
    one_request: bool = False,
) -> None:
    summaries: dict[str, str] = {}
    done: set[str] = set()

    def notes() -> dict[str, str]:
        new = [result for result in search.ranking if result.name not in done]
        done.update(result.name for result in new)
        together = one_request and len(new) > 1
        room = (
            (search.prompt_limit - len(TOGETHER)) // len(new) - HEADING if together else search.prompt_limit
        )
        prompts = {result.name: _prompt(search, result, failures, successes, room) for result in new}
        if together:
            parts = "\n\n".join(f"# {name}\n\n{prompt}" for name, prompt in prompts.items())
            prompts = {f"summaries-{len(summaries) + 1}": TOGETHER.format(parts=parts)}
        files = (f"{name}.md" for name in prompts)
        summaries.update(zip(files, search.ask_many(prompts.values()), strict=True))
        return summaries

    loop(search, candidates, show="scores", notes=notes)


def _prompt(search: Search, result: Result, failures: int, successes: int, room: int) -> str:
    wrong = missed(result)
    right = [example for example, score in result.scores.items() if score >= 1]
    examples = sample(search, wrong, failures) + sample(search, right, successes)
    harness = program(result, "A harness")
    runs = rollouts(result, examples, room - len(SUMMARISE) - len(harness))
    return SUMMARISE.format(
        harness=harness, missed=len(wrong), total=len(result.scores), failed=result.failed, runs=runs
    )
