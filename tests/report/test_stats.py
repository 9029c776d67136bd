import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from repro.report import stats


def first(right, size=50):
    return [np.array([[float(index < right) for index in range(size)]])]


def simulate(rng, difficulty, level, runs, spread):
    """Runs differ by `spread` and share each example's difficulty. `truth` gives their true score."""
    skill = level + spread * rng.normal(size=(runs, 1))
    return [(skill + 0.8 * task + 0.6 * rng.normal(size=(runs, len(task))) > 0) * 1.0 for task in difficulty]


def truth(level, spread):
    return ndtr(level / math.sqrt(1 + spread**2))


@pytest.mark.parametrize(
    ("runs", "sizes", "level", "spread", "highest"),
    [
        (1, [110], 0.4, 0, 0.97),
        (1, [100, 212, 100], 0.4, 0, 0.97),
        (3, [200], 0, 0.5, 0.97),
        (3, [100, 212, 100], 0.3, 0.15, 0.98),
        (3, [50], 0, 0, 0.995),
        (3, [50], -1.3, 0.15, 0.999),
        (5, [100], 0.5, 0.15, 0.985),
    ],
)
def test_intervals_cover_the_truth(runs, sizes, level, spread, highest):
    rng, trials = np.random.default_rng(0), 1000
    levels = differences = 0
    for _ in range(trials):
        difficulty = [rng.normal(size=size) for size in sizes]
        a, b = (simulate(rng, difficulty, level + gain, runs, spread) for gain in (0, 0.3))
        found = stats.interval(a)
        levels += found.low <= truth(level, spread) <= found.high
        found = stats.difference(b, a)
        differences += found.low <= truth(level + 0.3, spread) - truth(level, spread) <= found.high
    print(runs, sizes, spread, f"score: {levels / trials:.1%}, difference: {differences / trials:.1%}")
    assert 0.935 <= levels / trials <= highest
    assert 0.935 <= differences / trials <= highest


@pytest.mark.parametrize(("runs", "spread"), [(1, 0), (3, 0.3), (5, 0.1)])
def test_identical_optimizers_are_not_called_different(runs, spread):
    rng, trials, wrong = np.random.default_rng(1), 150, 0
    for _ in range(trials):
        difficulty = [rng.normal(size=100)]
        rows = [simulate(rng, difficulty, 0, runs, spread) for _ in range(4)]
        wrong += min(stats.holm([stats.p_value(a, b) for n, a in enumerate(rows) for b in rows[:n]])) < 0.05
    assert wrong / trials <= 0.06


def test_the_detectable_difference_is_found_about_four_times_in_five():
    rng = np.random.default_rng(2)

    def pair(level):
        difficulty = [rng.normal(size=200)]
        return [simulate(rng, difficulty, side * level, 5, 0.1) for side in (1, -1)]

    size = np.median([stats.detectable(*pair(0)) for _ in range(100)])
    level = ndtri(0.5 + size / 2) * math.sqrt(1.01)
    assert 0.7 <= np.mean([stats.difference(*pair(level)).low > 0 for _ in range(400)]) <= 0.9
    a, b = pair(0)
    assert stats.detectable(a, b, comparisons=10) > stats.detectable(a, b)


def test_one_run_gets_the_textbook_intervals():
    assert stats.interval(first(40)) == pytest.approx((0.8, 0.6677, 0.8895), abs=1e-4)
    assert stats.interval(first(0)) == pytest.approx((0, 0, 0.0852), abs=1e-4)
    assert stats.interval(first(50)) == pytest.approx((1, 0.9148, 1), abs=1e-4)
    # Bonett and Price add 1 to each discordant count, where we add 1.96² / 4.
    assert stats.difference(first(40), first(30)) == pytest.approx((0.2, 0.0731, 0.3115), abs=2e-3)


def test_seeds_that_chose_one_harness_add_no_certainty():
    assert stats.interval([np.repeat(first(30)[0], 5, axis=0)]) == pytest.approx(stats.interval(first(30)))


def test_seeds_that_disagree_get_at_least_students_interval():
    found = stats.interval([np.vstack([first(right, 5000)[0] for right in (2000, 2500, 3000)])])
    assert found.high - found.value == pytest.approx(4.303 * 0.1 / math.sqrt(3), abs=2e-3)


def test_pairing_sees_what_separate_intervals_cannot():
    a, b = first(112, 200), first(100, 200)
    assert stats.interval(a).low < stats.interval(b).value
    assert stats.p_value(a, b) < 0.01
    assert stats.difference(a, b, alpha=stats.p_value(a, b)).low == pytest.approx(0, abs=1e-6)


def test_tasks_weigh_the_same_whatever_their_size():
    assert stats.interval(first(10, 10) + first(0, 1000)).value == 0.5


@given(st.data())
def test_an_interval_holds_its_value_has_width_and_mirrors(data):
    sizes = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))

    def scores():
        runs, value = data.draw(st.integers(1, 3)), st.sampled_from([0, 1 / 3, 1.0])
        return [np.array([[data.draw(value) for _ in range(size)] for _ in range(runs)]) for size in sizes]

    a, b = scores(), scores()
    level, ab, ba = stats.interval(a), stats.difference(a, b), stats.difference(b, a)
    assert 0 <= level.low <= level.value <= level.high <= 1
    assert -1 <= ab.low <= ab.value <= ab.high <= 1
    assert min(level.high - level.low, ab.high - ab.low) > 0.1
    assert ab == pytest.approx((-ba.value, -ba.high, -ba.low))
    assert stats.p_value(a, a) == 1
    assert stats.probability_of_improvement(a, b) + stats.probability_of_improvement(b, a) == pytest.approx(1)


def test_holm():
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_probability_of_improvement_counts_a_tie_as_half():
    a = [np.vstack([first(right)[0] for right in (10, 20, 30, 40)])]
    assert stats.probability_of_improvement(a, first(20)) == 0.625


def test_progress():
    points = [(0, 0.3), (2, 0.2), (5, 0.6)]
    assert stats.best_so_far(points, np.array([0, 2, 4.9, 5, 9])).tolist() == [0.3, 0.3, 0.3, 0.6, 0.6]
    assert [stats.spend_to_reach(points, target) for target in (0.1, 0.6, 0.7)] == [0, 5, math.inf]
    assert stats.over_runs([0.4, 0.5, 0.6]) == pytest.approx((0.5, 0.2516, 0.7484), abs=1e-4)


def test_no_signal():
    assert [stats.no_signal(right / 50, 50) for right in (0, 4, 5)] == [True, True, False]
    assert [stats.no_signal(right / 8, 8) for right in (1, 2)] == [True, False]
