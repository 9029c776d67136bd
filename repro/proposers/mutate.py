"""The proposer with no model. It reads no feedback, so it is the null control for every optimizer."""

import itertools
import random
from collections.abc import Iterator, Sequence

from ..evaluation.choices import Choices
from ..storage import source_hash
from .base import PROMPT_LIMIT, Answer, Call, Workplace

TRIES = 200


class Mutate:
    prompt_limit = PROMPT_LIMIT

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        seen = set(calls[0].seen)
        return [self._answer(call, seen) for call in calls]

    def _answer(self, call: Call, seen: set[str]) -> Answer:
        if call.kind == "ask":
            return Answer("(The mutate proposer writes no text.)")
        rng = random.Random(call.draw)
        parent = Choices(call.parent or "")
        choices = parent if parent.options else rng.choice([c for c in map(Choices, call.seeds) if c.options])
        sources, changes = [], []
        for values in _variants(choices, rng, near=choices is parent):
            source = choices.with_values(values)
            if source_hash(source) not in seen:
                seen.add(source_hash(source))
                sources.append(source)
                changed = (name for name, value in values.items() if value != choices.values[name])
                changes.append("Set " + ", ".join(f"{name} = {values[name]}" for name in changed))
                if len(sources) == call.count:
                    break
        missing = ["every variant has been tried"] * (call.count - len(sources))
        return Answer("\n".join(changes), sources, missing)


def _variants(choices: Choices, rng: random.Random, near: bool) -> Iterator[dict[str, str]]:
    """Random neighbours first, then random variants, then all of them, so that none is ever missed."""
    names = list(choices.options)
    for _ in range(TRIES if near else 0):
        yield choices.values | {
            name: rng.choice([value for value in choices.options[name] if value != choices.values[name]])
            for name in rng.sample(names, min(rng.choice([1, 2]), len(names)))
        }
    for _ in range(TRIES):
        yield {name: rng.choice(choices.options[name]) for name in names}
    for values in itertools.product(*choices.options.values()):
        yield dict(zip(names, values, strict=True))


def open_proposer(workplace: Workplace) -> Mutate:
    return Mutate()
