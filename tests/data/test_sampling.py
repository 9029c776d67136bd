from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import Example, ReproError, input_key, split_examples, subsample

SIZES = st.lists(st.integers(1, 12), min_size=1, max_size=25)
SHARES = st.lists(st.integers(1, 9), min_size=1, max_size=4)


def grouped(sizes):
    return [Example(f"{g}-{i}", f"text {g} {i}", group=str(g)) for g, n in enumerate(sizes) for i in range(n)]


def groups(examples):
    return Counter(example.group for example in examples)


@given(SIZES, st.integers(0, 200), st.integers(0, 5))
def test_a_subsample_keeps_the_order_and_each_groups_share(sizes, n, seed):
    pool = grouped(sizes)
    drawn = subsample(pool, n, seed)
    assert len(drawn) == min(n, len(pool))
    assert drawn == [example for example in pool if example in drawn]
    for group, size in groups(pool).items():
        assert abs(groups(drawn)[group] - size * len(drawn) / len(pool)) < 1


def test_with_more_groups_than_places_every_example_has_the_same_chance():
    pool = grouped([1] * 10 + [5, 5])
    drawn = Counter(example.id for seed in range(1000) for example in subsample(pool, 4, seed))
    assert len(drawn) == 20
    assert all(150 < count < 250 for count in drawn.values())


@given(SIZES, SHARES, st.integers(0, 5))
def test_a_split_is_a_stratified_partition(sizes, shares, seed):
    pool = grouped(sizes)
    parts = split_examples(pool, shares, seed)
    assert sorted(example.id for part in parts for example in part) == sorted(example.id for example in pool)
    for part, share in zip(parts, shares, strict=True):
        assert abs(len(part) - len(pool) * share / sum(shares)) < 2
        for group, size in groups(pool).items():
            assert abs(groups(part)[group] - size * share / sum(shares)) < 1


@given(st.lists(st.tuples(st.text("aA b", max_size=3), st.sampled_from("xyz"))), SHARES)
def test_duplicates_stay_on_one_side_even_with_different_labels(rows, shares):
    parts = split_examples([Example(str(i), text, group=g) for i, (text, g) in enumerate(rows)], shares)
    keys = [{input_key(example.input) for example in part} for part in parts]
    assert sum(map(len, keys)) == len(set().union(*keys))
    assert sum(map(len, parts)) == len(rows)


def test_draws_depend_on_the_seed_and_not_on_the_order_of_rows():
    pool = grouped([10, 10, 10])
    assert subsample(pool, 9) == subsample(pool[::-1], 9)[::-1] != subsample(pool, 9, seed=1)
    first, again, other = (
        split_examples(rows, [1, 1], seed)[0] for rows, seed in [(pool, 0), (pool[::-1], 0), (pool, 1)]
    )
    assert first == again[::-1] != other


@pytest.mark.parametrize("shares", [[], [0, 0], [1, -1], [float("nan")]])
def test_senseless_shares_are_refused(shares):
    with pytest.raises(ReproError, match="shares"):
        split_examples(grouped([3]), shares)
