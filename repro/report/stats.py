"""Intervals and tests, as pure functions. docs/results.md gives the method and its simulated coverage.

`Scores` has one array for each task, shaped (runs, examples), with values from 0 to 1. A harness that no
search chose is one run. Tasks are fixed and weigh the same; runs and examples are random draws.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Array = NDArray[np.float64]
Scores = Sequence[Array]

ALPHA = 0.05
POWER = 0.8
SIGNAL = 5  # examples right, below which a ranking is decided by one or two lucky answers


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def run_means(scores: Scores) -> Array:
    return np.asarray(np.mean([task.mean(axis=1) for task in scores], axis=0))


def interval(scores: Scores) -> Estimate:
    """The mean over runs, examples and tasks. For one run of one 0/1 task, this is Agresti and Coull's."""
    return _estimator([task.mean(axis=0) for task in scores], [scores], floor=0)(ALPHA)


def difference(a: Scores, b: Scores, alpha: float = ALPHA) -> Estimate:
    """`a` less `b`, paired by example. For single runs of one 0/1 task, this is Bonett and Price's."""
    return _paired(a, b)(alpha)


def p_value(a: Scores, b: Scores) -> float:
    """Two-sided: the smallest `alpha`, down to 1e-9, at which the interval of `difference` leaves out 0."""
    estimate = _paired(a, b)
    low, high = math.log(1e-9), 0.0
    for _ in range(24):
        middle = (low + high) / 2
        found = estimate(math.exp(middle))
        low, high = (middle, high) if found.low <= 0 <= found.high else (low, middle)
    return math.exp(high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false verdict among them is at most the level they are read at."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def detectable(a: Scores, b: Scores, comparisons: int = 1) -> float:
    """The smallest true difference that noise like this lets through four times in five, at most 1."""
    estimate = _paired(a, b)
    levels = (estimate(ALPHA / comparisons), estimate(2 * (1 - POWER)))
    return min(1.0, sum(max(e.high - e.value, e.value - e.low) for e in levels))


def probability_of_improvement(a: Scores, b: Scores) -> float:
    """How often a run of `a` scores above a run of `b`, over all pairs of runs. A tie counts half."""
    signs = np.sign(np.subtract.outer(run_means(a), run_means(b)).round(12))
    return float((signs.mean() + 1) / 2)


def over_runs(values: Sequence[float] | Array) -> Estimate:
    """The mean of one score from each run, with Student's interval. One run has none: its ends are NaN."""
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean, math.nan, math.nan)
    half = -float(stdtrit(count - 1, ALPHA / 2)) * float(np.std(values, ddof=1)) / math.sqrt(count)
    return Estimate(mean, max(mean - half, 0.0), min(mean + half, 1.0))


def best_so_far(points: Sequence[tuple[float, float]], grid: Array) -> Array:
    """The highest score among the (spend, score) points at or before each spend in `grid`; NaN if none."""
    spends, scores = zip(*sorted(points), strict=True)
    best = np.concatenate([[math.nan], np.maximum.accumulate(scores)])
    return np.asarray(best[np.searchsorted(spends, grid, side="right")])


def spend_to_reach(points: Sequence[tuple[float, float]], target: float) -> float:
    """The least spend at which a (spend, score) point reaches `target`; infinite if none does."""
    return min((spend for spend, score in points if score >= target - 1e-9), default=math.inf)


def no_signal(score: float, examples: int) -> bool:
    """Whether a score is too low to choose by: under five examples right, and under a quarter of them."""
    return round(score * examples, 6) < min(SIGNAL, examples / 4)


def _paired(a: Scores, b: Scores) -> Callable[[float], Estimate]:
    by_example = [x.mean(axis=0) - y.mean(axis=0) for x, y in zip(a, b, strict=True)]
    return _estimator(by_example, [a, b], floor=-1)


def _estimator(
    by_example: Sequence[Array], sides: Sequence[Scores], floor: int
) -> Callable[[float], Estimate]:
    """The interval, at any level, for the mean of values between `floor` and 1."""
    moments = [(len(task), float(task.sum()), float((task**2).sum())) for task in by_example]
    value = fmean(total / count for count, total, _ in moments)
    between, freedom, shared = _run_variance(sides)

    def estimate(alpha: float) -> Estimate:
        z = -float(ndtri(alpha / 2))
        # Imagined examples at both ends of the range keep the interval honest near 0% and 100%.
        pad = z**2 / (2 * (1 - floor) * len(moments))
        centre = variance = 0.0
        for count, total, squares in moments:
            size = count + 2 * pad
            mean = (total + pad * (floor + 1)) / size
            centre += mean / len(moments)
            variance += max((squares + pad * (floor**2 + 1)) / size - mean**2, 0) / size / len(moments) ** 2
        runs = max(float(stdtrit(freedom, alpha / 2)) ** 2 * between - z**2 * shared, 0)
        half = math.sqrt(z**2 * variance + runs)
        return Estimate(value, max(min(centre - half, value), floor), min(max(centre + half, value), 1))

    return estimate


def _run_variance(sides: Sequence[Scores]) -> tuple[float, float, float]:
    """What runs add to the variance of a mean, Welch's degrees of freedom for it, and the part of it
    (a run's luck on single examples) that the variance over examples already holds."""
    parts, shared = [], 0.0
    for scores in sides:
        if (runs := len(scores[0])) > 1:
            parts.append((float(run_means(scores).var(ddof=1)) / runs, runs - 1))
            for task in scores:
                rest = task - task.mean(axis=0) - task.mean(axis=1, keepdims=True) + task.mean()
                cells = (runs - 1) * max(task.shape[1] - 1, 1)
                shared += float((rest**2).sum()) / cells / task.size / len(scores) ** 2
    between = sum(variance for variance, _ in parts)
    if between < 1e-18:
        return 0.0, 1.0, shared
    return between, between**2 / sum(variance**2 / freedom for variance, freedom in parts), shared
