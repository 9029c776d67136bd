"""Feedback Descent: an incumbent, challengers, and a growing record of why each won or lost.

Lee et al., "Feedback Descent: Open-Ended Text Optimization via Pairwise Comparison" (arXiv 2511.07919).
No code by the authors was found, so this follows descriptions of the method and is less certain than the
other baselines.

Departures:
- The first incumbent is the best seed.
- The preference comes from search scores, and a tie keeps the incumbent. The proposer writes the reason, from
  both sources and from examples on which they disagree.
- Every reason is shown, and the sources of as many of the latest challengers as fit.

Settings:
- `examples`: the most disagreements shown to the writer of a reason, half from each side where it can be.
- `clear_on_win`: forget the record when a challenger wins. Accounts of the method differ on this.
"""

from collections.abc import Sequence

from pydantic import PositiveInt

from repro import Result, Search, fenced, shorten

from .common import checked, missed, program, rollouts, sample

COMPARE = """\
Two harnesses were scored on the same examples. The {winner} is preferred. The challenger did better on \
{gained} examples and worse on {lost}.

{incumbent}

{challenger}

The incumbent's runs on some telling examples:

{incumbent_runs}

The challenger's runs on the same examples:

{challenger_runs}

Explain the outcome in a paragraph or two. Say what the challenger changed, which kinds of example that \
helped and hurt, and why. End with the direction that the next attempt should take. Write no code."""

PROPOSE = """\
{incumbent}

Earlier challengers, oldest first, each with the reason why it won or lost against the incumbent of its time:

{record}

Write a challenger that beats the incumbent. Start from the incumbent, go further in the directions that \
helped, and do not repeat what lost."""


@checked
def optimize(search: Search, *, examples: PositiveInt = 6, clear_on_win: bool = False) -> None:
    incumbent = search.ranking[0]
    record: list[tuple[str, str]] = []  # each challenger's source, and the reason
    while search.passes_left:
        challenger = search.evaluate(search.propose(_prompt(search, incumbent, record), incumbent.source))
        won = challenger.score > incumbent.score
        if won and clear_on_win:
            record.clear()
        elif challenger.id != incumbent.id and search.passes_left:
            reason = search.ask(_comparison(search, incumbent, challenger, won, examples))
            outcome = f"It {'won' if won else 'lost'}, {challenger.score:.1%} to {incumbent.score:.1%}."
            record.append((challenger.source, f"{outcome} {reason}"))
        if won:
            incumbent = challenger


def _comparison(search: Search, incumbent: Result, challenger: Result, won: bool, count: int) -> str:
    gained = [key for key, score in incumbent.scores.items() if challenger.scores[key] > score]
    lost = [key for key, score in incumbent.scores.items() if challenger.scores[key] < score]
    shown = sample(search, gained, max(count // 2, count - len(lost)))
    shown += sample(search, lost, count - len(shown))
    shown = shown or sample(search, missed(incumbent), count)
    first, second = program(incumbent, "The incumbent"), program(challenger, "The challenger")
    room = (search.prompt_limit - len(COMPARE) - len(first) - len(second)) // 2
    return COMPARE.format(
        winner="challenger" if won else "incumbent",
        gained=len(gained),
        lost=len(lost),
        incumbent=first,
        challenger=second,
        incumbent_runs=rollouts(incumbent, shown, room),
        challenger_runs=rollouts(challenger, shown, room),
    )


def _prompt(search: Search, incumbent: Result, record: Sequence[tuple[str, str]]) -> str:
    shown = program(incumbent, "The incumbent")
    room = search.prompt_limit - len(PROPOSE) - len(shown)
    entries = [
        shorten(f"Challenger {number}. {reason}", room // len(record) - 2)
        for number, (_, reason) in enumerate(record, 1)
    ]
    room -= sum(len(entry) + 2 for entry in entries)
    for index in reversed(range(len(record))):
        source = "\n" + fenced(record[index][0])
        if record[index][0] != incumbent.source and len(source) <= room:
            entries[index] += source
            room -= len(source)
    return PROPOSE.format(incumbent=shown, record="\n\n".join(entries) or "(None yet.)")
