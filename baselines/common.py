"""What several optimizers need: checked settings, minibatches, and programs and traces cut to fit."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, TypeVar, cast, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from repro import ReproError, Result, Search, fenced, shorten, unknown

F = TypeVar("F", bound=Callable[..., None])

Share = Annotated[float, Field(ge=0, le=1)]
Temperature = Annotated[float, Field(gt=0, le=2)]

TRACE_LIMIT = 40_000  # characters of one trace in a prompt, however much room there is


def checked(optimize: F) -> F:
    """Holds the settings from a study file to the optimizer's annotations, with one line for a bad one."""
    kinds = get_type_hints(optimize, include_extras=True)
    del kinds["search"], kinds["return"]

    @functools.wraps(optimize)
    def run(search: Search, **settings: Any) -> None:
        for name, value in settings.items():
            if name not in kinds:
                raise unknown("setting", name, kinds)
            try:
                TypeAdapter(kinds[name]).validate_python(value, strict=True)
            except ValidationError as error:
                raise ReproError(f"setting {name} = {value!r}: {error.errors()[0]['msg'].lower()}") from None
        optimize(search, **settings)

    return cast(F, run)


def minibatches(search: Search, size: int) -> Iterator[list[str]]:
    """Endless batches from the search split, shuffled anew each epoch. The last of an epoch is topped up."""
    while True:
        order = search.rng.sample(search.example_ids, len(search.example_ids))
        for start in range(0, len(order), size):
            yield list(dict.fromkeys((order + order)[start : start + size]))


def fitting(texts: Iterable[str], room: int) -> list[str]:
    """The first of `texts` that fit whole in `room` characters, with blank lines between; at least one."""
    kept: list[str] = []
    for text in texts:
        room -= len(text) + 2
        if room < 0 and kept:
            break
        kept.append(text)
    return kept


def program(result: Result, heading: str) -> str:
    return f"{heading} (score {result.score:.1%}):\n{fenced(result.source)}"


def rollouts(result: Result, examples: Sequence[str], room: int) -> str:
    """The traces of these examples in about `room` characters. Each keeps its start, end and verdict."""
    share = min(room // max(len(examples), 1), TRACE_LIMIT)
    shown = []
    for example in examples:
        verdict = shorten(result.feedback[example], max(share // 4, 200))
        head, tail = f"Example {example}\n", f"\nScore: {result.scores[example]:g}. {verdict}"
        trace = shorten(result.traces[example], share - len(head) - len(tail) - 40)
        shown.append(head + fenced(trace, "text") + tail)
    return "\n\n".join(shown)


def sample(search: Search, examples: Sequence[str], count: int) -> list[str]:
    return search.rng.sample(examples, min(count, len(examples)))


def missed(result: Result) -> list[str]:
    return [example for example, score in result.scores.items() if score < 1]
