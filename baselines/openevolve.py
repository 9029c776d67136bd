"""OpenEvolve: evolution on islands, each a MAP-Elites grid over code length and diversity.

Sharma, the `openevolve` package (0.4), an open implementation of AlphaEvolve (arXiv 2506.13131).

Departures:
- Full rewrites, which the package offers too, are the default: they get the same checks and the same chance
  of repair as every other optimizer's proposals, and work with `mutate`.
- No limit on a program's length, and no evaluation cascade.
- Every island starts with every seed. A small budget has fewer islands, so that each has three generations.
- An island's population is the occupants of its grid. Diversity is measured on sets of lines.
- The evaluator's artifacts are the traces of examples that the parent missed.

At 40 evaluations the authors' settings never migrate and never fill the archive.

Settings:
- `islands`, `bins`: the grids, and the bins along each of their two axes.
- `archive`: how many of the fittest programs count as elite.
- `migration_interval`, `migration_rate`: generations between migrations, and the share that migrates.
- `edits`: ask for search-and-replace edits in place of whole files. It needs a proposer that writes text.
- `temperature`: of the proposer. 1 leaves it to the provider, as some reasoning models require.
"""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from pydantic import PositiveInt

from repro import Result, Search

from .common import Share, Temperature, checked, missed, program, rollouts, sample

EXPLORE, EXPLOIT = 0.2, 0.7  # the rest of the parents are drawn by fitness
TOP, DIVERSE, INSPIRATIONS, ATTEMPTS = 3, 2, 2, 3
ARTIFACTS, ARTIFACT_LIMIT = 5, 20_000  # traces, and their characters in all
REFERENCES = 20  # programs that diversity is measured against

PROMPT = """\
You are evolving a population of harnesses. Fitness is the score. The population is kept varied along two \
axes, code length and difference from the others.

The latest attempts on this island:
{attempts}

{others}

{parent}
It lies in length bin {cell[0]} and diversity bin {cell[1]}.

What its evaluation recorded on examples that it missed:

{artifacts}

Change the current harness so that its fitness rises. Borrow from the others where they do better. A \
different approach with the same fitness is also of value."""

EDIT_FORMAT = """

Reply with one or more edits to the current harness, in exactly this form. The lines to find must match the \
source character for character.

<<<<<<< SEARCH
the lines to find
=======
the lines to put in their place
>>>>>>> REPLACE"""

Cell = tuple[int, int]


@dataclass
class Island:
    grid: dict[Cell, Result] = field(default_factory=dict)
    attempts: list[str] = field(default_factory=list)

    def file(self, result: Result, cell: Cell) -> None:
        if cell not in self.grid or result.score > self.grid[cell].score:
            self.grid[cell] = result

    def fittest(self) -> list[Result]:
        return sorted(self.grid.values(), key=lambda result: -result.score)


class Features:
    """Gives each program its cell once, with both axes scaled to the range seen until then."""

    def __init__(self, bins: int) -> None:
        self.cells: dict[str, Cell] = {}
        self._bins = bins
        self._references: list[set[str]] = []
        self._lengths: list[float] = []
        self._diversities: list[float] = []

    def place(self, result: Result) -> Cell:
        lines = set(result.source.splitlines())
        self._lengths.append(len(result.source))
        self._diversities.append(fmean([len(lines ^ o) / len(lines | o) for o in self._references] or [0]))
        self._references = [*self._references, lines][-REFERENCES:]
        self.cells[result.id] = self._bin(self._lengths), self._bin(self._diversities)
        return self.cells[result.id]

    def _bin(self, values: Sequence[float]) -> int:
        low, high = min(values), max(values)
        share = (values[-1] - low) / (high - low) if high > low else 0.5
        return min(int(share * self._bins), self._bins - 1)


def choose_parent(rng: random.Random, island: Island, elite: Sequence[Result]) -> Result:
    members = island.fittest()
    mode = rng.random()
    if mode < EXPLORE:
        return rng.choice(members)
    if mode < EXPLORE + EXPLOIT:
        own = {member.id for member in members}
        return rng.choice([result for result in elite if result.id in own] or elite)
    return rng.choices(members, [max(member.score, 0.001) for member in members])[0]


