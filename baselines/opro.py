"""OPRO: proposals from a window of the best earlier harnesses and their scores.

Yang et al., "Large Language Models as Optimizers" (arXiv 2309.03409).

Departures:
- No length filter and no score threshold: made for one-line instructions, they would hide most harnesses.
- The window holds as many whole programs as fit the prompt, the best ones first to get a place.
- Steps go on until the budget is spent, and shrink under a small one.
- A domain without training examples has no exemplars.

Settings:
- `proposals`: drawn from one prompt in each step.
- `window`: the most harnesses shown.
- `exemplars`: training examples shown, drawn anew in each step.
"""

from pydantic import NonNegativeInt, PositiveInt

from repro import Search, fenced, shorten

from .common import checked, fitting

PROMPT = """\
Below are earlier harnesses with their scores, from 0 to 100, in ascending order: the last is the best.

{history}

{exemplars}Work out what the higher-scoring harnesses do that the others do not. Then write a harness that \
differs from all of the above and scores higher than any of them."""

EXEMPLARS = """\
Here are some problems of the kind that a harness is scored on, with the right answers.

{problems}

"""


@checked
def optimize(
    search: Search, *, proposals: PositiveInt = 8, window: PositiveInt = 20, exemplars: NonNegativeInt = 3
) -> None:
    while search.passes_left:
        best = search.ranking[:window]
        problems = _exemplars(search, exemplars)
        entries = (f"{fenced(result.source)}\nscore: {round(100 * result.score)}" for result in best)
        history = fitting(entries, search.prompt_limit - len(PROMPT) - len(problems))
        prompt = PROMPT.format(history="\n\n".join(reversed(history)), exemplars=problems)
        count = min(search.step_size(proposals), search.passes_left)
        search.evaluate_many(search.propose_many([prompt] * count, parent=best[0].source))


def _exemplars(search: Search, count: int) -> str:
    drawn = search.rng.sample(search.train, min(count, len(search.train)))
    problems = [
        shorten(f"Input:\n{example.input}\nAnswer:\n{example.target}", search.prompt_limit // 8 // len(drawn))
        for example in drawn
    ]
    return EXEMPLARS.format(problems="\n\n".join(problems)) if problems else ""
