import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.benchmarks.math import files
from repro.benchmarks.math.overlap import HeldOut, Match, words
from repro.benchmarks.math.tasks import answerbench

HELD = (
    r"Let $p$ be a prime with $p \leq 97$. Seven friends write down residues modulo $p$ on a long "
    r"board, one after another. Find the largest total that they can always reach."
)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (HELD, "prefix"),
        (HELD.upper().replace(r"\LEQ", "≤").replace("$", " "), "prefix"),
        (HELD[:100] + " sheet. Now something else entirely is asked about triangles and circles.", "prefix"),
        ("(Spring round) " + HELD, "jaccard"),
        (HELD.replace("97", "89").replace("Seven", "Nine"), "jaccard"),
        (HELD.replace("97", "11, 13, 17, 19, 23, 29, 31, 37"), "jaccard"),
        ("Let $p$ be a prime. Find the largest residue modulo $p$ that is a square.", None),
        ("", None),
    ],
)
def test_planted_copies(text, rule):
    assert HeldOut({"a": HELD}).matches(text) == ([Match("a", rule)] if rule else [])


def test_short_problems_and_other_scripts():
    finder = HeldOut({"zh": "求所有正整数使得它的平方加一能被它加一整除", "sum": "What is 2 + 3?"})
    assert finder.matches("试求所有正整数，使得它的平方加一能被它加一整除。") == [Match("zh", "jaccard")]
    assert finder.matches("what is $2+3$") == [Match("sum", "jaccard")]
    assert finder.matches("What is 2 + 30?") == []


SETS = st.frozensets(st.integers(0, 24), min_size=1)


@given(st.lists(SETS, min_size=1, max_size=8), st.frozensets(st.integers(0, 29), max_size=5))
def test_the_shortcut_finds_what_comparing_all_pairs_finds(held, changed):
    def text(numbers):
        return " ".join(map(str, sorted(numbers)))

    probe = held[0] ^ changed
    found = HeldOut({str(i): text(each) for i, each in enumerate(held)}).matches(text(probe))
    near = {str(i) for i, each in enumerate(held) if 5 * len(each & probe) >= 4 * len(each | probe)}
    assert {match.id for match in found if match.rule == "jaccard"} <= near <= {match.id for match in found}


def test_finds_the_real_overlaps(real_data):
    bench = [example.input for example in answerbench()]
    omni = [row["problem"] for row in files.OMNI_MATH.rows()]
    olympiad = [row["question"] for row in files.OLYMPIADBENCH.rows()]
    for held, others, least in ((bench, omni, 10), (bench, olympiad, 13), (olympiad, omni, 27)):
        finder = HeldOut({str(i): text for i, text in enumerate(held)})
        found = {match.id for text in others for match in finder.matches(text)}
        assert len(found) >= least
    sets = [set(words(text)) for text in olympiad]
    finder = HeldOut({str(i): text for i, text in enumerate(olympiad)})
    for text in bench:
        own = set(words(text))
        near = {str(i) for i, each in enumerate(sets) if 5 * len(each & own) >= 4 * len(each | own)}
        assert near <= {match.id for match in finder.matches(text)}