def migrate(ring: Sequence[Island], cells: dict[str, Cell], rate: float) -> None:
    leaving = [island.fittest()[: max(1, int(len(island.grid) * rate))] for island in ring]
    for index, migrants in enumerate(leaving):
        for migrant in migrants:
            for neighbour in (index - 1, index + 1):
                ring[neighbour % len(ring)].file(migrant, cells[migrant.id])


def apply_edits(source: str, reply: str) -> str:
    """Each edit replaces the first run of whole lines that it matches. One with no match is left out."""
    edit = r"^<{7} SEARCH\n(.*?)^={7}\n(.*?)^>{7} REPLACE"
    text = "\n" + source.removesuffix("\n") + "\n"
    edited = text
    for old, new in re.findall(edit, reply.replace("\r\n", "\n"), re.DOTALL | re.MULTILINE):
        edited = edited.replace("\n" + old, "\n" + new, 1) if old else edited
    return source if edited == text else edited[1:]


@checked
def optimize(
    search: Search,
    *,
    islands: PositiveInt = 5,
    bins: PositiveInt = 10,
    archive: PositiveInt = 100,
    migration_interval: PositiveInt = 50,
    migration_rate: Share = 0.1,
    edits: bool = False,
    temperature: Temperature = 0.7,
) -> None:
    ring = [Island() for _ in range(search.step_size(islands))]
    features = Features(bins)
    for seed in search.ranking:
        cell = features.place(seed)
        for island in ring:
            island.file(seed, cell)
    heat = None if temperature == 1 else temperature
    generation = 0
    while search.passes_left:
        active = ring[: search.passes_left]
        population = _distinct(result for island in ring for result in island.grid.values())
        elite = sorted(population, key=lambda result: -result.score)[:archive]
        parents = [choose_parent(search.rng, island, elite) for island in active]
        prompts = [_prompt(search, i, p, features.cells[p.id]) for i, p in zip(active, parents, strict=True)]
        sources = [parent.source for parent in parents]
        if edits:
            replies = search.ask_many((prompt + EDIT_FORMAT for prompt in prompts), temperature=heat)
            sources = list(map(apply_edits, sources, replies))
        else:
            sources = search.propose_many(prompts, sources, temperature=heat)
        for island, parent, child in zip(active, parents, search.evaluate_many(sources), strict=True):
            if not child.error and child.id not in features.cells:
                island.file(child, features.place(child))
                island.attempts.append(f"- {child.score:.1%}, from a parent with {parent.score:.1%}")
        generation += 1
        if generation % migration_interval == 0:
            migrate(ring, features.cells, migration_rate)


def _distinct(results: Iterable[Result]) -> list[Result]:
    return list({result.id: result for result in results}.values())


def _prompt(search: Search, island: Island, parent: Result, cell: Cell) -> str:
    current = program(parent, "The current harness")
    room = search.prompt_limit - len(PROMPT) - len(EDIT_FORMAT) - len(current) - 50 * ATTEMPTS
    traces = sample(search, missed(parent), ARTIFACTS)
    artifacts = rollouts(parent, traces, min(room // 3, ARTIFACT_LIMIT))
    room -= len(artifacts)

    members = [result for result in island.fittest() if result.id != parent.id]
    drawn = search.rng.sample(members[TOP:], min(DIVERSE + INSPIRATIONS, len(members[TOP:])))
    headings = (
        ["One of the fittest"] * TOP + ["Another program"] * DIVERSE + ["An inspiration"] * INSPIRATIONS
    )
    others = []
    for result, heading in zip(members[:TOP] + drawn, headings, strict=False):
        shown = program(result, heading)
        if len(shown) + 2 <= room:
            others.append(shown)
            room -= len(shown) + 2
    return PROMPT.format(
        attempts="\n".join(island.attempts[-ATTEMPTS:]) or "(None yet.)",
        others="\n\n".join(others),
        parent=current,
        cell=cell,
        artifacts=artifacts,
    )
