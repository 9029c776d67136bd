"""Finds problems that repeat held-out ones: by the same opening, or by nearly the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import filterfalse
from typing import Literal, NamedTuple

VERSION = 1
"""Raise it with any change to what matches, since results are cached."""

PREFIX_CHARS = 64
SHORTEST_PREFIX = 32
"""A held-out problem shorter than `PREFIX_CHARS` is a prefix in itself, unless it is shorter than this."""
JACCARD_PERCENT = 80
WORDY = 15
"""A problem with this many different words is also compared without its numbers, which benchmarks alter."""

_COMMAND = re.compile(r"\\[a-zA-Z]+")
_WORD = re.compile(r"[a-z]+|\d+|[^\W\d_]")  # other scripts, which may have no spaces, go letter by letter


class Match(NamedTuple):
    id: str
    rule: Literal["prefix", "jaccard"]


def words(text: str) -> list[str]:
    """Words and numbers. LaTeX commands are left out, since two copies are seldom typeset alike."""
    return _WORD.findall(_COMMAND.sub(" ", text).casefold()) or text.split()


class HeldOut:
    """Problems by id, indexed so that a text is compared with few of them."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        tokens = {name: words(text) for name, text in problems.items()}
        self._whole = _Similar({name: frozenset(each) for name, each in tokens.items()})
        wordings = {name: _wording(each) for name, each in tokens.items()}
        self._wordings = _Similar({name: each for name, each in wordings.items() if len(each) >= WORDY})
        self._openings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, each in tokens.items():
            if len(opening := _opening(each)) >= SHORTEST_PREFIX:
                self._openings[opening[:SHORTEST_PREFIX]].append((opening, name))

    def matches(self, text: str) -> list[Match]:
        """Every held-out problem that `text` repeats, once each."""
        tokens = words(text)
        opening = _opening(tokens)
        starts = self._openings.get(opening[:SHORTEST_PREFIX], ())
        by_prefix = [name for start, name in starts if opening.startswith(start)]
        by_words = self._whole.to(frozenset(tokens)) | self._wordings.to(_wording(tokens))
        return [Match(name, "prefix") for name in by_prefix] + [
            Match(name, "jaccard") for name in sorted(by_words.difference(by_prefix))
        ]


class _Similar:
    """Two sets that overlap by 80% share a word among the rarest 20% of each, so no others are tried."""

    def __init__(self, sets: Mapping[str, frozenset[str]]) -> None:
        self._sets = sets
        counts = Counter(word for each in sets.values() for word in each)
        self._rank = {word: rank for rank, word in enumerate(sorted(counts, key=lambda w: (counts[w], w)))}
        self._holders: dict[int, list[str]] = defaultdict(list)
        for name, each in sets.items():
            for rank in self._rarest(each):
                self._holders[rank].append(name)

    def to(self, own: frozenset[str]) -> set[str]:
        candidates = {name for rank in self._rarest(own) for name in self._holders.get(rank, ())}
        return {
            name
            for name in candidates
            if 100 * len(own & self._sets[name]) >= JACCARD_PERCENT * len(own | self._sets[name])
        }

    def _rarest(self, tokens: frozenset[str]) -> list[int]:
        """Ranks of the rarest words. One that no held-out problem has is rarest of all, and matches none."""
        count = len(tokens) * (100 - JACCARD_PERCENT) // 100 + 1
        known = [self._rank[word] for word in tokens if word in self._rank]
        count -= len(tokens) - len(known)
        return sorted(known)[:count] if count > 0 else []


def _opening(tokens: list[str]) -> str:
    return "".join(tokens[:PREFIX_CHARS])[:PREFIX_CHARS]


def _wording(tokens: list[str]) -> frozenset[str]:
    return frozenset(filterfalse(str.isdigit, tokens))
