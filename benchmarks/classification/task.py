"""The one kind of task in this domain: labelled texts, and a rule that says when two labels are the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from repro import Domain, Example, Grade, Task, digest, input_key

from . import DOMAIN
from .grading import Rule, unwrap


@dataclass(kw_only=True)
class Classification(Task):
    rule: Rule
    domain: Domain = DOMAIN
    max_tokens: int = 4096  # an answer is a few tokens, but a reasoning model thinks first
    quick_grader = True

    def __post_init__(self) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *self._overlaps()]))

    def grade(self, example: Example, answer: str) -> Grade:
        if self.rule(unwrap(answer)) == self.rule(unwrap(example.target)):
            return Grade(1, f"Correct: {example.target}")
        return Grade(0, f"Wrong. The right answer is: {example.target}")

    def _overlaps(self) -> Iterable[str]:
        inputs = {
            name: [input_key(example.input) for example in self.split(name)]
            for name in ("train", "search", "test")
        }
        for earlier, later in combinations(inputs, 2):
            seen = set(inputs[earlier])
            if count := sum(key in seen for key in inputs[later]):
                yield (
                    f"{self.name}: the {earlier} split also holds the text of {count} of the "
                    f"{len(inputs[later])} {later} examples."
                )


def examples(split: str, pairs: Iterable[tuple[str, str]]) -> list[Example]:
    """Examples from (text, label) pairs, numbered in order and stratified by label."""
    return [Example(f"{split}-{n:03}", text, label, group=label) for n, (text, label) in enumerate(pairs, 1)]


def labels_of(split: Iterable[Example]) -> list[str]:
    return sorted({example.target for example in split})


def shuffled(split: Sequence[Example], seed: int = 0) -> list[Example]:
    """A fixed order for a training stream: files are often sorted by label."""
    return sorted(split, key=lambda example: digest(["stream", seed, example.input]))
