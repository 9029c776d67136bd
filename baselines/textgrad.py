"""TextGrad: one harness, rewritten from criticism of its outputs on a minibatch.

Yuksekgonul et al., "TextGrad: Automatic 'Differentiation' via Text" (arXiv 2406.07496).

Departures:
- The variable is the whole source file, and it starts as the best seed. Critic and optimizer see all of it.
- Validation is on; the authors' script has it off by default. Minibatches and validation both use the search
  split, so the forward pass of a validated harness is already paid for.
- Steps go on until the budget is spent; the authors' script takes 12.

Settings:
- `minibatch`: examples criticised in each step.
- `validate`: score each rewrite on the whole search split, and revert it if it is worse. Without this, every
  rewrite is kept and only the last is scored in full.
- `steps`: stop after this many. Set it when `validate` is off, since steps then cost few evaluations.
- `one_request`: ask for all of a step's criticism at once, where the authors make two calls for each example.
  It is for proposers such as `external`, whose requests are slow to answer.
"""

from itertools import islice

from pydantic import PositiveInt

from repro import Result, Search, fenced, shorten

from .common import checked, minibatches, rollouts

CRITICISE_OUTPUT = """\
A harness was run on one example. This is the record of the run, with its score (1 is best).

{rollout}

Criticise the output in the light of that score: say what was wrong or fragile in it, and how it would have \
to differ to score higher. If it is fine, say so. Give feedback only, and write no code."""

CRITICISE_HARNESS = """\
This harness builds the prompts for a frozen model and turns its replies into an answer.

{source}

It produced this run:

{rollout}

The output received this criticism:

{criticism}

Trace the criticism back to the harness. Say which parts led to this output, and how they should change \
so that it does better on all examples of this kind. Give feedback only: the rewrite is a separate step."""

CRITICISE_ALL = """\
This harness builds the prompts for a frozen model and turns its replies into an answer.

{source}

It produced these runs, each with its score (1 is best).

{rollouts}

For each run, first criticise the output in the light of its score: say what was wrong or fragile in it, or \
that it is fine. Then trace that criticism back to the harness: say which parts led to this output, and how \
they should change so that it does better on all examples of this kind. Give feedback only, and write no \
code: the rewrite is a separate step."""

UPDATE = """\
This harness builds the prompts for a frozen model and turns its replies into an answer.

{source}

Here are some of its runs, each with feedback on the harness.

{gradients}

Rewrite the harness in the light of all the feedback. The feedback may be noisy: act on what will carry over \
to other examples, and keep what already works."""


@checked
def optimize(
    search: Search,
    *,
    minibatch: PositiveInt = 3,
    validate: bool = True,
    steps: PositiveInt | None = None,
    one_request: bool = False,
) -> None:
    current = search.ranking[0].source
    for batch in islice(minibatches(search, minibatch), steps):
        forward = search.evaluate(current, batch)
        if not search.passes_left:
            break
        rewrite = search.propose(_backward(search, forward, one_request), parent=current)
        if not validate or search.evaluate(rewrite).score >= search.evaluate(current).score:
            current = rewrite
    search.evaluate(current)


def _backward(search: Search, forward: Result, one_request: bool) -> str:
    """Criticises each output, then the harness through it, and returns the prompt for the update."""
    source, batch = fenced(forward.source), list(forward.scores)
    room = search.prompt_limit - len(source) - len(CRITICISE_HARNESS)
    half = max(room, search.prompt_limit // 4) // 2
    if one_request:
        shown = rollouts(forward, batch, half)
        criticism = search.ask(CRITICISE_ALL.format(source=source, rollouts=shown))
        return UPDATE.format(source=source, gradients=f"{shown}\n\nFeedback: {shorten(criticism, half - 20)}")
    runs = [rollouts(forward, [example], half) for example in batch]
    on_outputs = search.ask_many(CRITICISE_OUTPUT.format(rollout=run) for run in runs)
    on_harness = search.ask_many(
        CRITICISE_HARNESS.format(source=source, rollout=run, criticism=shorten(criticism, half))
        for run, criticism in zip(runs, on_outputs, strict=True)
    )
    share = half // len(batch)
    gradients = [
        f"{rollouts(forward, [example], share)}\nFeedback: {shorten(feedback, share - 20)}"
        for example, feedback in zip(batch, on_harness, strict=True)
    ]
    return UPDATE.format(source=source, gradients="\n\n".join(gradients))
