"""The leakage audit: does a candidate's source hold search examples, or their answers?

It compares letters and digits alone, so quoting, wrapping and letter case hide nothing. It cannot see a
paraphrase or an encoded copy; the gap between search and test scores is the guard against those.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from ..evaluation.result import items_of
from ..task import Task

WINDOW = 40  # characters in common that chance does not explain
SHORTEST = 12  # a whole input or answer shorter than this could be anyone's words
COMMON = 3  # a passage in this many search examples is their template, not their content


def _plain(text: str) -> str:
    return re.sub(r"\\[nt]|[\W_]+", "", text.casefold())


class Audit:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._examples = {
            key: (_plain(item.example.input), _plain(item.example.target))
            for key, item in items_of(tasks, "search").items()
        }

    @cached_property
    def _public(self) -> str:
        """What a proposer may fairly copy: the instructions, the labels and the training examples."""
        parts = [part for task in self._tasks for part in (task.instruction, *(task.labels or ()))]
        parts += [part for task in self._tasks for e in task.train for part in (e.input, e.target)]
        return " ".join(map(_plain, parts))

    def leaks(self, source: str) -> list[str]:
        """The ids of the search examples that `source` holds a part of."""
        text = _plain(source)
        windows = {text[start : start + WINDOW] for start in range(len(text) - WINDOW + 1)}
        parts, wholes = defaultdict(set), defaultdict(set)
        for key, (asked, target) in self._examples.items():
            starts = range(0, len(asked) - WINDOW + 1, 4)
            for window in windows.intersection(asked[start : start + WINDOW] for start in starts):
                parts[window].add(key)
            for whole in (asked, target):
                if len(whole) >= SHORTEST and whole in text:
                    wholes[whole].add(key)
        found = {window: keys for window, keys in parts.items() if len(keys) < COMMON} | wholes
        return sorted({key for passage, keys in found.items() if passage not in self._public for key in keys})
