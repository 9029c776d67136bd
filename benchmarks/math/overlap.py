"""Finds problems that repeat held-out ones: by the same opening, or by nearly the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

VERSION = 1
"""Raise it with any change to what matches, since results are cached."""

PREFIX_CHARS = 64
SHORTEST_PREFIX = 32
"""A held-out problem shorter than `PREFIX_CHARS` is a prefix in itself, unless it is shorter than this."""
JACCARD_PERCENT = 80

_COMMAND = re.compile(r"\\[a-zA-Z]+")
_WORD = re.compile(r"[a-z]+|\d+|[^\W\d_]")  # other scripts, which may have no spaces, go letter by letter


class Match(NamedTuple):
    id: str
    rule: Literal["prefix", "jaccard"]


def words(text: str) -> list[str]:
    """Words and numbers. LaTeX commands are left out, since two copies are seldom typeset alike."""
    return _WORD.findall(_COMMAND.sub(" ", text).casefold()) or text.split()


class HeldOut:
    """Problems by id, indexed so that a text is compared only with those that share one of its rarest words.

    This misses nothing: two sets that overlap by 80% have a word in common among the rarest 20% of each.
    """

    def __init__(self, problems: Mapping[str, str]) -> None:
        tokens = {name: words(text) for name, text in problems.items()}
        self._sets = {name: frozenset(each) for name, each in tokens.items()}
        counts = Counter(word for each in self._sets.values() for word in each)
        self._rank = {word: rank for rank, word in enumerate(sorted(counts, key=lambda w: (counts[w], w)))}
        self._holders: dict[int, list[str]] = defaultdict(list)
        self._openings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, each in tokens.items():
            for rank in self._rarest(self._sets[name]):
                self._holders[rank].append(name)
            if len(opening := _opening(each)) >= SHORTEST_PREFIX:
                self._openings[opening[:SHORTEST_PREFIX]].append((opening, name))

    def matches(self, text: str) -> list[Match]:
        """Every held-out problem that `text` repeats, once each."""
        tokens = words(text)
        own, opening = frozenset(tokens), _opening(tokens)
        found = {
            name: Match(name, "prefix")
            for start, name in self._openings.get(opening[:SHORTEST_PREFIX], ())
            if opening.startswith(start)
        }
        candidates = {name for rank in self._rarest(own) for name in self._holders.get(rank, ())}
        for name in sorted(candidates - found.keys()):
            shared = len(own & self._sets[name])
            if 100 * shared >= JACCARD_PERCENT * (len(own) + len(self._sets[name]) - shared):
                found[name] = Match(name, "jaccard")
        return list(found.values())

    def _rarest(self, tokens: frozenset[str]) -> list[int]:
        """Ranks of the rarest words. One that no held-out problem has is rarest of all, and matches none."""
        count = len(tokens) * (100 - JACCARD_PERCENT) // 100 + 1
        known = [self._rank[word] for word in tokens & self._rank.keys()]
        count -= len(tokens) - len(known)
        return sorted(known)[:count] if count > 0 else []


def _opening(tokens: list[str]) -> str:
    return "".join(tokens[:PREFIX_CHARS])[:PREFIX_CHARS]
