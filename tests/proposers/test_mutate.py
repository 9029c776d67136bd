from collections import Counter

from repro.evaluation.choices import Choices
from repro.proposers.base import read_reply
from repro.proposers.mutate import Mutate
from repro.search.budget import Budget
from repro.testing.scripted import simulate, variant

SEED = """from typing import Literal
NOTE = "é"; K: Literal[1, 3, 5] = 1
MODE: Literal["a", 'b'] = "b"
SIGN: Literal[-1, None, True] = -1
""" + variant("seed")


def proposals(count, parent, seed=0):
    found = []

    def optimize(search):
        for _ in range(count):
            found.append(search.propose("", parent))
            search.evaluate(found[-1])

    simulate(
        optimize, budget=Budget(evaluations=count), examples=1, seeds=[SEED], seed=seed, proposer=Mutate()
    )
    return found


def changes(source):
    return sum(
        a != b for a, b in zip(Choices(source).values.values(), Choices(SEED).values.values(), strict=True)
    )


def test_it_changes_one_or_two_choices_and_nothing_else():
    found = proposals(10, SEED)
    assert {changes(source) for source in found} == {1, 2}
    assert {Choices(source).family() for source in found} == {Choices(SEED).family()}


def test_it_never_repeats_a_source_until_all_are_used():
    found = proposals(18, SEED)
    assert len({*found[:17], SEED}) == 18
    assert found[17] == SEED


def test_with_no_parent_it_draws_uniformly():
    drawn = Counter(changes(proposals(1, None, seed)[0]) for seed in range(170))
    assert all(abs(drawn[count] - expected) < 20 for count, expected in {1: 50, 2: 80, 3: 40}.items())


def test_the_harness_is_taken_from_a_reply():
    source = variant("x")
    fenced_inside = source + 'PROMPT = """\n```\nexample\n```\n"""\n'
    assert read_reply(
        "propose", f"Was:\n```python\n{variant('old')}```\nNow:\n```py\n{source}```\n```\nrun\n```"
    ).sources == [source]
    assert read_reply("propose", f"```python\n{fenced_inside}```\nDone.").sources == [fenced_inside]
    assert read_reply("propose", source).sources == [source]
    for answer in (
        read_reply("propose", f"```python\n{source}```", truncated=True),
        read_reply("propose", f"```python\n{source}"),
        read_reply("propose", "I would try harder."),
    ):
        assert (answer.sources, len(answer.rejected)) == ([], 1)
