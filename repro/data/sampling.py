"""Fixed, stratified draws. They rest on hashes, so every machine and Python version draws the same."""

from collections import defaultdict
from collections.abc import Sequence

from ..errors import ReproError
from ..storage import digest
from ..task import Example


def subsample(examples: Sequence[Example], n: int, seed: int = 0) -> list[Example]:
    """`n` of the examples (all, if there are fewer), in their original order.

    Every example has the same chance, and each `Example.group` gets its share of `n`, rounded up or down.
    """
    if n < 0:
        raise ReproError(f"cannot draw {n} examples; give a positive number")
    total = len(examples)
    if n >= total:
        return list(examples)
    # Even steps from a random start, along a shuffled list in which each group's examples lie together.
    place = {group: digest([seed, group]) for group in {example.group for example in examples}}
    order = sorted(range(total), key=lambda i: (place[examples[i].group], digest([seed, examples[i].input])))
    start = int(digest([seed]), 16) % total
    return [examples[i] for i in sorted(order[(start + step * total) // n] for step in range(n))]


def split_examples(
    examples: Sequence[Example], shares: Sequence[float], seed: int = 0
) -> list[list[Example]]:
    """One part for each share, stratified by `Example.group`, each in the original order.

    Shares are relative. Examples with the same `input_key` go to the same part.
    """
    if not shares or min(shares) < 0 or not 0 < sum(shares) < float("inf"):
        raise ReproError(f"cannot split by the shares {list(shares)}; give positive numbers")
    keys = [input_key(example.input) for example in examples]
    copies: dict[str, list[Example]] = defaultdict(list)
    for key, example in zip(keys, examples, strict=True):
        copies[key].append(example)
    groups: dict[str, list[str]] = defaultdict(list)
    for key in sorted(copies, key=lambda key: (-len(copies[key]), digest(["split", seed, key]))):
        groups[min(example.group for example in copies[key])].append(key)

    parts = [part for part, share in enumerate(shares) if share]
    owed = [0.0] * len(shares)  # over all groups so far, so that rounding does not favour one part
    part_of = {}
    for group in sorted(groups, key=lambda group: digest(["split", seed, group])):
        size = sum(len(copies[key]) for key in groups[group])
        due = [round(size * share / sum(shares), 9) for share in shares]
        owed = [earlier + now for earlier, now in zip(owed, due, strict=True)]
        for key in groups[group]:
            part = max(parts, key=lambda part: (max(0, int(due[part])), due[part] > 0, owed[part]))
            part_of[key] = part
            due[part] -= len(copies[key])
            owed[part] -= len(copies[key])

    split: list[list[Example]] = [[] for _ in shares]
    for key, example in zip(keys, examples, strict=True):
        split[part_of[key]].append(example)
    return split


def input_key(text: str) -> str:
    """The same for inputs that are duplicates: those that differ at most in case and spacing."""
    return " ".join(text.casefold().split())
